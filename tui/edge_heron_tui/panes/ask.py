"""Any image, any question."""

from pathlib import Path

from PIL import Image
from textual import on
from textual.app import ComposeResult
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Input, Static

from edge_heron import api
from edge_heron.events import Text
from edge_heron.files.image_decoding import decode_image
from edge_heron.files.images import ImageError, read_image_file
from edge_heron.jobs.child import JobStoppedError
from edge_heron.records.model import Model
from edge_heron.reports.tables import line
from edge_heron_tui.model_job import Ended, JobEvent, ModelJob
from edge_heron_tui.panes.working import WorkingPane
from edge_heron_tui.widgets.picture import SIDE, Picture
from edge_heron_tui.widgets.prose import prose


class AskPane(WorkingPane):
    keeps_quant = True

    def compose(self) -> ComposeResult:
        self.answer, self.outcome = "", ""
        self._image = Input(placeholder="The path of an image", compact=True)
        self._question = Input(placeholder="A question; Enter asks it", compact=True)
        self.picture, self._text, self._state = Picture(), Static(), Static(classes="line dim")
        yield self._image
        yield self._question
        with Horizontal():
            yield self.picture
            with VerticalScroll(classes="detail"):
                yield self._text
        yield self._state

    def enter(self) -> None:
        if not self.active_job:
            self.outcome = f"Model: {Path(self.session.model).name} (chosen under Start)"
        self.redraw()
        (self._question if self._image.value else self._image).focus()

    @on(Input.Submitted)
    def _submitted(self, event: Input.Submitted) -> None:
        path = self._image.value.strip().strip("'\"")  # a file dropped on a terminal arrives in quotes
        question, limit = self._question.value.strip(), self.session.launch.max_new_tokens
        if path:
            self.picture.load(object(), lambda: self._decode(path))
        if event.input is self._image or not (path and question):
            (self._question if path else self._image).focus()
            return

        def work(job: ModelJob, model: Model) -> object:
            return job.in_child(api.ask, model, path, question, max_new_tokens=limit)

        def began() -> None:
            self.answer = ""
            self.app.refresh_bindings()

        self.start(self.session.model, work, began)

    def take(self, event: JobEvent) -> None:
        if isinstance(event, Text):
            self.answer += event.text
        elif isinstance(event, Ended):
            if event.error is None:
                self.outcome = f"{event.result.timing.total_ms / 1000:.1f} s; {event.result.backend}"
            elif isinstance(event.error, JobStoppedError):
                self.outcome = "Stopped."
            else:
                self.answer, self.outcome = "", "It could not answer."
                self.session.toasts.error(event.error)
            self.app.refresh_bindings()

    def redraw(self) -> None:
        working = self.active_job is not None
        self._text.update(prose(self.answer.lstrip() + ("▌" if working else "")))
        self._state.update(line((self.activity or "Working") if working else self.outcome))

    def _decode(self, path: str) -> Image.Image | None:
        try:
            return decode_image(read_image_file(Path(path).expanduser()), path, within=SIDE)
        except (ImageError, RuntimeError, ValueError) as error:
            self.app.call_from_thread(self.session.toasts.error, error)
            return None
