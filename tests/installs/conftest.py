import os
import subprocess
import sys

import pytest

from installer.host import inspect_host
from installer.llama import wheel_folder
from installer.plan import make_plan
from tests.support.data import ROOT
from tests.support.tools import tool


@pytest.fixture(scope="session")
def python310():
    return tool(os.environ.get("PYTHON310", "python3.10"))


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Built from the source package, so that a file which that leaves out is missed here too."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "-n", "-o", folder, ROOT], check=True, capture_output=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def llama_wheel():
    """The one that scripts/test.sh compiled, which spares each environment those minutes."""
    host = inspect_host()
    folder = wheel_folder(host, make_plan(host))
    if not any(folder.glob("*.whl")):
        from installer.build import build_wheel
        from installer.environment import Environment

        build_wheel(Environment(ROOT / ".venv"), {}, folder)
    return next(folder.glob("*.whl"))
