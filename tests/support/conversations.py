"""Conversations of every shape, and ways to put them to an engine and to transformers."""

from contextlib import closing

from edge_heron.events import Answered, Failed, ignore
from edge_heron.jobs.prepare import open_model
from edge_heron.records.decoding import Decoding
from edge_heron.records.messages import Message, images_in, question_about
from tests.support.toys import picture

FIRST, SECOND = picture(0), picture(1, (40, 96))
SHORT = Decoding(6)
CONVERSATIONS = {
    "system": question_about(FIRST, "what is it", system="be brief"),
    "turns": (
        Message("user", (FIRST, "what")),
        Message("assistant", ("a sky",)),
        Message("user", ("why so",)),
    ),
    "two images": (Message("user", ("compare", FIRST, "with", SECOND, "please")),),
    "no image": (Message("user", ("hello there",)),),
    "plain": question_about(FIRST, "what"),
    "side by side": question_about([SECOND, FIRST], "which"),
}


def opened(model):
    return closing(open_model(model, ignore, None))


def endings(engine, conversations, decoding=SHORT, wanted=None, choices=None):
    """Each wanted conversation's one `Answered` or `Failed`."""
    wanted = list(conversations) if wanted is None else wanted
    events = engine.generate(conversations, wanted, decoding, *([choices] if choices else []))
    ended = [event for event in events if isinstance(event, Answered | Failed)]
    assert sorted(event.question_id for event in ended) == sorted(wanted)
    return {event.question_id: event for event in ended}


def generate(model, conversations, *arguments, **options):
    with opened(model) as engine:
        return endings(engine, conversations, *arguments, **options)


def processor_inputs(processor, conversation, tiling):
    def content(part):
        return {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}

    processor.image_processor.do_image_splitting = tiling
    messages = [{"role": each.role, "content": list(map(content, each.parts))} for each in conversation]
    text = processor.apply_chat_template(messages, add_generation_prompt=True)
    return processor(text=text, images=images_in(conversation) or None, return_tensors="pt")
