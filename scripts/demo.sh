#!/usr/bin/env bash
# Installs edge-heron into .venv in the checkout and runs the demo. Arguments go to the demo.
# The first run compiles llama.cpp, which takes 5 to 10 minutes; pip caches the result.
set -euo pipefail
cd "$(dirname "$0")/.."

# A Jetson's torch and onnxruntime-gpu are NVIDIA's own builds: use those, and replace neither.
if [[ $(uname -r) == *tegra* ]]; then
    venv=(--system-site-packages) packages=()
else
    venv=() packages=(torch==2.13.0)
fi
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv ${venv[@]+"${venv[@]}"} .venv
if ! cmp -s pyproject.toml .venv/installed.toml && ! cmp -s pyproject.toml .venv/installed-demo.toml; then
    .venv/bin/python -m pip install ${packages[@]+"${packages[@]}"} --editable ".[convert]"
    cp pyproject.toml .venv/installed-demo.toml
fi
.venv/bin/edge-heron demo "$@"
echo "To have edge-heron on your PATH, first run: source .venv/bin/activate"
