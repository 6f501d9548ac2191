#!/usr/bin/env bash
# Writes constraints.txt from pyproject.toml. Versions stay as they are unless you pass --upgrade.
set -euo pipefail
cd "$(dirname "$0")/.."

# The torch that the figures in docs/ were measured with, and JetPack 6's NumPy 1 for its Python alone.
printf '%s\n' "torch==2.13.0" "numpy>=2; python_version > '3.10'" |
    "${UV:-.venv/bin/uv}" pip compile pyproject.toml --all-extras --group installer --constraints - \
        --universal --python-version 3.10 --no-annotate --custom-compile-command scripts/lock.sh \
        --output-file constraints.txt --no-python-downloads --quiet "$@"
