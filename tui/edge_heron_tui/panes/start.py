"""Picking models, a benchmark and a run's settings."""

from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Input, Label, OptionList, Static

from edge_heron.records.decoding import Decoding
from edge_heron.reports.tables import line
from edge_heron_models.catalogue import DEMO_MODEL
from edge_heron_models.errors import EdgeHeronError
from edge_heron_tui.choices import DEMO, Choice, bench_choices, model_choices
from edge_heron_tui.panes.pane import Pane, StartRun, StartSweep, titled
from edge_heron_tui.screens.dialogs import field
from edge_heron_tui.widgets.path_input import PathInput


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
            self.border_subtitle = f"{len(self.ticked)} to sweep" if self.ticked else None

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
    BINDINGS: ClassVar[list[BindingType]] = [Binding("space", "tick", "Tick to sweep")]
    _fault: EdgeHeronError | None = None

    def compose(self) -> ComposeResult:
        self.models = titled(Picker("or a path or hub name; → completes", can_tick=True), "Model")
        self.benchmarks = titled(Picker("or a folder or table; → completes"), "Benchmark")
        self._settings = {
            "Limit": field(None, "all"),
            "Length": field(self.session.launch.max_new_tokens, "usual"),
            "Prompt": field(None, "{question}"),
        }
        yield Horizontal(self.models, self.benchmarks)
        with titled(Horizontal(), "Settings", "settings"):
            for label, each in self._settings.items():
                yield from (Label(label), each.add_class(label.lower()))
        yield Static(
            "Enter on a model, then on a benchmark, starts or resumes. ↓ is a download.", classes="line dim"
        )

    def on_mount(self) -> None:
        self._offer()

    def enter(self) -> None:
        self._offer()
        launch = self.session.launch
        (self.benchmarks if launch.model and launch.bench else self.models).options.focus()

    def action_tick(self) -> None:
        if self.models.options.has_focus:
            self.models.tick()

    def ask_for_sweep(self) -> None:
        """Of the ticked models, with one that is typed in."""
        typed = [self.models.field.path] * bool(self.models.field.path)
        names = [*self.models.ticked, *typed] or [self.models.value]
        if self._settings_are_sound():
            names = [DEMO_MODEL if name == DEMO else name for name in names]
            self.post_message(StartSweep(list(dict.fromkeys(names)), self.benchmarks.value))

    def _offer(self) -> None:
        self.models.offer(model_choices(self.session.launch.model))
        self.benchmarks.offer(bench_choices(self.session.launch.bench))
        self._note_the_choices()

    @on(OptionList.OptionHighlighted)
    @on(Input.Changed)
    def _note_the_choices(self) -> None:
        self.session.model, self._fault = self.models.value, None
        limit, length, prompt = (each.value.strip() for each in self._settings.values())
        try:
            self.session.limit = _count(limit, "Limit is a number of questions")
            self.session.decoding = Decoding(
                _count(length, "Length is a number of tokens"), prompt=prompt or None
            )
        except EdgeHeronError as error:
            self._fault = error

    def _settings_are_sound(self) -> bool:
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
        elif self._settings_are_sound():
            self.post_message(StartRun(self.models.value, self.benchmarks.value))


def _count(text: str, meaning: str) -> int | None:
    if text and not (text.isdecimal() and 0 < int(text[:10]) < 10**9):
        raise EdgeHeronError(f"{meaning}, 1 or more")
    return int(text) if text else None
