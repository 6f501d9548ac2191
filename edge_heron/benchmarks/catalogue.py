"""Benchmarks that can be downloaded by name."""

from dataclasses import dataclass

from edge_heron.benchmarks.hub_datasets import HUB_DATASETS, HubDataset
from edge_heron.benchmarks.layouts import COCO_JA, HERON_BENCH, WILD_EN, WILD_JA


@dataclass(frozen=True)
class PublishedBenchmark:
    repository: str
    """On GitHub."""
    commit: str
    files: dict[str, str]
    """The SHA-256 of each text file, by its path in the repository."""
    image_dataset: str | None
    """On the Hugging Face hub, with the images under images/. None for COCO's val2014."""
    credit: str
    summary: str = ""


def _from_heron(
    folder: str, checksums: str, image_dataset: str | None, credit: str, summary: str
) -> PublishedBenchmark:
    """`checksums` is as sha256sum prints it. All the benchmarks share the COCO set's rubric file."""
    files = {
        f"playground/data/{folder}/{name}": value
        for value, name in map(str.split, checksums.split("\n")[1:-1])
    }
    files["playground/data/llava-bench-ja/rule.json"] = (
        "7e69345798d3ca406a50c1364828b1988c2ef37ad559e46e88aec47c0db565f0"
    )
    commit = "883cd7c6e99d6d22343d6d62bb35520daf8ac92a"
    return PublishedBenchmark("turingmotors/heron", commit, files, image_dataset, credit, summary)


_LLAVA = "LLaVA-Bench is by Liu et al., in Japanese by Turing Inc. (Apache-2.0); images have their own terms"
_WILD_IMAGES = "liuhaotian/llava-bench-in-the-wild"
CATALOGUE: dict[str, PublishedBenchmark | HubDataset] = {
    HERON_BENCH.name: _from_heron(
        "japanese-heron-bench",
        """
db0cafb86fafc0b67fc1100a7a58d651c53fc0d4c30f30c1be1581ee30d9287e questions_ja.jsonl
8a775a8b7526497880ed8e64e9970350e44af22fc5611ad5f6bcebd04b7dcdf6 answers_gpt4.jsonl
9cf6fdb321639f9b9588b336fc7c5d71defee18d4304c3d13224f3ce1e778ba8 gpt4v_0404_ja.jsonl
13d13b39d757b16cfc34d0d21d3b6d533cbbb1e26b5ae31eb12ac0c31c9b33da claude3_0404_ja.jsonl
d2f8baef85688920cfb10dff863ba3c9bb3d0178448bb6f746365ab930b67f17 gemini_0404_ja.jsonl
""",
        "turing-motors/Japanese-Heron-Bench",
        "Heron-Bench is by Turing Inc. (Apache-2.0); each image has its own terms, listed on the hub",
        "103 Japanese questions, 21 images",
    ),
    WILD_JA.name: _from_heron(
        "llava-bench-in-the-wild/ja",
        """
b3b9c7b17636030ab5838eeb070d368b7722d13dea1c416c30ce25b2fb12fcfd answers_gpt4_ja.jsonl
33f70f6047965878de2cead6fe9ea3a6500df0d5b2026cb382924b719f369877 bard_0718_ja.jsonl
c317952dfe6d03fab11c2883957d8c87a89a6469ddddecb5398d16ed181dc2b8 bing_chat_0629_ja.jsonl
cd59e7691a3d6a50bb5b0d85ff08175addd80d4d15a63f04c46b664b9468bae6 claude3_0314_ja.jsonl
80edf4a4472c6aab8681197a7e0d21b6b1b211ea9280c518e8ef6445b7dccc11 context_ja.jsonl
3f8d160a327f1b09b0369c5443905dbb9538bd212a63240c42036e13d6645465 gemini_0314_ja.jsonl
5b1331a961951eb4a628c64a58731b8036ef57bc1a9a795c9c3b2301cddade56 questions_ja.jsonl
""",
        _WILD_IMAGES,
        _LLAVA,
        "60 Japanese questions, 24 images",
    ),
    WILD_EN.name: _from_heron(
        "llava-bench-in-the-wild/en",
        """
f8af161127fedaa11575ee5f70cee0b4ea9e183c5824b5d47cb2b63bba9bf691 answers_gpt4.jsonl
8cac5f09a4921769f5d65fbdf6fbd9907ee41e9e6c3e7669ec18d20be71e3dea bard_0718.jsonl
01a6b9109fafdd043a32d766dbb1cd8f08f5e4f3beb36a5fc848ffc4389d2720 bing_chat_0629.jsonl
3bd0087816e69c36904f5760d10b80bf6d2b2c60c916fc5520d45c9737a87dbc context.jsonl
a80b369a4b629f79f8c0f9a2aa9b565f0cfe34734d3bcdd30cb4e38712c07e21 questions.jsonl
""",
        _WILD_IMAGES,
        _LLAVA,
        "60 English questions, 24 images",
    ),
    COCO_JA.name: _from_heron(
        "llava-bench-ja",
        """
47dd7d8fd579c1f8dfcda89dddbab7930183f72c745ab69bd6fbbd49cbf78e7e qa90_questions_ja.jsonl
94dcc49fb06f66def8687807daf0fbd325ff4c4793d1225d708d06cba56dd384 qa90_gpt4_answers_ja.jsonl
818d3df2b52784699bbdc129b6bc68e035d78ff8f5093c3e2ce5e0f726549b15 captions_boxes_coco2014_val_80.jsonl
""",
        None,
        _LLAVA,
        "90 Japanese questions on COCO",
    ),
    **HUB_DATASETS,
}
DEFAULT_BENCHMARK = HERON_BENCH.name
