"""Running a converted model and its source over the same tokens.

The converted model answers first. The source then reads those answers in one pass, which is what lets it
keep a single layer in memory. Its own greedy answer is identical exactly when it agrees on every token.
"""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from edge_heron.device.memory import release_memory
from edge_heron.events import Listener, Progress, run_to_end
from edge_heron.records.messages import Conversation, images_in, question_about
from edge_heron.records.questions import QuestionId
from edge_heron.runtime.arrays import Floats
from edge_heron.runtime.chat import Group
from edge_heron.runtime.model import LocalModel
from edge_heron.runtime.scheduler import Requests
from edge_heron.runtime.vision.embeddings import Encoded
from edge_heron_convert.drift import EmbeddingDrift, LogitDrift
from edge_heron_convert.family import Case, Reference
from edge_heron_models.errors import EdgeHeronError

_IMAGES_PER_PASS = 6  # bounds the hidden states in memory and the logits on disk


@dataclass(frozen=True)
class Sample:
    image: Callable[[], Image.Image]
    questions: dict[QuestionId, str]


@dataclass
class Comparison:
    questions: int = 0
    different_prompts: list[QuestionId] = field(default_factory=list)
    different_answers: list[QuestionId] = field(default_factory=list)
    embeddings: EmbeddingDrift = field(default_factory=EmbeddingDrift)
    whole: LogitDrift = field(default_factory=LogitDrift)
    encoder_only: LogitDrift = field(default_factory=LogitDrift)
    """The converted encoder in front of the source's decoder."""
    decoder_only: LogitDrift = field(default_factory=LogitDrift)
    """The source's encoder in front of the converted decoder."""


@dataclass
class _Trace:
    """What both sides made of one sample."""

    group: Group
    requests: Requests
    exact: Floats
    converted: Encoded
    questions: dict[QuestionId, str]
    different_prompts: list[QuestionId]
    answers: dict[QuestionId, list[int]] = field(default_factory=dict)
    logits: dict[QuestionId, Path] = field(default_factory=dict)
    decoder_only_logits: dict[QuestionId, Path] = field(default_factory=dict)

    def case(self, embeddings: Floats) -> Case:
        return Case(
            self.group.sizes[0], embeddings, list(self.questions.values()), list(self.answers.values())
        )


def compare(
    model: LocalModel,
    reference: Reference,
    samples: Sequence[Sample],
    max_new_tokens: int | None,
    on_event: Listener,
    *,
    decoder_alone: bool = False,
    encoder_alone: bool = False,
) -> Comparison:
    """Measuring a part alone runs one of the two decoders again. The model ends closed."""
    result = Comparison()
    for start in range(0, len(samples), _IMAGES_PER_PASS):
        if len(samples) > 1:
            on_event(Progress("Comparing images", start, len(samples)))
        # Encoder, decoder and source take turns, so that only one of them is ever in memory.
        with tempfile.TemporaryDirectory(prefix="edge-heron-") as scratch:
            with closing(model):
                run_to_end(model.open(), on_event)
                chosen = samples[start:][:_IMAGES_PER_PASS]
                traces = [_encode(model, reference, sample, max_new_tokens, on_event) for sample in chosen]
                model.free_encoder()
                _answer(model, traces, decoder_alone, Path(scratch), on_event)
            _measure(reference, traces, encoder_alone, result, on_event)
        del traces
        release_memory()
    if len(samples) > 1:
        on_event(Progress("Comparing images", len(samples), len(samples)))
    return result


def token_ids(model: LocalModel, conversation: Conversation) -> list[int]:
    """As `Reference.token_ids`."""
    prompt = model.tokenize(conversation)
    identities = tuple((image.size, "") for image in images_in(conversation))
    return [*model.layout(Group(prompt.prefix, [], identities)).ids, *prompt.ids]


def _encode(
    model: LocalModel, reference: Reference, sample: Sample, max_new_tokens: int | None, on_event: Listener
) -> _Trace:
    image = sample.image()
    conversations = {key: question_about(image, text) for key, text in sample.questions.items()}
    group = model.group(conversations)
    requests = model.greedy_requests(group, max_new_tokens)
    exact = reference.embed(image)
    (converted,) = run_to_end(model.encode_all(group), on_event)
    ours, theirs = (each.reshape(-1, each.shape[-1]).shape for each in (converted.embeddings, exact))
    if ours != theirs:
        raise EdgeHeronError(
            f"{model.weights.path} does not see a {image.width}×{image.height} image as this source does: "
            f"it makes {ours[0]:,} tokens of width {ours[1]:,}, not {theirs[0]:,} of width {theirs[1]:,}"
        )
    return _Trace(
        replace(group, images=[]),  # a photo can take 140 MB
        requests,
        exact,
        converted._replace(embeddings=converted.embeddings.reshape(exact.shape)),
        sample.questions,
        [key for key, each in conversations.items() if token_ids(model, each) != reference.token_ids(each)],
    )


def _answer(model: LocalModel, traces: list[_Trace], apart: bool, scratch: Path, on_event: Listener) -> None:
    def decode(
        group: Group, image: Encoded, requests: Requests
    ) -> tuple[dict[QuestionId, list[int]], dict[QuestionId, Path]]:
        run_to_end(model.prefill(group, requests, [image]), on_event)
        folder = Path(tempfile.mkdtemp(dir=scratch))
        answers: dict[QuestionId, list[int]] = {key: [] for key in requests}
        files = {key: folder / str(index) for index, key in enumerate(requests)}
        for step in model.generate(requests):
            answers[step.key].append(step.token)
            with files[step.key].open("ab") as file:
                file.write(step.logits.data)
        return answers, files

    task = "Running the converted model"
    for done, trace in enumerate(traces):
        on_event(Progress(task, done, len(traces)))
        trace.answers, trace.logits = decode(trace.group, trace.converted, trace.requests)
        if apart:
            forced = {key: replace(each, forced=trace.answers[key]) for key, each in trace.requests.items()}
            exact = trace.converted._replace(embeddings=trace.exact)
            _, trace.decoder_only_logits = decode(trace.group, exact, forced)
    on_event(Progress(task, len(traces), len(traces)))


def _measure(
    reference: Reference, traces: list[_Trace], apart: bool, result: Comparison, on_event: Listener
) -> None:
    cases = []
    for trace in traces:
        cases += [trace.case(trace.exact)] + ([trace.case(trace.converted.embeddings)] if apart else [])
    source_logits = reference.logits(cases, on_event)
    for trace in traces:
        result.embeddings.add(trace.exact, trace.converted.embeddings)
        result.different_prompts += trace.different_prompts
        truths = []
        for key, answer in trace.answers.items():
            ours = np.fromfile(trace.logits[key], np.float32).reshape(len(answer), -1)
            truth = next(source_logits)[:, : ours.shape[1]]  # llama.cpp leaves out rows that no token has
            truths.append(truth)
            result.questions += 1
            result.whole.add(truth, ours[: len(truth)])
            if path := trace.decoder_only_logits.get(key):
                result.decoder_only.add(
                    truth, np.fromfile(path, np.float32).reshape(ours.shape)[: len(truth)]
                )
            if truth.argmax(axis=1).tolist() != answer[: len(truth)]:
                result.different_answers.append(key)
        for truth in truths if apart else ():
            result.encoder_only.add(truth, next(source_logits)[:, : truth.shape[1]])
