"""Benchmarks that are data sets on the Hugging Face hub, with their authors' protocols."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class HubDataset:
    repository: str
    revision: str | None
    """None for the newest."""
    files: str
    """A pattern for their paths."""
    columns: Mapping[str, str]
    """By role. Each must be there."""
    scorer: str
    prompt: str
    licence: str | None
    """None for what the hub says."""
    credit: str
    summary: str
    max_new_tokens: int | None = None
    optional_columns: Mapping[str, str] = field(default_factory=dict)
    categories: Mapping[str, str] = field(default_factory=dict)
    """Names for the values in its category column."""
    category_is_folder: bool = False
    image_files: str | None = None
    """A pattern for the files that hold its images by id, where the rows do not."""


# The prompts are those of llm-jp-eval-mm, of LLM-jp's simple-evals-mm (JAMMEval) and of lmms-eval.
CHOICE_PROMPT_JA = (
    "{question}\n{options}\n\n与えられた選択肢の中から最も適切な回答のアルファベットを直接記入してください。"
)
_CVQA_PROMPT = (
    "{question}\n{options}\n与えられた選択肢から該当する選択肢のアルファベットだけで答えてください。"
)
_SHORT_PROMPT_JA = "{question}\n上記の質問に対して、正確かつ簡潔に答えてください。"
_SHORT_PROMPT_EN = "{question}\nAnswer the question using a single word or phrase."
_JAMMEVAL = "llm-jp/JAMMEval", "fc602195d5c9142c579e9a0e8434a9d7c54ab1f0"
_QUESTION = {"image": "image", "question": "question"}
_CHOICE = _QUESTION | {"options": "options", "answer_index": "answer"}

HUB_DATASETS = {
    "mecha-ja": HubDataset(
        "llm-jp/MECHA-ja",
        "00c93f4d93dd1b1cace5b48fc3c812eb72348350",
        "data/test-*.parquet",
        _CHOICE | {"category": "answer_type"},
        "choice",
        CHOICE_PROMPT_JA,
        licence="Apache-2.0",
        credit="MECHA-ja is by LLM-jp",
        summary="1,818 choices on Japanese culture, 244 MB",
        categories={"0": "factoid", "1": "non-factoid"},
    ),
    "jammeval-cvqa": HubDataset(
        *_JAMMEVAL,
        "CVQA-JA-Refined/test*.parquet",
        _CHOICE | {"id": "original_id", "category": "category"},
        "choice",
        _CVQA_PROMPT,
        licence="each image has its own",
        credit="JAMMEval is by LLM-jp, and refines CVQA",
        summary="200 Japanese choices on daily life",
    ),
    "jammeval-heron": HubDataset(
        *_JAMMEVAL,
        "Heron-Bench-Refined/test*.parquet",
        _QUESTION | {"id": "original_id", "reference": "answer", "category": "image_category"},
        "match",
        _SHORT_PROMPT_JA,
        licence="each image has its own",
        credit="JAMMEval is by LLM-jp, and refines Turing's Heron-Bench. "
        "They use a judge, so our score is not theirs",
        summary="88 short Japanese answers",
        max_new_tokens=100,
        optional_columns={"context": "context"},
    ),
    "cc-ocr-ja": HubDataset(
        "wulipc/CC-OCR",
        None,
        "multi_lan_ocr/Japanese/Japanese_150.tsv",
        _QUESTION | {"reference": "answer"},
        "char-f1",
        "{question}",
        licence="MIT",
        credit="CC-OCR is by Yang et al.",
        summary="150 pictures of Japanese text to read",
        max_new_tokens=4096,
        optional_columns={"id": "index"},
    ),
    "jmmmu": HubDataset(
        "JMMMU/JMMMU",
        "955e66f71aa75844e60b13015cc5c8dc1c829d5f",
        "*/test-*.parquet",
        _QUESTION | {"image": "image_1", "id": "id", "options": "options", "reference": "answer"},
        "choice",
        CHOICE_PROMPT_JA,
        licence="MIT",
        credit="JMMMU is by Onohara et al.",
        summary="1,270 Japanese exam choices, 28 subjects",
        category_is_folder=True,
    ),
    "vqav2": HubDataset(
        "lmms-lab-encoder/VQAv2",
        None,
        "*validation*.parquet",
        _QUESTION | {"reference": "answers"},
        "vqa",
        _SHORT_PROMPT_EN,
        licence=None,
        credit="VQA v2 is by Goyal et al., packed by LMMs-Lab",
        summary="English short answers, very large",
        max_new_tokens=16,
        optional_columns={"id": "question_id", "category": "answer_type"},
    ),
    "gqa": HubDataset(
        "lmms-lab-encoder/GQA",
        None,
        "testdev_balanced_instructions/*.parquet",
        _QUESTION | {"image": "imageid", "reference": "answer"},
        "match",
        _SHORT_PROMPT_EN,
        licence=None,
        credit="GQA is by Hudson and Manning, packed by LMMs-Lab. "
        "They match exactly, so our score is not theirs",
        summary="English short answers, large",
        max_new_tokens=16,
        optional_columns={"id": "id"},
        image_files="testdev_balanced_images/*.parquet",
    ),
}
