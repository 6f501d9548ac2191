"""A run in progress, as its events have told it."""

import time
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from edge_heron.answers import Backend
from edge_heron.benchmarks.benchmark import Benchmark, Question
from edge_heron.events import Answered, Failed, Loaded, Looking, QuestionId, Started, Text
from edge_heron.reports.speed import run_speed
from edge_heron_tui.jobs import News, Opened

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
    _recent: list[dict[str, Any]] = field(default_factory=list)
    _answered: int = 0
    _worked_s: float = 0.0
    _worked_at_last_image: tuple[float, int] = (0.0, 0)
    _ticked: float = field(default_factory=time.monotonic)

    def take(self, news: News) -> None:
        if isinstance(news, Opened):
            self.benchmark = news.benchmark
        elif isinstance(news, Started) and self.benchmark:
            self.states = {key: "done" if key in news.cached else "waiting" for key in news.questions}
            self.questions = [question for question in self.benchmark.questions if question.id in self.states]
            self.name, self.done = news.run, len(news.cached)
        elif isinstance(news, Loaded):
            self.backend = news.backend
        elif isinstance(news, Looking):
            self.active, self._worked_at_last_image = news.questions, (self._worked_s, self._answered)
            self.states |= dict.fromkeys(news.questions, "active")
        elif isinstance(news, Text):
            self.texts[news.question_id] = self.texts.get(news.question_id, "") + news.text
        elif isinstance(news, Failed):
            self.states[news.question_id], self.texts[news.question_id] = "failed", news.reason
            self.done += 1
        elif isinstance(news, Answered):
            self.states[news.question_id], self.backend = "done", news.answer.backend
            self.done, self._answered = self.done + 1, self._answered + 1
            self._recent = [*self._recent[-23:], asdict(news.answer)]
            self.tokens_per_s = speed.tokens_per_s if (speed := run_speed(self._recent)) else None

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
        if not answers:
            return None
        left = len(self.questions) - self.done + self._answered - answers
        return max(0.0, seconds / answers * left - (self._worked_s - seconds))
