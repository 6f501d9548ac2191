"""The commands that would make a run again."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

from edge_heron.judge.presets import judge_named
from edge_heron.records.decoding import Decoding, settings_of
from edge_heron.records.judges import IMPORTED_ENDPOINT, LOCAL, Judge
from edge_heron.records.model import Model
from edge_heron.records.runs import IMPORTED, SERVED, Run


def commands(run: Run, judge: Judge | None) -> list[str]:
    model, common = run.model, ["--bench", run.benchmark_name, "--name", run.name]
    source, steps = model.source, list[list[str]]()
    if run.fingerprint == IMPORTED:
        steps.append(["import", source, *common])
    else:
        choice = ["--model", source]
        if model.family == SERVED:
            choice += ["--base-url", str(model.endpoint), *_parameters(model.parameters or {})]
            choice += ["--tag", model.tag] if model.tag else []
        elif model.quant and model.vision:
            steps.append(
                ["convert", source, "--out", "bundle", "--quant", model.quant, "--vision", model.vision]
            )
            steps[-1] += ["--calibrate", model.calibration] if model.calibration else []
            choice = ["--model", "bundle", *(["--no-tiling"] if model.tiling is False else [])]
        choice += ["--max-image-tokens", str(model.max_image_tokens)] if model.max_image_tokens else []
        steps.append(["run", *choice, *common, *as_options(run.decoding.settings())])
    if judge and judge.endpoint == IMPORTED_ENDPOINT:
        steps[-1] += ["--reviews", "REVIEWS", "--judge", judge.name]
    elif judge and judge.endpoint == LOCAL:
        steps.append(["sync", "--judge", judge.name])
    elif judge:
        usual = judge_named(judge.name, judge.endpoint).parameters
        changed = {
            n: judge.parameters.get(n)
            for n in usual | judge.parameters
            if judge.parameters.get(n) != usual.get(n)
        }
        steps.append(["sync", "--judge", judge.name, "--base-url", judge.endpoint, *_parameters(changed)])
    return [shlex.join(["edge-heron", *step]) for step in steps]


def serve_options(model: Model, decoding: Decoding) -> list[str]:
    """What `serve` needs beside the model's path, to answer as these did."""
    chosen = {name: getattr(model, name) for name in ("mmproj", "max_image_tokens", "threads", "max_memory")}
    chosen |= {"no_tiling": not model.tiling, "device": model.device != "auto" and model.device}
    settings = {name: value for name, value in decoding.settings().items() if name in settings_of("serve")}
    return as_options({name: value for name, value in chosen.items() if value} | settings)


def as_options(settings: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in settings.items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, Mapping):
            value = tuple(f"{key}={each}" for key, each in value.items())
        for each in value if isinstance(value, tuple) else [value]:
            words += [flag] if each is True else [flag, str(each)]
    return words


def _parameters(values: Mapping[str, Any]) -> list[str]:
    return [part for name, value in values.items() for part in ("--param", f"{name}={json.dumps(value)}")]
