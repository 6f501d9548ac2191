"""Compiling llama-cpp-python into a wheel, with only the parts that edge-heron uses."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from installer.environment import Environment, locked_version
from installer.messages import InstallError, say
from installer.source import short_source

PACKAGE = "llama-cpp-python"
LEAN = Path(__file__).with_name("lean.cmake")
_STEP = re.compile(r"^\s*\[\s*(\d+)(?:/(\d+)|%)\]")  # Ninja's [3/107], or Make's [ 3%]
_LOG_INTERVAL_S = 20


def requirement() -> str:
    return f"{PACKAGE}=={locked_version(PACKAGE)}"


def build_wheel(environment: Environment, variables: dict[str, str], folder: Path) -> Path:
    """The wheel appears in `folder` only once it is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "build.log"
    with tempfile.TemporaryDirectory(dir=folder) as out, tempfile.TemporaryDirectory() as scratch:
        source = short_source(environment, requirement(), Path(scratch)) if os.name == "nt" else requirement()
        command = environment.pip(
            "wheel",
            *("--verbose", "--no-deps", "--no-binary", PACKAGE, "--wheel-dir", out),
            "--no-cache-dir",  # pip's cache would give back a wheel that was built with other flags
            f"--config-settings=cmake.define.CMAKE_PROJECT_llama.cpp_INCLUDE={LEAN.as_posix()}",
            source,
        )
        with subprocess.Popen(
            command,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as pip:
            assert pip.stdout is not None
            follow(pip.stdout, log)
        if pip.returncode:
            lines = log.read_text(encoding="utf-8").splitlines()
            causes = [line.strip()[:200] for line in lines if re.search(r"\berror\b|Killed", line, re.I)]
            say("\n".join(causes[:5]))
            raise InstallError(f"llama.cpp did not compile; the whole log is in {log}")
        wheel = next(Path(out).glob("*.whl"))
        return wheel.replace(folder / wheel.name)


def follow(lines: Iterable[str], log: Path) -> None:
    """Keep the build's output in `log`, and show how far it has come."""
    live, start, shown, state = sys.stderr.isatty(), time.monotonic(), -float("inf"), ""
    with log.open("w", encoding="utf-8") as file:
        for line in lines:
            file.write(line)
            finished = False
            if step := _STEP.match(line):
                percent = 100 * int(step[1]) // int(step[2] or 100)
                state, finished = f" {percent} %,", percent == 100 and state != " 100 %,"
            seconds = time.monotonic() - start
            if live or finished or seconds - shown >= _LOG_INTERVAL_S:
                shown, text = (
                    seconds,
                    f"Compiling llama.cpp:{state} {seconds // 60:.0f}:{int(seconds % 60):02}",
                )
                print(text, end="\r" if live else "\n", file=sys.stderr, flush=True)
    if live:
        say("")
