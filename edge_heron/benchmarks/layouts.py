"""How each benchmark of the Heron family lays out its files and its rubrics."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from edge_heron.files.paths import data_dir
from edge_heron.records.questions import Rubric
from edge_heron_models.jsonfile import parse, read_object
from edge_heron_models.spec import Record

JAPANESE_COLUMNS = ("jp", "text_ja")
"""Where translated files keep their Japanese, beside an English `text`."""
RULES = "rule.json"


@dataclass(frozen=True)
class Layout:
    name: str
    questions: str
    references: str
    contexts: str
    language: str = "ja"
    rubric_prefix: str = ""
    closing_line: bool = False
    temperature: float | None = None
    image_folders: tuple[str, ...] = ("images",)
    baselines: dict[str, str] = field(default_factory=dict)
    """The answer files that ship with it, by model."""


HERON_BENCH = Layout(
    "heron-bench",
    "questions_ja.jsonl",
    "answers_gpt4.jsonl",
    "context_ja.jsonl",
    closing_line=True,
    baselines={
        "gpt-4v": "gpt4v_0404_ja.jsonl",
        "claude-3-opus": "claude3_0404_ja.jsonl",
        "gemini-pro": "gemini_0404_ja.jsonl",
    },
)
WILD_JA = Layout(
    "llava-bench-in-the-wild-ja",
    "questions_ja.jsonl",
    "answers_gpt4_ja.jsonl",
    "context_ja.jsonl",
    rubric_prefix="llava_bench_",
    image_folders=("images", "../images"),
    baselines={
        "bard": "bard_0718_ja.jsonl",
        "bing-chat": "bing_chat_0629_ja.jsonl",
        "claude-3-opus": "claude3_0314_ja.jsonl",
        "gemini-pro": "gemini_0314_ja.jsonl",
    },
)
WILD_EN = Layout(
    "llava-bench-in-the-wild-en",
    "questions.jsonl",
    "answers_gpt4.jsonl",
    "context.jsonl",
    language="en",
    rubric_prefix="llava_bench_",
    image_folders=("images", "../images"),
    baselines={"bard": "bard_0718.jsonl", "bing-chat": "bing_chat_0629.jsonl"},
)
COCO_JA = Layout(
    "llava-bench-ja",
    "qa90_questions_ja.jsonl",
    "qa90_gpt4_answers_ja.jsonl",
    "captions_boxes_coco2014_val_80.jsonl",
    temperature=0.2,
    image_folders=("images", "val2014"),
)
LAYOUTS = (HERON_BENCH, WILD_JA, WILD_EN, COCO_JA)


def layout_named(name: str) -> Layout:
    return next(layout for layout in LAYOUTS if layout.name == name)


class _Rule(Record):
    role: str
    prompt: str


class Rules:
    def __init__(self, path: Path) -> None:
        self.path, self._rules = path, read_object(path)

    def rubric(self, name: str) -> Rubric | None:
        if name not in self._rules:
            return None
        rule = parse(_Rule, self._rules[name], f"{self.path}, {name}")
        return Rubric(rule.role, rule.prompt)

    def rubric_in(self, layout: Layout, category: str) -> Rubric | None:
        found = self.rubric(layout.rubric_prefix + category)
        return found and replace(blank_rubric(layout), role=found.role, prompt=found.prompt)


def blank_rubric(layout: Layout) -> Rubric:
    return Rubric("", "", layout.closing_line, layout.temperature)


def find_rules(folder: Path, layout: Layout) -> Rules | None:
    """The folder's own, or else that of a benchmark which has been pulled: they all share one."""
    places = [folder / RULES]
    if layout is not HERON_BENCH:  # in upstream's tree, they borrow the COCO set's
        places += [
            parent / place / RULES
            for parent in folder.resolve().parents[:2]
            for place in ("", "llava-bench-ja")
        ]
    places += [data_dir() / "benchmarks" / known.name / RULES for known in LAYOUTS]
    return next(map(Rules, filter(Path.is_file, places)), None)
