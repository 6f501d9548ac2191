"""What of a local model's text is its reply, while that is still being written."""

from collections.abc import Sequence
from dataclasses import replace

from edge_heron.text.thoughts import Split, split_thought

_TAG_STARTS, _LONGEST_TAG = ("<", "[", "◁"), 32


def is_thought_tag(token_text: str) -> bool:
    """Other special tokens are left out of an answer, but these must stay until it has been split."""
    return split_thought(token_text).reply != token_text


def open_thought(markup: str) -> str:
    """The opening tag that ends a chat template's markup, or nothing."""
    text = markup.rstrip()
    endings = (text[-length:] for length in range(1, _LONGEST_TAG + 1))
    return next((ending for ending in endings if split_thought(ending) == Split("", "", unfinished=True)), "")


class ReplyStream:
    """A thought that has only a closing tag, and none in the prompt, is known too late to be held back."""

    def __init__(self, opening: str, stops: Sequence[str] = ()) -> None:
        self._written, self._sent, self._stops = opening, "", stops
        self.split, self.stopped = Split(None, ""), False

    def feed(self, text: str, final: bool) -> str:
        """What `text` adds to the reply. What may yet turn into a tag or a stop string is held back."""
        self._written += text
        self.split = split_thought(self._written)
        reply, start = self.split.reply, self.split.reply.lstrip()
        undecided = not start or (start.startswith(_TAG_STARTS) and len(start) < _LONGEST_TAG)
        if undecided and not final:
            return ""
        if places := [reply.index(stop) for stop in self._stops if stop in reply]:
            reply, self.stopped = reply[: min(places)], True
            self.split = replace(self.split, reply=reply)
        elif not final:
            begun = [n for stop in self._stops for n in range(len(stop)) if reply.endswith(stop[:n])]
            reply = reply[: len(reply) - max(begun, default=0)]
        added, self._sent = reply.removeprefix(self._sent), reply
        return added

    @property
    def all_thought(self) -> bool:
        return self._written != self.split.reply and not (self.split.reply or self.stopped)
