"""The ways in which a request can fail, by what the caller should do next."""

from typing import Literal

from edge_heron_models.errors import EdgeHeronError, OfflineError

Billed = Literal["no", "unlikely", "likely"]


class RemoteError(EdgeHeronError):
    status: int | None = None
    """The HTTP status, where the endpoint answered with an error."""
    retry_after_s = 0.0

    def __init__(self, message: str, raw: str = "", billed: Billed = "no") -> None:
        super().__init__(message)
        self.raw, self.billed = raw, billed


class LinkError(RemoteError, OfflineError):
    """The request may have left before the link was lost."""


class CertificateError(LinkError):
    """Often a login portal, or a board whose clock is wrong."""


class ApiError(RemoteError):
    """The endpoint was reached."""


class StopError(ApiError):
    """Every other request would fail the same way."""


class OutageError(StopError):
    """So would every other request just now, but waiting may fix it."""


class ModelGoneError(StopError):
    """The endpoint does not serve this model, or no longer does."""


class RequestError(ApiError):
    """This request has failed; others may not."""


class RefusedError(RequestError):
    """Nothing in the refusal says whether it is for this request or for all."""


class QueueFullError(RequestError):
    """The account's batch queue has no room for so many tokens."""


class RetryableError(RequestError):
    """The same request may work later."""


class RateLimitError(RetryableError):
    """The account is sending too fast."""


class TimedOutError(RetryableError):
    """The reply did not end in time."""
