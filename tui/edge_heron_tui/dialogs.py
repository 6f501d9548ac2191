"""Questions that interrupt: a download, a conversion, a judge; and the help."""

from pathlib import Path
from typing import ClassVar, TypeVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static

from edge_heron.engines.resolve import NeedsConversion
from edge_heron.jobs.sync.options import SyncOptions
from edge_heron.text.sizes import size_text
from edge_heron_models.precisions import QUANTIZATIONS
from edge_heron_tui.widgets.prose import prose

T = TypeVar("T")
_HELP = """\
[b]Anywhere[/]
  [b]1[/]–[b]6[/]     Start, Run, Read, Scores, Sweep, Ask
  [b]Tab[/]     the next field;  [b]Esc[/] leaves a text field
  [b]p[/]  [b]x[/]    pause or resume the run;  stop it
  [b]s[/]       background sync on or off, or set a judge
  [b]t[/]       light or dark;  [b]Ctrl+P[/] the command palette
  [b]q[/]       quit. Finished answers and verdicts are always kept.

[b]Start[/]   Enter on a model, then on a benchmark. ↓ marks a download.
[b]Read[/]    [b]/[/] searches;  [b]v[/] puts a second run beside the first
[b]Scores[/]  [b]c[/] compares the other runs with this one;  [b]Enter[/] reads it

A score is the model's marks as a percentage of the reference's.
Its range is a 95 % interval. Only text is sent to a judge, never images."""


class _Dialog(ModalScreen[T | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", "Close")]


class Help(_Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark,q", "dismiss(None)", "Close")]

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as box:
            box.border_title, box.border_subtitle = "Help", "Esc closes"
            yield Static(_HELP)


class YesOrNo(_Dialog[bool]):
    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            yield Static(prose(self._question))
            yield OptionList("Yes", "No")

    @on(OptionList.OptionSelected)
    def _chosen(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_index == 0)


class ChooseQuant(_Dialog[str]):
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
        if published := self._found.published:
            return f"a download of {size_text(published.bytes)}, licensed {published.licence}"
        weights = (
            path for path in Path(self._found.source).iterdir() if path.suffix in (".safetensors", ".bin")
        )
        return f"a checkpoint of {size_text(sum(path.stat().st_size for path in weights))}"

    @on(OptionList.OptionSelected)
    def _chosen(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(list(QUANTIZATIONS)[event.option_index])


class SetJudge(_Dialog[tuple[str, str]]):
    """Gives a base URL and a model, which may be empty. A key is never typed here."""

    def __init__(self, current: SyncOptions) -> None:
        super().__init__()
        self._current = current

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title, box.border_subtitle = "Set a judge", "Enter starts syncing, Esc cancels"
            yield Static("For OpenAI, quit, run [b]export OPENAI_API_KEY=…[/] and start again.")
            yield Static("Or give any compatible server. A local one needs no key:")
            yield Input(
                self._current.base_url, placeholder="Base URL, such as http://localhost:8080/v1", id="url"
            )
            yield Input(
                self._current.judge, placeholder="Its model (empty for the first GPT-4-class one)", id="judge"
            )

    @on(Input.Submitted)
    def _submitted(self, event: Input.Submitted) -> None:
        url, judge = (self.query_one(f"#{name}", Input) for name in ("url", "judge"))
        if event.input is url or not url.value.strip():
            (judge if url.value.strip() else url).focus()
        else:
            self.dismiss((url.value.strip(), judge.value.strip()))
