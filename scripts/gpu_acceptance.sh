#!/usr/bin/env bash
# Accepts each engine's CUDA path, or only those of the engines named as arguments.
# Per engine: every parity check on the GPU (with insertion in 8,192 worlds), a short training and
# the shipped Kangaroo policy. Then one training on all of them at once.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
crosslab() { "$venv/bin/python" -P -m crosslab "$@"; }

"$venv/bin/python" -P -c 'import sys, torch
sys.exit(0 if torch.cuda.is_available() else "This needs an NVIDIA GPU, and torch finds none.")'

# Evaluates a policy on the dev starts, and requires 90% on each of the engines.
scores() {
  crosslab eval "$1" --engines "${@:2}" --device cuda --split dev --json |
    "$venv/bin/python" -P -c 'import json, sys
success = min(cell["success"] for cell in json.load(sys.stdin))
print(f"dev success {success:.1%}, against a target of 90%")
sys.exit(success < 0.9)'
}
learns() {
  crosslab train --task insertion --engines "${@:2}" --device cuda --out "$1" --no-eval &&
    scores "$@"
}

engines=("$@")
((${#engines[@]})) || engines=(mujoco newton genesis physx)
mkdir -p runs
folder=$(mktemp -d runs/gpu-acceptance-XXXXXX)
failed=()
for engine in "${engines[@]}"; do
  crosslab parity --engines "$engine" --device cuda | tee "$folder/$engine-parity.txt" ||
    failed+=("$engine parity")
  learns "$folder/$engine" "$engine" || failed+=("$engine training")
  scores kangaroo "$engine" || failed+=("$engine walking")
done
learns "$folder/mixed" "${engines[@]}" || failed+=("mixed training")

echo "Results are in $folder."
((${#failed[@]} == 0)) || { printf 'Failed: %s\n' "${failed[@]}"; exit 1; }
echo "Accepted: ${engines[*]}"
