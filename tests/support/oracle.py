"""A bundle beside its source, which transformers and peft load in their ordinary way."""

from contextlib import closing

import torch

from edge_heron.device.hardware import Hardware
from edge_heron.engines.opening import open_weights
from edge_heron.events import ignore, run_to_end
from edge_heron.records.messages import question_about
from edge_heron.records.model import Model
from edge_heron.runtime.model import LocalModel


def open_local(path, mmproj=None, **options):
    weights = open_weights(Model(path, mmproj=mmproj), ignore, None)
    model = LocalModel(weights, Hardware("cpu"), for_measuring=True, **options)
    run_to_end(model.open())
    return closing(model)


def source_inputs(processor, image, question):
    parts = [{"type": "image", "image": image}, {"type": "text", "text": question}]
    return processor.apply_chat_template(
        [{"role": "user", "content": parts}],
        add_generation_prompt=True,
        enable_thinking=False,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )


def mean_kl(ours, source, processor, image, question, rows=8):
    """Over the last tokens of the prompt, whose ids must be the source's."""
    inputs = source_inputs(processor, image, question)
    group = ours.group({0: question_about(image, question)})
    ids = group.prompts[0].ids
    expected = [
        -1 if token == source.config.image_token_id else token for token in inputs.input_ids[0].tolist()
    ]
    assert [*ours.layout(group).ids, *ids] == expected
    run_to_end(ours.prefill(group, ours.greedy_requests(group, 1)))
    found = torch.from_numpy(ours.logits(ids[: 1 - rows], [*ids[1 - rows :], 0])).double().log_softmax(-1)
    with torch.no_grad():
        truth = source(**inputs, logits_to_keep=rows).logits[0].double().log_softmax(-1)
    return float((truth.exp() * (truth - found)).sum(-1).mean())
