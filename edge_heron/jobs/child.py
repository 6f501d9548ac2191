"""Running a job in its own process, with the same events.

The job's peak memory is then its own, its libraries cannot write to the terminal, and a crash inside one of
them is an error in the caller, not the end of it.
"""

import _thread
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from edge_heron.events import Confirm, Event, Listener
from edge_heron_models.errors import EdgeHeronError, one_line

T = TypeVar("T")
_GRACE_S = 3.0
_letters: "queue.SimpleQueue[_Letter | None]" = queue.SimpleQueue()


class JobStoppedError(EdgeHeronError):
    """The caller stopped the job."""


@dataclass(frozen=True)
class _Question:
    text: str


@dataclass(frozen=True)
class _Letter:
    item: object


@dataclass(frozen=True)
class _Ending:
    result: Any = None
    error: BaseException | None = None


class ChildJob(Generic[T]):
    """`job` is a module's function that takes `on_event` and `confirm`. Any thread may pause or stop it."""

    def __init__(self, job: Callable[..., T], *arguments: object, **options: object) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `finish`)
        # Its own session, so that the terminal's Ctrl-C reaches only the caller.
        self._process = subprocess.Popen(
            [
                sys.executable,
                "-c",
                f"import sys; sys.path[:] = {sys.path!a}; from {__name__} import serve; serve()",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,
        )
        self.pid, self._stopped, self._lock = self._process.pid, False, threading.Lock()
        self._send((job, arguments, options))

    def finish(self, on_event: Listener, confirm: Confirm | None = None) -> T:
        """Pass on its events until it ends, and return its result or raise its error."""
        process = self._process
        assert process.stdout is not None
        try:
            while not isinstance(message := pickle.load(process.stdout), _Ending):
                if isinstance(message, _Question):
                    if confirm:
                        confirm(message.text)
                    self._send("yes")
                else:
                    on_event(message)
        except (EOFError, pickle.UnpicklingError):
            message = _Ending(error=self._death())
        finally:
            self.stop()
            self._errors.close()
            process.stdout.close()
        if message.error:
            raise message.error
        return message.result  # type: ignore[no-any-return]

    def pause(self, paused: bool) -> None:
        """It holds at its next event."""
        self._send("pause" if paused else "resume")

    def tell(self, item: object) -> None:
        """For a job that reads its `inbox`."""
        self._send(_Letter(item))

    def stop(self) -> None:
        """As Ctrl-C would, and by force if that takes too long. What was committed is kept either way."""
        self._stopped = True
        with self._lock, suppress(OSError):
            assert self._process.stdin is not None
            self._process.stdin.close()
        try:
            self._process.wait(_GRACE_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _send(self, message: object) -> None:
        with self._lock, suppress(OSError, ValueError):  # it has ended, which `finish` reports
            assert self._process.stdin is not None
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def _death(self) -> EdgeHeronError:
        if self._stopped:
            return JobStoppedError("stopped")
        status = self._process.wait()
        self._errors.seek(0)
        last = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        cause = "is memory short?" if status == -9 else one_line(last or "it gave no reason", 200)
        return EdgeHeronError(f"the model's process ended with status {status}: {cause}")


def inbox() -> Iterator[Any]:
    """In the child: what the caller tells it, until the caller stops it."""
    while letter := _letters.get():
        yield letter.item


def serve() -> None:
    """The child's side. The end of its input means stop, so it never outlives its parent."""
    commands, out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    job, arguments, options = pickle.load(commands)
    going, answers = threading.Event(), queue.SimpleQueue[str]()
    going.set()

    def listen() -> None:
        with suppress(EOFError):
            while command := pickle.load(commands):
                if isinstance(command, _Letter):
                    _letters.put(command)
                elif command == "yes":
                    answers.put(command)
                elif command == "pause":
                    going.clear()
                else:
                    going.set()
        _thread.interrupt_main()
        going.set()
        answers.put("no")
        _letters.put(None)

    def send(message: Event | _Question | _Ending) -> None:
        out.write(pickle.dumps(message))
        out.flush()

    def on_event(event: Event) -> None:
        send(event)
        going.wait()

    def confirm(question: str) -> None:
        send(_Question(question))
        if answers.get() != "yes":
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with it ignored
    threading.Thread(target=listen, daemon=True).start()
    try:
        ending = _Ending(job(*arguments, on_event=on_event, confirm=confirm, **options))
    except KeyboardInterrupt:
        ending = _Ending(error=JobStoppedError("stopped"))
    except (EdgeHeronError, OSError, MemoryError) as error:
        ending = _Ending(error=error)
    except Exception:
        ending = _Ending(error=RuntimeError(traceback.format_exc()))
    with suppress(OSError, KeyboardInterrupt):
        send(ending)
    os._exit(0)  # the job has closed what it opened, and the listener still holds the input
