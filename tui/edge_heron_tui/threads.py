"""Blocking work inside a Textual worker."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """In a daemon thread. Textual's and anyio's would hold up quitting for as long as a server hangs."""
    done = Future[T]()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(work())
        except Exception as error:
            done.set_exception(error)

    threading.Thread(
        target=contextvars.copy_context().run, args=[run], daemon=True
    ).start()  # in its language
    return await asyncio.wrap_future(done)
