#!/usr/bin/env bash
# The tests, after setting up the environment if needed. Arguments go to pytest; try --slow.
# More than two processes would need too much memory. `-n 0` runs the tests in this one.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
cd "$root"
exec "$venv/bin/python" -m pytest -n auto --maxprocesses 2 --dist loadfile "$@"
