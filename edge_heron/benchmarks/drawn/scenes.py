"""Each kind of picture, with two things to ask about it. The answers come from the values that are drawn."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from edge_heron.benchmarks.drawn.marks import SIZE, Circle, Label, Mark, box, shape

T = TypeVar("T")


class Dice:
    def __init__(self, seed: str) -> None:
        self._state = seed.encode()

    def _next(self) -> bytes:
        self._state = hashlib.sha256(self._state).digest()
        return self._state

    def some(self, items: Iterable[T], count: int) -> list[T]:
        return sorted(items, key=lambda _: self._next())[:count]

    def one(self, items: Iterable[T]) -> T:
        return self.some(items, 1)[0]


@dataclass(frozen=True)
class Fact:
    english: str
    japanese: str
    answer: str
    options: tuple[str, ...] = ()
    """In English, as keys of `JAPANESE`; `answer` is then one of them."""


Scene = tuple[list[Mark], list[Fact]]

_COLOURS = {
    "red": ("#e01b1b", "赤|レッド"),
    "blue": ("#1c4fe0", "青|ブルー"),
    "green": ("#189c2e", "緑|グリーン"),
    "yellow": ("#f7df0a", "黄色|イエロー"),
    "purple": ("#8a22c4", "violet|紫|パープル"),
    "black": ("#111111", "黒|ブラック"),
}
_SHAPES = {"circle": "円", "square": "正方形", "triangle": "三角形", "star": "星"}
_DIRECTIONS = {"right": "右", "down": "下", "left": "左", "up": "上"}
_DISHES = {
    "coffee": "コーヒー",
    "juice": "ジュース",
    "cake": "ケーキ",
    "pizza": "ピザ",
    "salad": "サラダ",
    "soup": "スープ",
    "curry": "カレー",
    "toast": "トースト",
}
_CITIES = {
    "Tokyo": "東京",
    "Osaka": "大阪",
    "Kyoto": "京都",
    "Nara": "奈良",
    "Kobe": "神戸",
    "Sendai": "仙台",
}
JAPANESE = _SHAPES | _DIRECTIONS


def _paints(dice: Dice, count: int) -> list[str]:
    return [paint for paint, _ in dice.some(_COLOURS.values(), count)]


def _sign(dice: Dice) -> Scene:
    limit, route = dice.one(range(20, 110, 10)), dice.one(range(111, 500))
    round_x, square_x = dice.some((132, 380), 2)
    marks: list[Mark] = [box(0, 0, SIZE, 420, "#9fd0f5"), box(0, 420, SIZE, SIZE, "#5d9b4c")]
    marks += [box(x - 8, 200, x + 8, 470, "#7d8288") for x in (round_x, square_x)]
    marks += [Circle(round_x, 180, 112, "#d7191c"), Circle(round_x, 180, 88, "white")]
    marks += [box(square_x - 100, 80, square_x + 100, 280, "#1346a8")]
    marks += [Label(round_x, 180, str(limit), 84, "#1346a8"), Label(square_x, 180, str(route), 84, "white")]
    return marks, [
        Fact("What number is on the round sign?", "丸い標識に書かれている数字は何ですか？", str(limit)),
        Fact("What number is on the square sign?", "四角い標識に書かれている数字は何ですか？", str(route)),
    ]


def _price(dice: Dice) -> Scene:
    prices = dict(zip(dice.some(_DISHES, 4), dice.some(range(150, 1000, 10), 4), strict=True))
    marks: list[Mark] = [box(0, 0, SIZE, SIZE, "#6b4423"), box(14, 14, 497, 497, "#fdf6e6")]
    marks.append(Label(256, 72, "MENU", 60, "#6b4423"))
    for row, (dish, price) in enumerate(prices.items()):
        y = 170 + 86 * row
        marks += [Label(56, y, dish.title(), 44, anchor="lm"), Label(456, y, f"{price} yen", 44, anchor="rm")]
    alone, first, second = dice.some(prices, 3)
    return marks, [
        Fact(f"How much is the {alone}?", f"{_DISHES[alone]}はいくらですか？", f"{prices[alone]} yen"),
        Fact(
            f"How much are the {first} and the {second} in total?",
            f"{_DISHES[first]}と{_DISHES[second]}の合計はいくらですか？",
            f"{prices[first] + prices[second]} yen",
        ),
    ]


def _count(dice: Dice) -> Scene:
    counts = dict(zip(dice.some(_SHAPES, 2), dice.some(range(1, 7), 2), strict=True))
    cells = dice.some(range(16), sum(counts.values()))
    marks = []
    for (name, count), paint in zip(counts.items(), _paints(dice, 2), strict=True):
        for _ in range(count):
            x, y = (70 + 124 * step + dice.one(range(-12, 13)) for step in divmod(cells.pop(), 4))
            marks.append(shape(name, x, y, 42, paint))
    return marks, [
        Fact(f"How many {name}s are there?", f"{_SHAPES[name]}はいくつありますか？", str(count))
        for name, count in counts.items()
    ]


def _colour(dice: Dice) -> Scene:
    colours = dict(zip(dice.some(_SHAPES, 3), dice.some(_COLOURS, 3), strict=True))
    places = dice.some([(x, y) for x in (136, 376) for y in (136, 376)], 3)
    marks = [shape(name, *places.pop(), 96, _COLOURS[colour][0]) for name, colour in colours.items()]
    return marks, [
        Fact(
            f"What colour is the {name}?", f"{_SHAPES[name]}は何色ですか？", f"{colour}|{_COLOURS[colour][1]}"
        )
        for name, colour in dice.some(colours.items(), 2)
    ]


def _chart(dice: Dice) -> Scene:
    heights = [step + dice.one(range(5)) for step in dice.some(range(15, 100, 10), 4)]
    shops = dict(zip(dice.some(_CITIES, 4), heights, strict=True))
    marks: list[Mark] = [Label(256, 40, "Shops by city", 38), box(24, 441, 488, 443, "black")]
    for column, (city, count) in enumerate(shops.items()):
        x, top = 82 + 116 * column, 440 - 3 * count
        marks += [box(x - 38, top, x + 38, 440, "#2f6fc4"), Label(x, top - 22, str(count), 32)]
        marks.append(Label(x, 472, city, 30))
    most = max(shops, key=shops.__getitem__)
    asked = dice.one(city for city in shops if city != most)
    return marks, [
        Fact(
            "Which city has the most shops?", "店の数が最も多い都市はどこですか？", f"{most}|{_CITIES[most]}"
        ),
        Fact(
            f"How many shops are in {asked}?", f"{_CITIES[asked]}の店の数はいくつですか？", str(shops[asked])
        ),
    ]


def _choice(dice: Dice) -> Scene:
    turns, name = dice.one(range(4)), dice.one(_SHAPES)
    (arrow_x, shape_x), (arrow_paint, shape_paint) = dice.some((136, 376), 2), _paints(dice, 2)
    marks = [
        shape("arrow", arrow_x, 256, 100, arrow_paint, turns),
        shape(name, shape_x, 256, 90, shape_paint),
    ]
    direction = list(_DIRECTIONS)[turns]
    return marks, [
        Fact("Which way does the arrow point?", "矢印はどちらを向いていますか？", direction, (*_DIRECTIONS,)),
        Fact("Which shape is beside the arrow?", "矢印の隣にある図形はどれですか？", name, (*_SHAPES,)),
    ]


KINDS: dict[str, Callable[[Dice], Scene]] = {
    "sign": _sign,
    "price": _price,
    "count": _count,
    "colour": _colour,
    "chart": _chart,
    "choice": _choice,
}
