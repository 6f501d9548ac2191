"""The pictures and texts that every conversion is checked on."""

import unicodedata
from functools import partial

import numpy as np
from PIL import Image, ImageDraw

from edge_heron.records.messages import Conversation, Message, question_about
from edge_heron_convert.comparison import Sample

SIZES = (
    *((20, 20), (100, 37), (224, 224), (112, 400), (480, 640), (656, 336)),
    *((1000, 40), (1023, 769), (720, 1600), (1920, 1080), (4800, 3600)),
)
"""From far below any model's budget to above the largest, with sides that round up, down and to a tie."""
_DECOMPOSED = unicodedata.normalize(
    "NFD", "このパンはいくらですか？ ガイドブックの値段も。"
)  # as macOS writes it
_TEXTS = (
    "この画像について詳しく説明してください。",
    _DECOMPOSED,
    "ﾊﾟﾝは税込￥１，２８０（2026/12/30）です。　①と㈱、𠮷野家の🍙も読んで。",
    'Read the tag.\n\nAnswer as {"item": "green  tea", "price": 198}.',
    " 何色ですか？\n",
)


def conversations() -> list[Conversation]:
    """The first has the shape that every model must take."""
    image = Image.new("RGB", (300, 200))
    first = question_about(image, _TEXTS[0])
    return [
        *(question_about(image, text) for text in _TEXTS),
        question_about(image, _TEXTS[0], system=_DECOMPOSED),
        question_about([image, Image.new("RGB", (200, 300))], _TEXTS[0]),
        (Message("user", (_DECOMPOSED, image, _TEXTS[0])),),
        (*first, Message("assistant", ("赤い円です。",)), Message("user", (_DECOMPOSED,))),
    ]


def samples() -> list[Sample]:
    """None is square, or bars and stretching would look alike. The last is large enough to be tiled."""
    questions = (_TEXTS[0], "図形はいくつありますか？", "What is in this picture?")
    return [
        Sample(_shapes, dict(enumerate(questions))),
        Sample(partial(_scene, (150, 230)), {3: _DECOMPOSED}),
        Sample(partial(_scene, (1160, 580)), {4: _TEXTS[2]}),
    ]


def _shapes() -> Image.Image:
    image = Image.new("RGB", (640, 160), (235, 235, 235))
    canvas = ImageDraw.Draw(image)
    canvas.ellipse((252, 12, 310, 70), fill=(220, 40, 40))
    canvas.rectangle((332, 92, 388, 148), fill=(40, 80, 220))
    return image


def _scene(size: tuple[int, int]) -> Image.Image:
    """No two parts of it are alike, so a patch or a tile in the wrong place shows."""
    colours = np.random.default_rng(0).integers(40, 256, (5, 7, 3), np.uint8)
    image = Image.fromarray(colours).resize(size, Image.Resampling.BICUBIC)
    canvas = ImageDraw.Draw(image)
    width, height = size
    canvas.rectangle((0.1 * width, 0.15 * height, 0.6 * width, 0.4 * height), fill="white", outline="black")
    canvas.text((0.13 * width, 0.18 * height), "198", fill="black", font_size=min(size) // 6)
    canvas.ellipse((0.55 * width, 0.55 * height, 0.9 * width, 0.9 * height), fill=(220, 40, 40))
    return image
