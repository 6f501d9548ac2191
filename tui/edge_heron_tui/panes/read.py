"""Reading a run's answers, alone or beside another's."""

from collections.abc import Iterable
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Input, Select, Static

from edge_heron.records.questions import QuestionId
from edge_heron.reports.comparing import comparable_with
from edge_heron.reports.pictures import Pictures, pictures_of
from edge_heron.reports.results import TranscriptEntry, transcript
from edge_heron.reports.tables import line
from edge_heron.store.following import current_runs
from edge_heron_tui.filtering import MARK_RANGES, ORDERS, STATES, Filter, rank, score_of, state_of
from edge_heron_tui.panes.pane import CacheChanged, Pane, titled
from edge_heron_tui.screens.dialogs import FullPicture
from edge_heron_tui.widgets.answer_view import answer_view, short_score
from edge_heron_tui.widgets.picture import Picture
from edge_heron_tui.widgets.row_list import RowList
from edge_heron_tui.widgets.text import question_line

_PROMPTS = {
    "run": "run",
    "beside": "beside: none",
    "order": "order: by id",
    "category": "category",
    "subcategory": "subcategory",
    "state": "state",
    "mark": "mark",
}
_MARKS = {"pending": ("  …", "yellow"), "failed": ("  !", "red"), "unanswered": ("  ·", "dim")}


class ReadPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search", "Search", tooltip="Find words in the questions, answers and reasons"),
        Binding("v", "beside", "Beside", tooltip="Read a second run beside this one"),
        Binding("d", "differing", "Differ", tooltip="Only the answers where two runs differ"),
        Binding("o", "order", "Order", tooltip="Sort the answers by score"),
        Binding("f", "picture", "Picture", tooltip="The picture at full size"),
        Binding("m", "app.act('mark')", "Mark"),
    ]

    def compose(self) -> ComposeResult:
        self.shown: list[TranscriptEntry] = []
        self._all: list[TranscriptEntry] = []
        self._others: dict[QuestionId, TranscriptEntry] = {}
        self._images: Pictures | None = None
        self.differing_from: str | None = None
        """The run to open beside the next, with only the answers that differ."""
        self._loaded: tuple[str | None, str | None] = (None, None)
        self._offered: dict[str, list[str]] = {}
        self._selects = {
            name: Select[str]([], prompt=prompt, compact=True, id=f"pick-{name}")
            for name, prompt in _PROMPTS.items()
        }
        self._search = Input(placeholder="/ search", compact=True)
        self.rows, self.picture, self.detail = RowList(self._row), Picture(), Static()
        self._list = titled(Vertical(self.picture, self.rows), "Questions", "side")
        self._page = titled(VerticalScroll(self.detail), "Answer", "detail")
        with Horizontal(classes="filters"):
            yield from (self._selects[name] for name in ("run", "beside", "order"))
        with Horizontal(classes="filters second"):
            yield from (self._selects[name] for name in ("category", "subcategory", "state", "mark"))
            yield self._search
        yield Horizontal(self._list, self._page)

    def enter(self) -> None:
        self.rows.focus()

    def action_search(self) -> None:
        self._search.focus()

    def action_beside(self) -> None:
        self._selects["beside"].focus().action_show_overlay()

    def action_differing(self) -> None:
        rivals, state = self._offered.get("beside"), self._selects["state"]
        if not rivals:
            self.session.toasts.say("No other run has answered this benchmark.", "warning")
        elif state.value == "differing":
            state.clear()
        else:
            self._selects["beside"].value, state.value = self._value("beside") or rivals[0], "differing"

    def action_order(self) -> None:
        orders = (None, *ORDERS[: None if self._value("beside") else -1], None)
        now = self._value("order")
        self._selects["order"].value = orders[orders.index(now if now in orders else None) + 1] or Select.NULL

    def action_picture(self) -> None:
        if self.shown and self._images:
            self.app.push_screen(FullPicture(self._images, self.shown[self.rows.cursor].question.image))

    async def reload(self) -> None:
        runs = {run.name: run for run in await self.session.cache.read(current_runs)}
        name = next((wish for wish in (self.session.run, self._value("run"), *runs) if wish in runs), None)
        self._offer("run", runs, name)
        if name is None:
            self._all = []
            self._filter()
            return
        run, rival, self.differing_from = runs[name], self.differing_from, None
        self.session.run = name
        alike = await self.session.cache.read(lambda store: comparable_with(store, run, runs.values()))
        self._offer("beside", (each.name for each in alike), rival)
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
        self.session.beside = self._loaded[1]
        self._offer("state", STATES, "differing" if rival else None)
        self._offer("order", ORDERS, ORDERS[2] if rival else None)
        if other is None and self._value("state") == "differing":
            self._selects["state"].clear()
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
    def _changed(self, event: Select.Changed) -> None:
        if event.select is self._selects["run"]:
            self.session.run = self._value("run") or self.session.run
        if self._loaded != (self._value("run"), self._value("beside")):
            self.post_message(CacheChanged())
        self._filter(from_the_top=event.select is self._selects["order"])
        self.rows.focus()

    @on(Input.Submitted)
    def _searched(self) -> None:
        self.rows.focus()

    def on_input_changed(self) -> None:
        self._filter()

    def _filter(self, from_the_top: bool = False) -> None:
        category, subcategory, state, mark = map(self._value, ("category", "subcategory", "state", "mark"))
        wanted = Filter(category, subcategory, state, mark, self._search.value)
        current = self.shown[self.rows.cursor].question.id if self.shown and not from_the_top else None
        self.shown = [
            entry for entry in self._all if wanted.admits(entry, self._others.get(entry.question.id))
        ]
        if order := self._value("order"):
            self.shown.sort(key=lambda entry: rank(order, entry, self._others.get(entry.question.id)))
        self.rows.show(
            len(self.shown), next((i for i, e in enumerate(self.shown) if e.question.id == current), 0)
        )
        self._list.border_subtitle = f"{len(self.shown):,} of {len(self._all):,} questions"
        self._show_detail()

    def _row(self, index: int, width: int) -> Text:
        entry = self.shown[index]
        marks = [_mark(each) for each in (entry, self._others.get(entry.question.id)) if each]
        return Text.assemble(*marks, " ", question_line(entry.question))

    @on(RowList.Moved)
    def _show_detail(self) -> None:
        if not self.shown or self._images is None:
            self.picture.load(None, lambda: None)
            self.detail.update(
                "No question matches." if self._all else "No answers yet. Press 1 to start a run."
            )
            return
        entry = self.shown[self.rows.cursor]
        self.picture.show(self._images, entry.question.image)
        sides = zip(self._loaded, (entry, self._others.get(entry.question.id)), strict=True)
        self.detail.update(answer_view({name: each for name, each in sides if name and each}))

    @on(RowList.Moved)
    def _to_the_top(self) -> None:
        self._page.scroll_home(animate=False)


def _mark(entry: TranscriptEntry) -> tuple[str, str]:
    if (score := score_of(entry)) is None:
        return _MARKS[state_of(entry)]
    return short_score(score)
