"""Reading what an OpenAI-compatible API sends back, and what each of its failures means for the caller."""

import datetime
import email.utils
import json
import math
import re
import ssl
import time
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import openai
from pydantic import BaseModel, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from edge_heron.remote.endpoint import Endpoint
from edge_heron.remote.faults import (
    CertificateError,
    LinkError,
    ModelGoneError,
    QueueFullError,
    RateLimitError,
    RefusedError,
    RemoteError,
    RequestError,
    RetryableError,
    StopError,
    TimedOutError,
)
from edge_heron.remote.transport import OversizeError
from edge_heron_models.errors import one_line

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

_NO_QUOTA = (
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "billing_hard_limit_reached",
)
_NO_QUOTA_ENDINGS = ("_spend_limit_exceeded", "_usage_limit_exceeded")
_NO_MODEL = ("model_not_found", "DeploymentNotFound", "model_deprecated")
QUEUE_FULL = "token_limit_exceeded"
_BAD_PARAMETER = ("unsupported_parameter", "unsupported_value", "unknown_parameter")
_OWN_FAULT = (
    "context_length_exceeded",
    "exceed_context_size_error",
    "string_above_max_length",
    "content_filter",
    "content_policy_violation",
    "invalid_prompt",
)
# Many servers give these no code.
_TOO_LONG = re.compile(r"context (length|window|size)|(prompt|input) is too long|input token count", re.I)
_BAD_KEY = re.compile(r"api[ _-]?key", re.I)
_GATEWAY_TIMEOUTS = (504, 524)  # the model behind the gateway may have finished all the same
_NEVER_SENT = httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError | httpx2.PoolTimeout


def once(endpoint: Endpoint, request: Callable[[], T]) -> T:
    try:
        return request()
    except openai.APIStatusError as error:
        response = error.response
        raise status_error(endpoint, response.status_code, response.text, response.headers) from None
    except openai.APIConnectionError as error:
        raise _connection_error(endpoint, error) from None


