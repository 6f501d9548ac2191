"""Questions that interrupt, and the help."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, TypeVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Label, OptionList, Static

from edge_heron.engines.resolve import NeedsConversion
from edge_heron.jobs.run import RunOptions
from edge_heron.jobs.sweep.options import SweepOptions
from edge_heron.reports.pictures import Pictures
from edge_heron.reports.tables import line
from edge_heron.text.flags import as_flags
from edge_heron.text.quantities import parse_size, size_text
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.precisions import DEFAULT_SWEEP, QUANTIZATIONS
from edge_heron_tui.session import Session
from edge_heron_tui.widgets.picture import Picture
from edge_heron_tui.widgets.text import prose

T = TypeVar("T")
_HELP = """\
[b]1[/]–[b]6[/]  the panes     [b]Tab[/]  next field    [b]Esc[/]  leave a field or a dialog
[b]p[/]    pause         [b]x[/]    stop          [b]t[/]    light or dark
[b]s[/]    sync on, off  [b]J[/]    change judge  [b]^P[/]   the command palette
[b]w[/]    sweep         [b]h[/]    write the page
[b]q[/]    quit; finished answers and verdicts are always kept

[b]On the run in view[/]
[b]m[/]    mark answers yourself   [b]e[/]  export   [b]r[/]  rename   [b]Del[/]  remove

[b]Start[/]   Enter on a model, then a benchmark. [b]Space[/] ticks for a sweep.
        [b]→[/] completes a path. ↓ marks a download.
[b]Read[/]    [b]/[/] search  [b]v[/] beside  [b]d[/] where they differ  [b]o[/] order  [b]f[/] picture
[b]Scores[/]  [b]c[/] compares the other runs with this one;  [b]Enter[/] reads it
[b]Sweep[/]   [b]o[/] order  [b]d[/] where the best two differ  [b]v[/] an earlier sweep
[b]Ask[/]     [b]↑[/] brings back an earlier question

A rule's score is the share that is right. A judge's is the model's marks
as a percentage of the reference's. Each range is a 95 % interval."""
_TILINGS = {"yes": (True,), "no": (False,), "both": (True, False)}
_SIDE = 1600


class Dialog(ModalScreen[T | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", "Close")]


class Help(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark,q", "dismiss(None)", "Close")]

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as box:
            box.border_title, box.border_subtitle = "Help", "Esc closes"
            yield Static(_HELP)


class YesOrNo(Dialog[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "dismiss(True)"), Binding("n", "dismiss(False)")]

    def __init__(self, title: str, question: str, safe: bool = False) -> None:
        """With `safe`, a stray Enter says no."""
        super().__init__()
        self._title, self._question, self._safe = title, question, safe

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title, box.border_subtitle = self._title, "y or n"
            yield Static(prose(self._question))
            yield OptionList("Yes", "No")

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
            box.border_title, box.border_subtitle = "Convert", "Enter converts, Esc cancels"
            yield Static(prose(f"{self._found.source} is {self._about()}.\nChoose its precision:"))
            rows = {
                name: f"{name:<8}{q.bits_per_weight:>5.1f} bits a weight" for name, q in QUANTIZATIONS.items()
            }
            rows[self._default] += "  (default)"
            yield OptionList(*rows.values())

    def on_mount(self) -> None:
        self.query_one(OptionList).highlighted = list(QUANTIZATIONS).index(self._default)

    def _about(self) -> str:
        if (published := self._found.published) and published.bytes:
            return f"a download of {size_text(published.bytes)}, licensed {published.licence}"
        weights = (
            path for path in Path(self._found.source).iterdir() if path.suffix in (".safetensors", ".bin")
        )
        kind = "an adapter" if Path(self._found.source, "adapter_config.json").is_file() else "a checkpoint"
        return f"{kind} of {size_text(sum(path.stat().st_size for path in weights))}"

    @on(OptionList.OptionSelected)
    def _chosen(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(list(QUANTIZATIONS)[event.option_index])


class Form(Dialog[T]):
    """`accept` is given the fields' texts. What it raises is shown, and the form stays open."""

    def __init__(self, title: str, about: str, fields: Mapping[str, Input], accept: Callable[..., T]) -> None:
        super().__init__()
        self._title, self._about, self._fields, self._accept = title, about, fields, accept

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title, box.border_subtitle = self._title, "Enter goes on, Esc cancels"
            yield Static(prose(self._about), classes="about")
            for label, each in self._fields.items():
                yield Horizontal(Label(label), each, classes="field")
            yield Static(classes="fault")

    @on(Input.Submitted)
    def _submitted(self, event: Input.Submitted) -> None:
        fields = list(self._fields.values())
        if event.input is not fields[-1]:
            self.focus_next()
            return
        try:
            self.dismiss(self._accept(*(each.value.strip() for each in fields)))
        except (EdgeHeronError, ValueError) as error:
            self.query_one(".fault", Static).update(prose(as_flags(str(error))))


def field(value: object = None, placeholder: str = "") -> Input:
    return Input("" if value is None else str(value), placeholder, compact=True)


def sweep_form(session: Session, models: list[str], bench: str) -> Form[SweepOptions]:
    settings = session.launch.settings
    shown_memory = size_text(settings.max_memory) if settings.max_memory else ""

    def accept(quants: str, tiling: str, memory: str, latency: str) -> SweepOptions:
        if tiling not in _TILINGS:
            raise ValueError("Tiling is yes, no or both")
        try:
            most = settings.max_memory if memory == shown_memory else parse_size(memory) if memory else None
        except ValueError as error:
            raise ValueError(f"Max memory: {error}") from None
        try:
            seconds = float(latency.removesuffix("s")) if latency else None
        except ValueError:
            raise ValueError("Max latency is a number of seconds") from None
        return SweepOptions(
            quants=tuple(quants.lower().replace(",", " ").split()) or None,
            tilings=_TILINGS[tiling],
            model=replace(settings, max_memory=most, tiling=True),
            run=RunOptions(limit=session.limit, decoding=session.decoding),
            max_latency=seconds,
        )

    fields = {
        "Quants": field(None, f"a bundle as it is; a checkpoint at {','.join(DEFAULT_SWEEP)}"),
        "Tiling": field("yes" if settings.tiling else "no", "yes, no or both"),
        "Max memory": field(shown_memory, "what is free, or such as 5.2GB"),
        "Max latency": field(None, "seconds for one question; any, if empty"),
    }
    names = ", ".join("/".join(Path(name).parts[-2:]) for name in models)
    about = f"{names} on {Path(bench).name}, with the settings under Start. Space there ticks models."
    return Form("Sweep", about, fields, accept)


class FullPicture(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("f,q", "dismiss(None)", "Close")]

    def __init__(self, pictures: Pictures, image: str) -> None:
        super().__init__()
        self._pictures, self._image = pictures, image

    def compose(self) -> ComposeResult:
        self.picture = Picture()
        self.picture.border_title, self.picture.border_subtitle = line(self._image), "Esc closes"
        yield self.picture

    def on_mount(self) -> None:
        self.picture.load(self._image, lambda: self._pictures.thumbnail(self._image, _SIDE))
