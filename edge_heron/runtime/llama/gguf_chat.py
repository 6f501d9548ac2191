"""The chat template and vocabulary inside a GGUF file."""

import ctypes
from pathlib import Path

import llama_cpp

from edge_heron.records.messages import Conversation
from edge_heron.runtime.llama.chat_template import ChatTemplate
from edge_heron.runtime.prompts import Prompt
from edge_heron.runtime.replies import is_thought_tag, open_thought
from edge_heron.runtime.vocabulary import Vocabulary
from edge_heron_models.errors import EdgeHeronError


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
        self._template = ChatTemplate(template.decode(errors="replace"), bos, eos, marker, path)
        self._template.around_texts((("user", (False, True)),))  # one that is no use at all fails here
        self._bos, self._marker = bos if llama_cpp.llama_vocab_get_add_bos(vocab) else "", marker
        size, count = llama_cpp.llama_vocab_n_tokens(vocab), ctypes.c_int32()
        suppressed = llama_cpp.llama_vocab_get_suppress_tokens(vocab, ctypes.pointer(count))
        self.vocabulary = Vocabulary(
            size,
            self._token_bytes,
            stop_ids={token for token in range(size) if llama_cpp.llama_vocab_is_eog(vocab, token)},
            suppressed=tuple(t for t in suppressed[: count.value] if 0 <= t < size) if suppressed else (),
        )

    def tokenize(self, conversation: Conversation) -> Prompt[str]:
        """Its lead is the text up to the last image, for mtmd to read."""
        outline = tuple((m.role, tuple(isinstance(part, str) for part in m.parts)) for m in conversation)
        first, *others = self._template.around_texts(outline)
        markup = [first if first.startswith(self._bos) else self._bos + first, *others]
        texts = [part for message in conversation for part in message.parts if isinstance(part, str)]
        last = max((index for index, piece in enumerate(markup) if self._marker in piece), default=0)
        head, marker, tail = markup[last].rpartition(self._marker)
        if any(self._marker in text or self._spells_a_control(text) for text in texts[:last]):
            raise EdgeHeronError("text before an image cannot hold one of the model's control tokens")
        prefix = (
            "".join(piece + text for piece, text in zip(markup, texts[:last], strict=False)) + head + marker
        )
        rest = list(zip(texts[last:], markup[last + 1 :], strict=True))
        if not any(map(self._spells_a_control, texts[last:])):
            ids = self._tokenize(tail + "".join(text + piece for text, piece in rest), special=True)
        else:
            ids = self._tokenize(tail, special=True)
            for text, piece in rest:  # apart, so that the user's text stays text
                ids += self._tokenize(text, special=False) + self._tokenize(piece, special=True)
        return Prompt(prefix, ids, open_thought(markup[-1]))

    def _spells_a_control(self, text: str) -> bool:
        return self._tokenize(text, special=False) != self._tokenize(text, special=True)

    def _token_bytes(self, token: int, first: bool) -> bytes:
        piece = self._piece(token, special=False)
        if not piece and is_thought_tag(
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
