"""`Simulation` as a user meets it: files, bad input, refusals and worker processes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from conftest import on_engines
from crosslab import Simulation, UserError, make
from crosslab.errors import EngineError
from crosslab.sim.controllers import JointPD
from crosslab.sim.physics import Physics
from crosslab.sim.scene import Scene
from scenes import G, advance, box_on_floor, rotor, simulate

PENDULUM = """<mujoco>
  <worldbody><body><joint axis="0 1 0"/><geom size=".01" pos="1 0 0"/></body></worldbody>
</mujoco>"""
URDF = """<robot name="pendulum"><link name="base"/>
  <link name="bob"><inertial><origin xyz="1 0 0"/><mass value="1"/>
    <inertia ixx="1e-5" iyy="1e-5" izz="1e-5" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <joint name="j" type="continuous"><parent link="base"/><child link="bob"/><axis xyz="0 1 0"/></joint>
</robot>"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.xml", PENDULUM),
        ("modèle à moi.xml", "\ufeff" + PENDULUM.replace("\n", "\r\n")),
        ("robot.urdf", URDF),
    ],
)
def test_a_model_file_runs(engine, tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    sim = Simulation(tmp_path / name, engine)
    sim.step()
    assert sim.qvel[0, 0] == pytest.approx(G * 0.002, rel=1e-3)


def test_a_missing_or_broken_file_gets_one_line(tmp_path):
    with pytest.raises(UserError, match="no model file"):
        Simulation(tmp_path / "absent.xml")
    (tmp_path / "robot.txt").write_text(PENDULUM)
    with pytest.raises(UserError, match=r"end in \.xml or \.urdf"):
        Simulation(tmp_path / "robot.txt")
    (tmp_path / "broken.xml").write_text(PENDULUM.replace("axis", "axle"))
    with pytest.raises(UserError, match=r"^cannot read .*broken.xml: [^\n]*axle[^\n]*$"):
        Simulation(tmp_path / "broken.xml")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "mujoko"}, "did you mean 'mujoco'"),
        ({"num_worlds": 0}, "num_worlds must be"),
        ({"workers": -1}, "workers must be"),
        ({"device": "gpu"}, "unknown device"),
        ({"device": "cuda:99"}, "no device cuda:99"),
        ({"period": 0.0025}, "not a whole number"),
        ({"physics": Physics(contact_time_constant=0.001)}, "at least two timesteps"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(UserError, match=message):
        Simulation(rotor(), **options)


def test_bad_arrays_are_named_and_change_nothing():
    sim = simulate(rotor(), "mujoco", 2)
    with pytest.raises(UserError, match=r"ctrl must have shape \(2, 1\), not \(3,\)"):
        sim.step([1, 2, 3])
    with pytest.raises(UserError, match="qvel must have shape"):
        sim.set_state([1.0], [1.0, 2.0, 3.0])
    with pytest.raises(UserError, match="not world numbers"):
        sim.set_state([1.0], mask=[0, 1])
    with pytest.raises(UserError, match="joint_friction must not be negative"):
        sim.set_parameters(joint_friction=[-1.0])
    assert not sim.qpos.any()


def test_variants_may_not_move_bodies():
    with pytest.raises(UserError, match="geometry only, not in jnt_pos"):
        Simulation(Scene(rotor().variants + rotor('pos="1 0 0"').variants))


def children(pid):
    return {int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()}


@on_engines("mujoco", "physx")
def test_the_worker_count_does_not_change_results(engine):
    results = []
    for workers in 1, 3:
        with simulate(box_on_floor(), engine, 7, workers=workers) as sim:
            sim.set_state([0, 0, 0.1, 1, 0, 0, 0], torch.arange(42.0).reshape(7, 6).sin())
            advance(sim, 0.2)
            sim.set_state([0, 0, 0.03, 1, 0, 0, 0], mask=torch.arange(7) % 3 == 0)
            advance(sim, 0.1)
            results.append(torch.cat([sim.qpos, sim.peak_wrench("box").flatten(1)], -1))
    assert torch.equal(*results)


def test_restarting_one_world_changes_no_bit_of_another(engine):
    """Walking is chaotic, so that one bit would make a score depend on who shares a worker."""
    with make("kangaroo", engine, num_envs=2, workers=1) as env:
        ends = []
        for restart in False, True:
            env.reset(seed=0)
            start = env.sim.qpos.clone()
            for _ in range(10):
                env.step(torch.full((env.num_actions,), 0.3))
                env.sim.set_state(start, mask=torch.tensor([restart, False]))
            ends.append(env.sim.qpos.clone())
    assert torch.equal(ends[0][1], ends[1][1]) and not torch.equal(ends[0][0], ends[1][0])


def test_a_dead_worker_is_named_and_the_rest_are_stopped():
    before = children(os.getpid())
    sim = simulate(rotor(), "mujoco", 4, workers=2)
    victim = max(children(os.getpid()) - before)
    os.kill(victim, signal.SIGKILL)
    with pytest.raises(EngineError, match=rf"mujoco worker .* \(pid {victim}\) died: SIGKILL"):
        sim.step([0.0])
    assert children(os.getpid()) <= before
    with pytest.raises(EngineError, match="have stopped"):
        sim.step([0.0])


def test_a_mistake_found_in_a_worker_reaches_the_user():
    with pytest.raises(UserError, match="each of 1 motors"):
        simulate(rotor(), "mujoco", 2, workers=2, controller=JointPD((1, 1), (1, 1)))


@on_engines("mujoco", "physx")
def test_workers_need_no_main_guard_print_nothing_and_end_with_their_parent(tmp_path, engine):
    (tmp_path / "model.xml").write_text(PENDULUM)
    (tmp_path / "script.py").write_text(
        "import crosslab\n"
        f"sim = crosslab.Simulation('model.xml', {engine!r}, 2, workers=2)\n"
        "sim.step(); print('ready', flush=True); input()\n"
    )
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "script.py"], cwd=tmp_path, text=True, **pipes
    ) as parent:
        assert parent.stdout.readline() == "ready\n"
        assert len(children(parent.pid)) == 2
        parent.kill()
        # The workers hold the pipe too, so it only ends once they have gone.
        out, err = parent.communicate(timeout=60)
    assert out == "" and all("ompil" in line for line in err.splitlines())


def test_a_first_start_says_that_it_compiles_and_a_second_says_nothing(tmp_path):
    (tmp_path / "model.xml").write_text(PENDULUM)
    command = [sys.executable, "-c", "import crosslab; crosslab.Simulation('model.xml')"]
    options = {"cwd": tmp_path, "env": os.environ | {"WARP_CACHE_PATH": "cache"}, "text": True}
    first, second = (
        subprocess.check_output(command, stderr=subprocess.STDOUT, **options) for _ in range(2)
    )
    assert first.startswith("Compiling kernels for mujoco") and second == ""
