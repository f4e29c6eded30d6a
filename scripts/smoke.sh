#!/usr/bin/env bash
# Installs the base package, whose one engine is MuJoCo, in a throwaway environment, and tests it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
venv=$(mktemp -d)
trap 'rm -rf "$venv"' EXIT

"python$(<.python-version)" -m venv "$venv"
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check uv
"$venv/bin/python" -m uv pip install --quiet --python "$venv" --constraint constraints.txt . pytest
"$venv/bin/python" -m pytest "$@" \
  tests/test_{conformance,controllers,kinematics,properties,ecosystem,interruptions,own_task}.py
