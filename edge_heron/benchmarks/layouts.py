"""How each benchmark of the Heron family lays out its files and its rubrics."""

from dataclasses import dataclass, field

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
