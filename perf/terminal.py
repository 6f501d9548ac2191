"""The terminal UI on a real pseudo-terminal: one of 160 by 50, with no graphics, that reports no size."""

import os
import pty
import re
import select
import subprocess
import sys
import threading
import time
from contextlib import suppress
from types import TracebackType

_ESCAPES = re.compile(rb"\x1b\[[0-9;?<>$ ]*[a-zA-Z]")
_QUESTIONS = re.compile(rb"\x1b\[(c|6n)")
_REPLIES = {b"c": b"\x1b[?62;22c", b"6n": b"\x1b[1;1R"}  # what it is, and where its cursor is


class Terminal:
    def __init__(self, *arguments: object, round_trip_s: float = 0, sync: bool = False) -> None:
        self._round_trip_s = round_trip_s
        self._ours, theirs = pty.openpty()
        self._started, self.output = time.perf_counter(), bytearray()
        size = {"COLUMNS": "160", "LINES": "50", "TERM": "xterm-256color"}
        command = [
            sys.executable,
            "-m",
            "edge_heron",
            "tui",
            "--lang=en",
            "--sync" if sync else "--no-sync",
            *map(str, arguments),
        ]
        self._process = subprocess.Popen(
            command, stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | size
        )
        self.pid = self._process.pid
        os.close(theirs)

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        self._process.kill()  # a model's process ends when its parent does
        self._process.wait()

    def quit(self) -> int:
        """Presses q, and gives the exit status."""
        os.write(self._ours, b"q")
        with suppress(OSError):  # the terminal closes as it ends
            while select.select([self._ours], [], [], 60)[0] and os.read(self._ours, 1 << 16):
                continue
        return self._process.wait(10)

    def seconds_until(self, text: str, press: str = "") -> float:
        """From the key press or, with none, from the start."""
        start, drawn = time.perf_counter() if press else self._started, b""
        os.write(self._ours, press.encode())
        while text.encode() not in _ESCAPES.sub(b"", drawn):
            if not select.select([self._ours], [], [], 120)[0]:
                raise SystemExit(f"the UI never showed {text!r}")
            chunk = os.read(self._ours, 1 << 16)
            drawn = drawn[-2000:] + chunk
            self.output += chunk
            for question in _QUESTIONS.findall(chunk):
                threading.Timer(self._round_trip_s, os.write, (self._ours, _REPLIES[question])).start()
        return round(time.perf_counter() - start, 2)
