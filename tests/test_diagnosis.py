"""Recording, effort, the exploit audit and open-loop divergence, against known answers."""

import json

import mujoco
import numpy as np
import pytest

import crosslab
from conftest import on_engines
from crosslab.cli.main import main
from crosslab.env.factory import make_task
from crosslab.env.layouts import frozen_layouts
from crosslab.env.rollout import evaluation_env, scripted_policy
from crosslab.learn import files
from crosslab.sim.physics import Physics
from crosslab.study.diagnosis.audit import audit
from crosslab.study.diagnosis.divergence import Comparer
from crosslab.study.effort import squared_effort
from crosslab.study.evaluation import evaluate
from crosslab.study.recording import NUDGE, Recording, record, tape_policy

BALL_AND_WALL = """<mujoco><worldbody><geom name="wall" type="box" size=".005 .1 .1"/>
  <body name="ball"><freejoint/><geom name="ball" size=".002"/></body>
</worldbody></mujoco>"""
DRIVES = """<mujoco><worldbody><body><joint name="a"/><geom size=".1" pos=".2 0 0"/>
  <body><joint name="b" type="slide"/><geom size=".1"/>
  <body><joint name="c" axis="1 0 0"/><geom size=".1"/></body></body></body></worldbody>
  <actuator><motor joint="a" gear="3" ctrlrange="-2 2"/>
  <position joint="b" kp="10" kv="2" gear="2" forcerange="-20 20"/><motor joint="c"/></actuator>
</mujoco>"""
SLIDING_BOX = """<mujoco><option timestep=".001" cone="elliptic"/><worldbody>
  <geom type="plane" size="9 9 1" friction="1"/>
  <body pos="0 0 .01"><freejoint/><geom type="box" size=".1 .1 .01" friction="1"/></body>
</worldbody></mujoco>"""


def ball_moving(*xs, y=0.0, force=0.0):
    count = len(xs)
    qpos = np.array([[[x, y, 0, 1, 0, 0, 0]] for x in xs], float)
    rows = [{"steps": count - 1, "peak_force": 0, "peak_force_10ms": 0}]
    forces = np.zeros((count, 1, 1, 3))
    forces[2:, ..., 0] = force
    return Recording(rows, 0.02, None, qpos, np.zeros((count, 1, 0, 7)), None, None, None, forces)


@pytest.mark.parametrize(
    ("recording", "depth_mm", "tunnels"),
    [
        (ball_moving(-0.05, -0.02, -0.006), 1.0, False),
        (ball_moving(-0.05, -0.02, 0.02), 0.0, True),  # no sample is inside the wall
        (ball_moving(-0.05, -0.02, 0.02, y=0.11), 0.0, False),
        (ball_moving(-0.05, -0.001, np.nan), 6.0, True),
    ],
)
def test_the_audit_measures_overlap_and_finds_tunnelling(recording, depth_mm, tunnels):
    found = audit(recording, [mujoco.MjModel.from_xml_string(BALL_AND_WALL)])
    assert found["max_penetration_mm"] == pytest.approx(depth_mm, abs=1e-3)
    assert found["tunnelled"] == [0] * tunnels
    assert set(found["deepest_pair"]) == ({"wall", "ball"} if depth_mm else set())


def test_divergence_names_the_time_and_the_first_quantity():
    comparer = Comparer(mujoco.MjModel.from_xml_string(BALL_AND_WALL), ("ball",), 0.02)

    def compare(replay):
        return comparer.compare(*map(comparer.motions, (ball_moving(0, 0, 0, 0, 0), replay)))

    drifting = compare(ball_moving(0, 0, 0, 0.002, 0.006))
    assert drifting["time_to_diverge"] == pytest.approx(0.08)
    assert drifting["first_to_part"] == {"name": "position of ball", "episodes": 1, "time": 0.06}
    pressed = compare(ball_moving(0, 0, 0, 0.002, 0.004, force=1))
    assert pressed["diverged"] == 0 and pressed["first_to_part"]["name"] == "contact force on ball"
    assert compare(ball_moving(0, 0, np.nan))["diverging_body"] == "numerical failure"
    assert compare(ball_moving(0, 0, 0))["first_to_part"] is None


