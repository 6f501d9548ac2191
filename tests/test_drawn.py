"""The drawn benchmark's answers, checked against its pixels by code that knows nothing of its scenes."""

import colorsys
import re
from collections import Counter
from functools import cache

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from edge_heron.benchmarks.drawn.load import load_drawn
from edge_heron.scoring.rules.lookup import score_by_rule

HUES = {"red": 0, "yellow": 60, "green": 120, "blue": 230, "purple": 280}
SHARE_OF_ITS_BOX = {"square": 1, "circle": 0.785, "triangle": 0.5, "star": 0.33, "arrow": 0.41}
IN_JAPANESE = {"circle": "円", "square": "正方形", "triangle": "三角形", "star": "星"}
IN_JAPANESE |= {"left": "左", "right": "右", "up": "上", "down": "下"}


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    return load_drawn(tmp_path_factory.mktemp("drawn"), images=True)


def english(drawn, category):
    for question in drawn.questions:
        if (question.category, question.subcategory) == (category, "en"):
            yield question, np.asarray(Image.open(drawn.image_path(question.image))).astype(int)


def pieces(mask):
    """Cuts along empty rows and columns until none is left, and gives each piece's slices."""

    def cut(rows, columns):
        for axis, whole in enumerate((rows, columns)):
            filled = mask[rows, columns].any(axis=1 - axis)
            edges = np.flatnonzero(np.diff(filled, prepend=False, append=False)) + whole.start
            if (runs := [slice(*pair) for pair in edges.reshape(-1, 2)]) != [whole]:
                return [piece for run in runs for piece in (cut(rows, run) if axis else cut(run, columns))]
        return [(rows, columns)]

    return cut(slice(0, mask.shape[0]), slice(0, mask.shape[1]))


def shapes(pixels):
    mask = pixels.min(axis=2) < 200
    for piece in pieces(mask):
        name = min(SHARE_OF_ITS_BOX, key=lambda name: abs(SHARE_OF_ITS_BOX[name] - mask[piece].mean()))
        hue, _, value = colorsys.rgb_to_hsv(*pixels[piece][mask[piece]].mean(axis=0) / 255)
        colour = "black" if value < 0.2 else min(HUES, key=lambda name: abs(HUES[name] - 360 * hue))
        yield name, colour, mask[piece]


def thumbnail(mask):
    rows, columns = np.nonzero(mask)
    tight = mask[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    return np.asarray(Image.fromarray(tight.astype(np.float32)).resize((64, 16), Image.BILINEAR))


@cache
def lettering(text):
    image = Image.new("L", (400, 100))
    ImageDraw.Draw(image).text((10, 10), text, 255, ImageFont.load_default(48))
    return thumbnail(np.asarray(image) > 128)


def read(mask, candidates):
    seen = thumbnail(mask)
    return min(candidates, key=lambda text: np.square(lettering(text) - seen).sum())


def read_digits(mask):
    return "".join(read(mask[piece], "0123456789") for piece in pieces(mask))


def test_the_questions_are_the_same_everywhere_and_need_no_pictures(drawn, tmp_path):
    assert load_drawn(tmp_path, images=False).key == drawn.key
    assert drawn.key.startswith("3c638e676d8fd78b")
    assert not list(tmp_path.iterdir())
    assert len({drawn.read_image(question.image) for question in drawn.questions}) == 48


def test_every_24_questions_are_a_fair_spread_and_no_letter_is_favoured(drawn):
    assert len(drawn.questions) == 192
    for start in range(0, 192, 24):
        spread = Counter((q.category, q.subcategory) for q in drawn.questions[start : start + 24])
        assert list(spread.values()) == [2] * 12
    letters = Counter(q.reference for q in drawn.questions if q.scorer == "choice")
    assert letters == dict.fromkeys("ABCD", 8)


def test_each_japanese_question_is_its_english_one(drawn):
    for en, ja in zip(drawn.questions[::2], drawn.questions[1::2], strict=True):
        assert (en.image, en.reference, ja.subcategory) == (ja.image, ja.reference, "ja")
        assert [IN_JAPANESE[option] for option in en.options] == list(ja.options)
        if en.category in ("count", "colour"):
            assert ja.text.startswith(IN_JAPANESE[re.search("|".join(SHARE_OF_ITS_BOX), en.text)[0]])


def test_the_reference_is_right_and_the_question_itself_is_not(drawn):
    for question in drawn.questions:
        assert score_by_rule(question, f"答えは{question.reference.split('|')[-1]}です。").points == 1
        assert score_by_rule(question, question.text).points == 0


def test_counts_and_colours_are_those_of_the_pixels(drawn):
    for question, pixels in english(drawn, "count"):
        assert sum(name in question.text for name, _, _ in shapes(pixels)) == int(question.reference)
    for question, pixels in english(drawn, "colour"):
        (colour,) = (colour for name, colour, _ in shapes(pixels) if name in question.text)
        assert question.reference.startswith(colour)


def test_the_right_choice_is_what_the_pixels_show(drawn):
    for question, pixels in english(drawn, "choice"):
        masks = {name: mask for name, _, mask in shapes(pixels)}
        arrow = masks.pop("arrow")
        lying = arrow.shape[1] > arrow.shape[0]
        thickness = arrow.sum(axis=0 if lying else 1)
        head_first = thickness.argmax() < len(thickness) / 2
        direction = (("down", "up"), ("right", "left"))[lying][int(head_first)]
        seen = direction if "Which way" in question.text else masks.popitem()[0]
        assert question.options["ABCD".index(question.reference)] == seen


def test_the_signs_show_the_references_numbers(drawn):
    for question, pixels in english(drawn, "sign"):
        red = np.flatnonzero((pixels[180, :, 0] > 200) & (pixels[180, :, 2] < 60))
        is_round = "round" in question.text
        middle = int(red.mean()) if is_round else 512 - int(red.mean())
        light = pixels[145:215, middle - 78 : middle + 78, 1] > 160
        assert read_digits(~light if is_round else light) == question.reference


def test_the_menus_show_the_references_prices(drawn):
    dishes = ["Coffee", "Juice", "Cake", "Pizza", "Salad", "Soup", "Curry", "Toast"]
    for question, pixels in english(drawn, "price"):
        lines = (pixels.max(axis=2) < 100)[127:471, 20:492].reshape(4, 86, -1)
        asked = [line[:, 230:] for line in lines if read(line[:, :230], dishes).lower() in question.text]
        before_yen = [price[:, : np.flatnonzero(price.any(axis=0))[-1] - 76] for price in asked]
        assert question.reference == f"{sum(int(read_digits(price)) for price in before_yen)} yen"


def test_the_charts_bars_are_as_tall_as_the_references_say(drawn):
    cities = ["Tokyo", "Osaka", "Kyoto", "Nara", "Kobe", "Sendai"]
    for question, pixels in english(drawn, "chart"):
        ink, heights, labels = pixels.max(axis=2) < 128, {}, {}
        for rows, columns in pieces(pixels[..., 2] - pixels[..., 0] > 100):
            city = read(ink[450:, columns.start - 18 : columns.stop + 18], cities)
            heights[city] = rows.stop - rows.start
            labels[city] = int(read_digits(ink[rows.start - 40 : rows.start, columns]))
        assert np.ptp([heights[city] / labels[city] for city in heights]) < 0.1
        asked = [str(labels[city]) for city in labels if city in question.text]
        assert [question.reference.split("|")[0]] == (asked or [max(heights, key=heights.get)])
