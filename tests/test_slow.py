"""Installs, kill loops and full trainings. Run with `./scripts/test.sh --slow`."""

import json
import shutil
import subprocess
from itertools import combinations
from pathlib import Path

import pytest

from crosslab.env.factory import for_evaluation, make_task
from crosslab.env.layouts import frozen_layouts
from crosslab.env.rollout import evaluation_env, play_episodes, scripted_policy
from crosslab.learn.run import Run
from crosslab.learn.training import train
from crosslab.sim.registry import installed_engines
from crosslab.study.evaluation import evaluate

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("task", "target"), [("insertion", 0.90), ("reach", 0.95), ("push", 0.8), ("grasp", 0.8)]
)
def test_default_training_reaches_its_target(engine, task, target, tmp_path):
    run = train(task, engine, out=tmp_path).run
    assert evaluate(run, engine, "dev")["success"] >= target


@pytest.mark.parametrize("engines", list(combinations(installed_engines(), 3)), ids="+".join)
def test_each_leave_one_out_run_learns_insertion(engines, tmp_path):
    run = train("insertion", engines, out=tmp_path).run
    assert min(evaluate(run, engine, "dev")["success"] for engine in engines) >= 0.9


@pytest.mark.parametrize("name", ["push", "grasp"])
def test_the_scripted_controller_solves_the_dev_starts(name, engine):
    task = for_evaluation(make_task(name))
    layouts = frozen_layouts(task, "dev")
    with evaluation_env(task, engine, layouts) as env:
        assert (
            sum(row["success"] for row in play_episodes(env, layouts, scripted_policy(env))) >= 190
        )


def test_a_fresh_copy_sets_itself_up_and_trains(tmp_path):
    copy = tmp_path / "my copy"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".venv", ".git", "runs", ".*_cache"))
    words = "--engine physx --task insertion --steps 1024 --json"
    out = subprocess.check_output([copy / "scripts/train.sh", *words.split()], cwd=tmp_path)
    shutil.rmtree(copy)
    result = json.loads(out)
    assert [cell["engine"] for cell in result["cells"]] == ["physx", "genesis", "mujoco", "newton"]
    assert Run.open(tmp_path / result["run"]).best().steps == 1024
