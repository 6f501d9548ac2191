"""A user's files and models, which a test may edit, and what each model truly says of them."""

import base64
import hashlib
import io
import os
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from edge_heron.engines.engine import ModelIdentity
from edge_heron.events import Answered
from edge_heron.records.answers import Answer, Backend, Timing
from edge_heron.records.messages import images_in
from edge_heron.records.runs import ModelInfo
from tests.support.judge import completion
from tests.support.scripted import ScriptedEngine

COLOURS = ("赤", "青", "緑")
_GREY_STEP = 60


def says(model, photo, question):
    """`model` is any text that stands for a model's weights, and `photo` a number from 0 to 3."""
    return COLOURS[hashlib.sha256(f"{model} {photo} {question}".encode()).digest()[0] % len(COLOURS)]


def _photo_in(image):
    return round(image.convert("L").getpixel((0, 0)) / _GREY_STEP)


def reply_as(model, body):
    """What a server with these weights replies."""
    parts = {part["type"]: part for part in body["messages"][-1]["content"]}
    data = base64.b64decode(parts["image_url"]["image_url"]["url"].partition(",")[2])
    return completion(
        says(model, _photo_in(Image.open(io.BytesIO(data))), parts["text"]["text"]), model=model
    )


class FileEngine(ScriptedEngine):
    """A model whose weights are the text of a file."""

    def __init__(self, path):
        super().__init__(Path(path).read_text())
        self._label = Path(path).stem

    @property
    def identity(self):
        return ModelIdentity(self._label, self.weights, ModelInfo(source=self._label, bytes=1))

    def generate(self, conversations, wanted, decoding, choices=None):
        for key in wanted:
            (image,), question = images_in(conversations[key]), conversations[key][-1].parts[-1]
            text = says(self.weights, _photo_in(image), question)
            yield Answered(key, Answer(text, (1,), 1, 1, 1, "stop", Timing(6, 1, 2, 3), Backend("a", "a", 1)))


@dataclass(frozen=True)
class Row:
    id: int
    question: str
    reference: str
    photo: int

    @property
    def image(self):
        return f"{self.id}.bmp"


class Shop:
    """A benchmark folder. Every photo has the same size on disk, and an edit keeps a file's old time."""

    def __init__(self, folder, references=COLOURS):
        self.folder = folder
        self.rows = {}
        self.editions = []
        folder.mkdir(parents=True)
        for number, reference in enumerate(references):
            self.put(Row(number, f"{number}は何色？", reference, number % 4))

    def edit(self, number, **changes):
        self.put(replace(self.rows[number], **changes))

    def put(self, row):
        if row.id not in self.rows or self.rows[row.id].photo != row.photo:
            data = io.BytesIO()
            Image.new("RGB", (8, 8), (row.photo * _GREY_STEP,) * 3).save(data, "BMP")
            _overwrite(self.folder / row.image, data.getvalue())
        self.rows[row.id] = row
        self._save()

    def drop(self, number):
        del self.rows[number]
        self._save()

    def _save(self):
        self.editions.append(dict(self.rows))
        lines = [f"{row.id},{row.image},{row.question},{row.reference}\n" for row in self.rows.values()]
        _overwrite(self.folder / "questions.csv", "".join(["id,image,question,answer\n", *lines]).encode())


def _overwrite(path, data):
    before = path.stat() if path.exists() else None
    path.write_bytes(data)
    if before:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
