"""Taking in a request's body, which waits on disk so that a queue holds next to no memory."""

import os
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO

from starlette.requests import Request

from edge_heron.files.paths import data_dir
from edge_heron.jobs.serve.limits import MAX_BODY_BYTES
from edge_heron.jobs.serve.requests import HttpError

_IN_MEMORY_BYTES = 32_000


def spool_folder() -> str | None:
    """The system's temporary folder may itself be memory, so it serves only where ours is read-only."""
    with suppress(OSError):
        data_dir().mkdir(parents=True, exist_ok=True)
    return str(data_dir()) if os.access(data_dir(), os.W_OK) else None


async def receive_body(request: Request, folder: str | None) -> IO[bytes]:
    """The caller closes the file. It has no name, so a kill leaves nothing behind."""
    body = SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=folder)  # noqa: SIM115
    try:
        async for chunk in request.stream():
            if body.tell() + len(chunk) > MAX_BODY_BYTES:
                raise HttpError(f"a request may be at most {MAX_BODY_BYTES // 10**6} MB", status=413)
            body.write(chunk)
        body.seek(0)
    except BaseException as error:
        with suppress(OSError):  # a full disk fails again here
            body.close()
        if isinstance(error, OSError):
            raise HttpError(f"the server cannot store the request: {error.strerror}", status=503) from None
        raise
    return body
