"""OpenAI's files and batches routes, checked where their replies enter."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from pydantic import AliasPath, BaseModel, Field

from edge_heron.remote.chat import read_reply
from edge_heron.remote.client import Client
from edge_heron.remote.errors import Lenient, json_object, once, parse_reply, status_error
from edge_heron.remote.faults import ApiError, LinkError, OutageError, RequestError, RetryableError, StopError
from edge_heron.remote.retry import with_retries
from edge_heron.remote.sending import ChatRequest, Outcome
from edge_heron_models.errors import EdgeHeronError, one_line

TOKEN_KEY = "edge_heron"
T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
FINAL_STATES = ("completed", "failed", "expired", "cancelled")
_EXPIRY = {"anchor": "created_at", "seconds": 30 * 24 * 3600}


class RemoteFile(BaseModel):
    id: str


class RemoteBatch(BaseModel):
    id: str
    status: str
    token: Lenient[str] = Field(None, validation_alias=AliasPath("metadata", TOKEN_KEY))
    input_file_id: Lenient[str] = None
    output_file_id: Lenient[str] = None
    error_file_id: Lenient[str] = None
    errors: Lenient[list[dict[str, Any]]] = Field(None, validation_alias=AliasPath("errors", "data"))

    @property
    def result_files(self) -> list[str]:
        return [file for file in (self.output_file_id, self.error_file_id) if file]


class BatchPage(BaseModel):
    data: list[RemoteBatch]
    has_more: Lenient[bool] = None


class BatchApi:
    def __init__(self, client: Client) -> None:
        self._sdk, self._endpoint = client.sdk, client.endpoint

    def upload(self, requests: Sequence[ChatRequest]) -> str:
        lines = (
            {"custom_id": request.key, "method": "POST", "url": "/v1/chat/completions", "body": request.body}
            for request in requests
        )
        data = "".join(json.dumps(line) + "\n" for line in lines).encode()
        call = partial(
            self._sdk.files.with_raw_response.create,
            file=("requests.jsonl", data),
            purpose="batch",
            **self._expiry("expires_after"),
        )
        try:
            return self._retried(lambda: self._parsed(RemoteFile, call)).id
        except ApiError as error:
            if error.status in (404, 405, 501):
                raise StopError(f"{self._endpoint.host} has no Batch API; sync without `batch`") from None
            raise

    def create(self, file_id: str, token: str) -> RemoteBatch:
        """Tried once: the API has no idempotency key, so a second try could make a second batch."""
        call = partial(
            self._sdk.batches.with_raw_response.create,
            input_file_id=file_id,
            endpoint="/v1/chat/completions",
            completion_window="24h",
            metadata={TOKEN_KEY: token},
            **self._expiry("output_expires_after"),
        )
        return once(self._endpoint, lambda: self._parsed(RemoteBatch, call))

    def retrieve(self, batch_id: str) -> RemoteBatch:
        call = partial(self._sdk.batches.with_raw_response.retrieve, batch_id)
        return self._retried(lambda: self._parsed(RemoteBatch, call))

    def find(self, token: str, file_id: str) -> RemoteBatch | None:
        """Through every page: the list has no filter, and this machine's clock cannot bound the search."""
        after: dict[str, Any] = {}
        while True:
            call = partial(self._sdk.batches.with_raw_response.list, limit=100, **after)
            page = self._retried(partial(self._parsed, BatchPage, call))
            batches = page.data
            for batch in batches:
                if token == batch.token or file_id == batch.input_file_id:
                    return batch
            if not page.has_more or not batches or batches[-1].id == after.get("after"):
                return None
            after = {"after": batches[-1].id}

    def results(self, file_id: str) -> list[dict[str, Any]] | None:
        """None where the file has been deleted."""

        def download() -> list[dict[str, Any]]:
            text = self._sdk.files.with_raw_response.content(file_id).http_response.text
            # Not splitlines(), which also cuts at U+2028. A torn line fails the whole download.
            return [json_object(self._endpoint, line) for line in text.split("\n") if line.strip()]

        try:
            return self._retried(download)
        except ApiError as error:
            if error.status in (404, 410):
                return None
            raise

    def outcomes(self, rows: list[dict[str, Any]]) -> Iterator[tuple[str, Outcome | StopError]]:
        """By custom_id. Rows that were never run are left out."""
        for row in rows:
            key, response, error = str(row.get("custom_id")), row.get("response"), row.get("error")
            if isinstance(response, dict):
                yield key, self._outcome(response.get("status_code"), json.dumps(response.get("body")))
            elif not (isinstance(error, dict) and error.get("code") in ("batch_expired", "batch_cancelled")):
                yield key, self._outcome(500, json.dumps({"error": error}))

    def refusal(self, batch: RemoteBatch) -> EdgeHeronError:
        """Why a batch failed as a whole."""
        detail = batch.errors[0] if batch.errors else {}
        error = status_error(self._endpoint, 400, json.dumps({"error": detail}), {})
        reason = one_line(self._endpoint.redact(str(detail.get("message") or detail.get("code"))), 200)
        message = f"the batch {batch.id} failed ({reason}); its requests stay pending"
        return error if isinstance(error, StopError) else StopError(message)

    def delete(self, file_id: str) -> None:
        with suppress(EdgeHeronError):  # it expires by itself in 30 days
            once(self._endpoint, partial(self._sdk.files.with_raw_response.delete, file_id))

    def _expiry(self, name: str) -> dict[str, Any]:
        """Azure keeps files for good unless it is asked, and allows an account only so many."""
        return {name: _EXPIRY} if self._endpoint.azure else {}

    def _outcome(self, status: object, body: str) -> Outcome | StopError:
        try:
            if status == 200:
                return read_reply(self._endpoint, body)
            raise status_error(
                self._endpoint, status if isinstance(status, int) and status >= 400 else 500, body, {}
            )
        except (RequestError, StopError) as error:
            return error
        except LinkError as error:  # a row's status says nothing of this device's link
            return RetryableError(str(error))

    def _parsed(self, shape: type[M], call: Callable[[], Any]) -> M:
        return parse_reply(shape, self._endpoint, call().http_response.text, "the Batch API does not define")

    def _retried(self, request: Callable[[], T]) -> T:
        try:
            return with_retries(self._endpoint, request)
        except RetryableError as error:
            raise OutageError(f"{error}; sync again later") from None
