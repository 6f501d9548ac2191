#!/usr/bin/env bash
# Sets up .venv in the checkout and runs the tests. Arguments go to pytest; --quick leaves the slow tests out.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/python.sh

# Compiled, not prebuilt: the tests then cover the build that the installer falls back on.
"$python" scripts/install.py --no-prebuilt \
    --extra convert --extra heic --extra parquet --extra serve --extra wandb --extra dev
exec .venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder "$@"
