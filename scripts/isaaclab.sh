#!/usr/bin/env bash
# Installs Isaac Lab in an environment of its own. Try --help.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/environment.sh"
exec "$venv/bin/python" -P -m crosslab_adapters.isaaclab.install "$@"
