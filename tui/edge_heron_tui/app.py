"""The terminal UI: six panes, a status line and a footer of keys."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any, ClassVar

from textual import on
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Footer, Input, TabbedContent, TabPane

from edge_heron.jobs.sweep.options import SweepOptions
from edge_heron.store.connection import Store
from edge_heron_models.errors import EdgeHeronError
from edge_heron_tui.background_sync import BackgroundSync, Standing, StatusLine, SyncUpdate
from edge_heron_tui.consent import Consent
from edge_heron_tui.launch import Launch
from edge_heron_tui.panes.ask import AskPane
from edge_heron_tui.panes.pane import CacheChanged, Pane, ReadRun, ShowPane, StartRun, StartSweep
from edge_heron_tui.panes.read import ReadPane
from edge_heron_tui.panes.run import RunPane
from edge_heron_tui.panes.scores import ScoresPane
from edge_heron_tui.panes.start import StartPane
from edge_heron_tui.panes.sweeps import SweepsPane
from edge_heron_tui.preferences import load_preferences, remember
from edge_heron_tui.run_actions import RunActions
from edge_heron_tui.screens.dialogs import Help, sweep_form
from edge_heron_tui.session import Cache, Session, Toasts

FOLLOW_S = 3.0
_PANES = ("start", "run", "read", "scores", "sweep", "ask")
_ACTIONS = {  # the methods of RunActions
    "mark": ("m", "Mark answers", "Yourself, blind to which run wrote them"),
    "export": ("e", "Export", "The answers of the run in view, as JSON Lines or CSV"),
    "page": ("h", "Write the page", "One HTML file that a team can decide from"),
    "rename": ("r", "Rename", "The run in view"),
    "remove": ("delete", "Remove", "The run in view; asks first"),
}
POLL_S = 0.5


class HeronApp(App[None]):
    TITLE = "edge-heron"
    CSS_PATH = "app.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(number), f"show('{name}')", show=False) for number, name in enumerate(_PANES, 1)),
        Binding("p", "pause", "Pause"),
        Binding("x", "stop", "Stop"),
        Binding("s", "sync", "Sync"),
        Binding("J", "judge", show=False),
        Binding("w", "sweep", show=False),
        *(Binding(key, f"act('{name}')", show=False) for name, (key, _, _) in _ACTIONS.items()),
        Binding("t", "toggle_dark", show=False),
        Binding("question_mark", "help", "Help"),
        Binding("q", "quit", "Quit"),
        Binding("escape", "leave_field", "Leave field"),
    ]

    def __init__(self, launch: Launch) -> None:
        super().__init__()
        toasts = Toasts(self)
        self.session = Session(launch, Cache(launch.db, toasts.say), toasts)
        self.background_sync = BackgroundSync(self, launch.db, launch.sync)
        self._consent = Consent(self, launch, self.background_sync)
        self._actions = RunActions(self, self.session)
        self.animation_level = "none"  # every frame is taken from the model, and sent over SSH
        self._cache_version: int | None = None
        self._standing = Standing()
        self._polling = False

    def compose(self) -> ComposeResult:
        session = self.session
        self.run_pane, self.read_pane, self.ask_pane = RunPane(session), ReadPane(session), AskPane(session)
        self.start_pane = StartPane(session)
        self.panes: dict[str, Pane] = {
            "start": self.start_pane,
            "run": self.run_pane,
            "read": self.read_pane,
            "scores": ScoresPane(session),
            "sweep": SweepsPane(session),
            "ask": self.ask_pane,
        }
        self.status = StatusLine()
        with TabbedContent() as self.tabs:
            for number, (name, pane) in enumerate(self.panes.items(), 1):
                yield TabPane(f"{number} {name.title()}", pane, id=name)
        yield self.status
        yield Footer(compact=True)

    def on_mount(self) -> None:
        if (theme := load_preferences().theme) in self.available_themes:
            self.theme = theme
        self.theme_changed_signal.subscribe(self, lambda theme: remember(theme=theme.name))
        self._do(self._consent.at_start)
        self.set_interval(POLL_S, self._poll_soon)
        self.set_interval(
            FOLLOW_S, lambda: self.run_worker(self._follow_edits(), group="follow", exclusive=True)
        )

    async def on_unmount(self) -> None:
        self.background_sync.stop()
        if job := self.session.job:
            await asyncio.to_thread(job.stop)
        self.session.cache.close()

    @on(StartRun)
    def _start_run(self, asked: StartRun) -> None:
        self.run_pane.begin(asked.model, asked.bench)

    @on(StartSweep)
    def _start_sweep(self, asked: StartSweep) -> None:
        def begin(options: SweepOptions | None) -> None:
            if options:
                self.run_pane.begin_sweep(asked.models, asked.bench, options)

        self.push_screen(sweep_form(self.session, asked.models, asked.bench), begin)

    @on(ShowPane)
    def _show_pane(self, asked: ShowPane) -> None:
        self.action_show(asked.name)

    @on(ReadRun)
    def _read_run(self, asked: ReadRun) -> None:
        self.session.run, self.read_pane.differing_from = asked.name, asked.differing_from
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
        yield SystemCommand("New sweep", "Of the models that are ticked under Start", self.action_sweep)
        yield SystemCommand("Settings", "A run's limit, length and prompt", self._to_settings)
        for name, (_, title, about) in _ACTIONS.items():
            yield SystemCommand(title, about, partial(self.action_act, name))
        yield SystemCommand("Sync", "Turn background sync on or off", self.action_sync)
        yield SystemCommand("Change the judge", "Its server and its model", self.action_judge)
        yield SystemCommand("Pause", "Pause or resume the run", self.action_pause)
        yield SystemCommand("Stop", "Stop the model; finished answers are kept", self.action_stop)
        pane = self.panes[self.tabs.active]
        for binding in (each for each in pane.BINDINGS if isinstance(each, Binding) and each.tooltip):
            yield SystemCommand(
                binding.description, binding.tooltip, partial(pane.run_action, binding.action)
            )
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
        lists = self.panes[self.tabs.active].query("RowList, Picker OptionList, VerticalScroll, Flow")
        self.screen.set_focus(next(iter(lists), None))

    def action_pause(self) -> None:
        if job := self.run_pane.active_job:
            job.pause(not job.paused)
            self.run_pane.redraw()

    async def action_stop(self) -> None:
        if job := self.session.active_job:
            await asyncio.to_thread(job.stop)

    def action_sync(self) -> None:
        self._do(self._consent.toggle)

    def action_judge(self) -> None:
        self._do(self._consent.change_judge)

    def action_act(self, name: str) -> None:
        self._do(getattr(self._actions, name))

    def action_sweep(self) -> None:
        self.start_pane.ask_for_sweep()

    def _to_settings(self) -> None:
        self.action_show("start")
        self.set_timer(0.1, self.start_pane.query_one(".limit").focus)

    def _do(self, steps: Callable[[], Awaitable[None]]) -> None:
        """What may wait for a dialog, and may change the cache."""

        async def guarded() -> None:
            try:
                await steps()
            except (EdgeHeronError, OSError) as error:
                self.session.toasts.error(error)
            self.cache_changed()

        self.run_worker(guarded())

    def action_help(self) -> None:
        self.push_screen(Help())

    @on(TabbedContent.TabActivated)
    def _entered(self) -> None:
        self.panes[self.tabs.active].enter()
        self.cache_changed()

    async def _follow_edits(self) -> None:
        """The user may be correcting a table in another window. A job reloads the pane by itself."""
        if self.tabs.active in ("read", "scores", "sweep") and not self.session.active_job:
            with self.session.toasts.errors_once():
                if await self.session.cache.follow_edits():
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
                    self._standing = await self.session.cache.read(self.background_sync.standing)
                    self._show_status()
                    if self._cache_version is not None:  # a change by others waits for the next poll
                        break
            is_quiet = not self.session.active_job and len(self.screen_stack) == 1
            is_typing = is_quiet and isinstance(self.focused, Input)  # while quitting, there is no screen
            if self._consent.due and self._standing.counts.pending and is_quiet and not is_typing:
                self._consent.due = False
                self._do(self._consent.ask)
        finally:
            self._polling = False

    def _show_status(self) -> None:
        self.status.report(self.background_sync, self._standing)
