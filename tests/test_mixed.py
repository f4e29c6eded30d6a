"""Several engines in one simulation, env and training."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import crosslab
from crosslab import UserError
from crosslab.cli.main import main
from crosslab.learn import files
from crosslab.learn.run import Run
from crosslab.learn.training import resume
from crosslab.sim import registry, simulation
from crosslab.sim.shares import share_out
from crosslab.study.evaluation import evaluate
from scenes import box_on_floor
from test_training import TINY, Killed, assert_same_training, logged, train_tiny

BOTH = ["mujoco", "physx"]


@pytest.mark.parametrize("workers", [None, 1])
@pytest.mark.parametrize("task", ["insertion", "push", "kangaroo"])
def test_each_world_behaves_as_in_its_own_engine_alone(task, workers):
    def history(engine, workers):
        with crosslab.make(task, engine, 5, seed=2, workers=workers) as env:
            down = torch.full((env.num_actions,), -0.4)
            return torch.stack(
                [env.observe()["policy"], *(env.step(down)[0]["policy"] for _ in range(6))]
            )

    mixed, soft, rigid = history(BOTH, workers), history("mujoco", 1), history("physx", 1)
    assert torch.equal(mixed[:, :2], soft[:, :2]) and torch.equal(mixed[:, 2:], rigid[:, 2:])
    assert torch.equal(soft[0], rigid[0]) and not torch.equal(soft, rigid)


def test_worlds_and_workers_are_shared_out(monkeypatch):
    def shared(engines, worlds, device="cpu", workers=None):
        shares = share_out(engines, worlds, torch.device(device), workers)
        return [(len(each.worlds), each.device.type, each.workers) for each in shares]

    monkeypatch.setattr("crosslab.sim.workers.usable_cores", lambda: 4)
    three = ["mujoco", "newton", "genesis"]
    assert shared(three, 32) == [(10, "cpu", 1), (11, "cpu", 1), (11, "cpu", 1)]
    assert shared(three, 300, workers=7) == [(100, "cpu", 2), (100, "cpu", 2), (100, "cpu", 3)]
    assert shared(three, 300, workers=2) == [(100, "cpu", 1)] * 3
    assert shared(three, 300, workers=1) == [(100, "cpu", 0)] * 3
    assert shared(three, 300, "cuda") == [(100, "cpu", 4), (100, "cuda", 0), (100, "cuda", 0)]


def test_only_the_cpus_rows_are_copied_over_another_devices_block(monkeypatch):
    """Torch takes `cpu:0` for a device of its own, which stands in for a GPU's memory."""

    def dropped(sim):
        qpos = np.tile(sim.model.qpos0, (4, 1))
        qpos[:, 2] += [0.1, 0.2, 0.3, 0.4]
        sim.set_state(qpos)
        for _ in range(5):
            sim.step()
        return sim.qpos

    expected = dropped(crosslab.Simulation(box_on_floor(), BOTH, 4, workers=1))
    other = torch.device("cpu", 0)

    def elsewhere(engines, worlds, device, workers):
        on_host, second = share_out(engines, worlds, device, workers)
        return [on_host, type(second)(second.engine, second.worlds, other, 0)]

    runner, build = simulation.Runner, crosslab.sim.runner.build_steppers
    monkeypatch.setattr(simulation, "share_out", elsewhere)
    monkeypatch.setattr(simulation, "Runner", lambda plans, size, _: runner(plans, size, other))
    monkeypatch.setattr(
        "crosslab.sim.runner.build_steppers", lambda plan, at, _: build(plan, at, "cpu")
    )
    with crosslab.Simulation(box_on_floor(), BOTH, 4) as sim:
        assert sim._runner._block.data_ptr() != sim._runner._host.data_ptr()
        assert torch.equal(dropped(sim), expected)


def test_mistakes_in_a_list_of_engines():
    for engines, count, message in [
        (["mujoco", "MuJoCo"], 4, "several different ones"),
        ([], 4, "name one engine"),
        (["mujoco", "fizzx"], 4, "did you mean 'physx'"),
        (BOTH, 1, "2 engines need at least as many worlds"),
    ]:
        with pytest.raises(UserError, match=message):
            crosslab.make("reach", engines, count)
    with pytest.raises(UserError, match="has `paths`"):
        _ = crosslab.make("reach", BOTH, 2, workers=1).sim.path


def test_a_mixed_training_logs_each_engine_and_resumes_exactly(tmp_path):
    def kill(status):
        if status.steps == 5 * 64:
            raise Killed

    with pytest.raises(Killed):
        train_tiny(tmp_path / "killed", BOTH, watch=kill)
    whole = train_tiny(tmp_path / "whole", BOTH, workers=None)
    assert_same_training(resume(tmp_path / "killed", workers=1).run, whole)
    assert max(logged(whole, "loss/value")) == TINY["ppo.steps"]  # the budget is the total
    for name in "reward/total", "validation/success":
        each = [list(logged(whole, f"{engine}/{name}").values()) for engine in BOTH]
        assert list(logged(whole, name).values()) == pytest.approx(np.mean(each, 0), abs=1e-6)
    assert all(logged(whole, f"{engine}/episode/success") for engine in BOTH)


def test_validation_plays_the_same_starts_in_each_training_engine_and_no_other(short_run):
    from crosslab.learn.validation import Validator

    with crosslab.make("insertion", BOTH, 2, workers=1) as env:
        scores = Validator(env, workers=1).score(short_run.best().policy(env))
    alone = {
        f"{e}/validation/success": evaluate(short_run, e, "validation")["success"] for e in BOTH
    }
    assert scores == alone | {"validation/success": pytest.approx(np.mean(list(alone.values())))}
    assert len(set(alone.values())) == 2


def test_the_table_marks_engines_that_were_held_out(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "installed_engines", lambda: ["mujoco", "newton", "physx"])
    words = "train --task reach --engines MuJoCo, physx --steps 32 --num-envs 4 --workers 1 --set"
    assert main([*words.split(), "time_limit=0.04", "ppo.rollout_steps=8"]) == 0
    out = capfd.readouterr().out
    assert "mujoco (trained)" in out and "physx (trained)" in out and "newton (held out)*" in out
    assert "newton has the same solver as mujoco" in out and "runs/reach-mujoco+physx-seed0" in out
    (result,) = tmp_path.glob("runs/*/results/newton-*")
    assert json.loads(result.read_text())["train_engines"] == BOTH


def test_a_dead_worker_is_named_and_the_run_stops_whole(tmp_path):
    words = "-m crosslab train --task reach --engines mujoco,physx --steps 99999999 --out run"
    tiny = "--num-envs 4 --set time_limit=0.1 ppo.rollout_steps=8 ppo.hidden=16"
    command = [sys.executable, *words.split(), *tiny.split()]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            validations = (line for line in process.stderr if "validation" in line)
            next(validations), next(validations)
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
            workers = sorted(map(int, children.split()))
            os.kill(workers[1], signal.SIGKILL)
            message = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 1 and "Traceback" not in message and "--resume run" in message
    assert f"the physx worker for worlds 2 to 3 (pid {workers[1]}) died: SIGKILL" in message
    assert len(workers) >= 4 and not any(Path(f"/proc/{pid}").exists() for pid in workers)
    assert files.read_checkpoint(Run.open(tmp_path / "run").last_checkpoint)["iteration"] >= 12
