"""What each failure of an OpenAI-compatible API means for the caller."""

import datetime
import email.utils
import json
import math
import ssl
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import httpx2
import openai

from edge_heron.remote.endpoint import Endpoint
from edge_heron_models.errors import EdgeHeronError, OfflineError, one_line

T = TypeVar("T")

_NO_QUOTA = (
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "billing_hard_limit_reached",
)
_NO_QUOTA_ENDINGS = ("_spend_limit_exceeded", "_usage_limit_exceeded")
_NO_MODEL = ("model_not_found", "DeploymentNotFound", "model_deprecated")


class CertificateError(OfflineError):
    """Often a login portal, or a board whose clock is wrong."""


class ApiError(EdgeHeronError):
    status: int | None = None
    """The HTTP status, where the endpoint answered with an error."""


class StopError(ApiError):
    """Every other request would fail the same way."""


class OutageError(StopError):
    """So would every other request just now, but waiting may mend it."""


class ModelGoneError(StopError):
    """The endpoint does not serve this model, or no longer does."""


class RequestError(ApiError):
    """This request is refused; others may not be."""

    def __init__(self, message: str, raw: str = "") -> None:
        super().__init__(message)
        self.raw = raw


class RetryableError(RequestError):
    """The same request may work later."""

    retry_after_s = 0.0


def once(endpoint: Endpoint, request: Callable[[], T]) -> T:
    try:
        return request()
    except openai.APIStatusError as error:
        response = error.response
        raise status_error(endpoint, response.status_code, response.text, response.headers) from None
    except openai.APIConnectionError as error:
        raise _connection_error(endpoint, error) from None


def json_object(endpoint: Endpoint, text: str) -> dict[str, Any]:
    """The body of a reply with status 200."""
    if text.lstrip("\ufeff \t\r\n").startswith("<"):
        raise OfflineError(
            f"{endpoint.host} answered with a web page; is this network behind a login portal?"
        )
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise RetryableError(f"{endpoint.host} sent a reply that is not a JSON object", endpoint.redact(text))
    return body


def status_error(endpoint: Endpoint, status: int, text: str, headers: Mapping[str, str]) -> EdgeHeronError:
    error = _meaning(endpoint, status, text, headers)
    if isinstance(error, ApiError):
        error.status = status
    return error


def _meaning(endpoint: Endpoint, status: int, text: str, headers: Mapping[str, str]) -> EdgeHeronError:
    raw = endpoint.redact(text)
    detail = _detail(raw)
    codes = [str(detail.get("code")), str(detail.get("type"))]
    message = one_line(detail.get("message") or raw.strip() or "no reason given", 200)
    said = f"{endpoint.host} answered HTTP {status} ({message})"
    if 300 <= status < 400 or status in (407, 511):
        return OfflineError(
            f"{endpoint.host} answered HTTP {status}; this network needs a login, or the base URL has moved"
        )
    if status == 401:  # not quoted: OpenAI's message shows the ends of the key
        remedy = f"{'check' if endpoint.key else 'set'} {endpoint.key_variable}"
        return StopError(f"{endpoint.host} rejected the API key (HTTP 401); {remedy}")
    if status == 402 or any(code in _NO_QUOTA or code.endswith(_NO_QUOTA_ENDINGS) for code in codes):
        return StopError(f"{said}; the quota is used up, so add credit or raise the account's limit")
    if status == 410 or codes[0] in _NO_MODEL or (status == 404 and "model" in message.lower()):
        return ModelGoneError(said)
    if status == 403:
        return StopError(f"{said}; check that the key's project and region may use this model")
    if status in (404, 405, 501):
        return StopError(f"{said}; check the base URL, which usually ends in /v1")
    if codes[0] in ("unsupported_parameter", "unsupported_value", "unknown_parameter"):
        return StopError(f"{said}; change or remove {detail.get('param') or 'it'} with `parameters`")
    if codes[0] in ("context_length_exceeded", "content_filter") or codes[1] == "exceed_context_size_error":
        return RequestError(said, raw)  # whatever status a local server gives it
    if status in (408, 409, 429) or status >= 500:
        error = RetryableError(said, raw)
        error.retry_after_s = retry_after_s(headers)
        return error
    return RequestError(said, raw)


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


def _detail(raw: str) -> dict[str, Any]:
    try:
        body = json.loads(raw)
    except (ValueError, RecursionError):
        return {}
    detail = body.get("error", body) if isinstance(body, dict) else {}
    return detail if isinstance(detail, dict) else {"message": detail}


def _connection_error(endpoint: Endpoint, error: BaseException) -> EdgeHeronError:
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
        return RetryableError(f"{endpoint.host} did not answer in time")
    return OfflineError(f"cannot reach {endpoint.host} ({reason})")
