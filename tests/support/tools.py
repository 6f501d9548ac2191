"""Programs that some tests need, and that .ci/run installs."""

import os
import shutil

import pytest


def tool(name):
    if (path := shutil.which(name)) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path
