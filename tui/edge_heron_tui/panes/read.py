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
from edge_heron.records.scores import Score
from edge_heron.reports.comparing import comparable_with
from edge_heron.reports.pictures import Pictures, pictures_of
from edge_heron.reports.results import TranscriptEntry, transcript
from edge_heron.reports.tables import line
from edge_heron.store.following import current_runs
from edge_heron.text.language import phrase, tr, translated
from edge_heron_tui.filtering import (
    DIFFERING,
    MARK_RANGES,
    ORDERS,
    REWORDED,
    STATES,
    Filter,
    rank,
    score_of,
    state_of,
)
from edge_heron_tui.panes.pane import CacheChanged, Pane, ReadRun, titled
from edge_heron_tui.screens.help import Help
from edge_heron_tui.screens.picture import FullPicture
from edge_heron_tui.widgets.answer_view import answer_view, short_score
from edge_heron_tui.widgets.picture import Picture
from edge_heron_tui.widgets.row_list import RowList
from edge_heron_tui.widgets.text import Line, question_line

_PROMPTS = {
    "run": phrase("run"),
    "beside": phrase("beside: none"),
    "order": phrase("order: by id"),
    "category": phrase("category"),
    "subcategory": phrase("subcategory"),
    "field": phrase("field"),
    "state": phrase("state"),
    "mark": phrase("mark"),
}
_OUR_WORDS = ("order", "state", "mark")
_FILTERS = ("category", "subcategory", "state", "mark", "field")
_MARKS = {"pending": ("  …", "yellow"), "failed": ("  !", "red"), "unanswered": ("  ·", "dim")}


class ReadPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(
            "slash",
            "search",
            phrase("Search"),
            tooltip=phrase("Find words in the questions, answers and reasons"),
        ),
        Binding("v", "beside", phrase("Beside"), tooltip=phrase("Read a second run beside this one")),
        Binding(
            "d",
            "differing",
            phrase("Differ"),
            tooltip=phrase("Only the answers that two runs score differently on"),
        ),
        Binding("o", "order", phrase("Order"), tooltip=phrase("Sort the answers by score")),
        Binding(
            "f", "picture", phrase("Picture"), tooltip=phrase("The picture on the whole screen, with zoom")
        ),
        Binding("m", "app.act('mark')", phrase("Mark")),
    ]
    LEGEND: ClassVar[Help] = (
        ("/", phrase("Find words in the questions, answers and reasons")),
        ("v  d", phrase("Read a second run beside this one; keep only where their scores differ.")),
        ("o  f", phrase("Change the order; see the picture on the whole screen, with zoom.")),
        ("A  B", phrase("The scores of this run, and of the one beside it.")),
        ("✓ ✗ ?", phrase("The answer is right, wrong, or unclear to the rules.")),
        ("67%  8", phrase("That share of the answer is right; or a judge's mark out of 10.")),
        ("… ! ·", phrase("It waits for a judge or a reference, its judging failed, or it is not answered.")),
    )

    def compose(self) -> ComposeResult:
        self.shown: list[TranscriptEntry] = []
        self._all: list[TranscriptEntry] = []
        self._by_image = False
        """Every question is the same, so the photos tell the rows apart."""
        self._others: dict[QuestionId, TranscriptEntry] = {}
        self._images: Pictures | None = None
        self.wanted: ReadRun | None = None
        """What another pane has asked to see, which replaces the filters at the next reload."""
        self._loaded: tuple[str | None, str | None] = (None, None)
        self._offered: dict[str, list[str]] = {}
        self._selects = {
            name: Select[str]([], prompt=translated(prompt), compact=True, id=f"pick-{name}")
            for name, prompt in _PROMPTS.items()
        }
        self._search = Input(placeholder=tr("/ search"), compact=True)
        self.rows, self.picture, self.detail = RowList(self._row), Picture(), Static()
        self._heading = Line(classes="heading")
        self._list = titled(Vertical(self.picture, self._heading, self.rows), tr("Questions"), "side")
        self._page = titled(VerticalScroll(self.detail), tr("Answer"), "detail")
        with Horizontal(classes="filters"):
            yield from (self._selects[name] for name in ("run", "beside", "order"))
        with Horizontal(classes="filters second"):
            yield from (self._selects[name] for name in ("category", "subcategory", "field", "state", "mark"))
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
            self.session.toasts.say(tr("No other run has answered this benchmark."), "warning")
        elif state.value == DIFFERING:
            state.clear()
        else:
            self._selects["beside"].value, state.value = self._value("beside") or rivals[0], DIFFERING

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
        run, wanted, self.wanted = runs[name], self.wanted, None
        rival, only = (wanted.differing_from, wanted.only) if wanted else (None, {})
        if wanted:
            self._clear_filters()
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
        self._by_image = len(self._all) > 1 and len({e.question.text for e in self._all}) == 1
        self._offer("category", sorted({e.question.category for e in self._all}), only.get("category"))
        subcategories = {e.question.subcategory for e in self._all if e.question.subcategory}
        self._offer("subcategory", sorted(subcategories), only.get("subcategory"))
        fields = {name: None for e in self._all if (score := score_of(e)) for name in score.fields or ()}
        self._offer("field", fields, only.get("field"))
        self._selects["field"].display = bool(fields)
        self.session.beside = self._loaded[1]
        self._offer("state", STATES, DIFFERING if rival else None)
        self._offer("order", ORDERS, ORDERS[2] if rival else ORDERS[0] if wanted else None)
        if other is None and self._value("state") in (DIFFERING, REWORDED):
            self._selects["state"].clear()
        self._offer("mark", MARK_RANGES)
        self._filter(from_the_top=wanted is not None)

    def _clear_filters(self) -> None:
        with self.prevent(Select.Changed, Input.Changed):
            self._search.value = ""
            for name in ("beside", *_FILTERS):
                self._selects[name].clear()

    def _value(self, name: str) -> str | None:
        return self._selects[name].selection

    def _offer(self, name: str, values: Iterable[str], choose: str | None = None) -> None:
        select, offered, keep = self._selects[name], list(values), choose or self._value(name)
        with select.prevent(Select.Changed):
            if offered != self._offered.get(name):
                self._offered[name] = offered
                select.set_options(
                    (line(translated(value) if name in _OUR_WORDS else value), value) for value in offered
                )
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
        category, subcategory, state, mark, field = map(self._value, _FILTERS)
        wanted = Filter(category, subcategory, state, mark, field, self._search.value)
        current = self.shown[self.rows.cursor].question.id if self.shown and not from_the_top else None
        self.shown = [
            entry for entry in self._all if wanted.admits(entry, self._others.get(entry.question.id))
        ]
        if order := self._value("order"):
            self.shown.sort(key=lambda entry: rank(order, entry, self._others.get(entry.question.id), field))
        self.rows.show(
            len(self.shown), next((i for i, e in enumerate(self.shown) if e.question.id == current), 0)
        )
        self._list.border_subtitle = tr("{n:,} of {all:,} questions", n=len(self.shown), all=len(self._all))
        named = tr("id and photo") if self._by_image else tr("id and question")
        self._heading.show(Text(("  A  B " if self._loaded[1] else "  A ") + named))
        self._show_detail()

    def _row(self, index: int, width: int) -> Text:
        entry = self.shown[index]
        marks = [
            _mark(each, self._value("field")) for each in (entry, self._others.get(entry.question.id)) if each
        ]
        return Text.assemble(*marks, " ", question_line(entry.question, self._by_image))

    @on(RowList.Moved)
    def _show_detail(self) -> None:
        if not self.shown or self._images is None:
            self.picture.load(None, lambda: None)
            self.detail.update(
                tr("No question matches." if self._all else "No answers yet. Press 1 to start a run.")
            )
            return
        entry = self.shown[self.rows.cursor]
        self.picture.show(self._images, entry.question.image)
        sides = zip("AB", self._loaded, (entry, self._others.get(entry.question.id)), strict=True)
        self.detail.update(
            answer_view({f"{side}: {name}": each for side, name, each in sides if name and each})
        )

    @on(RowList.Moved)
    def _to_the_top(self) -> None:
        self._page.scroll_home(animate=False)


def _mark(entry: TranscriptEntry, field: str | None) -> tuple[str, str]:
    if (score := score_of(entry)) is None:
        return _MARKS[state_of(entry)]
    of_field = (score.fields or {}).get(field or "")
    return short_score(score if of_field is None else Score(of_field, 1, 1))
