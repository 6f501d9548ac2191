"""Watching a run."""

import datetime
import time
from contextlib import suppress
from pathlib import Path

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
from edge_heron.jobs.sweep.options import SweepOptions
from edge_heron.records.model import Model
from edge_heron.records.questions import QuestionId
from edge_heron.reports.figures import amount, interval_text, result_text, score_text, tally_text
from edge_heron.reports.leaderboard import report
from edge_heron.reports.pictures import Pictures
from edge_heron.reports.tables import line
from edge_heron.store.runs import answer_texts
from edge_heron.text.quantities import size_text
from edge_heron_tui.choices import DEMO
from edge_heron_tui.model_job import Ended, JobEvent, ModelJob, Opened
from edge_heron_tui.panes.pane import CacheChanged, ShowPane, titled
from edge_heron_tui.panes.working import WorkingPane
from edge_heron_tui.preferences import remember_path
from edge_heron_tui.run_state import RunState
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
    def compose(self) -> ComposeResult:
        self.state, self.outcome, self._score = RunState(), "No run yet. Press 1 to start one.", ""
        self._following, self._stale, self._figures_due = True, False, 0.0
        self.rows, self.picture = RowList(self._row), Picture()
        self._answers, self._drawn = titled(Flow(), "Answers", "detail"), dict[QuestionId, str]()
        self._heading, self._progress_line, self._figures = (Line(classes="line") for _ in range(3))
        self._sweeping, self._runs, self._title = False, 0, " "
        yield self._heading
        with Horizontal():
            yield titled(Vertical(self.picture, self.rows), "Questions", "side")
            yield self._answers
        yield self._progress_line
        yield self._figures

    def begin(self, name: str, bench: str) -> None:
        launch, limit, settings = self.session.launch, self.session.limit, self.session.decoding.settings()
        if name == DEMO:
            bench, limit, settings = DEMO_BENCH, DEMO_LIMIT, {"max_new_tokens": DEMO_MAX_NEW_TOKENS}

        def work(job: ModelJob, model: Model) -> object:
            self._open(job, bench)
            return job.in_child(
                api.run, model, bench, db=launch.db, limit=limit, encoding=launch.encoding, **settings
            )

        self.start(name, work, lambda: self._began([name], bench))

    def begin_sweep(self, models: list[str], bench: str, options: SweepOptions) -> None:
        def work(job: ModelJob) -> object:
            result = job.in_child(run_sweep, models, self._open(job, bench), self.session.launch.db, options)
            for name in models:
                remember_path("models", name)
            return result

        if self.is_free():
            self.launch(work, lambda: self._began(models, bench, sweeping=True))

    def _open(self, job: ModelJob, bench: str) -> Benchmark:
        benchmark = load_benchmark(
            bench, job.post, encoding=self.session.launch.encoding, confirm=job.confirm
        )
        job.post(Opened(benchmark))
        if bench not in KNOWN_NAMES:
            remember_path("benchmarks", bench)
        return benchmark

    def _began(self, models: list[str], bench: str, sweeping: bool = False) -> None:
        self._title = f"{', '.join(Path(name).name for name in models)} on {Path(bench).name}"
        self.state, self.outcome, self._score, self._following = RunState(), "", "", True
        self._sweeping, self._runs = sweeping, 0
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
        stage = f"Sweep, candidate {self._runs}: " if self._runs else "Sweep: "
        self._heading.show(line(stage * self._sweeping + (state.name or self._title), "bold"))
        progress = Text(no_wrap=True)
        if state.questions:
            whole = 16 * state.done // len(state.questions)
            progress += Text("━" * whole, "green") + Text("━" * (16 - whole), "dim")
            progress.append(f" {state.done}/{len(state.questions)}  ")
        if job is None:
            progress += line(self.outcome)
        elif job.paused:
            progress += line("Paused; p resumes", "yellow")
        else:
            progress += line(self.activity or ("Answering" if state.active else "Working"))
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
                judged = f"{best.judged}/{best.questions} judged by {best.judge}"
                coverage = tally_text(best) if best.by_rule else judged
                self._score = f"Score {score_text(best.score)} ({interval}), {coverage}"
                self.redraw()

    def _end(self, ended: Ended) -> None:
        self.state.end()
        self.outcome = "Stopped. Starting it again resumes it."
        self.session.run = self.state.name or self.session.run
        if ended.error is None and self._sweeping:
            self.outcome = "The sweep has finished. 5 shows it."
            if self.has_focus_within:
                self.post_message(ShowPane("sweep"))
        elif ended.error is None:
            failed = f", {len(ended.result.failures)} failed" if ended.result.failures else ""
            self.outcome = f"Finished{failed}. 3 reads the answers, 4 shows scores."
        elif not isinstance(ended.error, JobStoppedError):
            self.outcome = "It could not go on. Press 1 to choose again."
            self._answers.show([(self.session.toasts.error(ended.error), "red")])
            self._stale = False
            self.rows.refresh()
        self.post_message(CacheChanged())
        self.app.refresh_bindings()

    def _speed(self, working: bool) -> str:
        state, parts = self.state, []
        if working and (left := state.seconds_left) is not None:
            parts.append(f"{datetime.timedelta(seconds=round(left))} left")
        if state.tokens_per_s:
            parts.append(amount(state.tokens_per_s, " tokens/s"))
        if self.job and (pid := self.job.pid):
            with suppress(psutil.Error):
                family = [process := psutil.Process(pid), *process.children(recursive=True)]
                parts.append(size_text(max(each.memory_info().rss for each in family)))
        if backend := state.backend:
            kernels = "" if backend.kernels in (None, "llama.cpp") else f" {backend.kernels}"
            parts.append(f"decoder {backend.decoder}{kernels}, encoder {backend.encoder}")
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
                    parts += [(f"{result_text(score)}; reference: {question.reference}", colour_of(score))]
                parts += [("", "")]
        waiting = "" if self.outcome else "Getting the model and the benchmark ready; x stops."
        self._answers.show(parts or [(waiting, "")])
        if state.states != self._drawn:
            self.rows.refresh_rows(
                i for i, q in enumerate(state.questions) if state.states[q.id] != self._drawn.get(q.id)
            )
            self._drawn = dict(state.states)
