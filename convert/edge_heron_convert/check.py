"""Holding a conversion to its source, a stage at a time, so that a failure names its cause."""

from contextlib import closing
from itertools import zip_longest
from pathlib import Path

import numpy as np
from PIL import Image

from edge_heron.device.hardware import Hardware
from edge_heron.events import Listener, Notice, Progress, run_to_end
from edge_heron.records.messages import Conversation, question_about
from edge_heron.runtime.chat import UnsupportedError
from edge_heron.runtime.model import LocalModel
from edge_heron.runtime.vision.vision import IMAGE_TOKEN
from edge_heron.runtime.weights import Weights
from edge_heron_convert import check_samples
from edge_heron_convert.checkpoint import Checkpoint
from edge_heron_convert.comparison import Comparison, compare, token_ids
from edge_heron_convert.family import Family, Reference
from edge_heron_convert.merging import MergedCheckpoint
from edge_heron_convert.source_model import load_lazily, merging_errors
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.manifest import DECODER_FILE
from edge_heron_models.precisions import QUANTIZATIONS, VISION_PRECISIONS

_MAX_MERGING_ERROR = 2e-5  # float32 rounding gives about 1e-6
_MAX_DECODER_ERROR = 0.01  # f16 rounding gives about 0.001; a missing xPos or β, 0.1 or more
_ANSWER_TOKENS = 12


def faults(result: Comparison, quant: str, vision: str) -> dict[str, str]:
    """By stage."""
    found = {}
    encoder = VISION_PRECISIONS[vision]
    if result.different_prompts:
        count = len(result.different_prompts)
        found["prompt"] = f"the token ids differ in {count} of {result.questions} prompts"
    if not result.embeddings.mean_cosine >= encoder.min_mean_cosine:
        found["encoder"] = (
            f"the {vision} encoder's mean cosine to the source is {result.embeddings.mean_cosine:.5f}, "
            f"below {encoder.min_mean_cosine}"
        )
    limit = QUANTIZATIONS[quant].max_mean_kl + encoder.max_mean_kl
    if not result.whole.mean_kl <= limit:
        found["whole model"] = (
            f"the mean KL from the source is {result.whole.mean_kl:.3g}, above {limit:g} for {quant}"
        )
    return found


