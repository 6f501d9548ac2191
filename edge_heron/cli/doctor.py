"""`doctor`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from edge_heron.cli import options
from edge_heron.cli.display import Display, print_json
from edge_heron.records.model import Device, Model
from edge_heron.text.escaping import escaped_line
from edge_heron.text.flags import as_flags
from edge_heron.text.quantities import size_text
from edge_heron_models.errors import EdgeHeronError

if TYPE_CHECKING:
    from edge_heron.jobs.doctor import Diagnosis


@click.command()
@click.option(
    "--model", type=options.TEXT, metavar="MODEL", help="Also test this package, bundle or GGUF model here."
)
@options.mmproj
@options.device
@options.max_memory
@options.yes
@options.as_json
def doctor(
    model: str | None, mmproj: str | None, device: Device, max_memory: int | None, yes: bool, as_json: bool
) -> None:
    """Show what this device will use, and what fits."""
    from edge_heron.device.hardware import Hardware
    from edge_heron.jobs.doctor import diagnose, self_test
    from edge_heron.jobs.package.replay import replay

    found = diagnose(Hardware(device, max_memory=max_memory))
    trials = []
    replays = []
    if model:
        with Display(yes) as display:
            tested = Model(model, mmproj=mmproj, device=device, max_memory=max_memory)
            trials = self_test(tested, display, display.confirm)
            can_run = {trial.part for trial in trials if trial.passed} == {trial.part for trial in trials}
            replays = replay(tested, display, display.confirm) if can_run else []
    if as_json:
        print_json(
            asdict(found) | {"self_test": list(map(asdict, trials)), "replay": list(map(asdict, replays))}
        )
    else:
        _show(found, bool(model))
        if trials:
            click.echo(
                "\nSelf-test:" + "".join(f"\n  {escaped_line(as_flags(str(each)))}" for each in trials)
            )
        if replays:
            click.echo(
                "\nRecorded questions:" + "".join(f"\n  {escaped_line(str(each))}" for each in replays)
            )
    if not all(each.passed for each in replays):
        raise EdgeHeronError(
            f"{model} does not answer here as it did when it was packaged; try `device='cpu'`, or sweep on "
            "this device"
        )
    if not all(trial.passed for trial in trials):
        if can_run:
            raise EdgeHeronError(f"{model} failed its self-test; a run takes the fastest backend that passed")
        raise EdgeHeronError(f"{model} failed its self-test; it will not run here")


def _show(found: "Diagnosis", is_testing: bool) -> None:
    room = found.cgroup_room_bytes
    limit = "" if room is None else f"; {size_text(room)} left in the cgroup"
    versions = found.versions
    absent = "not measured"
    rows = {
        "Machine": f"{found.machine}, {found.threads} threads, Python {versions['python']}",
        "Decoder": f"llama-cpp-python {versions['llama-cpp-python']}: {', '.join(found.decoder_devices)}",
        "Encoder": f"onnxruntime {versions['onnxruntime'] or '-'}: {', '.join(found.encoder_providers)}",
        "CPU kernels": found.kernels,
        "Memory": f"{size_text(found.usable_memory_bytes)} {found.memory_source}, "
        f"of {size_text(found.total_memory_bytes)}{limit}",
        "Power mode": found.power_mode or absent,
        "Energy": found.energy_sensor or absent,
        "Temperature": absent if found.temperature_c is None else f"{found.temperature_c:.0f} °C",
        "Converter": "installed" if found.can_convert else 'not installed: pip install ".[convert]"',
        "Data": found.data_directory,
    }
    for name, value in rows.items():
        click.echo(escaped_line(f"{name:<13}{value}"))
    if found.models:
        click.echo("\nYour models, and the least memory that each needs (estimated):")
    elif not is_testing:
        click.echo("\nThere is no model here yet. edge-heron list catalogue shows some, with their sizes.")
    width = max((len(fit.name) for fit in found.models), default=0)
    for fit in found.models:
        state = (
            "fits, if images are encoded first" if fit.takes_turns else "fits" if fit.fits else "does not fit"
        )
        click.echo(escaped_line(f"  {fit.name:<{width}}{size_text(fit.least_bytes):>10}  {state}"))
    for warning in found.warnings:
        click.echo(f"\nWarning: {escaped_line(warning)}")
