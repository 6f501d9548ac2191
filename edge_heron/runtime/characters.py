"""Assembling whole characters from tokens that may each hold only part of one."""

import codecs


class CharacterStream:
    """Incremental UTF-8. Like SentencePiece, and unlike Python, it gives one U+FFFD for each bad byte."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")

    def feed(self, data: bytes, final: bool = False) -> str:
        text = self._decoder.decode(data, final)
        return "".join("\ufffd" if "\udc80" <= character <= "\udcff" else character for character in text)
