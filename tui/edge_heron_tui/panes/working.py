"""What the panes that run a model share: getting it ready, and following its job."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual import on

from edge_heron.engines.packages import unpack
from edge_heron.engines.resolve import NeedsConversion, resolve
from edge_heron.events import Notice, Progress
from edge_heron.jobs.demo import demo_model
from edge_heron.jobs.prepare import bundle_for, family_of_source
from edge_heron.records.model import Model
from edge_heron.text.language import current_language, phrase, tr, translated
from edge_heron.text.quantities import progress_text
from edge_heron_models.errors import EdgeHeronError
from edge_heron_tui.choices import DEMO
from edge_heron_tui.model_job import Confirming, Ended, JobEvent, JobUpdate, ModelJob
from edge_heron_tui.panes.pane import Pane
from edge_heron_tui.preferences import remember_path
from edge_heron_tui.screens.dialogs import ChooseQuant, YesOrNo
from edge_heron_tui.tasks import Task
from edge_heron_tui.threads import in_thread

Work = Callable[[ModelJob, Model], object]
_REDRAW_S = 1 / 3  # not at every token, to spare the cores
_STEPS = (
    phrase("Answering"),
    phrase("Copying the model"),
    phrase("Downloading images"),
    phrase("Encoding images"),
    phrase("Encoding the image"),
    phrase("Loading the model"),
    phrase("Measuring drift"),
    phrase("Reading the image"),
    phrase("Reading the questions"),
    phrase("Recording test questions"),
    phrase("Timing single questions"),
)
"""Those that the catalogue has. The others belong to downloading and converting."""


class WorkingPane(Pane):
    job: ModelJob | None = None
    quiet_topics: ClassVar[tuple[str, ...]] = ("check",)
    """Of the notices that are not shown as they come."""
    keeps_quant = False
    """Whether a checkpoint's precision, once chosen, is taken without asking."""

    @property
    def active_job(self) -> ModelJob | None:
        return self.job if self.job and self.job.busy else None

    @property
    def activity(self) -> str | None:
        """The step that the job is on, where it has one."""
        if self.job and self.job.stopping:
            return tr("Stopping")
        latest = next(reversed(self._steps.values()), None)
        return f"{_in_our_language(latest.task)} {progress_text(latest)}".rstrip() if latest else None

    def on_mount(self) -> None:
        self._steps: dict[str, Progress] = {}
        self._notices: list[Notice] = []
        self.set_interval(_REDRAW_S, lambda: self.redraw() if self.active_job else None)

    def take(self, event: JobEvent) -> None:
        """Each of the job's events, in order."""

    def redraw(self) -> None:
        """A few times a second while the job works, and when it ends."""

    def start(self, name: str, work: Work, began: Callable[[], None], resumed: Task | None = None) -> None:
        """Convert the model if need be, asking first, and then do `work` with it."""
        if self.is_free():
            self.run_worker(self._start(name, work, began, resumed), group="start", exclusive=True)

    def is_free(self) -> bool:
        if self.session.active_job:
            self.session.toasts.say(tr("A model is already at work; x stops it."), "warning")
        return not self.session.active_job

    async def _start(self, name: str, work: Work, began: Callable[[], None], resumed: Task | None) -> None:
        settings = self.session.launch.settings
        settings = replace(settings, tiling=resumed.tiling) if resumed else settings
        model = demo_model(settings) if name == DEMO else replace(settings, name=name)
        try:
            found = await in_thread(lambda: resolve(unpack(model)[0]))
            if isinstance(found, NeedsConversion) and found.local:
                found = replace(found, family=await in_thread(partial(family_of_source, found)))
        except (EdgeHeronError, OSError, ValueError, RuntimeError) as error:
            self.launch(partial(_fail, error), began)
            return
        remember_path("models", name)
        # With no family, a hub name is converted on first use as the command line would.
        if not isinstance(found, NeedsConversion) or found.family is None:
            self.launch(lambda job: work(job, model), began)
            return
        quant = found.family.default_quant if name == DEMO else self.session.quants.get(name)
        if resumed and resumed.quant:
            quant = resumed.quant
        elif name != DEMO and not (quant and self.keeps_quant):
            quant = await self.app.push_screen_wait(ChooseQuant(found, found.family.default_quant))
        if quant:
            self.session.quants[name] = quant
            self.launch(partial(_convert_first, found, quant, model, work), began)

    def launch(self, work: Callable[[ModelJob], object], began: Callable[[], None]) -> None:
        if self.session.active_job:  # the other pane was quicker
            return
        loaded = self.session.job

        def in_its_place(job: ModelJob) -> object:
            if loaded:  # Ask's model gives up its memory first
                loaded.stop()
            return work(job)

        self.job = self.session.job = ModelJob(self.post_message)
        self._steps, self._notices = {}, []
        began()
        self.run_worker(in_thread(partial(self.job.run, in_its_place)), group="job")

    @on(JobUpdate)
    def _updated(self, update: JobUpdate) -> None:
        if update.job is not self.job:
            return
        event = update.event
        if isinstance(event, Progress):
            self._steps.pop(event.task, None)
            if event.done < event.total and not event.overall:
                self._steps[event.task] = event
        elif isinstance(event, Confirming):
            self._ask(event)
        elif isinstance(event, Notice) and event not in self._notices:
            self._notices.append(event)
            if event.topic not in self.quiet_topics:
                self.session.toasts.say(event.text)
        elif isinstance(event, Ended) and self.job:
            self.job.active = False
        self.take(event)
        if isinstance(event, Ended):
            self.redraw()

    def _ask(self, asked: Confirming) -> None:
        def reply(yes: bool | None) -> None:
            if not asked.answer.done():
                asked.answer.set_result(bool(yes))

        licence = [notice.text for notice in self._notices if notice.topic == "licence"]
        self.app.push_screen(YesOrNo(tr("Download"), "\n".join([*licence[-1:], asked.question])), reply)


def _convert_first(found: NeedsConversion, quant: str, model: Model, work: Work, job: ModelJob) -> object:
    folder = job.in_child(bundle_for, found, quant, model)
    return work(job, replace(model, name=folder))


def _fail(error: Exception, job: ModelJob) -> None:
    raise error


def _in_our_language(step: str) -> str:
    return translated(step) if step in _STEPS or current_language() == "en" else tr("Preparing the model")
