"""The chat template and vocabulary inside a GGUF file."""

import ctypes
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import llama_cpp
from PIL import Image

from edge_heron.records.decoding import DEFAULT_MAX_NEW_TOKENS
from edge_heron.records.messages import Conversation, Message, question_about
from edge_heron.runtime.chat import ChatFormat, Prompt, UnsupportedError, Vocabulary
from edge_heron.runtime.llama.chat_template import IMAGE_MARKER, ChatTemplate
from edge_heron.runtime.resizing.image_rules import ImageMarkup
from edge_heron.text.reasoning import is_reasoning_tag, open_reasoning
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.gguf_models import Normalization

_TURNS = (Message("user", ("a",)), Message("assistant", ("b",)), Message("user", ("c",)))
# Tokens that stand for or around images, video and sound.
_MEDIA = re.compile(
    r"<\|?(image|audio|video|(start|end)_of_image|image_(soft_token|start|end|pad)|vision_(start|end|pad)"
    r"|video_pad|img_thumbnail|(img_)?row_\d+_col_\d+|global-img|fake_token_around_image)\|?>"
)


@dataclass(frozen=True)
class ChatRules:
    """What a GGUF file does not say of its source's prompts."""

    images: ImageMarkup | None
    """None for a model that takes only text."""
    normalization: Normalization | None
    stop_ids: tuple[int, ...] = ()


class GgufChat(ChatFormat):
    def __init__(self, model: llama_cpp.llama_model_p, path: Path, rules: ChatRules) -> None:
        self._normalization = rules.normalization
        self.context_length = llama_cpp.llama_model_n_ctx_train(model)
        self._vocab = vocab = llama_cpp.llama_model_get_vocab(model)
        template = llama_cpp.llama_model_chat_template(model, None)
        if not template:
            raise EdgeHeronError(f"{path} has no chat template; use the model's instruct or chat version")
        bos, eos = (
            self._piece(token, special=True).decode(errors="replace") if token >= 0 else ""
            for token in (llama_cpp.llama_vocab_bos(vocab), llama_cpp.llama_vocab_eos(vocab))
        )
        self._template = ChatTemplate(
            template.decode(errors="replace"), bos, eos, path, rules.images or ImageMarkup()
        )
        question = question_about([Image.Image()] if rules.images else [], "a")
        markup, _ = self._template.split(question)  # one that is no use at all fails here
        self._bos = bos if llama_cpp.llama_vocab_get_add_bos(vocab) else ""
        size, count = llama_cpp.llama_vocab_n_tokens(vocab), ctypes.c_int32()
        suppressed = llama_cpp.llama_vocab_get_suppress_tokens(vocab, ctypes.pointer(count))
        stop_ids = {token for token in range(size) if llama_cpp.llama_vocab_is_eog(vocab, token)}
        stop_ids.update(rules.stop_ids)
        with suppress(UnsupportedError):  # where it takes only one turn
            between_turns, _ = self._template.split(_TURNS)
            markup += between_turns
            stop_ids.update(filter(self._is_control, self._tokenize(between_turns[2].lstrip(), True)[:1]))
        ends = (llama_cpp.llama_vocab_bos(vocab), llama_cpp.llama_vocab_pad(vocab))
        self._template_tokens = {*stop_ids, *ends, *self._tokenize("".join(markup), special=True)}
        self.vocabulary = Vocabulary(
            size,
            self._token_bytes,
            stop_ids,
            suppressed=tuple(t for t in suppressed[: count.value] if 0 <= t < size) if suppressed else (),
            tokenize=partial(self._tokenize, special=False),
        )

    def default_answer_limit(self, prompt_tokens: int) -> int:
        return DEFAULT_MAX_NEW_TOKENS

    def tokenize(self, conversation: Conversation) -> Prompt:
        """Its prefix is the text up to the last image, for mtmd to read."""
        (first, *others), texts = self._template.split(conversation)
        markup = [first if first.startswith(self._bos) else self._bos + first, *others]
        if form := self._normalization:
            markup, texts = ([unicodedata.normalize(form, text) for text in each] for each in (markup, texts))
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

    def _is_control(self, token: int) -> bool:
        return bool(llama_cpp.llama_vocab_is_control(self._vocab, token))

    def _token_bytes(self, token: int, first: bool) -> bytes:
        """A control token that the template does not use is a tag, such as a fine-tune puts in answers."""
        if self._is_control(token):
            tag = self._piece(token, special=True)
            text = tag.decode(errors="replace")
            is_markup = token in self._template_tokens or _MEDIA.fullmatch(text)
            return b"" if is_markup and not is_reasoning_tag(text) else tag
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
