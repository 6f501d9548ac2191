"""Driving the terminal UI by key presses."""

import asyncio
import os
import time

from edge_heron.files.paths import default_cache
from edge_heron.text.language import language
from edge_heron_tui.app import HeronApp
from edge_heron_tui.launch import Launch


class User:
    def __init__(self, pilot):
        self.app, self.press, self._pilot = pilot.app, pilot.press, pilot

    @property
    def screen(self):
        """What is on the terminal, as text."""
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def toasts(self):
        return " ".join(notification.message for notification in self.app._notifications)

    async def type(self, text):
        """Into the field that has the focus, as a paste would, and then Enter."""
        self.app.focused.replace(str(text), *self.app.focused.selection)
        await self.press("enter")

    async def waits_until(self, condition):
        deadline = time.monotonic() + int(os.environ.get("UI_WAIT_S", 90))
        while not condition():
            assert time.monotonic() < deadline, f"{self.screen}\n{self.toasts}"
            await self._pilot.pause(0.05)

    async def sees(self, *texts):
        await self.waits_until(lambda: all(text in self.screen for text in texts))


def drive(scenario, size=(80, 24), lang="en", **launch):
    async def session():
        async with HeronApp(Launch(default_cache(), **{"sync_unasked": True} | launch)).run_test(
            size=size
        ) as pilot:
            await pilot.pause()
            await scenario(User(pilot))

    with language(lang):
        asyncio.run(session())
