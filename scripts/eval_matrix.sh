#!/usr/bin/env bash
# `crosslab matrix`, after setting up the environment if needed.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
exec "$venv/bin/python" -P -m crosslab matrix "$@"
