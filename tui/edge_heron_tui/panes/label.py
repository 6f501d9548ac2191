"""Writing a reference for each photo, or confirming a model's draft of it.

Drafts are the answers of an ordinary run, so they stay in the cache and never in the table.
"""

import os
from pathlib import Path
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Input, Label, Static

from edge_heron import api
from edge_heron.benchmarks.labelling import NOT_THERE, REFERENCE, ChangedError, Entry, Labels
from edge_heron.benchmarks.load import load_benchmark
from edge_heron.events import Answered, Started
from edge_heron.jobs.child import JobStoppedError
from edge_heron.records.model import Model
from edge_heron.records.questions import QuestionId
from edge_heron.reports.pictures import Pictures
from edge_heron.reports.tables import line
from edge_heron.store.runs import answer_texts, require_run
from edge_heron.text.escaping import escaped_line
from edge_heron.text.flags import as_flags
from edge_heron.text.language import phrase, tr
from edge_heron_models.errors import EdgeHeronError
from edge_heron_tui.choices import model_choices
from edge_heron_tui.model_job import Ended, JobEvent, ModelJob, Opened
from edge_heron_tui.panes.pane import Labelled, titled
from edge_heron_tui.panes.working import WorkingPane
from edge_heron_tui.preferences import remember_path
from edge_heron_tui.screens.dialogs import ChooseModel
from edge_heron_tui.screens.help import Help
from edge_heron_tui.screens.label_setup import open_labels
from edge_heron_tui.screens.picture import FullPicture, open_in_viewer
from edge_heron_tui.threads import in_thread
from edge_heron_tui.widgets.picture import Picture
from edge_heron_tui.widgets.text import Line, prose


