"""The widget that answers stream into."""

import asyncio

from textual.app import App

from edge_heron_tui.widgets.text import Flow
from tests.support.pilot import User


def drive_flow(scenario):
    class Alone(App):
        def compose(self):
            yield Flow()

    async def session():
        async with Alone().run_test(size=(21, 6)) as pilot:
            await scenario(User(pilot), pilot.app.query_one(Flow), pilot)

    asyncio.run(session())


def test_text_that_grows_shrinks_and_is_rewrapped_is_shown_whole():
    text = "図は[bold]赤い[/三角と、青い四角形を示しています。"

    async def scenario(user, flow, pilot):
        async def shows(shown):
            await user.waits_until(lambda: "".join(user.screen.split()) == shown)

        for end in (3, 14, len(text), 5, len(text)):
            flow.show([(text[:end], "")])
            await shows(text[:end])
        await pilot.resize_terminal(13, 6)
        await shows(text)

    drive_flow(scenario)


def test_what_does_not_fit_is_scrolled_to_and_still_streams():
    lines = [(f"line {number}.", "") for number in range(20)]

    async def scenario(user, flow, pilot):
        flow.show(lines)
        await user.waits_until(lambda: flow.show_vertical_scrollbar)
        assert "line 0." in user.screen
        await user.press("end")
        await user.sees("line 19.")
        flow.show([*lines[:-1], ("changed", "")])
        await user.sees("changed")
        flow.show(lines[:2])
        await user.sees("line 0.", "line 1.")

    drive_flow(scenario)