def _or_none(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError:
        return None


Lenient = Annotated[T | None, WrapValidator(_or_none)]
"""Servers differ, so an odd optional field reads as absent."""


def parse_reply(shape: type[M], endpoint: Endpoint, text: str, what: str) -> M:
    """`what` ends the sentence "it sent a reply that …"."""
    try:
        return shape.model_validate(json_object(endpoint, text))
    except ValidationError:
        raise RetryableError(
            f"{endpoint.host} sent a reply that {what}", endpoint.redact(text), "likely"
        ) from None


def json_object(endpoint: Endpoint, text: str) -> dict[str, Any]:
    """The body of a reply with status 200."""
    if text.lstrip("\ufeff \t\r\n").startswith("<"):
        message = f"{endpoint.host} answered with a web page; is this network behind a login portal?"
        raise LinkError(message, billed="unlikely")
    if not isinstance(body := _loaded(text), dict):
        raise RetryableError(
            f"{endpoint.host} sent a reply that is not a JSON object", endpoint.redact(text), "likely"
        )
    return body


def status_error(endpoint: Endpoint, status: int, text: str, headers: Mapping[str, str]) -> RemoteError:
    error = _meaning(endpoint, status, endpoint.redact(text), f"HTTP {status}")
    error.status, error.retry_after_s = status, retry_after_s(headers)
    if status in _GATEWAY_TIMEOUTS:
        error.billed = "unlikely"
    return error


def error_inside(endpoint: Endpoint, raw: str) -> RemoteError | None:
    """The error that LM Studio and some gateways send with status 200, if this is one."""
    if not (isinstance(body := _loaded(raw), dict) and body.get("error")):
        return None
    code = _detail(raw).get("code")
    status = code if isinstance(code, int) and 400 <= code < 600 else 400
    # Its 429 is as often a daily allowance as a rate, so it gets only the usual tries.
    error = _meaning(endpoint, 500 if status == 429 else status, raw, "with an error")
    error.raw, error.billed = raw, "unlikely"
    return error


def _meaning(endpoint: Endpoint, status: int, raw: str, how: str) -> RemoteError:
    detail = _detail(raw)
    codes, parameter = [str(detail.get("code")), str(detail.get("type"))], detail.get("param")
    words = str(detail.get("message") or raw.strip() or "no reason given").encode(errors="replace").decode()
    message = one_line(words, 200)
    said = f"{endpoint.host} answered {how} ({message})"
    if 300 <= status < 400 or status in (407, 511):
        return LinkError(
            f"{endpoint.host} answered HTTP {status}; this network needs a login, or the base URL has moved"
        )
    if status == 401:  # not quoted: OpenAI's message shows the ends of the key
        return StopError(f"{endpoint.host} rejected the API key (HTTP 401); {endpoint.key_remedy}")
    if status == 402 or any(code in _NO_QUOTA or code.endswith(_NO_QUOTA_ENDINGS) for code in codes):
        return StopError(f"{said}; the quota is used up, so add credit or raise the account's limit")
    if status == 410 or codes[0] in _NO_MODEL or (status == 404 and "model" in message.lower()):
        return ModelGoneError(said)
    if status == 403:
        return StopError(f"{said}; check that the key's project and region may use this model")
    if status in (404, 405, 501):
        return StopError(f"{said}; check the base URL, which usually ends in /v1")
    if codes[0] == "OperationNotSupported":
        return StopError(
            f"{said}; check the deployment's type: a Batch deployment takes only a sync with `batch`, and "
            "a Standard one only direct requests"
        )
    if codes[0] == QUEUE_FULL and status == 400:
        return QueueFullError(said, raw)
    if codes[0] in _OWN_FAULT or codes[1] in _OWN_FAULT or status == 413:
        return RequestError(said, raw)  # whatever status a local server gives it
    if status == 429:
        return RateLimitError(said, raw)
    if status in (408, 409) or status >= 500:
        return RetryableError(said, raw)
    if _TOO_LONG.search(message):
        return RequestError(said, raw)
    if codes[0] in _BAD_PARAMETER:
        return StopError(f"{said}; change or remove {parameter or 'it'} with `parameters`")
    if _BAD_KEY.search(message):
        return StopError(f"{said}; {endpoint.key_remedy}")
    bare = "" if urlsplit(endpoint.url).path else "; the base URL usually ends in /v1"
    return RefusedError(said + bare, raw)


def retry_after_s(headers: Mapping[str, str]) -> float:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            if math.isfinite(seconds := float(headers.get(name, "")) * scale):
                return max(0.0, seconds)
        except ValueError:
            continue
    # Against the server's own clock where it gives one: a board may believe that it is 1970.
    until, now = (email.utils.parsedate_tz(headers.get(name, "")) for name in ("retry-after", "date"))
    if until is None:
        return 0.0
    return max(0.0, email.utils.mktime_tz(until) - (email.utils.mktime_tz(now) if now else time.time()))


def _loaded(raw: str) -> object:
    try:
        return json.loads(raw)
    except (ValueError, RecursionError):
        return None


def _detail(raw: str) -> dict[str, Any]:
    body = _loaded(raw)
    if isinstance(body, list) and body:  # as Gemini wraps it
        body = body[0]
    detail = body.get("error", body) if isinstance(body, dict) else {}
    return detail if isinstance(detail, dict) else {"message": detail}


def _connection_error(endpoint: Endpoint, error: BaseException) -> RemoteError:
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    reason = endpoint.redact(one_line(next((c for c in reversed(causes) if str(c)), error), 160))
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes):
        return CertificateError(
            f"the certificate of {endpoint.host} is not trusted ({reason}); this machine's date is "
            f"{datetime.date.today()}: correct it if it is wrong, or log in to the network"
        )
    if any(isinstance(cause, httpx2.ReadTimeout | httpx2.WriteTimeout) for cause in causes):
        return TimedOutError(f"{endpoint.host} did not answer in time", "", "likely")
    if oversize := next((cause for cause in causes if isinstance(cause, OversizeError)), None):
        return RequestError(f"{endpoint.host} sent {oversize}", "", "likely")
    variable = endpoint.proxy_variable
    way = f"; check the proxy in {variable}, or add the host to NO_PROXY" if variable else ""
    sent = not any(isinstance(cause, _NEVER_SENT) for cause in causes)
    return LinkError(f"cannot reach {endpoint.host} ({reason}){way}", "", "likely" if sent else "no")
