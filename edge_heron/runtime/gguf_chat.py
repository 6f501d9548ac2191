"""The chat template and vocabulary inside a GGUF file."""

import ctypes
import datetime
from pathlib import Path
from typing import Any

import llama_cpp
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from edge_heron_models.errors import EdgeHeronError, one_line

_QUESTION = "QUESTION_GOES_HERE"


class _Formatter(Jinja2ChatFormatter):
    @staticmethod
    def strftime_now(f: str) -> str:
        """Some templates state the date, and an answer must not depend on the day that it was asked."""
        return datetime.date(2025, 1, 1).strftime(f)


class GgufChat:
    def __init__(self, model: llama_cpp.llama_model_p, marker: str, path: Path) -> None:
        """`marker` stands where mtmd is to put the image."""
        self._vocab = vocab = llama_cpp.llama_model_get_vocab(model)
        template = llama_cpp.llama_model_chat_template(model, None)
        if not template:
            raise EdgeHeronError(f"{path} has no chat template; use the model's instruct or chat version")
        bos, eos = (
            self._piece(token, special=True).decode(errors="replace") if token >= 0 else ""
            for token in (llama_cpp.llama_vocab_bos(vocab), llama_cpp.llama_vocab_eos(vocab))
        )
        text = _render(template.decode(errors="replace"), bos, eos, marker, path)
        before_image, _, rest = text.partition(marker)
        self._before_question, _, self._after_question = rest.partition(_QUESTION)
        if bos and llama_cpp.llama_vocab_get_add_bos(vocab) and not before_image.startswith(bos):
            before_image = bos + before_image
        self.prefix = before_image + marker
        tokens = range(llama_cpp.llama_vocab_n_tokens(vocab))
        self.stop_ids = {token for token in tokens if llama_cpp.llama_vocab_is_eog(vocab, token)}

    def prompt_ids(self, question: str) -> list[int]:
        plain = self._tokenize(question, special=False)
        if plain == self._tokenize(question, special=True):
            return self._tokenize(self._before_question + question + self._after_question, special=True)
        # The question spells one of the template's control tokens, and must stay text.
        return (
            self._tokenize(self._before_question, True) + plain + self._tokenize(self._after_question, True)
        )

    def token_bytes(self, token: int, first: bool) -> bytes:
        piece = self._piece(token, special=False)
        return piece.removeprefix(b" ") if first else piece

    def _tokenize(self, text: str, special: bool) -> list[int]:
        data = text.encode()
        tokens = (llama_cpp.llama_token * (3 * len(data) + 8))()  # a space may become three byte tokens
        count = llama_cpp.llama_tokenize(self._vocab, data, len(data), tokens, len(tokens), False, special)
        return list(tokens[:count])

    def _piece(self, token: int, special: bool) -> bytes:
        size = abs(llama_cpp.llama_token_to_piece(self._vocab, token, b"", 0, 0, special))
        buffer = ctypes.create_string_buffer(size)
        llama_cpp.llama_token_to_piece(self._vocab, token, buffer, size, 0, special)
        return buffer.raw


def _render(template: str, bos: str, eos: str, marker: str, path: Path) -> str:
    problem = "it does not keep the image and the question"
    # Most templates take a string, as llama.cpp gives them; some only take a list of parts.
    for content in (marker + _QUESTION, [{"type": "text", "text": marker + _QUESTION}]):
        messages: Any = [{"role": "user", "content": content}]
        try:
            text = _Formatter(template, eos, bos)(messages=messages, enable_thinking=False).prompt
        except Exception as error:  # a template can raise anything
            problem = one_line(error)
            continue
        if text.count(marker) == 1 and text.partition(marker)[2].count(_QUESTION) == 1:
            return str(text)
    raise EdgeHeronError(f"the chat template in {path} cannot be used: {problem}")
