"""Questions that interrupt."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, TypeVar

from rich.console import RenderableType
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Label, OptionList, Static

from edge_heron.engines.resolve import NeedsConversion
from edge_heron.reports.tables import line
from edge_heron.text.flags import as_flags
from edge_heron.text.language import tr
from edge_heron.text.quantities import size_text
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.precisions import QUANTIZATIONS
from edge_heron_tui.choices import Choice
from edge_heron_tui.widgets.option_row import OptionRow
from edge_heron_tui.widgets.text import prose

T = TypeVar("T")


class Dialog(ModalScreen[T | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", "Close")]


class Note(Dialog[None]):
    """Something to read."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter,question_mark,q", "dismiss(None)")]

    def __init__(self, title: str, body: RenderableType) -> None:
        super().__init__()
        self._title, self._body = title, body

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as box:
            box.border_title, box.border_subtitle = self._title, tr("↑↓ scroll, Esc closes")
            yield Static(self._body)


class ChooseModel(Dialog[str]):
    def __init__(self, title: str, choices: Sequence[Choice], first: str) -> None:
        super().__init__()
        self._title, self._choices, self._first = title, choices, first

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title, box.border_subtitle = self._title, tr("Enter goes on, Esc cancels")
            yield OptionList(
                *(Text.assemble(line(c.title, "bold"), line(f"  {c.about}", "dim")) for c in self._choices)
            )

    def on_mount(self) -> None:
        values = [choice.value for choice in self._choices]
        self.query_one(OptionList).highlighted = values.index(self._first) if self._first in values else 0

    @on(OptionList.OptionSelected)
    def _chosen(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._choices[event.option_index].value)


class YesOrNo(Dialog[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "dismiss(True)"), Binding("n", "dismiss(False)")]

    def __init__(self, title: str, question: str, safe: bool = False) -> None:
        """With `safe`, a stray Enter says no."""
        super().__init__()
        self._title, self._question, self._safe = title, question, safe

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title, box.border_subtitle = self._title, tr("y or n")
            yield Static(prose(self._question))
            yield OptionList(tr("Yes"), tr("No"))

    def on_mount(self) -> None:
        self.query_one(OptionList).highlighted = int(self._safe)

    @on(OptionList.OptionSelected)
    def _chosen(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_index == 0)


class ChooseQuant(Dialog[str]):
    def __init__(self, found: NeedsConversion, default: str) -> None:
        super().__init__()
        self._found, self._default = found, default

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title, box.border_subtitle = tr("Convert"), tr("Enter converts, Esc cancels")
            yield Static(prose(self._about() + "\n" + tr("Choose its precision:")))
            rows = {
                name: f"{name:<8}" + tr("{bits:>5.1f} bits a weight", bits=q.bits_per_weight)
                for name, q in QUANTIZATIONS.items()
            }
            rows[self._default] += "  " + tr("(default)")
            yield OptionList(*rows.values())

    def on_mount(self) -> None:
        self.query_one(OptionList).highlighted = list(QUANTIZATIONS).index(self._default)

    def _about(self) -> str:
        if (published := self._found.published) and published.bytes:
            return tr(
                "{model} is a download of {size}, licensed {licence}.",
                model=self._found.source,
                size=size_text(published.bytes),
                licence=published.licence,
            )
        weights = (
            path for path in Path(self._found.source).iterdir() if path.suffix in (".safetensors", ".bin")
        )
        is_adapter = Path(self._found.source, "adapter_config.json").is_file()
        return tr(
            "{model} is an adapter of {size}." if is_adapter else "{model} is a checkpoint of {size}.",
            model=self._found.source,
            size=size_text(sum(path.stat().st_size for path in weights)),
        )

    @on(OptionList.OptionSelected)
    def _chosen(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(list(QUANTIZATIONS)[event.option_index])


class Form(Dialog[T]):
    """`accept` is given the fields' texts. What it raises is shown, and the form stays open."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "app.focus_previous"),
        Binding("down", "app.focus_next"),
    ]

    def __init__(
        self, title: str, about: str, fields: Mapping[str, Input | OptionRow], accept: Callable[..., T]
    ) -> None:
        super().__init__()
        self._title, self._about, self._fields, self._accept = title, about, fields, accept

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title, box.border_subtitle = self._title, tr("Enter goes on, Esc cancels")
            yield Static(prose(self._about), classes="about")
            for label, each in self._fields.items():
                yield Horizontal(Label(label), each, classes="field")
            yield Static(classes="fault")

    @on(Input.Submitted)
    @on(OptionRow.Submitted)
    def _submitted(self) -> None:
        fields = list(self._fields.values())
        if self.focused is not fields[-1]:
            self.focus_next()
            return
        try:
            self.dismiss(self._accept(*(each.value.strip() for each in fields)))
        except (EdgeHeronError, OSError, ValueError) as error:
            self.query_one(".fault", Static).update(prose(as_flags(str(error))))


def field(value: object = None, placeholder: str = "") -> Input:
    return Input("" if value is None else str(value), placeholder, compact=True)