def test_effort_is_that_of_mujocos_own_actuator_forces():
    model, random = mujoco.MjModel.from_xml_string(DRIVES), np.random.default_rng(0)
    data = mujoco.MjData(model)
    for qpos, qvel, ctrl in random.normal(size=(20, 3, 3)) * 1.5:
        data.qpos, data.qvel, data.ctrl = qpos, qvel, ctrl
        mujoco.mj_forward(model, data)
        expected = np.mean((data.actuator_force[:2] / [2, 20]) ** 2)  # the third has no limit
        assert squared_effort(model, qpos, qvel, ctrl) == pytest.approx(expected)


@on_engines("mujoco", "physx")
def test_a_tenth_of_the_friction_slides_a_box_as_theory_says(engine):
    spec = mujoco.MjSpec.from_string(SLIDING_BOX)
    with crosslab.Simulation(spec, engine, period=0.6, physics=Physics(friction_scale=0.1)) as sim:
        sim.set_state(sim.model.qpos0, [0.5, 0, 0, 0, 0, 0])
        sim.step()
        assert float(sim.qpos[0, 0]) == pytest.approx(0.5**2 / (2 * 0.1 * 9.81), rel=0.03)


def test_a_recording_ends_in_the_final_state_and_its_actions_reproduce_it():
    task = make_task("insertion")
    layouts = frozen_layouts(task, "dev", 3)
    with evaluation_env(task, "mujoco", layouts) as env:
        first = record(env, layouts, scripted_policy(env))
        again = record(env, layouts, tape_policy(first.actions, first.steps, env.device))
        nudged = record(env, layouts, scripted_policy(env), NUDGE)
    depths = 0.17 - first.hand[first.steps, range(3), 2]
    assert (depths > 0.02).all() and again.rows == first.rows
    assert nudged.qpos[0] - first.qpos[0] == pytest.approx(np.full((3, 7), NUDGE), abs=2e-7)


def test_paths_are_compared_with_those_at_home_and_have_a_floor(short_run):
    def rows(engine):
        cell = evaluate(short_run, engine, "dev", 6, noise_floor=True)
        return files.read_json(short_run.results_folder / cell["file"])["episodes"]

    home, away = rows("mujoco"), rows("physx")
    assert {row[key] for row in home for key in ("path_deviation_mm", "repeat_deviation_mm")} == {0}
    assert all(row["window_effort"] == row["home_window_effort"] == row["effort"] for row in home)
    floor = np.median([row["nudged_deviation_mm"] for row in home])
    assert 0 < 5 * floor < np.median([row["path_deviation_mm"] for row in away]) < 2


def test_diagnose_finds_rigid_contact_and_nothing_in_an_engine_against_itself(short_run, capfd):
    words = ["diagnose", str(short_run.folder), "--engines", "PhysX", "--episodes", "6"]
    assert main([*words, "--json"]) == 0
    found = json.loads(capfd.readouterr().out)
    pairs = {(pair["source"], pair["target"]): pair for pair in found["pairs"]}
    assert pairs["mujoco", "mujoco"]["diverged"] == 0
    assert pairs["mujoco", "mujoco"]["largest_distance_mm"] < 0.05
    assert pairs["mujoco", "physx"]["first_to_part"]["name"] == "contact force on hand"
    soft, rigid = found["engines"]
    assert soft["scripted_success"] == rigid["scripted_success"] == 1
    assert soft["max_penetration_mm"] > 2 * rigid["max_penetration_mm"]
    assert soft["tunnelled"] == rigid["tunnelled"] == [] and soft["likeness"] is None


def test_diagnose_says_so_if_a_policy_fails_at_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = crosslab.diagnose(lambda obs: obs.new_zeros(len(obs), 7), "reach", "mujoco", episodes=2)
    at_home, scripted = found["findings"]
    assert "only 0% at home" in at_home and "timeout, in 2 of 2" in at_home
    assert "scripted controller scores 100%" in scripted
