"""Reading a run's answers, alone or beside another's."""

from collections.abc import Iterable
from typing import ClassVar

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Input, Select, Static

from edge_heron.records.questions import MODEL_WRITTEN, QuestionId
from edge_heron.reports.comparing import why_not_comparable
from edge_heron.reports.figures import CUT_OFF, result_text
from edge_heron.reports.pictures import Pictures, pictures_of
from edge_heron.reports.tables import line
from edge_heron.reports.transcript import TranscriptEntry, transcript
from edge_heron.store.runs import list_runs
from edge_heron_tui.filtering import MARK_RANGES, STATES, Filter, score_of, state_of
from edge_heron_tui.messages import CacheChanged
from edge_heron_tui.panes.pane import Pane
from edge_heron_tui.widgets.picture import Picture
from edge_heron_tui.widgets.prose import prose
from edge_heron_tui.widgets.row_list import RowList

_PROMPTS = {
    "run": "run",
    "beside": "beside: none",
    "category": "category",
    "subcategory": "subcategory",
    "state": "state",
    "mark": "mark",
}
_MARKS = {"pending": ("  …", "yellow"), "failed": ("  ✗", "red"), "unanswered": ("  ·", "dim")}


class ReadPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search", "Search"),
        Binding("v", "beside", "Beside"),
    ]

    def compose(self) -> ComposeResult:
        self.shown, self._all, self._others = (
            list[TranscriptEntry](),
            list[TranscriptEntry](),
            dict[QuestionId, TranscriptEntry](),
        )
        self._images: Pictures | None = None
        self.wanted: str | None = None
        """The run to open next time."""
        self._loaded: tuple[str | None, str | None] = (None, None)
        self._offered: dict[str, list[str]] = {}
        self._selects = {
            name: Select[str]([], prompt=prompt, compact=True, id=f"pick-{name}")
            for name, prompt in _PROMPTS.items()
        }
        self._search = Input(placeholder="/ search", compact=True)
        self.rows, self.picture, self.detail, self._count = (
            RowList(self._row),
            Picture(),
            Static(),
            Static(classes="line dim"),
        )
        with Horizontal(classes="filters"):
            yield from (self._selects[name] for name in ("run", "beside"))
        with Horizontal(classes="filters"):
            yield from (self._selects[name] for name in ("category", "subcategory", "state", "mark"))
            yield self._search
        with Horizontal():
            with Vertical(classes="side"):
                yield self.picture
                yield self.rows
                yield self._count
            with VerticalScroll(classes="detail"):
                yield self.detail

    def enter(self) -> None:
        self.rows.focus()

    def action_search(self) -> None:
        self._search.focus()

    def action_beside(self) -> None:
        self._selects["beside"].focus().action_show_overlay()

    async def reload(self) -> None:
        runs = {run.name: run for run in await self.session.cache.read(list_runs)}
        wishes = (self.wanted, self._value("run"), self.session.run, *runs)
        self.wanted, name = None, next((wish for wish in wishes if wish in runs), None)
        self._offer("run", runs, name)
        if name is None:
            self.detail.update("No answers yet. Press 1 to start a run.")
            return
        run = runs[name]
        alike = await self.session.cache.read(
            lambda store: [
                o.name for o in runs.values() if o != run and not why_not_comparable(store, run, o)
            ]
        )
        self._offer("beside", alike)
        other = runs.get(self._value("beside") or "")
        self._all, beside, self._images = await self.session.cache.read(
            lambda store: (
                transcript(store, run),
                transcript(store, other) if other else [],
                pictures_of(store, run),
            )
        )
        self._others, self._loaded = {e.question.id: e for e in beside}, (name, other.name if other else None)
        self._offer("category", sorted({e.question.category for e in self._all}))
        self._offer(
            "subcategory", sorted({e.question.subcategory for e in self._all if e.question.subcategory})
        )
        self._offer("state", STATES)
        self._offer("mark", MARK_RANGES)
        self._filter()

    def _value(self, name: str) -> str | None:
        return self._selects[name].selection

    def _offer(self, name: str, values: Iterable[str], choose: str | None = None) -> None:
        select, offered, keep = self._selects[name], list(values), choose or self._value(name)
        with select.prevent(Select.Changed):
            if offered != self._offered.get(name):
                self._offered[name] = offered
                select.set_options((line(value), value) for value in offered)
            if keep is not None and keep in offered:
                select.value = keep

    @on(Select.Changed)
    def _changed(self) -> None:
        if self._loaded != (self._value("run"), self._value("beside")):
            self.post_message(CacheChanged())
        self._filter()
        self.rows.focus()

    @on(Input.Submitted)
    def _searched(self) -> None:
        self.rows.focus()

    @on(Input.Changed)
    def _filter(self) -> None:
        category, subcategory, state, mark = map(self._value, ("category", "subcategory", "state", "mark"))
        wanted = Filter(category, subcategory, state, mark, self._search.value)
        current = self.shown[self.rows.cursor].question.id if self.shown else None
        self.shown = list(filter(wanted.admits, self._all))
        self.rows.show(
            len(self.shown), next((i for i, e in enumerate(self.shown) if e.question.id == current), 0)
        )
        self._count.update(f"{len(self.shown):,} of {len(self._all):,} questions")
        self._show_detail()

    def _row(self, index: int, width: int) -> Text:
        entry = self.shown[index]
        marks = [_mark(each) for each in (entry, self._others.get(entry.question.id)) if each]
        return Text.assemble(*marks, " ", line(f"#{entry.question.id} {entry.question.text}"))

    @on(RowList.Moved)
    def _show_detail(self) -> None:
        if not self.shown or self._images is None:
            self.picture.load(None, lambda: None)
            self.detail.update(
                "No question matches." if self._all else "No answers yet. Press 1 to start a run."
            )
            return
        entry = self.shown[self.rows.cursor]
        question, sides = entry.question, Table.grid(padding=(0, 2), expand=True)
        self.picture.show(self._images, question.image)
        columns = [
            _answer(name, each)
            for name, each in zip(self._loaded, (entry, self._others.get(question.id)), strict=True)
            if name and each
        ]
        for _ in columns:
            sides.add_column(ratio=1, overflow="fold")
        sides.add_row(*columns)
        written = f" ({question.reference_id})" if question.reference_id.startswith(MODEL_WRITTEN) else ""
        about = ", ".join(filter(None, (question.image, question.category, question.subcategory)))
        self.detail.update(
            Group(
                prose(question.text, "bold cyan"),
                prose(about + "\n", "dim"),
                sides,
                prose(f"\nReference{written}", "bold"),
                prose(question.reference or "Not written yet."),
                prose("\nContext", "bold"),
                prose(question.context),
            )
        )


def _mark(entry: TranscriptEntry) -> tuple[str, str]:
    if score := score_of(entry):
        return (
            f"{score.points:3g}",
            "green" if score.points >= 7 else "yellow" if score.points >= 4 else "red",
        )
    return _MARKS[state_of(entry)]


def _answer(run: str, entry: TranscriptEntry) -> RenderableType:
    parts = [
        prose(run, "bold"),
        prose("Not answered.", "dim") if entry.answer is None else prose(entry.answer.strip()),
        *([prose(f"({CUT_OFF})", "dim")] if entry.cut_off else []),
    ]
    for judge, result in entry.results.items():
        parts += [
            prose(f"\n{judge}: {result_text(result)}", "bold magenta"),
            prose((result.explanation or "").strip(), "italic"),
        ]
    return Group(*parts)
