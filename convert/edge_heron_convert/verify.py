"""Measuring how far a local model has drifted from its source, on a benchmark's own images and questions."""

from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from edge_heron.benchmarks.benchmark import Benchmark
from edge_heron.device.hardware import Hardware
from edge_heron.events import Listener, Notice, ignore, run_to_end
from edge_heron.files.disk import require_space
from edge_heron.records.questions import QuestionId, by_image
from edge_heron.runtime.chat import TextOnlyError
from edge_heron.runtime.llama.devices import require_device
from edge_heron.runtime.llama.gguf_header import read_header
from edge_heron.runtime.model import LocalModel
from edge_heron.runtime.weights import Weights
from edge_heron.text.quantities import size_text
from edge_heron_convert.check import faults
from edge_heron_convert.comparison import Sample, compare
from edge_heron_convert.families import open_checkpoint, open_family
from edge_heron_convert.source import Source, open_source
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.hashing import file_sha256
from edge_heron_models.manifest import Origin
from edge_heron_models.precisions import QUANTIZATIONS

_MOST_SPARE_ROWS = 128  # a table of embeddings is padded to a round size, and a GGUF file may not be


@dataclass(frozen=True)
class Part:
    """The drift when only this part is the converted one."""

    mean_kl: float
    top1_agreement: float
    max_logit_error: float


@dataclass(frozen=True)
class Embeddings:
    mean_cosine: float
    min_cosine: float
    max_error: float


@dataclass(frozen=True)
class Verification:
    questions: int
    tokens: int
    identical_prompts: int
    identical_answers: int
    different_answers: list[QuestionId]
    mean_kl: float
    top1_agreement: float
    max_logit_error: float
    image_embeddings: Embeddings
    encoder: Part
    decoder: Part
    faults: list[str]
    """Why the bundle is wrong rather than lossy; empty for a sound one."""


@dataclass(frozen=True)
class VerifyOptions:
    limit: int | None = None
    max_new_tokens: int | None = None
    hardware: Hardware = field(default_factory=Hardware)
    tiling: bool = True
    base: str | Path | None = None


def verify(
    weights: Weights,
    source_name: str | Path,
    benchmark: Benchmark,
    options: VerifyOptions,
    on_event: Listener = ignore,
) -> Verification:
    require_device(options.hardware)
    if weights.encoder is None:
        raise TextOnlyError(weights.path)
    manifest = weights.manifest
    source = open_source(source_name, on_event, options.base)
    family = open_family(source)
    if downloads := source.download_bytes():
        require_space(downloads)
        size = size_text(sum(downloads.values()))
        on_event(Notice(f"The source is not on this machine: {size} to download"))
    checkpoint = open_checkpoint(source, family, on_event)
    if manifest and (differences := _differences(manifest.source, source)):
        warning = f"These are not the files that the bundle was converted from ({manifest.source.name})"
        on_event(Notice(f"{warning}: they differ in {', '.join(differences)}"))
    model = LocalModel(weights, options.hardware, options.tiling, for_measuring=True)
    with closing(model):
        run_to_end(model.open(), on_event)
    same_family = weights.spec is None or weights.spec.family == family.spec.family
    spare_rows = family.vocabulary - model.chat.vocabulary.size
    if not same_family or not 0 <= spare_rows <= (0 if weights.spec else _MOST_SPARE_ROWS):
        raise EdgeHeronError(f"{weights.path} was not converted from {source.name}: the vocabularies differ")

    samples = [
        Sample(partial(benchmark.open_image, image), {q.id: q.text for q in questions})
        for image, questions in by_image(benchmark.questions[: options.limit]).items()
    ]
    reference = family.reference(checkpoint, family.layers, options.tiling)
    result = compare(
        model, reference, samples, options.max_new_tokens, on_event, decoder_alone=True, encoder_alone=True
    )
    encoder, decoder = (
        Part(drift.mean_kl, drift.top1_agreement, drift.max_logit_error)
        for drift in (result.encoder_only, result.decoder_only)
    )
    embeddings = result.embeddings
    return Verification(
        questions=result.questions,
        tokens=result.whole.tokens,
        identical_prompts=result.questions - len(result.different_prompts),
        identical_answers=result.questions - len(result.different_answers),
        different_answers=result.different_answers,
        mean_kl=result.whole.mean_kl,
        top1_agreement=result.whole.top1_agreement,
        max_logit_error=result.whole.max_logit_error,
        image_embeddings=Embeddings(embeddings.mean_cosine, embeddings.min_cosine, embeddings.max_error),
        encoder=encoder,
        decoder=decoder,
        faults=list(faults(result, *_precisions(weights)).values()),
    )


def _precisions(weights: Weights) -> tuple[str, str]:
    """Of the decoder and the encoder. A quantization that is not listed gets the widest limit."""
    if weights.manifest:
        return weights.manifest.quant, weights.manifest.vision
    assert weights.encoder is not None
    quant = weights.quant if weights.header.is_quantized else "f16"
    quant = quant if quant in QUANTIZATIONS else list(QUANTIZATIONS)[-1]
    return quant, "int8" if read_header([weights.encoder]).is_quantized else "fp16"


def _differences(origin: Origin, source: Source) -> list[str]:
    """Judged by content, and only as far as the manifest can tell."""
    recorded = {name: entry.sha256 for name, entry in origin.files.items()}
    settings = {
        name: value for name, value in recorded.items() if not name.endswith((".safetensors", ".bin"))
    }
    weights = {value for name, value in recorded.items() if name not in settings}
    present = {name: file_sha256(path) for name, path in source.settings_files().items()}
    shards = {file_sha256(path) for path in source.files() if path.name not in present}
    differences = [] if weights == shards else ["the weights"]
    names = set(settings)
    # A manifest of format 1 lists no settings, and one from the hub only those that were downloaded.
    if settings and origin.revision is None:
        names |= set(present)
    return differences + [name for name in sorted(names) if settings.get(name) != present.get(name)]
