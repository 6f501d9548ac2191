"""Picking models, a benchmark and a run's settings."""

import os
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Input, Label, OptionList

from edge_heron.benchmarks.labelling import has_only_photos
from edge_heron.benchmarks.load import KNOWN_NAMES
from edge_heron.records.decoding import Decoding
from edge_heron.reports.tables import line
from edge_heron.text.language import phrase, tr
from edge_heron_models.catalogue import DEMO_MODEL
from edge_heron_models.errors import EdgeHeronError
from edge_heron_tui.choices import DEMO, Choice, bench_choices, model_choices, title_of
from edge_heron_tui.panes.pane import LabelPhotos, Pane, PlanSweep, StartTask, titled
from edge_heron_tui.preferences import cache_key, load_preferences
from edge_heron_tui.screens.dialogs import field
from edge_heron_tui.screens.help import Help
from edge_heron_tui.tasks import Task
from edge_heron_tui.widgets.path_input import PathInput
from edge_heron_tui.widgets.text import Line


class Picker(Vertical):
    """A list of what is known, and a field for anything else."""

    def __init__(self, placeholder: str, can_tick: bool = False) -> None:
        super().__init__()
        self._choices, self._can_tick, self.ticked = list[Choice](), can_tick, list[str]()
        self.options, self.field = OptionList(), PathInput(placeholder)

    def compose(self) -> ComposeResult:
        yield self.options
        yield self.field

    def offer(self, choices: list[Choice]) -> None:
        if choices != self._choices:
            values, old = [choice.value for choice in choices], self.value
            self._choices, self.ticked = choices, [value for value in self.ticked if value in values]
            self.options.set_options(map(self._prompt, choices))
            self.options.highlighted = values.index(old) if old in values else 0

    def tick(self) -> None:
        if self._can_tick and (index := self.options.highlighted) is not None:
            choice = self._choices[index]
            (self.ticked.remove if choice.value in self.ticked else self.ticked.append)(choice.value)
            self.options.replace_option_prompt_at_index(index, self._prompt(choice))
            self.border_subtitle = (
                tr("{n} ticked; w sweeps them", n=len(self.ticked)) if self.ticked else None
            )

    def choose(self, place: str) -> None:
        """From the list if it is there, and otherwise in the field."""
        places = [os.path.realpath(choice.value) for choice in self._choices]
        is_listed = os.path.realpath(place) in places
        self.field.value = "" if is_listed else place
        if is_listed:
            self.options.highlighted = places.index(os.path.realpath(place))

    @property
    def value(self) -> str:
        index = self.options.highlighted
        return self.field.path or ("" if index is None else self._choices[index].value)

    def _prompt(self, choice: Choice) -> Text:
        box = ("◉ " if choice.value in self.ticked else "○ ") if self._can_tick else ""
        return Text("\n").join([line(box + choice.title, "bold"), line(f"  {choice.about}", "not bold dim")])

    @on(OptionList.OptionSelected)
    def _from_the_list(self) -> None:
        self.field.value = ""


class StartPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "tick", phrase("Tick")),
        Binding("w", "app.sweep", phrase("Sweep")),
        Binding("l", "label", phrase("Label"), tooltip=phrase("Write the references of the chosen folder")),
        Binding("R", "resume", phrase("Resume"), tooltip=phrase("Go on with what was stopped")),
    ]
    LEGEND: ClassVar[Help] = (
        ("Enter", phrase("Choose a model, and then a benchmark, to start a run or to resume it.")),
        ("Space ◉", phrase("Tick a model. w sweeps the ticked ones, to find which to ship.")),
        ("l", phrase("Label the chosen folder's photos. Enter does that too if it has no table.")),
        ("R", phrase("Resume the run or the sweep that was stopped.")),
        ("→", phrase("Complete the path that you are typing.")),
        ("↓", phrase("After a benchmark's name: it will be downloaded.")),
    )
    _fault: EdgeHeronError | None = None
    _unfinished: Task | None = None

    def compose(self) -> ComposeResult:
        self.models = titled(Picker(tr("or a path or hub name; → completes"), can_tick=True), tr("Model"))
        self.benchmarks = titled(Picker(tr("or your photos' folder; → completes")), tr("Benchmark"))
        self._settings = {
            tr("Limit"): field(None, tr("all")).add_class("limit"),
            tr("Length"): field(self.session.launch.max_new_tokens, tr("usual")),
            tr("Prompt"): field(None, "{question}").add_class("prompt"),
        }
        self._hint = Line(classes="line")
        yield Horizontal(self.models, self.benchmarks)
        with titled(Horizontal(), tr("Settings"), "settings"):
            for label, each in self._settings.items():
                yield from (Label(label), each)
        yield self._hint

    def on_mount(self) -> None:
        self._offer()

    def enter(self) -> None:
        self._offer()
        launch = self.session.launch
        (self.benchmarks if launch.model and launch.bench else self.models).options.focus()

    def action_tick(self) -> None:
        if self.models.options.has_focus:
            self.models.tick()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "resume" or self._unfinished is not None

    def action_label(self) -> None:
        self.post_message(LabelPhotos(self.benchmarks.value))

    def action_resume(self) -> None:
        if self._unfinished:
            self.post_message(StartTask(self._unfinished))

    def choose_benchmark(self, place: str) -> None:
        self._offer()
        self.benchmarks.choose(place)

    def ask_for_sweep(self) -> None:
        """Of the ticked models, with one that is typed in."""
        typed = [self.models.field.path] * bool(self.models.field.path)
        names = [*self.models.ticked, *typed] or [self.models.value]
        if self._is_ready():
            self.post_message(
                PlanSweep(self._chosen([DEMO_MODEL if name == DEMO else name for name in names]))
            )

    def _chosen(self, models: list[str]) -> Task:
        """With whole paths, so that it can be resumed from another folder."""

        def whole(name: str) -> str:
            path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's raises for an unknown user)
            return (
                str(path.absolute()) if name not in (DEMO, *KNOWN_NAMES) and os.path.lexists(path) else name
            )

        return Task(
            models=list(dict.fromkeys(map(whole, models))),
            bench=whole(self.benchmarks.value),
            limit=self.session.limit,
            settings=self.session.decoding.settings(),
            tiling=self.session.launch.settings.tiling,
        )

    def _offer(self) -> None:
        self.models.offer(model_choices(self.session.launch.model))
        self.benchmarks.offer(bench_choices(self.session.launch.bench))
        self._note_the_choices()
        stopped = load_preferences().unfinished.get(cache_key(self.session.launch.db))
        self._unfinished = None if self.session.active_job else stopped
        hint = line(tr("Enter on a model, then on a benchmark or a folder of photos. ? is help."), "dim")
        if task := self._unfinished:
            names = {"models": ", ".join(map(title_of, task.models)), "benchmark": Path(task.bench).name}
            hint = line(
                tr("R resumes {models} on {benchmark}, which did not finish.", **names), "bold yellow"
            )
        self._hint.show(hint)
        self.refresh_bindings()

    @on(OptionList.OptionHighlighted)
    @on(Input.Changed)
    def _note_the_choices(self) -> None:
        self.session.model, self._fault = self.models.value, None
        limit, length, prompt = (each.value.strip() for each in self._settings.values())
        try:
            self.session.limit = _count(limit, tr("Limit is a number of questions, 1 or more."))
            self.session.decoding = Decoding(
                _count(length, tr("Length is a number of tokens, 1 or more.")), prompt=prompt or None
            )
        except EdgeHeronError as error:
            self._fault = error

    def _is_ready(self, needs_benchmark: bool = True) -> bool:
        """A folder of bare photos is labelled first."""
        bench = self._chosen([]).bench
        if needs_benchmark and bench not in KNOWN_NAMES and has_only_photos(Path(bench)):
            self.action_label()
            return False
        if self._fault:
            self.session.toasts.error(self._fault)
        return not self._fault

    @on(OptionList.OptionSelected)
    @on(Input.Submitted)
    def _picked(self, event: OptionList.OptionSelected | Input.Submitted) -> None:
        is_demo = self.models.value == DEMO and not self.models.ticked
        if self.benchmarks not in event.control.ancestors and not (
            is_demo and self.models in event.control.ancestors
        ):
            self.benchmarks.options.focus()
        elif self.models.ticked:
            self.ask_for_sweep()
        elif self._is_ready(needs_benchmark=self.benchmarks in event.control.ancestors):
            self.post_message(StartTask(self._chosen([self.models.value])))


def _count(text: str, meaning: str) -> int | None:
    if text and not (text.isdecimal() and 0 < int(text[:10]) < 10**9):
        raise EdgeHeronError(meaning)
    return int(text) if text else None
