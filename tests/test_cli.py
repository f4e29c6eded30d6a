import json
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from crosslab.learn.run import Run

TINY = "--num-envs 4 --set time_limit=0.1 ppo.rollout_steps=8 --set ppo.hidden=16"


@pytest.fixture
def without_physx(monkeypatch):
    from crosslab_adapters import physx

    monkeypatch.setattr(physx, "ADAPTER", replace(physx.ADAPTER, package="not-installed"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train --task insertoin --engine physx", "did you mean 'insertion'"),
        ("train --task reach --engine physics", "did you mean 'physx'"),
        ("train --task reach --engine mujoco --set tolerence=1", "did you mean 'tolerance'"),
        ("train --task reach --engine mujoco --set tolerance", "not KEY=VALUE"),
        ("train --task reach --engine mujoco --steps -5", "at least 1"),
        ("train --task reach --engine mujoco --steps 5 --set ppo.steps=6", "given twice"),
        ("train --task reach --engine mujoco --device cuda:99", "no device cuda:99"),
        ("train --task reach --engine mujoco --set physics.timestep=0.0003", "whole number"),
        ("train --task reach --engine mujoco --num-envs 999999999", "of memory"),
        ("train --task reach", "needs --engine"),
        ("bench --num-envs 1,024", "counts such as 1,64,1024"),
        ("bench --num-envs 999999999", "of memory"),
        ("train --task reach --engine mujoco --set ppo.rollout_steps=9999999999", "of memory"),
        ("train --task reach --engine mujoco --set ppo.hidden=999999,999999", "of memory"),
        ("train --task reach --engine mujoco --num-envs 9999 --workers 9999", "of memory"),
        ("train --task insertion --engine mujoco --set control_period=1e7", "of memory"),
        ("train --task reach --engine mujoco --seed 99999999999999999999", "seed must be below"),
        ("train --task nowhere.py:Mine --engine mujoco", "no task file at"),
        ("bench --parts step", "did you mean 'steps'"),
        ("bench --device cuda:99", "no device cuda:99"),
        ("train --resume nowhere", "not a run folder"),
        ("train --resume nowhere --seed 1", "leave out --seed"),
        ("eval nowhere", "not a run folder"),
        ("eval nowhere --engines mujoco,fizzx", "unknown engine 'fizzx'"),
        ("train --task kangaroo --engine mujoco --recipe quik", "did you mean 'quick'"),
        ("train --task reach --engine mujoco --recipe quick", "there are none"),
        ("train --task kangaroo --engine mujoco --set pushes.every=3,1", "lower bound comes first"),
        ("train --task kangaroo --engine mujoco --set pushes.linear=1", "too few values"),
        ("train --task kangaroo --engine mujoco --set commands.standing=0.6", "more than 1"),
        ("eval reach", "no reach policy is shipped"),
        ("export nowhere", "not a run folder"),
        ("play kangaroo --steer 1 0", "takes 3 values"),
        ("play kangaroo --steer 1 0 nan", "not a number"),
        ("play kangaroo --start 200", "below 200"),
        ("play kangaroo --video walk.gif", "must end in"),
        ("play kangaroo --seconds 2", "needs --video"),
        ("play kangaroo --port 70000", "at most 65535"),
        ("parity nowhere.xml", "no model file"),
        ("parity --engines newtn", "did you mean 'newton'"),
        ("parity --device cuda:99", "no device cuda:99"),
        ("parity robot.xml --seconds nan", "not a positive number"),
        ("list reech", "did you mean 'reach'"),
        ("trian", "'train'"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(crosslab, tmp_path, words, message):
    status, out, err = crosslab(words)
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("eval --set max_step_mm=0.5 --episodes 1", "max_step_mm was 1.0 and is now 0.5"),
        ("eval --set ppo.hidden=8 --episodes 1", "training setting"),
        ("eval --split dve", "did you mean 'dev'"),
        ("eval --episodes 201", "has 200 starts"),
        ("eval --profile fast", "'standard' or 'audit'"),
    ],
)
def test_a_mistake_in_eval_gets_one_line(crosslab, short_run, words, message):
    status, out, err = crosslab(words, short_run.folder)
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err


def test_an_engine_that_is_not_installed_gets_its_install_command(crosslab, without_physx):
    status, _, err = crosslab("train --task reach --engine physx")
    assert status == 2 and err.endswith("-m pip install 'sapien~=3.0.3'\n")
    assert "To install physx" in crosslab("list")[1]


def test_train_ends_with_each_engines_success_and_the_folder(crosslab, tmp_path):
    status, out, err = crosslab(f"train --task Reach --engine PhysX --steps 60 {TINY}")
    (folder,) = (tmp_path / "runs").iterdir()
    assert status == 0 and "64/64" in err
    assert "200 dev starts" in out and "physx (trained)" in out
    assert all(f"\n{engine} " in out for engine in ("genesis", "mujoco", "newton"))
    assert out.endswith(f"Run folder: runs/{folder.name}\n")


def test_eval_prints_only_json_when_asked(crosslab, short_run):
    words = "eval --json --engines MuJoCo, physx --split dev --episodes 4"
    status, out, _ = crosslab(words, short_run.folder)
    cells = json.loads(out)
    assert status == 0 and [cell["engine"] for cell in cells] == ["mujoco", "physx"]
    for cell in cells:
        assert cell["train_engines"] == ["mujoco"] and cell["episodes"] == 4
        assert 0 <= cell["interval"][0] <= cell["success"] <= cell["interval"][1] <= 1


def test_list_shows_settings_that_set_accepts(crosslab):
    from crosslab.env.factory import make_task

    listed = json.loads(crosslab("list --json")[1])
    assert {"insertion-v1", "reach-v1"} <= {task["contract"] for task in listed["tasks"]}
    for task in "insertion", "reach":
        shown = dict(line.split() for line in crosslab(f"list {task}")[1].splitlines()[2:])
        assert make_task(task, shown).config == make_task(task).config


def test_doctor_runs_each_engine(crosslab):
    status, out, _ = crosslab("doctor --json")
    engines = {each["name"]: each for each in json.loads(out)["engines"]}
    hidden = [engines.pop(name) for name in list(engines) if name.startswith("isaaclab")]
    assert {each["status"] for each in hidden} == {"not installed"}
    assert status == 0 and {each["status"] for each in engines.values()} == {"ok"}
    assert engines["newton"]["cuda"] == "never run on a GPU"


def test_doctor_reports_an_engine_that_cannot_load(crosslab, monkeypatch):
    from crosslab_adapters import physx

    monkeypatch.setattr("crosslab.plugins.names", lambda kind: ["physx"])
    monkeypatch.setattr(physx, "ADAPTER", replace(physx.ADAPTER, engine="absent_library:Engine"))
    status, out, _ = crosslab("doctor")
    assert status == 1 and "broken" in out and "absent_library" in out


def test_sigterm_saves_and_says_how_to_resume(tmp_path):
    words = f"-m crosslab train --task reach --engine mujoco --steps 99999999 {TINY} --out"
    command = [sys.executable, *words.split(), "my run"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stderr if "validation" in line)
            process.terminate()
            assert "crosslab train --resume 'my run'" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 128 + signal.SIGTERM
    assert Run.open(tmp_path / "my run").last_checkpoint.exists()
