"""The terminal UI: six panes, a status line and a footer of keys."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from textual import on
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.notifications import SeverityLevel
from textual.screen import Screen
from textual.widgets import Footer, Input, TabbedContent, TabPane

from edge_heron.plaintext import inert
from edge_heron.store.database import Store
from edge_heron.store.pending import Tally
from edge_heron_models.errors import EdgeHeronError, one_line
from edge_heron_tui.cache import Cache
from edge_heron_tui.dialogs import Help, SetJudge
from edge_heron_tui.launch import Launch
from edge_heron_tui.panes.ask import AskPane
from edge_heron_tui.panes.pane import Pane
from edge_heron_tui.panes.read import ReadPane
from edge_heron_tui.panes.run import RunPane
from edge_heron_tui.panes.scores import ScoresPane
from edge_heron_tui.panes.start import StartPane
from edge_heron_tui.panes.sweeps import SweepsPane
from edge_heron_tui.syncer import Syncer, has_network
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
        self.launch, self.cache, self.syncer = launch, Cache(launch.db), Syncer(launch.db, launch.sync)
        self.animation_level = "none"  # every frame is taken from the model, and sent over SSH
        self._cache_version: int | None = None
        self._standing: tuple[str | None, Tally] = (None, Tally(0, 0, 0, 0.0))
        self._polling, self._complaint = False, ""
        self.quants: dict[str, str | None] = {}
        """The precision last chosen for each checkpoint."""

    def compose(self) -> ComposeResult:
        self.start_pane, self.run_pane, self.read_pane, self.ask_pane = (
            StartPane(),
            RunPane(),
            ReadPane(),
            AskPane(),
        )
        panes = (self.start_pane, self.run_pane, self.read_pane, ScoresPane(), SweepsPane(), self.ask_pane)
        self.panes: dict[str, Pane] = dict(zip(_PANES, panes, strict=True))
        self.status = StatusLine()
        with TabbedContent() as self.tabs:
            for number, (name, pane) in enumerate(self.panes.items(), 1):
                yield TabPane(f"{number} {name.title()}", pane, id=name)
        yield self.status
        yield Footer(compact=True)

    def on_mount(self) -> None:
        if self.syncer.configured and self.launch.sync_at_start:
            self.syncer.start()
        self.set_interval(POLL_S, self._poll_soon)

    async def on_unmount(self) -> None:
        self.syncer.stop()
        await self.action_stop()
        self.cache.close()

    @property
    def busy(self) -> bool:
        return any(pane.active_job for pane in (self.run_pane, self.ask_pane))

    def say(self, text: str, severity: SeverityLevel = "information") -> None:
        self.notify(inert(text), severity=severity, markup=False, timeout=12 if severity == "error" else 5)

    def complain(self, error: Exception) -> str:
        """Show an error, and return its words."""
        expected = isinstance(error, EdgeHeronError | OSError)
        text = (
            str(error)
            if expected
            else f"A bug in edge-heron: {one_line(str(error)[-400:] or repr(error), 400)}"
        )
        self.say(text, "error")
        return text

    @contextmanager
    def complaining(self) -> Iterator[None]:
        """For what is tried again and again, and so must not repeat itself."""
        try:
            yield
        except (EdgeHeronError, OSError) as error:
            if str(error) != self._complaint:
                self._complaint = self.complain(error)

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
        return self.busy if action == "stop" else True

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
        for pane in (self.run_pane, self.ask_pane):
            await pane.stop()

    def action_sync(self) -> None:
        def use(judge: tuple[str, str] | None) -> None:
            if judge:
                self.syncer.options = replace(self.syncer.options, base_url=judge[0], judge=judge[1] or None)
                self.syncer.start()
                self.cache_changed()

        if self.syncer.on:
            self.syncer.stop()
        elif self.syncer.configured and self.syncer.options is self.launch.sync:
            self.syncer.start()
        else:  # none, or one that was typed in and may need correcting
            self.push_screen(SetJudge(self.syncer.options), use)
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
            with self.complaining():
                while (version := await self.cache.read(Store.data_version)) != self._cache_version:
                    self._cache_version = version
                    await self.panes[self.tabs.active].reload()
                    judge, counts = await self.cache.read(self.syncer.standing)
                    self._standing = (judge.name if judge else None, counts)
                    self._show_status()
                    if self._cache_version is not None:  # a change by others waits for the next poll
                        break
        finally:
            self._polling = False

    def _show_status(self) -> None:
        while self.syncer.messages:
            message = self.syncer.messages.popleft()
            self.complain(message) if isinstance(message, Exception) else self.say(message, "warning")
        self.status.report(self.syncer, self.syncer.online is None and has_network(), *self._standing)
