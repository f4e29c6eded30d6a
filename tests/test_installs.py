"""The package as users get it, in new environments outside the checkout. Run with `--slow`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT, UV = Path(__file__).parents[1], [sys.executable, "-m", "uv", "--quiet"]
ENGINES = {"": [], "all": ["genesis", "newton", "physx"]}
ENGINES |= {extra: [extra] for extra in ENGINES["all"]}


@pytest.fixture(scope="module", params=["wheel", "git"])
def url(request, tmp_path_factory):
    """Of the working tree, less what git ignores."""
    copy = tmp_path_factory.mktemp("sources") / "crosslab"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".venv", ".git", "runs", ".*_cache"))
    if request.param == "wheel":
        subprocess.run([*UV, "build", "--wheel"], cwd=copy, check=True)
        return next(copy.glob("dist/*.whl")).as_uri()
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in "init -q", "add -A", "commit -qm all":
        subprocess.run([*git, *words.split()], cwd=copy, check=True)
    return f"git+{copy.as_uri()}"


@pytest.mark.parametrize("extra", ENGINES, ids=lambda extra: extra or "base")
def test_an_install_trains_and_holds_only_its_own_engines(url, extra, tmp_path):
    environment, wanted = tmp_path / "environment", f"crosslab[{extra}] @ {url}"
    subprocess.run([*UV, "venv", "--python", sys.executable, environment], check=True)
    subprocess.run(
        [*UV, "pip", "install", "--python", environment, wanted], check=True, cwd=tmp_path
    )

    def crosslab(words):
        command = [environment / "bin" / "crosslab", *words.split(), "--json"]
        clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=clean))

    installed = [each["name"] for each in crosslab("list")["engines"] if each["version"]]
    assert installed == sorted([*ENGINES[extra], "mujoco"])
    engines = ",".join(ENGINES[extra] or ["mujoco"])
    words = (
        f"train --task insertion --engines {engines} --num-envs 6 --steps 192 --out run --no-eval"
    )
    assert crosslab(f"{words} --set time_limit=0.2 clearances_mm=0.25")["steps"] == 192
    if not extra:  # which shows that the package's data came along
        assert crosslab("eval kangaroo --split regression")[0]["episodes"] == 9
        crosslab("eval run --split dev --episodes 2")
        assert crosslab("report run")[0]["episodes"] == 2
    shutil.rmtree(environment)
