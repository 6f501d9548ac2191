"""Watching a run."""

import datetime
import time
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import psutil
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from edge_heron import api
from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.benchmarks.load import KNOWN_NAMES, load_benchmark
from edge_heron.events import ImageStarted, Progress, Started
from edge_heron.jobs.child import JobStoppedError
from edge_heron.jobs.demo import DEMO_BENCH, DEMO_LIMIT, DEMO_MAX_NEW_TOKENS
from edge_heron.records.model import Model
from edge_heron.records.questions import QuestionId
from edge_heron.reports.figures import amount, interval_text, result_text, score_text, tally_text
from edge_heron.reports.leaderboard import report
from edge_heron.reports.pictures import Pictures
from edge_heron.reports.tables import line
from edge_heron.store.runs import answer_texts
from edge_heron.text.language import phrase, tr
from edge_heron.text.quantities import size_text
from edge_heron_tui.choices import DEMO
from edge_heron_tui.model_job import Ended, JobEvent, ModelJob, Opened
from edge_heron_tui.panes.pane import CacheChanged, ShowPane, titled
from edge_heron_tui.panes.working import WorkingPane
from edge_heron_tui.preferences import remember_path, remember_task
from edge_heron_tui.run_state import RunState
from edge_heron_tui.screens.help import Help
from edge_heron_tui.tasks import Task
from edge_heron_tui.widgets.answer_view import colour_of, short_score
from edge_heron_tui.widgets.picture import Picture
from edge_heron_tui.widgets.row_list import RowList
from edge_heron_tui.widgets.text import Flow, Line, Paragraph, question_line
from edge_heron_tui.work import run_sweep

_FIGURES_S = 1.0
_MARKS = {
    "waiting": ("  ·", "dim"),
    "active": ("  ▶", "yellow"),
    "done": ("  •", ""),
    "failed": ("  !", "red"),
}


