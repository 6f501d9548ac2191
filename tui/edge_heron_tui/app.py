"""The terminal UI: seven panes, a status line and a footer of keys."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from textual import on
from textual.app import ComposeResult, SystemCommand
from textual.binding import ActiveBinding, Binding, BindingType
from textual.command import CommandPalette
from textual.screen import Screen
from textual.widgets import Footer, Input, TabbedContent, TabPane

from edge_heron.benchmarks.labelling import awaits_labels
from edge_heron.benchmarks.load import KNOWN_NAMES
from edge_heron.store.connection import Store
from edge_heron.store.integrity import verify
from edge_heron.text.language import phrase, tr, translated
from edge_heron_models.errors import EdgeHeronError
from edge_heron_tui.background_sync import BackgroundSync, Standing, StatusLine, SyncUpdate
from edge_heron_tui.consent import Consent, with_remembered_judge
from edge_heron_tui.launch import Launch
from edge_heron_tui.ordered_keys import OrderedKeysApp
from edge_heron_tui.panes.ask import AskPane
from edge_heron_tui.panes.label import LabelPane
from edge_heron_tui.panes.pane import (
    CacheChanged,
    Labelled,
    LabelPhotos,
    Pane,
    PlanSweep,
    ReadRun,
    ShowPane,
    StartTask,
)
from edge_heron_tui.panes.read import ReadPane
from edge_heron_tui.panes.run import RunPane
from edge_heron_tui.panes.scores import ScoresPane
from edge_heron_tui.panes.start import StartPane
from edge_heron_tui.panes.sweeps import SweepsPane
from edge_heron_tui.preferences import load_preferences, remember
from edge_heron_tui.run_actions import RunActions
from edge_heron_tui.screens.help import help_for
from edge_heron_tui.screens.sweep_form import sweep_form
from edge_heron_tui.session import Cache, Session, Toasts
from edge_heron_tui.tasks import Task
from edge_heron_tui.threads import in_thread

FOLLOW_S = 3.0
_PANES = {
    "start": phrase("Start"),
    "run": phrase("Run"),
    "read": phrase("Read"),
    "scores": phrase("Scores"),
    "sweep": phrase("Sweep"),
    "ask": phrase("Ask"),
    "label": phrase("Label"),
}
_ACTIONS = {  # the methods of RunActions
    "mark": ("m", phrase("Mark answers"), phrase("Yourself, blind to which run wrote them")),
    "mark_unclear": ("u", phrase("Mark unclear answers"), phrase("Only those that the rules could not read")),
    "export": ("e", phrase("Export"), phrase("The answers of the run in view, as JSON Lines or CSV")),
    "page": ("h", phrase("Write the page"), phrase("One HTML file that a team can decide from")),
    "rename": ("r", phrase("Rename"), phrase("The run in view")),
    "remove": ("delete", phrase("Remove"), phrase("The run in view; asks first")),
}
POLL_S = 0.5


class _MainScreen(Screen[None]):
    @property
    def active_bindings(self) -> dict[str, ActiveBinding]:
        """Bindings are made when their class is, which is before the language is known."""
        return {
            key: each._replace(
                binding=replace(each.binding, description=translated(each.binding.description)),
                tooltip=translated(each.tooltip),
            )
            for key, each in super().active_bindings.items()
        }


class HeronApp(OrderedKeysApp):
    TITLE = "edge-heron"
    CSS_PATH = "app.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(number), f"show('{name}')", show=False) for number, name in enumerate(_PANES, 1)),
        Binding("p", "pause", phrase("Pause")),
        Binding("x", "stop", phrase("Stop")),
        Binding("s", "sync", show=False),
        Binding("J", "judge", show=False),
        Binding("w", "sweep", show=False),
        *(Binding(key, f"act('{name}')", show=False) for name, (key, _, _) in _ACTIONS.items()),
        Binding("t", "toggle_dark", show=False),
        Binding("question_mark", "help", phrase("Help")),
        Binding("q", "quit", phrase("Quit")),
        Binding("escape", "leave_field", phrase("Leave field")),
    ]

    def __init__(self, launch: Launch) -> None:
        super().__init__()
        toasts = Toasts(self)
        self.session = Session(launch, Cache(launch.db, toasts.say), toasts)
        self.background_sync = BackgroundSync(self, launch.db, with_remembered_judge(launch))
        self._consent = Consent(self, launch, self.background_sync)
        self._actions = RunActions(self, self.session)
        self.animation_level = "none"  # every frame is taken from the model, and sent over SSH
        self._cache_version: int | None = None
        self._standing: Standing | None = None
        self._polling = False

    def get_default_screen(self) -> Screen[None]:
        return _MainScreen(id="_default")

    def compose(self) -> ComposeResult:
        session = self.session
        self.run_pane, self.read_pane, self.ask_pane = RunPane(session), ReadPane(session), AskPane(session)
        self.start_pane, self.sweep_pane, self.label_pane = (
            StartPane(session),
            SweepsPane(session),
            LabelPane(session),
        )
        self.panes: dict[str, Pane] = {
            "start": self.start_pane,
            "run": self.run_pane,
            "read": self.read_pane,
            "scores": ScoresPane(session),
            "sweep": self.sweep_pane,
            "ask": self.ask_pane,
            "label": self.label_pane,
        }
        self.status = StatusLine()
        with TabbedContent() as self.tabs:
            for number, (name, pane) in enumerate(self.panes.items(), 1):
                yield TabPane(f"{number} {translated(_PANES[name])}", pane, id=name)
        yield self.status
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        if (theme := load_preferences().theme) in self.available_themes:
            self.theme = theme
        self.theme_changed_signal.subscribe(self, lambda theme: remember(theme=theme.name))
        self.run_worker(self._check_cache())
        self._do(self._consent.at_start)
        if (bench := self.session.launch.bench) and bench not in KNOWN_NAMES:
            self._do(partial(self._label_if_unfinished, bench))
        self.set_interval(POLL_S, self._poll_soon)
        self.set_interval(
            FOLLOW_S, lambda: self.run_worker(self._follow_edits(), group="follow", exclusive=True)
        )

    async def on_unmount(self) -> None:
        self.background_sync.stop()
        if job := self.session.job:
            await asyncio.to_thread(job.stop)
        self.session.cache.close()

    @on(StartTask)
    def _start_task(self, asked: StartTask) -> None:
        self.run_pane.begin(asked.task)

    @on(PlanSweep)
    def _plan_sweep(self, asked: PlanSweep) -> None:
        def begin(task: Task | None) -> None:
            if task:
                self.run_pane.begin(task)

        self.push_screen(sweep_form(self.session, asked.task), begin)

    @on(LabelPhotos)
    def _label_photos(self, asked: LabelPhotos) -> None:
        self._do(partial(self._label, asked.place))

    async def _label(self, place: str) -> None:
        if await self.label_pane.open(place):
            self.start_pane.choose_benchmark(place)
            self.action_show("label")

    async def _label_if_unfinished(self, place: str) -> None:
        if await in_thread(lambda: awaits_labels(Path(place), self.session.launch.encoding)):
            await self._label(place)

    @on(Labelled)
    def _labelled(self, done: Labelled) -> None:
        self.start_pane.choose_benchmark(done.place)
        self.action_show("start")
        self.call_after_refresh(self.start_pane.models.options.focus)
        self.session.toasts.say(
            tr("Every photo has its reference. Tick models with Space, and press w to sweep them.")
        )

    @on(ShowPane)
    def _show_pane(self, asked: ShowPane) -> None:
        self.action_show(asked.name)

    @on(ReadRun)
    def _read_run(self, asked: ReadRun) -> None:
        self.session.run, self.read_pane.wanted = asked.name, asked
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
        for name, title in _PANES.items():
            shown = translated(title)
            yield SystemCommand(shown, tr("Go to {pane}", pane=shown), partial(self.action_show, name))
        yield SystemCommand(
            tr("New sweep"), tr("Of the models that are ticked under Start"), self.action_sweep
        )
        yield SystemCommand(tr("Settings"), tr("A run's limit, length and prompt"), self._to_settings)
        for name, (_, title, about) in _ACTIONS.items():
            yield SystemCommand(translated(title), translated(about), partial(self.action_act, name))
        yield SystemCommand(tr("Sync"), tr("Turn background sync on or off"), self.action_sync)
        yield SystemCommand(tr("Change the judge"), tr("Its server and its model"), self.action_judge)
        yield SystemCommand(tr("Pause"), tr("Pause or resume the run"), self.action_pause)
        yield SystemCommand(tr("Stop"), tr("Stop the model; finished answers are kept"), self.action_stop)
        pane = self.panes[self.tabs.active]
        for binding in (each for each in pane.BINDINGS if isinstance(each, Binding) and each.tooltip):
            yield SystemCommand(
                translated(binding.description),
                translated(binding.tooltip),
                partial(self.run_action, binding.action, pane),
            )
        yield SystemCommand(tr("Help"), tr("Show the keys and the symbols"), self.action_help)
        yield SystemCommand(tr("Theme"), tr("Choose the colours"), self.action_change_theme)
        yield SystemCommand(tr("Quit"), tr("Finished answers and verdicts are kept"), self.action_quit)

    def action_command_palette(self) -> None:
        if not isinstance(self.screen, CommandPalette):
            self.push_screen(CommandPalette(placeholder=tr("Search for a command"), id="--command-palette"))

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
        pane = self.panes[self.tabs.active]
        places = (*pane.query("RowList, Picker OptionList, VerticalScroll, Flow"), pane)
        self.screen.set_focus(next((each for each in places if each.focusable), None))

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
        name = self.tabs.active
        self.push_screen(
            help_for(translated(_PANES[name]), self.panes[name].LEGEND), lambda _: self._after_help()
        )

    def _after_help(self) -> None:
        if self.label_pane.has_focus:  # or the next reference would be taken for commands
            self.label_pane.enter()

    @on(TabbedContent.TabActivated)
    def _entered(self) -> None:
        self.panes[self.tabs.active].enter()
        self.cache_changed()

    async def _check_cache(self) -> None:
        """Once, while the user is still under Start, so that no pane has to wait for it."""
        with self.session.toasts.errors_once():
            await self.session.cache.read(verify)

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
            if (
                self._consent.due
                and self._standing
                and self._standing.counts.pending
                and is_quiet
                and not is_typing
            ):
                self._consent.due = False
                self._do(self._consent.ask)
        finally:
            self._polling = False

    def _show_status(self) -> None:
        if self._standing:  # until the cache has been read, its counts are unknown and not zero
            self.status.report(self.background_sync, self._standing)
