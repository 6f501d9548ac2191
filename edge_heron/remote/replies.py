"""Checking a reply's JSON where it enters. Servers differ, so an odd optional field reads as absent."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from edge_heron.remote.endpoint import Endpoint
from edge_heron.remote.errors import json_object
from edge_heron.remote.faults import RetryableError

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


def _or_none(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError:
        return None


Lenient = Annotated[T | None, WrapValidator(_or_none)]


def parse_reply(shape: type[M], endpoint: Endpoint, text: str, what: str) -> M:
    """`what` ends the sentence "it sent a reply that …"."""
    try:
        return shape.model_validate(json_object(endpoint, text))
    except ValidationError:
        raise RetryableError(
            f"{endpoint.host} sent a reply that {what}", endpoint.redact(text), "likely"
        ) from None
