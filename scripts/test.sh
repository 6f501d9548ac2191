#!/usr/bin/env bash
# Sets up .venv in the checkout and runs the tests. Arguments go to pytest.
# The first run compiles llama.cpp, which takes 5 to 10 minutes; pip caches the result.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
if ! cmp -s pyproject.toml .venv/installed.toml; then
    # The torch that the figures in docs/ were measured with.
    .venv/bin/python -m pip install torch==2.13.0 --editable ".[convert,heic,wandb,dev]"
    cp pyproject.toml .venv/installed.toml
fi
exec .venv/bin/python -m pytest "$@"