class LabelPane(WorkingPane, can_focus=True):
    """It has the focus itself after Esc, so that its keys still work."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,tab", "edit", phrase("Edit")),
        Binding("ctrl+g", "draft", phrase("Draft"), tooltip=phrase("Have a model draft the references")),
        Binding(
            "ctrl+l", "picture", phrase("Zoom"), tooltip=phrase("The picture on the whole screen, with zoom")
        ),
        Binding(
            "ctrl+o", "viewer", phrase("Viewer"), tooltip=phrase("Open the photo in this system's viewer")
        ),
        Binding("pagedown", "move(1)", phrase("Skip"), priority=True),
        Binding("pageup", "move(-1)", phrase("Back"), priority=True),
        Binding("up", "app.focus_previous", show=False, priority=True),
        Binding("down", "app.focus_next", show=False, priority=True),
    ]
    LEGEND: ClassVar[Help] = (
        ("Enter", phrase("Go to the next empty field or, if there is none, save and show the next photo.")),
        ("↑ ↓", phrase("Go to another field. What you type replaces its text.")),
        ("-", phrase("Type this for a field that is not in the picture.")),
        ("PgDn PgUp", phrase("Show the next or the previous photo, and save nothing.")),
        (
            "Ctrl+G",
            phrase(
                "Have a model draft the references. A draft is yellow, and counts only once you confirm it."
            ),
        ),
        ("Ctrl+L", phrase("See the picture on the whole screen, with zoom.")),
        ("Ctrl+O", phrase("Open the photo in this system's viewer")),
    )
    quiet_topics = ("check", "unlabelled")
    keeps_quant = True
    labels: Labels | None = None

    def compose(self) -> ComposeResult:
        self._at = 0
        self._inputs: dict[str, Input] = {}
        self._shown: dict[str, str] = {}
        """What the fields held before any typing."""
        self._original: dict[str, str] = {}
        self._is_draft = False
        self._drafter = ""
        self._drafts: dict[tuple[str, str], str] = {}
        self._asked: dict[QuestionId, tuple[str, str]] = {}
        self.picture, self._question, self._fields = Picture(), Static(), Vertical(classes="fields")
        self._standing, self._progress = Static(), Line(classes="line")
        self._form = VerticalScroll(self._standing, self._question, self._fields, can_focus=False)
        yield Horizontal(titled(self.picture, tr("Picture")), titled(self._form, tr("Reference"), "detail"))
        yield self._progress

    @property
    def entry(self) -> Entry:
        assert self.labels is not None
        return self.labels.entries[self._at]

    def enter(self) -> None:
        if self.labels is None:
            self._question.update(
                prose(tr("Under Start (1), choose a folder of photos as the benchmark, and press l."))
            )
        next(iter(self._inputs.values()), self).focus()

    def action_edit(self) -> None:
        self.enter()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "edit" and not self.has_focus:
            return False
        return self.labels is not None and not (action == "draft" and self.active_job)

    async def open(self, place: str) -> bool:
        """Meant for a worker, since it waits for dialogs."""
        path = Path(os.path.expanduser(place)).absolute()  # noqa: PTH111 (Path's raises for an unknown user)
        if not (labels := await open_labels(self.app, path, self.session.launch.encoding)):
            return False
        if self.labels is None or labels.path != self.labels.path:
            await self._stop_drafting()
            self._drafts, self._asked = {}, {}
        remember_path("benchmarks", place)
        self.labels, self._place = labels, path
        await self._make_fields()
        self._go(self._next_unlabelled(0) or 0)
        return True

    def action_move(self, step: int) -> None:
        self._go(self._at + step)

    def action_picture(self) -> None:
        self.app.push_screen(FullPicture(self._pictures, self.entry.image))

    def action_viewer(self) -> None:
        open_in_viewer(self.app, self._pictures, self.entry.image)

    def action_draft(self) -> None:
        launch, place, settings = self.session.launch, self._place, self.session.decoding.settings()

        def work(job: ModelJob, model: Model) -> object:
            job.post(Opened(load_benchmark(place, encoding=launch.encoding)))
            return job.in_child(api.run, model, place, db=launch.db, encoding=launch.encoding, **settings)

        def begin(name: str | None) -> None:
            if name:
                self.start(name, work, self.app.refresh_bindings)

        self.app.push_screen(
            ChooseModel(tr("Which model drafts?"), model_choices(launch.model), self.session.model), begin
        )

    def take(self, event: JobEvent) -> None:
        if isinstance(event, Opened):
            self._asked = {
                question.id: (question.image, question.text) for question in event.benchmark.questions
            }
        elif isinstance(event, Started):
            self._drafts, self._drafter = {}, ""
            self.run_worker(self._fetch_drafts(event.run))
        elif isinstance(event, Answered):
            self._add_drafts({event.question_id: event.answer.text})
        elif isinstance(event, Ended):
            if event.error and not isinstance(event.error, JobStoppedError):
                self.session.toasts.error(event.error)
            self.app.refresh_bindings()

    def redraw(self) -> None:
        if self.labels is None:
            return
        entries = self.labels.entries
        done = sum(entry.is_labelled for entry in entries)
        text = tr("{n:,} of {all:,} have references.", n=done, all=len(entries))
        if self.active_job:
            text += "  " + tr("Drafting: {n:,} so far. {step}", n=len(self._drafts), step=self.activity or "")
        self._progress.show(line(text))

    @property
    def _pictures(self) -> Pictures:
        return Pictures((self._images,))

    async def _make_fields(self) -> None:
        assert self.labels is not None
        self._images = self.labels.pictures
        self._inputs = {name: Input(compact=True) for name in self.labels.fields}
        await self._fields.remove_children()
        for name, each in self._inputs.items():
            await self._fields.mount(
                Label(line(tr("Right answer") if name == REFERENCE else name), classes="dim"), each
            )

    async def _fetch_drafts(self, run: str) -> None:
        with self.session.toasts.errors_once():
            found, texts = await self.session.cache.read(
                lambda store: (require_run(store, run), answer_texts(store, run))
            )
            self._drafter = found.model.name
            self._add_drafts(texts)

    def _add_drafts(self, texts: dict[QuestionId, str]) -> None:
        self._drafts |= {self._asked[key]: text for key, text in texts.items() if key in self._asked}
        if not (self._is_draft or self.entry.is_labelled or any(self._typed().values())):
            self._fill()

    async def _stop_drafting(self) -> None:
        if job := self.active_job:
            await in_thread(job.stop)

    def _next_unlabelled(self, start: int) -> int | None:
        assert self.labels is not None
        entries = self.labels.entries
        order = (*range(start, len(entries)), *range(start))
        return next((at for at in order if not entries[at].is_labelled), None)

    def _go(self, at: int) -> None:
        assert self.labels is not None
        self._at = max(0, min(at, len(self.labels.entries) - 1))
        self.picture.show(self._pictures, self.entry.image)
        self.picture.border_title = line(f"{self._at + 1}/{len(self.labels.entries)}  {self.entry.image}")
        self._question.update(prose(self.entry.question + "\n", "cyan"))
        self._fill()
        first = next(iter(self._inputs.values()))
        first.focus().select_all()
        self.redraw()

    def _fill(self) -> None:
        assert self.labels is not None
        entry = self.entry
        answer = self._drafts.get((entry.image, entry.question), "") if self._drafter else ""
        draft = {} if entry.is_labelled else self.labels.draft(answer)
        self._is_draft, self._draft_from = bool(draft), self._drafter
        self._original = draft or dict(entry.values)
        self._shown = {name: escaped_line(self._original.get(name, "")) for name in self._inputs}
        for name, each in self._inputs.items():
            each.value = self._shown[name]
            each.select_all()
        self._fields.set_class(self._is_draft, "draft")
        if draft:
            self._say(tr("Draft by {model}. Enter confirms it.", model=self._drafter), "bold yellow")
        elif entry.is_labelled:
            self._say(tr("Saved. Type to change it."), "green")
        else:
            self._say(tr("Type the right answer, and press Enter."), "dim")

    def _say(self, text: str, style: str) -> None:
        self._standing.update(prose(text, style))

    def _typed(self) -> dict[str, str]:
        """A field that was left alone keeps what the screen could not show, such as a line break."""
        return {
            name: self._original.get(name, "") if each.value == self._shown.get(name) else each.value.strip()
            for name, each in self._inputs.items()
        }

    @on(Input.Submitted)
    async def _submitted(self, event: Input.Submitted) -> None:
        assert self.labels is not None
        fields = list(self._inputs.values())
        values = self._typed()
        if not any(values.values()) and not self.entry.is_labelled:
            self._say(tr("Type the right answer. PgDn skips this photo."), "yellow")
            return
        later = (each for each in fields[fields.index(event.input) + 1 :] if not each.value.strip())
        if any(values.values()) and (empty := next(later, None)):
            empty.focus()
            return
        if any(values.values()):
            values = {name: text or NOT_THERE for name, text in values.items()}
        is_kept = self._is_draft and any(text == self._original.get(name) for name, text in values.items())
        entry = self.entry
        try:
            self.labels.save(entry, values, self._draft_from if is_kept else "")
        except (EdgeHeronError, OSError) as error:
            self._keep_place(entry)
            if isinstance(error, ChangedError):
                await self._make_fields()
                self._go(self._at)
            self._say(as_flags(str(error)), "bold red")
            return
        self._keep_place(entry)
        following = self._next_unlabelled(self._at + 1)
        self._go(self._at + 1 if following is None or entry.is_labelled else following)
        if following is None and not entry.is_labelled:
            await self._stop_drafting()
            self.post_message(Labelled(str(self._place)))

    def _keep_place(self, entry: Entry) -> None:
        """Saving reads the table again, and another program may have sorted it."""
        assert self.labels is not None
        entries = self.labels.entries
        self._at = next(
            (at for at, each in enumerate(entries) if each.key == entry.key), min(self._at, len(entries) - 1)
        )
