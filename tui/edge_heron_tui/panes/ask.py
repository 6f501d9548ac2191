"""Any image, any question, of a model that stays loaded."""

from pathlib import Path
from typing import ClassVar

from PIL import Image
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Input, Label

from edge_heron.events import Answered, Failed, Text
from edge_heron.files.image_decoding import decode_image
from edge_heron.files.images import ImageError, read_image_file
from edge_heron.jobs.child import JobStoppedError
from edge_heron.records.model import Model
from edge_heron.reports.tables import line
from edge_heron.text.flags import as_flags
from edge_heron_tui.choices import title_of
from edge_heron_tui.model_job import Ended, JobEvent, ModelJob
from edge_heron_tui.panes.pane import titled
from edge_heron_tui.panes.working import WorkingPane
from edge_heron_tui.widgets.path_input import PathInput
from edge_heron_tui.widgets.picture import SIDE, Picture
from edge_heron_tui.widgets.text import Flow, Line, Paragraph
from edge_heron_tui.work import keep_answering


class AskPane(WorkingPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "recall(1)", "Earlier question"),
        Binding("down", "recall(-1)", show=False),
    ]
    keeps_quant = True

    def compose(self) -> ComposeResult:
        self.answer, self.outcome, self._loaded = "", "", ""
        self._questions, self._recalled, self._earlier = list[str](), 0, list[Paragraph]()
        self._image = PathInput("a file's path; → completes it")
        self._question = Input(placeholder="Enter asks it", compact=True)
        self.picture, self._text, self._state = Picture(), Flow(), Line(classes="line dim")
        yield Horizontal(Label("Image"), self._image, classes="field")
        yield Horizontal(Label("Question"), self._question, classes="field")
        yield Horizontal(
            titled(self.picture, "Picture", "side"), titled(self._text, "Answers, the latest first", "detail")
        )
        yield self._state

    def enter(self) -> None:
        if not self.active_job:
            self.outcome = f"Model: {title_of(self.session.model)} (chosen under Start)"
        self.redraw()
        (self._question if self._image.value else self._image).focus()

    def action_recall(self, step: int) -> None:
        self._recalled = max(0, min(self._recalled + step, len(self._questions)))
        self._question.value = self._questions[-self._recalled] if self._recalled else ""
        self._question.focus().action_end()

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
            self.app.refresh_bindings()

        if (job := self.job) and job is self.session.job and job.active and job.idle and self._loaded == name:
            began()
            job.idle = False
            job.tell(asked)
        else:
            self.start(name, work, began)

    def take(self, event: JobEvent) -> None:
        if isinstance(event, Text):
            self.answer += event.text
            return
        if isinstance(event, Answered):
            self.outcome = f"{event.answer.timing.total_ms / 1000:.1f} s; {event.answer.backend}"
        elif isinstance(event, Failed):
            self.answer, self.outcome = as_flags(event.reason), "It could not answer."
        elif not isinstance(event, Ended):
            return
        elif event.error is None or isinstance(event.error, JobStoppedError):
            self.outcome = "Stopped; the model is unloaded."
        else:
            self.answer, self.outcome = self.session.toasts.error(event.error), "It could not answer."
        assert self.job is not None
        self.job.idle = True
        self.app.refresh_bindings()
        self.redraw()

    def redraw(self) -> None:
        working = self.active_job is not None
        self._text.show(self._paragraphs("▌" * working))
        self._state.show(line((self.activity or "Working") if working else self.outcome))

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
