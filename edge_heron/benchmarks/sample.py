"""The built-in sample: twelve questions that need no download. Its text is model-written.

It shows the whole job working, and is far too small to rank models.
"""

from pathlib import Path

from edge_heron.benchmarks.benchmark import GENERAL_RUBRIC, Benchmark
from edge_heron.files.owned import writing_into
from edge_heron.records.questions import Question

NAME = "sample"
MAX_NEW_TOKENS = 64
"""For the demo."""

# For each picture: its subcategory, its context, and (category, question, reference) for each question.
_PICTURES = {
    "sign.png": (
        "traffic",
        "A round road sign on a grey pole, against a blue sky and green grass. It is white with a thick red "
        "rim, and shows the number 40 in blue. In Japan this sign sets a speed limit of 40 km/h.",
        [
            ("conv", "What number is on the sign?", "The sign shows the number 40."),
            ("conv", "標識の縁は何色ですか？", "標識の縁は赤色です。"),
            (
                "complex",
                "What does this sign tell a driver to do?",
                "It is a speed limit: drive no faster than 40 km/h.",
            ),
        ],
    ),
    "menu.png": (
        "food",
        "A cream-coloured price list in a brown frame, headed MENU. It has three lines: Coffee 450 yen, "
        "Tea 300 yen and Cake 600 yen.",
        [
            ("conv", "How much is the tea?", "The tea costs 300 yen."),
            (
                "detail",
                "Describe this picture.",
                "It is a menu in a brown frame that lists "
                "coffee at 450 yen, tea at 300 yen and cake at 600 yen.",
            ),
            (
                "complex",
                "コーヒーとケーキを頼むと、合計はいくらですか？",
                "コーヒーが450円、ケーキが600円なので、合計は1,050円です。",
            ),
        ],
    ),
    "chart.png": (
        "chart",
        "A bar chart headed 'Visitors per month', with three blue bars: April 20, May 50 and June 80.",
        [
            ("conv", "Which month had the most visitors?", "June had the most, with 80 visitors."),
            (
                "detail",
                "このグラフについて説明してください。",
                "月ごとの来場者数を示す棒グラフです。4月は20人、5月は50人、6月は80人で、毎月30人ずつ増えています。",
            ),
            (
                "complex",
                "Is the number of visitors rising or falling?",
                "It is rising, by 30 each month, from 20 in April to 80 in June.",
            ),
        ],
    ),
    "signal.png": (
        "traffic",
        "A black traffic light on a grey pole, against a blue sky and green grass. Of its three lamps, "
        "one above another, only the top one is lit, and it is red.",
        [
            ("conv", "信号は何色に光っていますか？", "信号は赤色に光っています。"),
            (
                "detail",
                "What is in this picture?",
                "A black traffic light stands on a pole on green grass under a blue sky. "
                "Its top lamp is lit red, and the other two are dark.",
            ),
            ("complex", "Should a car stop or go here?", "It should stop, because the light is red."),
        ],
    ),
}


def load_sample(folder: Path, images: bool) -> Benchmark:
    """Draws the pictures into `folder`/images the first time that they are wanted."""
    questions: list[Question] = []
    for image, (subcategory, context, rows) in _PICTURES.items():
        for category, text, reference in rows:
            questions.append(
                Question(
                    len(questions), image, text, category, subcategory, context, reference, "", GENERAL_RUBRIC
                )
            )
    if images and (missing := [name for name in _PICTURES if not (folder / "images" / name).is_file()]):
        from edge_heron.benchmarks.sample_pictures import draw

        with writing_into(folder) as staging:
            (staging / "images").mkdir()
            for name in missing:
                draw(name).save(staging / "images" / name)
    return Benchmark(NAME, folder / "images", tuple(questions))
