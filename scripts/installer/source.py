"""llama-cpp-python's source, with no path that passes Windows's limit of 260 characters."""

import os
import subprocess
import tarfile
from pathlib import Path

from installer.environment import Environment
from installer.messages import InstallError

_WEB_UI = ["vendor", "llama.cpp", "ui"]
"""Never built, and the home of all the long paths."""


def short_source(environment: Environment, requirement: str, scratch: Path) -> Path:
    """pip cannot fetch a source package without unpacking all of it; unearth can."""
    environment.install("--quiet", "unearth")
    mirror = ["--index-url", os.environ["PIP_INDEX_URL"]] if os.environ.get("PIP_INDEX_URL") else []
    options = [*mirror, "--no-binary", "--download", str(scratch)]
    subprocess.run([environment.python, "-m", "unearth", *options, requirement], stdout=subprocess.DEVNULL)
    if (archive := next(scratch.glob("*.tar.gz"), None)) is None:
        raise InstallError(f"cannot download the source of {requirement}, for the reason above")
    return unpack(archive, scratch / "s")


def unpack(archive: Path, folder: Path) -> Path:
    with tarfile.open(archive) as tar:
        for member in tar:
            parts = member.name.split("/")[1:]
            if member.isfile() and parts[:3] != _WEB_UI and ".git" not in parts:
                target, data = folder.joinpath(*parts), tar.extractfile(member)
                if data is None or not target.resolve().is_relative_to(folder.resolve()):
                    raise InstallError(f"{archive.name} holds a path outside itself: {member.name}")
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(data.read())
    return folder
