# Sourced by the other scripts: makes sure that .venv holds this checkout and all that it needs.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv="$root/.venv"

set_up_environment() (
  cd "$root" # where pyenv and uv read .python-version
  version=$(<.python-version)
  # Two first runs at once must not install over each other.
  exec 9<pyproject.toml
  flock 9
  wanted=$({ pwd; cat .python-version pyproject.toml constraints.txt; } | sha256sum)
  if [[ -x $venv/bin/python && -f $venv/installed && $(<"$venv/installed") == "$wanted" ]]; then
    return
  fi

  echo "Setting up $venv. The first time, this takes a few minutes and 9 GB of disk."
  if ! "$venv/bin/python$version" -m pip --version &>/dev/null; then
    if "python$version" -c 'import ensurepip' &>/dev/null; then
      "python$version" -m venv --clear "$venv"
    elif command -v uv >/dev/null; then
      uv venv --seed --clear --python "$version" "$venv"
    else
      echo "crosslab needs Python $version with its venv module, or uv, which can fetch it." \
        "Install either and run this again."
      exit 2
    fi
  fi
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check uv
  "$venv/bin/python" -m uv pip install --quiet --python "$venv/bin/python" --compile-bytecode \
    --constraint constraints.txt --reinstall-package crosslab --editable '.[all,dev]'
  echo "$wanted" >"$venv/installed"
)

set_up_environment >&2
