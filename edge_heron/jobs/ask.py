"""One question, outside any benchmark or cache."""

from collections.abc import Sequence

from PIL import Image

from edge_heron.engines.engine import Engine
from edge_heron.events import Answered, Failed, Listener, ignore
from edge_heron.records.answers import Answer, Decoding
from edge_heron.records.messages import question_about
from edge_heron_models.errors import EdgeHeronError


def ask_one(
    engine: Engine,
    images: Image.Image | Sequence[Image.Image],
    question: str,
    decoding: Decoding,
    on_event: Listener = ignore,
) -> Answer:
    answers = []
    conversation = question_about(images, decoding.asked(question), decoding.system)
    for event in engine.generate({0: conversation}, {0}, decoding):
        if isinstance(event, Failed):
            raise EdgeHeronError(event.reason)
        if isinstance(event, Answered):
            answers.append(event.answer)
        on_event(event)
    return answers[0]
