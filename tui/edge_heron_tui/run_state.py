"""A run in progress, as its events have told it."""

import time
from dataclasses import dataclass, field
from typing import Literal

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.events import Answered, Failed, ImageStarted, Loaded, Started, Text
from edge_heron.records.answers import Answer, Backend
from edge_heron.records.questions import JUDGE, Question, QuestionId
from edge_heron.records.scores import Score
from edge_heron.reports.speed import run_speed
from edge_heron.scoring.rules.lookup import score_by_rule
from edge_heron.text.flags import as_flags
from edge_heron_tui.model_job import JobEvent, Opened

State = Literal["waiting", "active", "done", "failed"]


@dataclass
class RunState:
    name: str = ""
    benchmark: Benchmark | None = None
    questions: list[Question] = field(default_factory=list)
    states: dict[QuestionId, State] = field(default_factory=dict)
    texts: dict[QuestionId, str] = field(default_factory=dict)
    active: tuple[QuestionId, ...] = ()
    backend: Backend | None = None
    done: int = 0
    tokens_per_s: float | None = None
    _scores: dict[QuestionId, Score] = field(default_factory=dict)
    _recent: list[Answer] = field(default_factory=list)
    _answered: int = 0
    _worked_s: float = 0.0
    _worked_at_last_image: tuple[float, int] = (0.0, 0)
    _ticked: float = field(default_factory=time.monotonic)

    def take(self, event: JobEvent) -> None:
        if isinstance(event, Opened):
            self.benchmark = event.benchmark
        elif isinstance(event, Started) and self.benchmark:
            self.states = {key: "done" if key in event.cached else "waiting" for key in event.questions}
            self.questions = [question for question in self.benchmark.questions if question.id in self.states]
            self.name, self.done = event.run, len(event.cached)
        elif isinstance(event, Loaded):
            self.backend = event.backend
        elif isinstance(event, ImageStarted):
            self.active, self._worked_at_last_image = event.questions, (self._worked_s, self._answered)
            self.states |= dict.fromkeys(event.questions, "active")
        elif isinstance(event, Text):
            self.texts[event.question_id] = self.texts.get(event.question_id, "") + event.text
        elif isinstance(event, Failed):
            self.states[event.question_id], self.texts[event.question_id] = "failed", as_flags(event.reason)
            self.done += 1
        elif isinstance(event, Answered):
            self.states[event.question_id], self.backend = "done", event.answer.backend
            self.texts[event.question_id] = event.answer.text
            self.done, self._answered = self.done + 1, self._answered + 1
            self._recent = [*self._recent[-23:], event.answer]
            self.tokens_per_s = speed.tokens_per_s if (speed := run_speed(self._recent)) else None

    def score(self, question: Question) -> Score | None:
        """Worked out when it is first shown, so that resuming a long run waits for none."""
        is_whole = self.states[question.id] == "done" and question.id in self.texts
        if is_whole and question.scorer != JUDGE and question.reference and question.id not in self._scores:
            self._scores[question.id] = score_by_rule(question, self.texts[question.id])
        return self._scores.get(question.id)

    def tick(self, working: bool) -> None:
        last, self._ticked = self._ticked, time.monotonic()
        self._worked_s += self._ticked - last if working and self.active else 0

    def end(self) -> None:
        """An answer that was under way is not cached, so it is not shown either."""
        for key in self.active:
            if self.states[key] == "active":
                self.states[key], self.texts[key] = "waiting", ""
        self.active = ()

    @property
    def seconds_left(self) -> float | None:
        """From whole images, since an image's answers end together after a long wait."""
        seconds, answers = self._worked_at_last_image
        if not answers or self.done == len(self.questions):
            return None
        left = len(self.questions) - self.done + self._answered - answers
        return max(0.0, seconds / answers * left - (self._worked_s - seconds))
