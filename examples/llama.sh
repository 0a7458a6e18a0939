#!/usr/bin/env bash
# Runs any program of a llama.cpp build with the plug-in:
#   examples/llama.sh ~/llama.cpp ~/llama.cpp/build/bin/llama-bench -m model.gguf
set -euo pipefail
GGML_BACKEND_PATH=$("$(dirname "$0")/../scripts/build-ggml" "${1:-}")
# Programs that have the CPU back end linked in may never read that variable.
export GGML_BACKEND_PATH LD_PRELOAD=$GGML_BACKEND_PATH${LD_PRELOAD:+:$LD_PRELOAD}
exec "${@:2}"
