"""The chat template and vocabulary inside a GGUF file."""

import ctypes
import datetime
import functools
import re
from pathlib import Path
from typing import Any

import llama_cpp
from llama_cpp import mtmd_cpp
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from edge_heron.records.decoding import DEFAULT_MAX_NEW_TOKENS
from edge_heron.records.messages import Conversation
from edge_heron.runtime.chat import ChatFormat, Prompt, UnsupportedError, Vocabulary
from edge_heron.text.reasoning import is_reasoning_tag, open_reasoning
from edge_heron_models.errors import EdgeHeronError, one_line

IMAGE_MARKER: str = mtmd_cpp.mtmd_default_marker().decode()
"""Stands in a prefix where mtmd is to put an image."""
Outline = tuple[tuple[str, tuple[bool, ...]], ...]
"""Each message's role, and for each of its parts whether that is a text or an image."""
_TEXT = "TEXT_GOES_HERE"


class _Formatter(Jinja2ChatFormatter):
    @staticmethod
    def strftime_now(f: str) -> str:
        """Some templates state the date, and an answer must not depend on the day that it was asked."""
        return datetime.date(2025, 1, 1).strftime(f)


class ChatTemplate:
    """Is rendered around a conversation's texts, so that it never gets to see or change them."""

    def __init__(self, source: str, bos: str, eos: str, path: Path) -> None:
        self._source, self._bos, self._eos, self._path = source, bos, eos, path
        self._cached = functools.lru_cache(64)(self._render)

    def around_texts(self, outline: Outline) -> list[str]:
        """What stands before each text, and after the last."""
        return self._cached(outline).split(_TEXT)

    def _render(self, outline: Outline) -> str:
        slots = [[_TEXT if is_text else IMAGE_MARKER for is_text in parts] for _, parts in outline]
        contents = [(role, "".join(each)) for (role, _), each in zip(outline, slots, strict=True)]
        problem = "it does not keep the image and the question"
        # Most templates take a string, as llama.cpp gives them; some only take a list of parts.
        for as_list in (False, True):
            messages: Any = [
                {"role": role, "content": [{"type": "text", "text": text}] if as_list else text}
                for role, text in contents
            ]
            try:
                formatter = _Formatter(self._source, self._eos, self._bos)
                text = str(formatter(messages=messages, enable_thinking=False).prompt)
            except Exception as error:  # a template can raise anything
                problem = one_line(error)
                continue
            if re.findall(f"{_TEXT}|{re.escape(IMAGE_MARKER)}", text) == [s for each in slots for s in each]:
                return text
        raise UnsupportedError(f"the chat template in {self._path} cannot be used: {problem}")


class GgufChat(ChatFormat):
    def __init__(self, model: llama_cpp.llama_model_p, path: Path) -> None:
        self.context_length = llama_cpp.llama_model_n_ctx_train(model)
        self._vocab = vocab = llama_cpp.llama_model_get_vocab(model)
        template = llama_cpp.llama_model_chat_template(model, None)
        if not template:
            raise EdgeHeronError(f"{path} has no chat template; use the model's instruct or chat version")
        bos, eos = (
            self._piece(token, special=True).decode(errors="replace") if token >= 0 else ""
            for token in (llama_cpp.llama_vocab_bos(vocab), llama_cpp.llama_vocab_eos(vocab))
        )
        self._template = ChatTemplate(template.decode(errors="replace"), bos, eos, path)
        self._template.around_texts((("user", (False, True)),))  # one that is no use at all fails here
        self._bos = bos if llama_cpp.llama_vocab_get_add_bos(vocab) else ""
        size, count = llama_cpp.llama_vocab_n_tokens(vocab), ctypes.c_int32()
        suppressed = llama_cpp.llama_vocab_get_suppress_tokens(vocab, ctypes.pointer(count))
        self.vocabulary = Vocabulary(
            size,
            self._token_bytes,
            stop_ids={token for token in range(size) if llama_cpp.llama_vocab_is_eog(vocab, token)},
            suppressed=tuple(t for t in suppressed[: count.value] if 0 <= t < size) if suppressed else (),
        )

    def default_answer_limit(self, prompt_tokens: int) -> int:
        return DEFAULT_MAX_NEW_TOKENS

    def tokenize(self, conversation: Conversation) -> Prompt:
        """Its prefix is the text up to the last image, for mtmd to read."""
        outline = tuple((m.role, tuple(isinstance(part, str) for part in m.parts)) for m in conversation)
        first, *others = self._template.around_texts(outline)
        markup = [first if first.startswith(self._bos) else self._bos + first, *others]
        texts = [part for message in conversation for part in message.parts if isinstance(part, str)]
        last = max((index for index, piece in enumerate(markup) if IMAGE_MARKER in piece), default=0)
        head, marker, tail = markup[last].rpartition(IMAGE_MARKER)
        if any(IMAGE_MARKER in text or self._spells_a_control(text) for text in texts[:last]):
            raise EdgeHeronError("text before an image cannot hold one of the model's control tokens")
        earlier = "".join(piece + text for piece, text in zip(markup, texts[:last], strict=False))
        prefix = earlier + head + marker
        rest = list(zip(texts[last:], markup[last + 1 :], strict=True))
        if not any(map(self._spells_a_control, texts[last:])):
            ids = self._tokenize(tail + "".join(text + piece for text, piece in rest), special=True)
        else:
            ids = self._tokenize(tail, special=True)
            for text, piece in rest:  # apart, so that the user's text stays text
                ids += self._tokenize(text, special=False) + self._tokenize(piece, special=True)
        return Prompt(prefix, ids, open_reasoning(markup[-1]))

    def _spells_a_control(self, text: str) -> bool:
        return self._tokenize(text, special=False) != self._tokenize(text, special=True)

    def _token_bytes(self, token: int, first: bool) -> bytes:
        piece = self._piece(token, special=False)
        if not piece and is_reasoning_tag(
            (spelled := self._piece(token, special=True)).decode(errors="replace")
        ):
            return spelled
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
