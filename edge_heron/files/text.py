"""Reading a text file in whichever encoding a person's editor or spreadsheet gave it."""

import codecs
import re
from pathlib import Path

from edge_heron_models.errors import EdgeHeronError

MAX_FILE_BYTES = 64_000_000
MAX_LINE_CHARACTERS = 1_000_000
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_KANA, _KANJI_PAIR = re.compile("[ぁ-ヶ]"), re.compile("[一-鿿]{2}")
_MOJIBAKE = re.compile("[\x80-\x9f\ue000-\uf8ff\uff61-\uff9f]")  # what other encodings look like as CP932


def read_lines(path: Path) -> list[str]:
    """Without line ends. Not as splitlines() would, which also cuts at U+2028 inside a JSON string."""
    # Files joined with cat keep each one's BOM.
    lines = [line.lstrip("\ufeff") for line in re.split(r"\r\n|\n|\r", _decode(_read(path), path))]
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise EdgeHeronError(f"{path}, line {number}: longer than {MAX_LINE_CHARACTERS:,} characters")
        if "\0" in line:
            raise EdgeHeronError(f"{path}, line {number}: holds a NUL byte; it is damaged, or is not text")
    return lines


def _read(path: Path) -> bytes:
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
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise EdgeHeronError(f"{path} is a workbook or an archive; unpack it, or save it as CSV UTF-8")
    return data


def _decode(data: bytes, path: Path) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if encoding is None and re.match(rb"([^\0]\0){3}|(\0[^\0]){3}", data):
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding is None and (text := _as_cp932(data)):
            return text
        line = data.count(b"\n", 0, error.start) + 1
        expected = encoding.upper() if encoding else "UTF-8 or Japanese CP932"
        raise EdgeHeronError(f"{path}, line {line}: not {expected}; save it as UTF-8") from None


def _as_cp932(data: bytes) -> str | None:
    """Latin-1, EUC-JP and damaged UTF-8 often decode as CP932 too, but not into Japanese."""
    try:
        text = data.decode("cp932")
    except UnicodeDecodeError:
        return None
    kana = len(_KANA.findall(text))
    if len(_KANA.findall(data.decode("utf-8", "ignore"))) > kana / 10:
        return None
    # Two accented letters never make two kanji, since each takes the plain letter that follows it.
    japanese = kana or len(_KANJI_PAIR.findall(text)) > len(re.findall("[A-Za-z][一-鿿]", text))
    return text if japanese and len(_MOJIBAKE.findall(text)) <= kana else None
