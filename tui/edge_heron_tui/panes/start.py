"""Picking a model and a benchmark."""

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widgets import Input, OptionList, Static

from edge_heron.reports.tables import line
from edge_heron_tui.choices import DEMO, Choice, bench_choices, model_choices
from edge_heron_tui.messages import StartRun
from edge_heron_tui.panes.pane import Pane


class Picker(Vertical):
    """A list of what is known, and a field for anything else."""

    def __init__(self, title: str, placeholder: str, id: str) -> None:
        super().__init__(id=id)
        self.border_title, self._choices = title, list[Choice]()
        self.options, self.field = OptionList(), Input(placeholder=placeholder, compact=True)

    def compose(self) -> ComposeResult:
        yield self.options
        yield self.field

    def offer(self, choices: list[Choice]) -> None:
        if choices != self._choices:
            values, old = [choice.value for choice in choices], self.value
            self._choices = choices
            self.options.set_options(
                Text("\n").join([line(c.title, "bold"), line(f" {c.about}")]) for c in choices
            )
            self.options.highlighted = values.index(old) if old in values else 0

    @property
    def value(self) -> str:
        index = self.options.highlighted
        return self.field.value.strip() or ("" if index is None else self._choices[index].value)

    @on(OptionList.OptionSelected)
    def _from_the_list(self) -> None:
        self.field.value = ""


class StartPane(Pane):
    def compose(self) -> ComposeResult:
        self.models = Picker("Model", "or a folder, GGUF file or hub name", "models")
        self.benchmarks = Picker("Benchmark", "or a folder or table", "benchmarks")
        with Horizontal():
            yield self.models
            yield self.benchmarks
        yield Static(
            "Enter on a model, then on a benchmark, starts or resumes. ↓ is a download.", classes="dim"
        )

    def on_mount(self) -> None:
        self._offer()

    def enter(self) -> None:
        self._offer()
        launch = self.session.launch
        (self.benchmarks if launch.model and launch.bench else self.models).options.focus()

    def _offer(self) -> None:
        self.models.offer(model_choices(self.session.launch.model))
        self.benchmarks.offer(bench_choices(self.session.launch.bench))
        self._note_the_model()

    @on(OptionList.OptionHighlighted)
    @on(Input.Changed)
    def _note_the_model(self) -> None:
        self.session.model = self.models.value

    @on(OptionList.OptionSelected)
    @on(Input.Submitted)
    def _picked(self, event: OptionList.OptionSelected | Input.Submitted) -> None:
        if self.models in event.control.ancestors and self.models.value != DEMO:
            self.benchmarks.options.focus()
        else:
            self.post_message(StartRun(self.models.value, self.benchmarks.value))
