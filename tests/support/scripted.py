"""An engine with no model, for tests in which the model is beside the point."""

import hashlib
import time
from dataclasses import dataclass
from pathlib import Path

from edge_heron import api
from edge_heron.engines.engine import ModelIdentity
from edge_heron.events import Answered, Text
from edge_heron.jobs import prepare
from edge_heron.records.answers import Answer, Backend, Timing
from edge_heron.records.messages import images_in
from edge_heron.records.runs import ModelInfo

_REAL_RUN = api.run


@dataclass
class ScriptedEngine:
    """Its answers depend on its weights, the image and the question, as a model's would."""

    weights: str
    """Any text. Its last part, as a path, is the model's label."""
    first_events: tuple = ()
    seconds_per_answer: float = 0

    @property
    def identity(self):
        return ModelIdentity(Path(self.weights).name, self.weights, ModelInfo(source=self.weights))

    @property
    def revision(self):
        return 0

    def prompt(self, question):
        return question

    def look_ahead(self, images):
        return {}

    def generate(self, conversations, wanted, decoding, choices=None):
        events, self.first_events = self.first_events, ()
        yield from events
        for key in wanted:
            conversation = conversations[key]
            pixels = b"".join(image.tobytes() for image in images_in(conversation))
            words = "".join(
                part for message in conversation for part in message.parts if isinstance(part, str)
            )
            chance = (decoding.temperature, decoding.seed) if decoding.temperature else ""
            digest = hashlib.sha256(pixels + f"{self.weights}{words}{chance}".encode()).hexdigest()
            text = digest[: decoding.max_new_tokens]
            if decoding.constrained and (letters := (choices or {}).get(key)):
                text = letters[int(digest, 16) % len(letters)]
            time.sleep(self.seconds_per_answer)
            yield Text(key, text)
            timing, backend = Timing(6, 1, 2, 3), Backend("script", "script", 1)
            yield Answered(key, Answer(text, tuple(text.encode()), 1, 1, len(text), "stop", timing, backend))

    def close(self):
        pass


def run(model, *arguments, script, **options):
    """`api.run` with a scripted engine. It changes the process for good, so it is for the UI's child."""
    prepare.open_model = lambda *_: ScriptedEngine(str(model.name), **script)
    return _REAL_RUN(model, *arguments, **options)
