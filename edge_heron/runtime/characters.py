"""Assembling whole characters from tokens that may each hold only part of one."""

import codecs


class CharacterStream:
    """Incremental UTF-8. A broken character becomes one U+FFFD or, as in SentencePiece, one for each byte."""

    def __init__(self, bytewise: bool) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape" if bytewise else "replace")
        self._well_formed = True

    def feed(self, data: bytes, final: bool = False) -> str:
        text = self._decoder.decode(data, final)
        text = "".join("\ufffd" if "\udc80" <= character <= "\udcff" else character for character in text)
        self._well_formed &= "\ufffd" not in text
        return text

    def cut_off(self) -> str:
        """Text leaves out a character that it had only begun. Bytes that were never text are all shown."""
        return "" if self._well_formed else self.feed(b"", final=True)
