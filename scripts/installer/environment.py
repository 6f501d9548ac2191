"""A virtual environment, and pip inside it, held to the versions in constraints.txt."""

import os
import re
import subprocess
import sys
import zipfile
import zlib
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path

from installer.messages import InstallError, say

ROOT = Path(__file__).resolve().parents[2]
LOCK = ROOT / "constraints.txt"


def locked_version(package: str) -> str:
    """Of a package that has one version on every platform."""
    (version,) = re.findall(rf"^{package}==(\S+)", LOCK.read_text(encoding="utf-8"), re.MULTILINE)
    return str(version)


class Environment:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        self._constraints = folder / "constraints.txt"

    def create(self, system_site_packages: bool, unpinned: Collection[str]) -> None:
        if self.evaluate("import pip") is None:  # also where an earlier attempt stopped halfway
            if find_spec("ensurepip") is None:
                raise InstallError("this Python cannot make a venv; run: sudo apt install python3-venv")
            shared = ["--system-site-packages"] if system_site_packages else []
            if subprocess.run([sys.executable, "-m", "venv", *shared, self.folder], check=False).returncode:
                raise InstallError(f"cannot make a virtual environment in {self.folder}")
        lines = LOCK.read_text(encoding="utf-8").splitlines(keepends=True)
        kept = (line for line in lines if line.partition("==")[0] not in unpinned)
        self._constraints.write_text("".join(kept), encoding="utf-8")
        # JetPack 6's pip 22 lets the system's old `packaging` into every build, which then fails.
        self._run([str(self.python), "-m", "pip", "install", "--quiet", f"pip=={locked_version('pip')}"])

    def pip(self, command: str, *arguments: object) -> list[str]:
        limits = ["--constraint", self._constraints, "--build-constraint", self._constraints]
        quiet = ["--disable-pip-version-check", "--no-input"]
        return list(map(str, [self.python, "-m", "pip", command, *quiet, *limits, *arguments]))

    def install(self, *arguments: object) -> None:
        self._run(self.pip("install", "--prefer-binary", *arguments))

    def try_wheel(self, wheel: Path) -> bool:
        """Install it without its dependencies. False if it is damaged, or pip will not take it."""
        if not _is_whole(wheel):
            say(f"{wheel.name} is damaged")
            return False
        try:
            self.install("--quiet", "--force-reinstall", "--no-deps", wheel)
        except InstallError:
            return False
        return True

    def fetch_converter(self) -> None:
        """If it fails, the first conversion that needs it tries again."""
        command = [str(self.python), "-m", "edge_heron_convert.gguf_models.converter"]
        if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
            say("Converting Qwen, Gemma or LFM will need a network the first time")

    def uninstall(self, package: str) -> None:
        self._run([str(self.python), "-m", "pip", "uninstall", "--quiet", "--yes", package])

    def download(self, requirement: str, index: str, folder: Path) -> Path | None:
        """One wheel from an index that may be out of reach, or may not have it."""
        only = ["--no-deps", "--only-binary", ":all:", "--index-url", index]
        command = self.pip("download", *only, "--retries", 0, "--timeout", 15, "--dest", folder, requirement)
        subprocess.run(command, capture_output=True, check=False)
        return next(folder.glob("*.whl"), None)

    def evaluate(self, code: str) -> str | None:
        """What `code` prints; None if it fails or crashes."""
        if not self.python.exists():
            return None
        private = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
        done = subprocess.run(
            [self.python, "-c", code],
            capture_output=True,
            text=True,
            errors="replace",
            env=private,
            check=False,
        )
        return None if done.returncode else done.stdout.strip()

    def _run(self, command: list[str]) -> None:
        if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
            raise InstallError("pip failed, for the reason above; running this again keeps what is done")


def _is_whole(wheel: Path) -> bool:
    """pip finds a damaged member only halfway through, and leaves the files before it behind."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError):
        return False
