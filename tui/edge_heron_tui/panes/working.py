"""What the panes that run a model share: getting it ready, and following its job."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from edge_heron.events import Notice, Progress
from edge_heron.first_use import convert_to_run
from edge_heron.model_choice import Model
from edge_heron.progress import progress_text
from edge_heron_models.catalogue import DEMO_MODEL
from edge_heron_tui.choices import DEMO, bundle_folder, conversion_for
from edge_heron_tui.dialogs import ChooseQuant, Confirm
from edge_heron_tui.jobs import DRAIN_S, Confirming, Job, News
from edge_heron_tui.panes.pane import Pane


class WorkingPane(Pane):
    job: Job | None = None
    keeps_quant = False
    """Whether a checkpoint's precision, once chosen, is taken without asking."""
    activity = ""
    """The step that the job is on."""

    @property
    def active_job(self) -> Job | None:
        return self.job if self.job and self.job.active else None

    def on_mount(self) -> None:
        self._tasks: dict[str, Progress] = {}
        self._licence = ""
        self.set_interval(DRAIN_S, self._drain)

    def take(self, news: News) -> None:
        """Each piece of news, in order."""

    def redraw(self) -> None:
        """After each round of news."""

    def start(self, name: str, work: Callable[[Job, Model], object], began: Callable[[], None]) -> None:
        """Convert the model if need be, asking first, and then do `work` with it in a thread."""
        if self.heron.busy:
            self.heron.say("A model is already at work; x stops it.", "warning")
            return
        settings, demo = self.heron.launch.settings, name == DEMO
        if demo:
            name, settings = DEMO_MODEL, replace(settings, tiling=False)
        try:
            conversion = conversion_for(name)
        except (OSError, ValueError, RuntimeError) as error:
            self.heron.complain(error)
            return

        def prepared(quant: str | None, job: Job) -> object:
            folder = bundle_folder(conversion, quant) if conversion and quant else None
            if conversion and folder and not folder.exists():
                job.isolated(convert_to_run, replace(settings, name=conversion.source), folder, quant)
            return work(job, replace(settings, name=folder or name))

        def go(quant: str | None) -> None:
            if quant or not conversion:
                self.heron.quants[name] = quant
                self._tasks, self.activity, self.job = {}, "Starting", Job(partial(prepared, quant))
                began()

        if conversion and self.keeps_quant and self.heron.quants.get(name):
            go(self.heron.quants[name])
        elif conversion and not demo:
            self.app.push_screen(ChooseQuant(conversion), go)
        else:
            go(conversion.default_quant if conversion else None)

    async def stop(self) -> None:
        if job := self.active_job:
            self.activity = "Stopping"
            await asyncio.to_thread(job.stop)

    def _drain(self) -> None:
        if (job := self.active_job) is None:
            return
        for news in job.drain():
            if isinstance(news, Progress):
                self._progress(news)
            elif isinstance(news, Confirming):
                self._ask(news)
            elif isinstance(news, Notice):
                self._licence = news.text if news.text.startswith("Licence") else self._licence
                if not news.text.startswith("Checking"):
                    self.heron.say(news.text)
            self.take(news)
        self.redraw()

    def _progress(self, step: Progress) -> None:
        self._tasks.pop(step.task, None)
        if step.done < step.total and step.task != "Answering":
            self._tasks[step.task] = step
        if latest := next(reversed(self._tasks.values()), None):
            self.activity = f"{latest.task} {progress_text(latest)}".rstrip()
        else:
            self.activity = "Working"

    def _ask(self, asked: Confirming) -> None:
        def reply(yes: bool | None) -> None:
            if not asked.answer.done():
                asked.answer.set_result(bool(yes))

        self.app.push_screen(Confirm(f"{self._licence}\n{asked.question}".strip()), reply)
