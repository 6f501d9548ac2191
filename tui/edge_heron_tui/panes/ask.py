"""Any image, any question, of a model that stays loaded."""

import os
from pathlib import Path
from typing import ClassVar

from PIL import Image
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Input, Label

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.labelling import keep_as_test
from edge_heron.events import Answered, Failed, Text
from edge_heron.files.image_decoding import decode_image
from edge_heron.files.images import ImageError, read_image_file
from edge_heron.jobs.child import JobStoppedError
from edge_heron.records.model import Model
from edge_heron.reports.pictures import Pictures
from edge_heron.reports.tables import line
from edge_heron.text.flags import as_flags
from edge_heron.text.language import phrase, tr
from edge_heron_tui.choices import title_of
from edge_heron_tui.model_job import Ended, Introduced, JobEvent, ModelJob
from edge_heron_tui.panes.pane import titled
from edge_heron_tui.panes.working import WorkingPane
from edge_heron_tui.preferences import load_preferences, remember_path
from edge_heron_tui.screens.dialogs import Form, field
from edge_heron_tui.screens.help import Help
from edge_heron_tui.screens.picture import FullPicture
from edge_heron_tui.widgets.path_input import PathInput
from edge_heron_tui.widgets.picture import SIDE, Picture
from edge_heron_tui.widgets.text import Flow, Line, Paragraph
from edge_heron_tui.work import keep_answering


class AskPane(WorkingPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "recall(1)", phrase("Earlier question")),
        Binding("down", "recall(-1)", show=False),
        Binding(
            "ctrl+s", "keep", phrase("Keep as a test"), tooltip=phrase("Add the last question to a benchmark")
        ),
        Binding("ctrl+l", "picture", phrase("Zoom")),
    ]
    LEGEND: ClassVar[Help] = (
        ("Enter", phrase("Ask the question about the image. The model stays loaded for the next.")),
        ("↑ ↓", phrase("Bring back an earlier question.")),
        ("Ctrl+S", phrase("Keep the last question, with its right answer, as a row of a benchmark.")),
        ("Ctrl+L", phrase("See the picture on the whole screen, with zoom.")),
        ("▌", phrase("The model is still writing.")),
    )
    keeps_quant = True

    def compose(self) -> ComposeResult:
        self.answer, self.outcome, self._loaded = "", "", ""
        self._questions, self._recalled, self._earlier = list[str](), 0, list[Paragraph]()
        self._asked_about, self._model_name, self._has_answered = Path(), "", False
        self._tests = next(iter(load_preferences().benchmarks), "tests")
        self._image = PathInput(tr("a file's path; → completes it"))
        self._question = Input(placeholder=tr("Enter asks it"), compact=True)
        self.picture, self._text, self._state = Picture(), Flow(), Line(classes="line dim")
        yield Horizontal(Label(tr("Image")), self._image, classes="field")
        yield Horizontal(Label(tr("Question")), self._question, classes="field")
        yield Horizontal(
            titled(self.picture, tr("Picture"), "side"),
            titled(self._text, tr("Answers, the latest first"), "detail"),
        )
        yield self._state

    def enter(self) -> None:
        if not self.active_job:
            self.outcome = tr("Model: {model} (chosen under Start)", model=title_of(self.session.model))
        self.redraw()
        (self._question if self._image.value else self._image).focus()

    def action_recall(self, step: int) -> None:
        self._recalled = max(0, min(self._recalled + step, len(self._questions)))
        self._question.value = self._questions[-self._recalled] if self._recalled else ""
        self._question.focus().action_end()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._has_answered if action in ("keep", "picture") else True

    def action_picture(self) -> None:
        place = Benchmark("", self._asked_about.resolve().parent, ())
        self.app.push_screen(FullPicture(Pictures((place,)), self._asked_about.resolve().name))

    def action_keep(self) -> None:
        photo, question, draft = self._asked_about, self._questions[-1], " ".join(self.answer.split())

        def accept(reference: str, folder: str) -> Path:
            if not (reference and folder):
                raise ValueError(tr("Give the right answer, and a folder."))
            self._tests = folder
            place = Path(os.path.expanduser(folder))  # noqa: PTH111 (Path's raises for an unknown user)
            return keep_as_test(
                place, photo, question, reference, self._model_name if reference == draft else ""
            )

        def kept(table: Path | None) -> None:
            if table:
                remember_path("benchmarks", str(table.parent))
                self.session.toasts.say(tr("Added it to {table}", table=table))

        about = tr(
            "{question}\nCorrect the model's answer if it is wrong. The photo is copied to the folder.",
            question=question,
        )
        fields = {tr("Right answer"): field(draft), tr("Folder"): PathInput(value=self._tests)}
        self.app.push_screen(Form(tr("Keep as a test"), about, fields, accept), kept)

    @on(Input.Submitted)
    def _submitted(self, event: Input.Submitted) -> None:
        path, question, name = self._image.path, self._question.value.strip(), self.session.model
        if path:
            self.picture.load(object(), lambda: self._decode(path))
        if event.input is self._image or not (path and question):
            (self._question if path else self._image).focus()
            return
        asked = (path, question, self.session.decoding)

        def work(job: ModelJob, model: Model) -> object:
            return job.in_child(keep_answering, model, asked)

        def began() -> None:
            self._earlier, self._loaded = self._paragraphs()[:150], name
            self.answer, self._question.value, self._recalled = "", "", 0
            self._questions.append(question)
            self._asked_about, self._has_answered = Path(os.path.expanduser(path)), False  # noqa: PTH111
            self.app.refresh_bindings()

        if (job := self.job) and job is self.session.job and job.active and job.idle and self._loaded == name:
            began()
            job.idle = False
            job.tell(asked)
        else:
            self.start(name, work, began)

    def take(self, event: JobEvent) -> None:
        if isinstance(event, Introduced):
            self._model_name = event.name
        if isinstance(event, Text):
            self.answer += event.text
            return
        if isinstance(event, Answered):
            self.outcome = tr(
                "{seconds:.1f} s; {backend}",
                seconds=event.answer.timing.total_ms / 1000,
                backend=event.answer.backend,
            )
            self._has_answered = True
        elif isinstance(event, Failed):
            self.answer, self.outcome = as_flags(event.reason), tr("It could not answer.")
        elif not isinstance(event, Ended):
            return
        elif event.error is None or isinstance(event.error, JobStoppedError):
            self.outcome = tr("Stopped; the model is unloaded.")
        else:
            self.answer, self.outcome = self.session.toasts.error(event.error), tr("It could not answer.")
        assert self.job is not None
        self.job.idle = True
        self.app.refresh_bindings()
        self.redraw()

    def redraw(self) -> None:
        working = self.active_job is not None
        self._text.show(self._paragraphs("▌" * working))
        self._state.show(line((self.activity or tr("Working")) if working else self.outcome))

    def _paragraphs(self, cursor: str = "") -> list[Paragraph]:
        if not self._questions:
            return []
        return [(self._questions[-1], "bold cyan"), (self.answer.strip() + cursor + "\n", ""), *self._earlier]

    def _decode(self, path: str) -> Image.Image | None:
        try:
            return decode_image(read_image_file(Path(path).expanduser()), path, within=SIDE)
        except (ImageError, RuntimeError, ValueError) as error:
            self.app.call_from_thread(self.session.toasts.error, error)
            return None
