"""Keeping users' and models' text from acting on a terminal."""

import json
import os
import re
import shlex

# Controls other than tab and newline, and the marks that reorder the text around them.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(text: str) -> str:
    """With control characters spelled out, such as \\x1b."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


def escaped_line(text: str) -> str:
    return escaped(text).replace("\n", "\\n").replace("\t", " ")


def pasteable(command: str) -> str:
    """A command that a terminal can show unchanged: a word with control characters is quoted as $'…'."""

    def quoted(word: str) -> str:
        spelled = "".join(c if c == escaped_line(c) and c not in "\\'" else _octal(c) for c in word)
        return shlex.quote(word) if word == escaped_line(word) else f"$'{spelled}'"

    return " ".join(map(quoted, shlex.split(command)))


def _octal(character: str) -> str:
    return "\\n" if character == "\n" else "".join(f"\\{byte:03o}" for byte in os.fsencode(character))


def escaped_json(value: object, indent: int | None = None) -> str:
    """JSON with readable Japanese. It parses back to exactly `value`."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
