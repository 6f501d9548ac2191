"""Assembling whole characters from tokens that may each hold only part of one."""

import codecs


class CharacterStream:
    """Incremental UTF-8. A broken character becomes one U+FFFD or, as in SentencePiece, one for each byte."""

    def __init__(self, bytewise: bool) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape" if bytewise else "replace")

    def feed(self, data: bytes, final: bool = False) -> str:
        text = self._decoder.decode(data, final)
        return "".join("\ufffd" if "\udc80" <= character <= "\udcff" else character for character in text)
