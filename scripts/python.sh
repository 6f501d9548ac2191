# shellcheck shell=bash
# For the other scripts to source. Sets `python` to $PYTHON, to .venv's, or to the first that is new enough.
python=${PYTHON:-}
for candidate in .venv/bin/python python3 python3.{14,13,12,11,10}; do
    if [ -z "$python" ] && "$candidate" -c 'import sys; assert (3, 10) <= sys.version_info < (3, 15)' 2>/dev/null; then
        python=$candidate
    fi
done
if ! command -v "${python:=python3}" >/dev/null; then
    echo "Error: $python is not installed; edge-heron needs Python 3.10 to 3.14" >&2
    exit 1
fi
