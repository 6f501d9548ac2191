#!/usr/bin/env bash
# Installs edge-heron into .venv in the checkout and runs the demo. Arguments go to the demo.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/python.sh

"$python" scripts/install.py --extra convert
.venv/bin/edge-heron demo "$@"
echo "To have edge-heron on your PATH, first run: source .venv/bin/activate"