class RunPane(WorkingPane):
    LEGEND: ClassVar[Help] = (
        ("↑ ↓", phrase("Choose a question, to see the answers on its picture.")),
        ("· ▶ • !", phrase("The question is waiting, being answered, answered, or has failed.")),
        ("✓ ✗ ?", phrase("The answer is right, wrong, or unclear to the rules.")),
        ("67%", phrase("That share of the answer is right.")),
    )

    def compose(self) -> ComposeResult:
        self.state, self.outcome, self._score = RunState(), tr("No runs yet. Press 1 to start one."), ""
        self._following, self._stale, self._figures_due = True, False, 0.0
        self.rows, self.picture = RowList(self._row), Picture()
        self._answers, self._drawn = titled(Flow(), tr("Answers"), "detail"), dict[QuestionId, str]()
        self._heading, self._progress_line, self._figures = (Line(classes="line") for _ in range(3))
        self._sweeping, self._runs, self._title = False, 0, " "
        yield self._heading
        with Horizontal():
            yield titled(Vertical(self.picture, self.rows), tr("Questions"), "side")
            yield self._answers
        yield self._progress_line
        yield self._figures

    def begin(self, task: Task) -> None:
        if task.sweep:
            self._begin_sweep(task)
            return
        launch, (name,) = self.session.launch, task.models
        if name == DEMO:
            demo = {
                "bench": DEMO_BENCH,
                "limit": DEMO_LIMIT,
                "settings": {"max_new_tokens": DEMO_MAX_NEW_TOKENS},
            }
            task = task.model_copy(update=demo)

        def work(job: ModelJob, model: Model) -> object:
            self._open(job, task.bench)
            return job.in_child(
                api.run,
                model,
                task.bench,
                db=launch.db,
                limit=task.limit,
                encoding=launch.encoding,
                **task.settings,
            )

        self.start(name, work, lambda: self._began(task), task)

    def _begin_sweep(self, task: Task) -> None:
        launch = self.session.launch

        def work(job: ModelJob) -> object:
            options = task.sweep_options(launch.settings)
            result = job.in_child(run_sweep, task.models, self._open(job, task.bench), launch.db, options)
            for name in task.models:
                remember_path("models", name)
            return result

        if self.is_free():
            self.launch(work, lambda: self._began(task))

    def _open(self, job: ModelJob, bench: str) -> Benchmark:
        benchmark = load_benchmark(
            bench, job.post, encoding=self.session.launch.encoding, confirm=job.confirm
        )
        job.post(Opened(benchmark))
        if bench not in KNOWN_NAMES:
            remember_path("benchmarks", bench)
        return benchmark

    def _began(self, task: Task) -> None:
        models = ", ".join(Path(name).name for name in task.models)
        self._title = tr("{models} on {benchmark}", models=models, benchmark=Path(task.bench).name)
        self.state, self.outcome, self._score, self._following = RunState(), "", "", True
        self._sweeping, self._runs = task.sweep is not None, 0
        self._under_way = task.model_copy(update={"quant": self.session.quants.get(task.models[0])})
        self.rows.show(0)
        self._show_answers()
        self.post_message(ShowPane("run"))

    def take(self, event: JobEvent) -> None:
        if isinstance(event, Started):  # a sweep has several runs
            self.state, self._runs = RunState(benchmark=self.state.benchmark), self._runs + 1
        state = self.state
        state.take(event)
        self._stale |= not isinstance(event, Progress)
        if isinstance(event, Started):
            remember_task(self.session.launch.db, self._under_way)
            self.session.run, self._following = event.run, True
            self.rows.show(len(state.questions), 0)
            self.run_worker(self._fetch_cached(state))
        elif isinstance(event, ImageStarted) and self._following:
            first = next(i for i, question in enumerate(state.questions) if question.id == event.questions[0])
            self.rows.show(len(state.questions), first)
        elif isinstance(event, Ended):
            self._end(event)

    def redraw(self) -> None:
        state, job = self.state, self.active_job
        working = job is not None
        state.tick(job is not None and not job.paused)
        stage = tr("Sweep, candidate {n}: ", n=self._runs) if self._runs else tr("Sweep: ")
        self._heading.show(line(stage * self._sweeping + (state.name or self._title), "bold"))
        progress = Text(no_wrap=True)
        if state.questions:
            whole = 16 * state.done // len(state.questions)
            progress += Text.assemble(("━" * whole, "green"), ("┄" * (16 - whole), "dim"))
            progress.append(f" {state.done}/{len(state.questions)}  ")
        if job is None:
            progress += line(self.outcome)
        elif job.paused:
            progress += line(tr("Paused; p resumes"), "yellow")
        else:
            progress += line(self.activity or tr("Answering" if state.active else "Working"))
        self._progress_line.show(progress)
        if not working or time.monotonic() > self._figures_due:
            self._figures_due = time.monotonic() + _FIGURES_S
            self._figures.show(line(self._score if self._score and not working else self._speed(working)))
        if self._stale:
            self._show_answers()

    def enter(self) -> None:
        self.rows.focus()
        self.redraw()

    async def reload(self) -> None:
        """A finished run's score, as its verdicts arrive."""
        if self.state.name and not self.active_job:
            entries = await self.session.cache.read(lambda store: report(store, [self.state.name]))
            if (best := max(entries, key=lambda entry: entry.judged, default=None)) and best.judged:
                interval = interval_text(best.score_interval)
                judged = tr(
                    "{n}/{all} judged by {judge}", n=best.judged, all=best.questions, judge=best.judge
                )
                coverage = tally_text(best) if best.by_rule else judged
                self._score = tr(
                    "Score {score} ({interval}), {tally}",
                    score=score_text(best.score),
                    interval=interval,
                    tally=coverage,
                )
                self.redraw()

    def _end(self, ended: Ended) -> None:
        self.state.end()
        self.outcome = tr("Stopped. Starting it again resumes it.")
        self.session.run = self.state.name or self.session.run
        if ended.error is None:
            remember_task(self.session.launch.db, None)
        if ended.error is None and self._sweeping:
            for key, cause in list(ended.result.unanswered.items())[:1]:
                self.session.toasts.say(
                    tr("No candidate could answer question {id}: {cause}", id=key, cause=cause), "error"
                )
            self.outcome = tr("The sweep has finished. 5 shows it.")
            if self.has_focus_within:
                self.post_message(ShowPane("sweep"))
        elif ended.error is None:
            failed = len(ended.result.failures)
            self.outcome = tr(
                "Finished, {n} failed. 3 reads the answers, 4 shows scores."
                if failed
                else "Finished. 3 reads the answers, 4 shows scores.",
                n=failed,
            )
        elif not isinstance(ended.error, JobStoppedError):
            self.outcome = tr("It could not go on. Press 1 to choose again.")
            self._answers.show([(self.session.toasts.error(ended.error), "red")])
            self._stale = False
            self.rows.refresh()
        self.post_message(CacheChanged())
        self.app.refresh_bindings()

    def _speed(self, working: bool) -> str:
        state, parts = self.state, []
        if working and (left := state.seconds_left) is not None:
            parts.append(tr("{time} left", time=datetime.timedelta(seconds=round(left))))
        if state.tokens_per_s:
            parts.append(amount(state.tokens_per_s, " " + tr("tokens/s")))
        if self.job and (pid := self.job.pid):
            with suppress(psutil.Error):
                family = [process := psutil.Process(pid), *process.children(recursive=True)]
                parts.append(size_text(max(each.memory_info().rss for each in family)))
        if backend := state.backend:
            kernels = "" if backend.kernels in (None, "llama.cpp") else f" {backend.kernels}"
            parts.append(
                tr(
                    "decoder {decoder}, encoder {encoder}",
                    decoder=backend.decoder + kernels,
                    encoder=backend.encoder,
                )
            )
        return "  ".join(parts) or " "

    async def _fetch_cached(self, state: RunState) -> None:
        with self.session.toasts.errors_once():
            held = await self.session.cache.read(lambda store: answer_texts(store, state.name))
            state.texts |= {key: text for key, text in held.items() if state.states.get(key) == "done"}
            self.rows.refresh()
            self._show_answers()

    def _row(self, index: int, width: int) -> Text:
        question = self.state.questions[index]
        score = self.state.score(question)
        mark = short_score(score) if score else _MARKS[self.state.states[question.id]]
        return Text.assemble(mark, " ", question_line(question))

    @on(RowList.Moved)
    def _moved(self) -> None:
        if self.state.questions:
            self._following = self.state.questions[self.rows.cursor].id in self.state.active
            self._show_answers()

    def _show_answers(self) -> None:
        """All those on the chosen question's image, since they stream together."""
        state, parts, self._stale = self.state, list[Paragraph](), False
        if state.questions and state.benchmark:
            chosen = state.questions[self.rows.cursor]
            self.picture.show(Pictures((state.benchmark,)), chosen.image)
            for question in (question for question in state.questions if question.image == chosen.image):
                status = state.states[question.id]
                text = state.texts.get(question.id, "") + ("▌" if status == "active" else "")
                parts += [(question.text, "bold cyan" if question is chosen else "cyan")]
                parts += [(text.strip(), "red" if status == "failed" else "")]
                if score := state.score(question):
                    parts += [
                        (
                            tr(
                                "{result}; reference: {reference}",
                                result=result_text(score),
                                reference=question.reference,
                            ),
                            colour_of(score),
                        )
                    ]
                parts += [("", "")]
        waiting = "" if self.outcome else tr("Getting the model and the benchmark ready; x stops.")
        self._answers.show(parts or [(waiting, "")])
        if state.states != self._drawn:
            self.rows.refresh_rows(
                i for i, q in enumerate(state.questions) if state.states[q.id] != self._drawn.get(q.id)
            )
            self._drawn = dict(state.states)
