"""`convert` and `verify`."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edge_heron import api
from edge_heron.cli import options
from edge_heron.cli.decoding_options import setting_option
from edge_heron.cli.display import Display, print_json, say
from edge_heron.device.extras import require_convert
from edge_heron.records.model import Device, Model
from edge_heron.text.quantities import size_text
from edge_heron_models.errors import EdgeHeronError
from edge_heron_models.precisions import QUANTIZATIONS

if TYPE_CHECKING:
    from edge_heron_convert.verify import Verification

_base = click.option(
    "--base",
    metavar="SOURCE",
    help="The model that it was trained from, in place of the one that it names. An adapter is merged into "
    "it, and a checkpoint takes from it the tokenizer and processor files that it lacks.",
)


@click.command()
@click.argument("source")
@click.option("--out", type=options.PATH, required=True, metavar="DIR", help="The bundle to make.")
@click.option(
    "--quant",
    type=click.Choice(list(QUANTIZATIONS), case_sensitive=False),
    help="The decoder's precision.  [default: q8_0 for SmolVLM, and otherwise q4_k_m]",
)
@options.vision
@options.calibrate
@_base
@click.option("--force", is_flag=True, help="Replace the bundle at --out.")
@click.option(
    "--no-check",
    is_flag=True,
    help="Do not measure what quantizing lost. The unquantized model is still checked.",
)
@options.yes
def convert(source: str, out: Path, no_check: bool, yes: bool, **chosen: Any) -> None:
    """Turn a checkpoint or an adapter into a bundle that runs offline.

    SOURCE is a folder, a hub name, or a catalogue name such as qwen3-vl-2b or heron-git-v1.
    """

    with Display(yes) as display:
        manifest = api.convert(
            source, out, check=not no_check, on_event=display, confirm=display.confirm, **chosen
        )
    size = size_text(sum(entry.bytes for entry in manifest.files.values()))
    say(f"Wrote {out}: {manifest.name}, {manifest.quant} decoder, {manifest.vision} encoder, {size}")
    say(f"Next: edge-heron run --model {shlex.quote(str(out))}")


@click.command()
@click.argument("model", type=options.TEXT)
@click.option(
    "--source", required=True, metavar="SOURCE", help="The checkpoint or adapter that it came from."
)
@_base
@options.bench
@options.images
@options.encoding
@options.limit
@setting_option("max_new_tokens")
@options.tiling
@options.mmproj
@options.device
@options.threads
@options.as_json
def verify(
    model: str,
    source: str,
    base: str | None,
    bench: str,
    images: Path | None,
    encoding: str | None,
    limit: int | None,
    max_new_tokens: int | None,
    tiling: bool,
    mmproj: str | None,
    device: Device,
    threads: int | None,
    as_json: bool,
) -> None:
    """Measure how far a model has drifted from its source.

    MODEL is a bundle, or a GGUF model with an mmproj file.
    """
    require_convert("verify")
    from edge_heron.benchmarks.load import load_benchmark
    from edge_heron.device.hardware import Hardware
    from edge_heron.engines.opening import open_weights
    from edge_heron_convert.verify import VerifyOptions, verify

    with Display() as display:
        chosen = VerifyOptions(limit, max_new_tokens, Hardware(device, threads), tiling, base)
        weights = open_weights(Model(model, tiling, mmproj, device), display, display.confirm)
        result = verify(
            weights, source, load_benchmark(bench, display, images or True, encoding), chosen, display
        )
    if as_json:
        print_json(asdict(result))
    else:
        click.echo(_describe(result, "bundle" if weights.manifest else "pair"))
    if result.faults:
        raise EdgeHeronError(f"{model} does not match {source}: {'; '.join(result.faults)}")


def _describe(result: "Verification", kind: str) -> str:
    embeddings = result.image_embeddings
    lines = [
        f"Identical prompts   {result.identical_prompts} of {result.questions}",
        f"Identical answers   {result.identical_answers} of {result.questions}",
        f"Image embeddings    mean cosine {embeddings.mean_cosine:.6f}, worst {embeddings.min_cosine:.6f}",
        "",
        f"Over {result.tokens:,} tokens".ljust(20) + "  Mean KL   Top-1 agreement   Largest logit error",
    ]
    for label, part in (
        (f"Whole {kind}", result),
        ("Encoder alone", result.encoder),
        ("Decoder alone", result.decoder),
    ):
        lines.append(
            f"{label:<20}{part.mean_kl:>9.1e}{part.top1_agreement:>18.2%}{part.max_logit_error:>22.3f}"
        )
    return "\n".join(lines)
