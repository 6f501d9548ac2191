"""The terminal UI: six panes, a status line and a footer of keys."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from textual import on
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Footer, Input, TabbedContent, TabPane

from edge_heron.store.database import Store
from edge_heron.store.pending import Tally
from edge_heron_tui.background_sync import BackgroundSync, SyncUpdate, has_network
from edge_heron_tui.cache import Cache
from edge_heron_tui.dialogs import Help, SetJudge
from edge_heron_tui.launch import Launch
from edge_heron_tui.messages import CacheChanged, ReadRun, ShowPane, StartRun
from edge_heron_tui.panes.ask import AskPane
from edge_heron_tui.panes.pane import Pane
from edge_heron_tui.panes.read import ReadPane
from edge_heron_tui.panes.run import RunPane
from edge_heron_tui.panes.scores import ScoresPane
from edge_heron_tui.panes.start import StartPane
from edge_heron_tui.panes.sweeps import SweepsPane
from edge_heron_tui.session import Session
from edge_heron_tui.toasts import Toasts
from edge_heron_tui.widgets.status_line import StatusLine

_PANES = ("start", "run", "read", "scores", "sweep", "ask")
POLL_S = 0.5


class HeronApp(App[None]):
    TITLE = "edge-heron"
    CSS_PATH = "app.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(number), f"show('{name}')", show=False) for number, name in enumerate(_PANES, 1)),
        Binding("p", "pause", "Pause"),
        Binding("x", "stop", "Stop"),
        Binding("s", "sync", "Sync"),
        Binding("t", "toggle_dark", show=False),
        Binding("question_mark", "help", "Help"),
        Binding("q", "quit", "Quit"),
        Binding("escape", "leave_field", "Leave field"),
    ]

    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self.session = Session(launch, Cache(launch.db), Toasts(self))
        self.background_sync = BackgroundSync(self, launch.db, launch.sync)
        self.animation_level = "none"  # every frame is taken from the model, and sent over SSH
        self._cache_version: int | None = None
        self._standing: tuple[str | None, Tally] = (None, Tally(0, 0, 0, 0.0))
        self._polling = False

    def compose(self) -> ComposeResult:
        session = self.session
        self.run_pane, self.read_pane, self.ask_pane = RunPane(session), ReadPane(session), AskPane(session)
        panes = (
            StartPane(session),
            self.run_pane,
            self.read_pane,
            ScoresPane(session),
            SweepsPane(session),
            self.ask_pane,
        )
        self.panes: dict[str, Pane] = dict(zip(_PANES, panes, strict=True))
        self.status = StatusLine()
        with TabbedContent() as self.tabs:
            for number, (name, pane) in enumerate(self.panes.items(), 1):
                yield TabPane(f"{number} {name.title()}", pane, id=name)
        yield self.status
        yield Footer(compact=True)

    def on_mount(self) -> None:
        if self.background_sync.configured and self.session.launch.sync_at_start:
            self.background_sync.start()
        self.set_interval(POLL_S, self._poll_soon)

    async def on_unmount(self) -> None:
        self.background_sync.stop()
        await self.action_stop()
        self.session.cache.close()

    @on(StartRun)
    def _start_run(self, asked: StartRun) -> None:
        self.run_pane.begin(asked.model, asked.bench)

    @on(ShowPane)
    def _show_pane(self, asked: ShowPane) -> None:
        self.action_show(asked.name)

    @on(ReadRun)
    def _read_run(self, asked: ReadRun) -> None:
        self.read_pane.wanted = asked.name
        self.action_show("read")

    @on(SyncUpdate)
    def _sync_updated(self, update: SyncUpdate) -> None:
        if update.warning:
            self.session.toasts.say(update.warning, "warning")
        if update.error:
            self.session.toasts.error(update.error)
        self._show_status()

    @on(CacheChanged)
    def cache_changed(self) -> None:
        self._cache_version = None
        self._poll_soon()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for name in _PANES:
            yield SystemCommand(name.title(), f"Go to {name.title()}", partial(self.action_show, name))
        yield SystemCommand("Sync", "Turn background sync on or off, or set a judge", self.action_sync)
        yield SystemCommand("Pause", "Pause or resume the run", self.action_pause)
        yield SystemCommand("Stop", "Stop the model; finished answers are kept", self.action_stop)
        yield SystemCommand("Help", "Show the keys", self.action_help)
        yield from super().get_system_commands(screen)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "leave_field":
            return isinstance(self.focused, Input)
        if action == "pause":
            return self.run_pane.active_job is not None
        return self.session.active_job is not None if action == "stop" else True

    def action_show(self, name: str) -> None:
        self.screen.set_focus(None)  # or the pane that holds the focus would come straight back
        if self.tabs.active == name:
            self._entered()
        self.tabs.active = name

    def action_leave_field(self) -> None:
        self.screen.set_focus(
            next(iter(self.panes[self.tabs.active].query("RowList, OptionList, VerticalScroll")), None)
        )

    def action_pause(self) -> None:
        if job := self.run_pane.active_job:
            job.pause(not job.paused)
            self.run_pane.redraw()

    async def action_stop(self) -> None:
        if job := self.session.active_job:
            await asyncio.to_thread(job.stop)

    def action_sync(self) -> None:
        def use(judge: tuple[str, str] | None) -> None:
            if judge:
                self.background_sync.options = replace(
                    self.background_sync.options, base_url=judge[0], judge=judge[1] or None
                )
                self.background_sync.start()
                self.cache_changed()

        if self.background_sync.on:
            self.background_sync.stop()
        elif self.background_sync.configured and self.background_sync.options is self.session.launch.sync:
            self.background_sync.start()
        else:  # none, or one that was typed in and may need correcting
            self.push_screen(SetJudge(self.background_sync.options), use)
        self._poll_soon()

    def action_help(self) -> None:
        self.push_screen(Help())

    @on(TabbedContent.TabActivated)
    def _entered(self) -> None:
        self.panes[self.tabs.active].enter()
        self.cache_changed()

    def _poll_soon(self) -> None:
        if not self._polling:
            self._polling = True
            self.run_worker(self._poll())

    async def _poll(self) -> None:
        """Only the pane in view is reloaded, and only when something has written to the cache."""
        try:
            self._show_status()
            with self.session.toasts.errors_once():
                while (version := await self.session.cache.read(Store.data_version)) != self._cache_version:
                    self._cache_version = version
                    await self.panes[self.tabs.active].reload()
                    judge, counts = await self.session.cache.read(self.background_sync.standing)
                    self._standing = (judge.name if judge else None, counts)
                    self._show_status()
                    if self._cache_version is not None:  # a change by others waits for the next poll
                        break
        finally:
            self._polling = False

    def _show_status(self) -> None:
        self.status.report(
            self.background_sync, self.background_sync.online is None and has_network(), *self._standing
        )
