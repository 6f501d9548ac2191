"""Installs edge-heron into a virtual environment, with the locked versions and this machine's GPU."""

import argparse
import hashlib
import json
import os
from pathlib import Path

from installer.compiler import require_compilers
from installer.environment import LOCK, ROOT, Environment
from installer.host import Host, inspect_host
from installer.libraries import install_cpu_torch, install_jetson_onnxruntime
from installer.llama import Llama
from installer.messages import InstallError, say
from installer.plan import BACKENDS, make_plan

EXTRAS = ("convert", "heic", "parquet", "serve", "wandb", "dev")


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="scripts/install.py", description=__doc__)
    parser.add_argument("--extra", action="append", default=[], choices=EXTRAS, help="may be repeated")
    parser.add_argument(
        "--backend",
        choices=BACKENDS,
        help="default: the last one used, or cuda on a Jetson, metal on Apple silicon and cpu elsewhere",
    )
    parser.add_argument("--venv", type=Path, default=ROOT / ".venv", metavar="DIR", help="default: .venv")
    parser.add_argument(
        "--no-prebuilt", action="store_true", help="use pip's own index alone, and compile llama.cpp"
    )
    chosen = parser.parse_args(arguments)
    try:
        environment = Environment(chosen.venv.resolve())
        install(environment, inspect_host(), set(chosen.extra), chosen.backend, not chosen.no_prebuilt)
    except (InstallError, OSError) as error:
        say(f"Error: {error}")
        return 1
    except KeyboardInterrupt:
        say("\nInterrupted. Running this again keeps what is done.")
        return 130
    return 0


def install(
    environment: Environment, host: Host, extras: set[str], backend: str | None, prebuilt: bool
) -> None:
    """With nothing to change, this returns at once and needs no network."""
    record = environment.folder / "installed.json"
    before = json.loads(record.read_bytes()) if record.exists() and environment.python.exists() else {}
    cmake_args = os.environ.get("CMAKE_ARGS", "" if backend else before.get("cmake_args", ""))
    plan = make_plan(host, backend or before.get("backend"), cmake_args, prebuilt)
    if "convert" in extras and not plan.can_convert:
        raise InstallError(
            "converting and the demo need torch 2.6, which Intel Macs do not have. Run python3 "
            "scripts/install.py with no extra, and copy in a bundle that another machine has converted"
        )
    extras = extras | set(before.get("extras", ()))
    lock = hashlib.sha256(LOCK.read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    wanted = {"lock": lock, "extras": sorted(extras), "backend": plan.backend, "cmake_args": cmake_args}
    if wanted == before and backend is None:  # naming a backend has it checked again
        return

    say(f"Installing into {environment.folder}, for {plan.backend}")
    # A Jetson's onnxruntime-gpu and torch are NVIDIA's own builds, and usually the system's.
    environment.create(system_site_packages=host.jetson, unpinned=plan.unpinned)
    llama = Llama(environment, host, plan)
    same_build = (before.get("backend", plan.backend), before.get("cmake_args", "")) == (
        plan.backend,
        cmake_args,
    )
    must_compile = not (same_build and llama.works()) and not llama.install_without_compiling()
    if must_compile:
        require_compilers(host, plan.backend)
    if host.jetson:
        install_jetson_onnxruntime(environment, plan)
    if must_compile:
        llama.compile_and_install()
    if "convert" in extras:
        install_cpu_torch(environment, plan)
    say("Installing the other packages")
    environment.install("--editable", f"{ROOT}[{','.join(sorted(extras))}]" if extras else ROOT)
    if "convert" in extras:
        say("Fetching llama.cpp's converter")
        environment.fetch_converter()
    partial = record.with_suffix(".partial")
    partial.write_text(json.dumps(wanted), encoding="utf-8")
    partial.replace(record)
    if plan.gpu_onnxruntime and not host.jetson:
        say(
            "To encode images on the GPU too, run in that environment: "
            f'pip uninstall -y onnxruntime onnxruntime-gpu && pip install "{plan.gpu_onnxruntime}"'
        )
    activate = environment.python.with_name("activate")
    say(f"Installed. To have edge-heron on your PATH, run: {'' if os.name == 'nt' else 'source '}{activate}")
