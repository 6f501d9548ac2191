"""Reading a text file in whichever encoding a person's editor or spreadsheet gave it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import charset_normalizer

from edge_heron.events import Listener, Notice
from edge_heron_models.errors import EdgeHeronError, one_line

MAX_FILE_BYTES = 64_000_000
MAX_LINE_CHARACTERS = 1_000_000


_ENCODINGS = [
    "utf_8",
    "utf_16",
    "utf_16_le",
    "utf_16_be",
    "utf_32",
    "cp932",
    "euc_jp",
    "iso2022_jp",
    "cp1252",
]


def read_text(path: Path, encoding: str | None, on_event: Listener) -> str:
    return read_encoded(path, encoding, on_event)[0].lstrip("\ufeff")


def read_encoded(path: Path, encoding: str | None, on_event: Listener) -> tuple[str, str]:
    """The text, with any byte order mark that its encoding does not supply, and that encoding."""
    data = read_bytes(path)
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise EdgeHeronError(
            f"{path} is a workbook or an archive; unpack it, or save it as .xlsx or CSV UTF-8"
        )
    return _decode(data, path, encoding, on_event)


def split_lines(path: Path, text: str) -> list[str]:
    """Without line ends. Not as splitlines() would, which also cuts at U+2028 inside a JSON string."""
    lines = re.split(r"\r\n|\n|\r", text)
    return [_checked(line, path, number, MAX_LINE_CHARACTERS) for number, line in enumerate(lines, 1)]


def stream_lines(path: Path, longest: int) -> Iterator[str]:
    """For a file of any size, which must be UTF-8."""
    try:
        with path.open(encoding="utf-8") as file:
            for number, line in enumerate(iter(lambda: file.readline(longest + 2), ""), 1):
                yield _checked(line.removesuffix("\n"), path, number, longest)
    except UnicodeError:
        raise EdgeHeronError(f"{path} is not UTF-8, as a table that holds images must be") from None
    except OSError as error:
        raise EdgeHeronError(f"cannot read {path}: {error.strerror}") from None


def _checked(line: str, path: Path, number: int, longest: int) -> str:
    if len(line) > longest:
        raise EdgeHeronError(f"{path}, line {number}: longer than {longest:,} characters")
    if "\0" in line:
        raise EdgeHeronError(f"{path}, line {number}: holds a NUL byte; it is damaged, or is not text")
    return line.lstrip("\ufeff")  # files joined with cat keep each one's BOM


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_FILE_BYTES
            data = b"" if too_large else file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise EdgeHeronError(f"{path} is missing") from None
    except OSError as error:
        raise EdgeHeronError(f"cannot read {path}: {error.strerror}") from None
    if too_large or len(data) > MAX_FILE_BYTES:
        raise EdgeHeronError(f"{path} is larger than {MAX_FILE_BYTES // 10**6} MB; split it")
    return data


def _decode(data: bytes, path: Path, encoding: str | None, on_event: Listener) -> tuple[str, str]:
    # UTF-8 is never put to the guess, which can take a model's garbled answers for another encoding.
    if b"\0" not in data and not (data.isascii() and b"\x1b$B" in data):  # that escape opens ISO-2022-JP
        with suppress(UnicodeDecodeError):
            return data.decode(), "utf-8"
    if encoding:
        try:
            return data.decode(encoding), encoding
        except (LookupError, UnicodeError) as error:
            raise EdgeHeronError(f"{path} cannot be read as {encoding}: {one_line(error)}") from None
    guesses = list(charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0))
    if not guesses:
        raise EdgeHeronError(
            f"{path} is not UTF-8, UTF-16, CP932 or EUC-JP; save it as UTF-8, or give `encoding`"
        )
    guess = guesses[0]
    alike = [each.encoding for each in guesses if each.chaos <= guess.chaos]
    if "cp1252" in alike and len(alike) > 1:  # nearly any bytes are Western text of some kind
        raise EdgeHeronError(f"{path} could be {' or '.join(alike)}; save it as UTF-8, or give `encoding`")
    if guess.encoding != "utf_8":
        name = guess.encoding.upper().replace("_", "-")
        on_event(Notice(f"{path} is not UTF-8, and was read as {name}; if that is wrong, give `encoding`"))
    return str(guess), guess.encoding