class Check:
    def __init__(self, name: object, family: Family, checkpoint: Checkpoint, on_event: Listener) -> None:
        self._name = name
        self._family = family
        self._checkpoint = checkpoint
        self._on_event = on_event

    def adapter(self) -> None:
        """Each module by itself, since a small update would hide in the whole model's rounding."""
        if not isinstance(self._checkpoint, MergedCheckpoint):
            return
        self._on_event(Notice("Checking the merged weights against the unmerged adapter", "check"))
        unmerged = load_lazily(self._family.empty_model(), self._checkpoint)
        merged = load_lazily(self._family.empty_model(), self._checkpoint, unmerged=False)
        for module, error in merging_errors(unmerged, merged).items():
            if not error <= _MAX_MERGING_ERROR:
                raise self._failure("adapter", f"the merged {module} is {error:.3%} off peft's")

    def unquantized(self, decoder: Path, vision: str) -> Comparison:
        """With tight limits: four-bit noise can be as large as a real slip, and would hide one."""
        family, layers = self._family, self._family.checked_layers
        part = "" if layers == family.layers else f", on {layers} of {family.layers} layers"
        self._on_event(Notice(f"Checking the unquantized model against its source{part}", "check"))
        reference = family.reference(self._checkpoint, layers)
        with closing(self._model(decoder, tiling=True)) as model:
            run_to_end(model.open(), self._on_event)
            self._image_sizes(model, reference)
            self._prompts(model, reference)
        reference = family.reference(self._checkpoint, layers, tiling=False)
        samples = check_samples.samples()
        result = compare(
            self._model(decoder), reference, samples, _ANSWER_TOKENS, self._on_event, decoder_alone=True
        )
        found = faults(result, "f16", vision)
        if not (error := result.decoder_only.relative_error) <= _MAX_DECODER_ERROR:
            found["decoder"] = (
                f"the unquantized decoder's logits are {error:.1%} off the source's, where "
                f"{_MAX_DECODER_ERROR:.0%} is allowed"
            )
        for stage in ("prompt", "encoder", "decoder", "whole model"):
            if stage in found:
                raise self._failure(stage, found[stage])
        self._encoder_has_adapter(decoder, reference)
        return result

    def finished(self, folder: Path, quant: str, vision: str) -> Comparison:
        self._on_event(Notice("Checking the finished model against its source", "check"))
        reference = self._family.reference(self._checkpoint, self._family.layers, tiling=False)
        samples = check_samples.samples()[:1]
        result = compare(
            self._model(folder / DECODER_FILE), reference, samples, _ANSWER_TOKENS, self._on_event
        )
        if found := faults(result, quant, vision):
            raise EdgeHeronError(
                f"{self._failure('quantization', '; '.join(found.values()))}. Choose a higher precision, "
                "or pass `check=False` and measure the loss with edge-heron verify"
            )
        return result

    def _image_sizes(self, model: LocalModel, reference: Reference) -> None:
        task, sizes = "Comparing image sizes", check_samples.SIZES
        for done, size in enumerate(sizes):
            self._on_event(Progress(task, done, len(sizes), minor=True))
            conversation = question_about(Image.new("RGB", size), "?")
            ours, theirs = token_ids(model, conversation), reference.token_ids(conversation)
            if theirs is None:
                raise self._failure("prompt", "the source's chat template refuses an image and a question")
            counts = ours.count(IMAGE_TOKEN), theirs.count(IMAGE_TOKEN)
            if counts[0] != counts[1]:
                image = f"a {size[0]}×{size[1]} image"
                detail = f"{image} becomes {counts[0]:,} tokens, and {counts[1]:,} in the source"
                raise self._failure("image size", detail)
            self._require_same_ids(conversation, ours, theirs)
        self._on_event(Progress(task, len(sizes), len(sizes), minor=True))

    def _prompts(self, model: LocalModel, reference: Reference) -> None:
        for conversation in check_samples.conversations():
            try:
                ours = token_ids(model, conversation)
            except UnsupportedError:  # a refusal is no wrong answer
                continue
            if (theirs := reference.token_ids(conversation)) is not None:
                self._require_same_ids(conversation, ours, theirs)

    def _require_same_ids(self, conversation: Conversation, ours: list[int], theirs: list[int]) -> None:
        if ours != theirs:
            at = next(n for n, (a, b) in enumerate(zip_longest(ours, theirs)) if a != b)
            shape = ", ".join(message.role for message in conversation)
            raise self._failure(
                "prompt",
                f"the token ids of a conversation ({shape}) differ from token {at} on: "
                f"{ours[at : at + 4]}, where the source has {theirs[at : at + 4]}",
            )

    def _encoder_has_adapter(self, decoder: Path, reference: Reference) -> None:
        """An adapter may move the encoder by less than the encoder's own limit."""
        if not isinstance(self._checkpoint, MergedCheckpoint):
            return
        image = check_samples.samples()[1].image()
        base = self._family.reference(self._checkpoint.base, self._family.checked_layers, tiling=False)
        with closing(self._model(decoder)) as model:
            run_to_end(model.open())
            (ours,) = run_to_end(model.encode_all(model.group({0: question_about(image, "?")})))
        to_adapted, to_base = (
            np.linalg.norm(ours.embeddings.ravel() - each.embed(image).ravel()) for each in (reference, base)
        )
        if to_base < 0.8 * to_adapted:
            raise self._failure("encoder", "the encoder gives the base model's embeddings, not the adapter's")

    def _model(self, decoder: Path, tiling: bool = False) -> LocalModel:
        weights = Weights.of_unfinished_bundle(decoder, self._family.spec)
        return LocalModel(weights, Hardware("cpu"), tiling, for_measuring=True)

    def _failure(self, stage: str, detail: str) -> EdgeHeronError:
        return EdgeHeronError(
            f"the conversion of {self._name} is wrong at the {stage} stage: {detail}; no bundle was written"
        )
