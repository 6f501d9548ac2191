"""A request that is refused."""

from edge_heron_models.errors import EdgeHeronError


class HttpError(EdgeHeronError):
    def __init__(
        self, message: str, param: str | None = None, status: int = 400, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.param, self.status, self.code = param, status, code


def stopping_error() -> HttpError:
    return HttpError("the server is shutting down; try again later", None, 503, "shutting_down")


def unsupported(name: str, remedy: str = "leave it out") -> HttpError:
    return HttpError(f"{name[:100]} is not supported; {remedy}", name[:100], code="unsupported_parameter")
