"""The drawn benchmark of price tags and meters, whose answers are JSON."""

import json
from pathlib import Path

from edge_heron.benchmarks.benchmark import GENERAL_RUBRIC, Benchmark
from edge_heron.benchmarks.drawn.catalogue import TAGS
from edge_heron.benchmarks.drawn.load import draw_missing
from edge_heron.benchmarks.drawn.marks import SIZE, Blur, Circle, Label, Mark, box, shape
from edge_heron.benchmarks.drawn.scenes import Dice
from edge_heron.records.questions import FIELDS, Question

_QUESTION = "Read the price tag or the meter in this picture."
_FIELDS = {
    "label": {"type": ["string", "null"], "description": "the name of the product or of the meter"},
    "value": {"type": ["integer", "null"], "description": "the price, or the meter's reading"},
    "unit": {"enum": ["yen", "kWh", "m3", None]},
}
_SCHEMA = {"type": "object", "properties": _FIELDS, "required": list(_FIELDS), "additionalProperties": False}
_ROUND = ("tag", "meter", "tag", "blurred", "tag", "none", "tag", "meter", "tag", "blurred")
_PICTURES = 120
_PRODUCTS = (
    "Green Tea,Rice Ball,Milk,Tofu,Natto,Miso Soup,Soy Sauce,Melon Bread,Udon,Eggs,Banana,Cabbage,Salmon,"
    "Yogurt,Coffee,Curry"
)
_METERS = {"Electricity": "kWh", "Water": "m3", "Gas": "m3"}
_GOODS = ("#d9534f", "#5b9bd5", "#70ad47", "#f0ad4e", "#9673a6")
_Reading = tuple[list[Mark], tuple[str | None, int | None, str | None]]


def load_tags(folder: Path, images: bool) -> Benchmark:
    questions, pictures = [], {}
    for number in range(_PICTURES):
        kind = _ROUND[number % len(_ROUND)]
        image = f"{number + 1:03}.png"
        pictures[image], values = _KINDS[kind](Dice(f"{TAGS}-{image}"))
        reference = json.dumps(dict(zip(_FIELDS, values, strict=True)))
        questions.append(
            Question(number + 1, image, _QUESTION, kind, None, "", reference, "", GENERAL_RUBRIC, FIELDS)
        )
    if images:
        draw_missing(folder, pictures)
    schema = json.dumps(_SCHEMA, separators=(",", ":"))
    return Benchmark(TAGS, folder / "images", tuple(questions), schema=schema)


def example_pictures(count: int) -> list[list[Mark]]:
    """Tags and meters that are not among the benchmark's."""
    return [(_tag, _meter)[number % 2](Dice(f"example-{number}"))[0] for number in range(count)]


def _shelf(dice: Dice) -> _Reading:
    marks: list[Mark] = [box(0, 0, SIZE, SIZE, "#e8e2d6"), box(0, 230, SIZE, 270, "#8b6b4a")]
    for place, colour in enumerate(dice.some(_GOODS, 4)):
        marks.append(shape(dice.one(("circle", "square")), 76 + 120 * place, 180, 54, colour))
    return marks, (None, None, None)


def _tag(dice: Dice) -> _Reading:
    """The weight is there to be mistaken for the price."""
    name, price = dice.one(_PRODUCTS.split(",")), dice.one(range(68, 999))
    x, y = dice.one(range(30, 140)), dice.one(range(245, 300))
    marks: list[Mark] = [
        *_shelf(dice)[0],
        box(x, y, x + 340, y + 190, "#333333"),
        box(x + 4, y + 4, x + 336, y + 186, dice.one(("white", "#fff36b"))),
        Label(x + 18, y + 40, name, 44, anchor="lm"),
        Label(x + 18, y + 160, f"{dice.one(range(100, 950, 50))} g", 24, "#555555", "lm"),
        Label(x + 322, y + 115, f"{price} yen", 64, "#c41212", "rm"),
    ]
    return marks, (name, price, "yen")


def _meter(dice: Dice) -> _Reading:
    name = dice.one(_METERS)
    reading = 100 * dice.one(range(10, 999)) + dice.one(range(100))
    marks: list[Mark] = [
        box(0, 0, SIZE, SIZE, "#b9c0c7"),
        Circle(256, 256, 225, "#4a4f55"),
        Circle(256, 256, 210, "#f4f4f0"),
        Label(256, 140, name, 46),
        box(110, 200, 402, 296, "#111111"),
        Label(256, 248, str(reading), 76, "white"),
        Label(256, 335, _METERS[name], 44),
        Label(256, 410, f"No. {dice.one(range(100, 999))}", 22, "#555555"),
    ]
    return marks, (name, reading, _METERS[name])


def _blurred(dice: Dice) -> _Reading:
    """The reference stays what was drawn, so a model does best to be unsure of these."""
    marks, values = dice.one((_tag, _tag, _meter))(dice)
    return [*marks, Blur(dice.one(range(4, 13)))], values


_KINDS = {"tag": _tag, "meter": _meter, "blurred": _blurred, "none": _shelf}
