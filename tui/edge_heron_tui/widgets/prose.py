"""Users' and models' text, made safe to show."""

from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from edge_heron.records.questions import Question
from edge_heron.text.inert import inert, inert_line
from edge_heron.text.wrapping import wrap


@dataclass(frozen=True)
class Prose:
    text: str
    style: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text("\n".join(wrap(self.text, options.max_width)), self.style, overflow="fold")


def prose(text: str, style: str = "") -> Prose:
    """Never read as markup, with control characters spelled out, and broken where Japanese may be."""
    return Prose(inert(text.replace("\r\n", "\n")).expandtabs(4), style)


def question_line(question: Question) -> Text:
    """An id that was generated is long, and says nothing."""
    key = f"{question.id} " if len(str(question.id)) <= 5 else ""
    return Text.assemble((inert_line(key), "dim"), inert_line(" ".join(question.text[:300].split())))
