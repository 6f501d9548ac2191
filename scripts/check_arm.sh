#!/usr/bin/env bash
# Runs the Heron-GIT miniature on an emulated Jetson processor, and compares its answers with upstream's.
#
#     scripts/check_arm.sh WORK_FOLDER
#
# For Debian 12 on x86-64, after scripts/test.sh, with ../shared/data present. It also needs:
#     apt install qemu-user-static g++-aarch64-linux-gnu mmdebstrap
# Each step's result stays in WORK_FOLDER, so a second call only repeats the answering.
set -euo pipefail
mkdir -p "${1:?give a folder to work in}"
work=$(realpath "$1")
cd "$(dirname "$0")/.."
data=../shared/data
pip=(.venv/bin/python -m pip --disable-pip-version-check --quiet)
locked=(--constraint constraints.txt --build-constraint constraints.txt)

if [ ! -e "$work/root/proc/cpuinfo" ]; then
    echo "Unpacking Debian's arm64 Python"
    rm -rf "$work/root"
    mmdebstrap --quiet --variant=extract --architectures=arm64 --include=python3,libstdc++6,libgomp1 \
        bookworm "$work/root"
    # onnxruntime reads this as it loads, and crashes on the host's. These are a Cortex-A76's lines.
    mkdir -p "$work/root/proc"
    for core in $(seq 0 $(($(nproc --all) - 1))); do
        printf '%s\t: %s\n' processor "$core" Features "fp asimd aes crc32 atomics fphp asimdhp asimdrdm asimddp" \
            "CPU implementer" 0x41 "CPU architecture" 8 "CPU variant" 0x4 "CPU part" 0xd0b "CPU revision" 1
        echo
    done >"$work/root/proc/cpuinfo"
fi

if ! compgen -G "$work/wheels/llama_cpp_python-*.whl" >/dev/null; then
    echo "Cross-compiling llama.cpp, with the dot-product and half-precision instructions of an Orin"
    CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ _PYTHON_HOST_PLATFORM=linux-aarch64 \
        CMAKE_ARGS="-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DGGML_NATIVE=OFF
            -DGGML_CPU_ARM_ARCH=armv8.2-a+dotprod+fp16" \
        "${pip[@]}" wheel "${locked[@]}" --no-deps --no-cache-dir --wheel-dir "$work/wheels" \
        --config-settings "cmake.define.CMAKE_PROJECT_llama.cpp_INCLUDE=$PWD/scripts/installer/lean.cmake" \
        llama-cpp-python
fi

echo "Installing edge-heron's wheel, with no extra"
rm -rf "$work/site" "$work/data" "$work"/wheels/edge_heron-*
"${pip[@]}" wheel "${locked[@]}" --no-deps --wheel-dir "$work/wheels" .
"${pip[@]}" install "${locked[@]}" --target "$work/site" --only-binary :all: --python-version 3.11 \
    --platform=linux_aarch64 --platform=manylinux{2014,_2_{17,24,26,27,28,34}}_aarch64 "$work"/wheels/*.whl

export EDGE_HERON_HOME=$work/data
on_arm() {
    PYTHONPATH=$work/site qemu-aarch64-static -cpu cortex-a76 -r 5.15.148-tegra -L "$work/root" \
        "$work/root/usr/bin/python3.11" -P -m edge_heron "$@"
}
on_arm doctor
for quant in f16 q8_0 q4_k_m; do
    [ -d "$work/$quant" ] || .venv/bin/edge-heron convert $data/heron-git-mini --out "$work/$quant" --quant $quant
    on_arm run --model "$work/$quant" --bench $data/shapes --name $quant --device cpu
    on_arm export $quant | .venv/bin/python -c '
import json, sys
ours = [json.loads(line)["metadata"]["token_ids"] for line in sys.stdin]
theirs = [json.loads(line)["greedy_ids"] for line in open(sys.argv[2], encoding="utf-8")]
same = sum(a == b for a, b in zip(ours, theirs, strict=True))
print(f"{sys.argv[1]}: {same} of {len(theirs)} answers are the same as upstream, token for token")
sys.exit(same != len(theirs))' $quant $data/expected/mini-shapes.jsonl
done
