"""Keys that arrive in a burst, as over a slow link, take effect in the order that they were pressed."""

import asyncio
from collections import deque
from contextlib import suppress

from textual import events
from textual.app import App
from textual.message_pump import MessagePump

_LONGEST_WAIT_S = 1.0


class OrderedKeysApp(App[None]):
    """Textual sends each key to the focused widget at once, before an earlier Enter has moved the focus."""

    def __init__(self) -> None:
        super().__init__()
        self._keys: deque[events.Event] = deque()
        """The first is being handled, and the others wait."""
        self._feeding: asyncio.Task[None] | None = None

    async def on_event(self, event: events.Event) -> None:
        is_input = isinstance(event, events.Key | events.Paste) and not event.is_forwarded
        if is_input and not (self._keys and self._keys[0] is event):
            self._keys.append(event)
            if len(self._keys) > 1:
                return
            self._feeding = asyncio.create_task(self._feed())
        await super().on_event(event)

    async def _feed(self) -> None:
        while self._keys:
            await _caught_up(self)
            for _ in range(2):  # the key rises to the app, and then so does the message that it caused
                for node in (
                    self.focused.ancestors_with_self if self.screen_stack and self.focused else [self]
                ):
                    await _caught_up(node)
            self._keys.popleft()
            if self._keys:
                self.post_message(self._keys[0])


async def _caught_up(node: MessagePump) -> None:
    """A widget that is removed meanwhile never replies."""
    done = asyncio.Event()
    if node.call_later(done.set):
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(done.wait(), _LONGEST_WAIT_S)
