"""Letting textual-image ask the terminal what it can draw, before Textual takes over the input."""

import importlib
import logging
import os
import re
import select
import shutil
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_WHERE_IS_THE_CURSOR, _CURSOR_REPLY = b"\x1b[6n", re.compile(rb"\x1b\[\d+;\d+R")
_SLOWEST_LINK_S = 2.0


def probe_graphics() -> None:
    # A terminal that does not tell its cell size is normal, but textual-image would log a traceback.
    logging.getLogger("textual_image").addHandler(logging.NullHandler())
    _give_it_a_size()
    with _late_replies_dropped():
        importlib.import_module("textual_image.widget")  # it asks as it loads


def _give_it_a_size() -> None:
    """A serial console says that it is 0 by 0, and textual-image divides by that."""
    if sys.platform != "win32" and 0 in os.get_terminal_size():
        import fcntl
        import termios

        columns, lines = shutil.get_terminal_size()
        fcntl.ioctl(sys.stdout, termios.TIOCSWINSZ, struct.pack("4H", lines or 24, columns or 80, 0, 0))


@contextmanager
def _late_replies_dropped() -> Iterator[None]:
    """textual-image waits 0.1 s for a reply. Over a slower link, Textual would read it as key presses."""
    if sys.platform == "win32":
        yield
        return
    import termios
    import tty

    keyboard = sys.stdin.fileno()
    before = termios.tcgetattr(keyboard)
    tty.setcbreak(keyboard)
    try:
        yield
        # Replies come in order, so this one is the last.
        os.write(sys.stdout.fileno(), _WHERE_IS_THE_CURSOR)
        heard, deadline = b"", time.monotonic() + _SLOWEST_LINK_S
        while not _CURSOR_REPLY.search(heard) and (left := deadline - time.monotonic()) > 0:
            if select.select([keyboard], [], [], left)[0]:
                heard += os.read(keyboard, 1024)
    finally:
        termios.tcsetattr(keyboard, termios.TCSANOW, before)
