"""How the installer speaks."""

import sys


class InstallError(Exception):
    """What stands in the way, and what to do about it."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
