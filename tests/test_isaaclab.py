"""What is particular to Isaac Lab. With `--isaaclab`, each test that takes `engine` runs on it too."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import psutil
import pytest

from crosslab.conformance import Rig, contacts
from crosslab.env.factory import make, make_task
from crosslab.errors import EngineError
from crosslab.sim import registry
from crosslab.sim.physics import Physics
from crosslab.sim.simulation import Simulation
from crosslab_adapters import isaaclab
from crosslab_adapters.isaaclab import blueprint, environment, install

needs_it = pytest.mark.isaaclab
without_nvidia = pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has one")
TINY = "--steps 96 --set ppo.num_envs=6 time_limit=0.2 ppo.rollout_steps=8"


@pytest.fixture
def missing(monkeypatch, tmp_path):
    monkeypatch.setenv(environment.VARIABLE, str(tmp_path / "nothing"))


@pytest.fixture
def physx_translation(monkeypatch):
    """It only writes text, so it needs no licence."""
    monkeypatch.setattr(environment, "require_nvidia", lambda _: None)
    return isaaclab.OVPHYSX.translate


def labs():
    found = psutil.Process().children(recursive=True)
    return [each for each in found if "lab_worker.main" in each.cmdline()]


def test_when_missing_it_gets_its_install_command(crosslab, missing):
    status, _, err = crosslab("train --task reach --engine isaaclab-ovphysx")
    assert status == 2 and err.endswith("crosslab_adapters.isaaclab.install --omniverse ovphysx\n")
    assert "isaaclab" not in registry.installed_engines()


def test_a_python_without_it_does_not_count(monkeypatch):
    monkeypatch.setenv(environment.VARIABLE, sys.executable)
    assert registry.installed_version("isaaclab") is None


@without_nvidia
@pytest.mark.parametrize("adapter", [isaaclab.OVPHYSX, isaaclab.ISAAC_SIM])
def test_omniverse_is_neither_installed_nor_run_without_an_nvidia_processor(
    adapter, tmp_path, capsys
):
    assert install.main(["--folder", str(tmp_path), "--omniverse", adapter.backend]) == 2
    assert environment.LICENCE in capsys.readouterr().err and not any(tmp_path.iterdir())
    with pytest.raises(ValueError, match="licensed only for machines with an NVIDIA"):
        adapter.translate(make_task("reach").scene(), Physics(), "cpu")


def test_the_installer_leaves_a_folder_of_other_things_alone(tmp_path, capsys):
    (tmp_path / "thesis.tex").touch()
    assert install.main(["--folder", str(tmp_path)]) == 2
    assert "holds something else" in capsys.readouterr().err and len([*tmp_path.iterdir()]) == 1


@pytest.mark.parametrize("task", ["reach", "push", "grasp", "insertion", "kangaroo"])
def test_each_task_translates_for_physx_with_all_its_probes(task, physx_translation):
    scene = make_task(task).scene()
    sensors = physx_translation(scene, Physics(), "cuda").blueprint.sensors
    assert all(each["rows"] == [each["link"]] for each in sensors)
    probed = sorted(each["wrench_probe"] for each in sensors if each["wrench_probe"] >= 0)
    assert probed == list(range(len(scene.wrench_probes)))
    for probe in range(len(scene.touch_probes)):
        assert any(any(each["touch_probes"][probe][0]) for each in sensors)


def test_physx_lists_the_friction_of_its_solver(physx_translation):
    scene = make_task("push").scene()
    for solver in "pgs", "tgs":
        found = physx_translation(scene, Physics(rigid_solver=solver), "cuda").approximations
        assert any("too little" in text for text in found) == (solver == "pgs")


@needs_it
def test_physx_sensors_and_slabs_give_known_forces_on_newton(physx_translation, monkeypatch):
    def translate(*arguments):
        soft, rigid = blueprint.translate("newton", *arguments), physx_translation(*arguments)
        solver = soft.blueprint.solver
        mixed = replace(rigid.blueprint, backend="newton", solver=solver, friction=None)
        return replace(soft, blueprint=mixed)

    monkeypatch.setattr(
        registry, "adapter", lambda _: replace(isaaclab.NEWTON, translate=translate)
    )
    # MuJoCo Warp's collider makes a box hop on a slab of 100 m.
    monkeypatch.setattr(blueprint, "_SLAB_HALF_SIZE", np.array([2, 2, 0.1]))
    rig = Rig("isaaclab")
    rig.require(contacts.contact_forces)
    rig.require(contacts.inertia_by_world)
    contacts.four_worlds(rig).close()


@needs_it
def test_its_process_sees_nothing_of_this_environment_and_its_death_is_named():
    before = labs()
    with Simulation(make_task("reach").scene(), "isaaclab", 2) as sim:
        sim.step([0] * 7)
        (lab,) = set(labs()) - set(before)
        assert not [each for each in lab.memory_maps() if each.path.startswith(f"{sys.prefix}/")]
        lab.kill()
        with pytest.raises(EngineError, match=r"Isaac Lab \(pid \d+\) died: SIGKILL"):
            sim.step([0] * 7)


@needs_it
def test_doctor_finds_it_and_leaves_no_process(crosslab, monkeypatch):
    before = labs()
    monkeypatch.setattr("crosslab.plugins.names", lambda _: ["isaaclab"])
    (found,) = json.loads(crosslab("doctor --json")[1])["engines"]
    assert found["status"] == "ok" and found["version"].startswith("3.0.")
    assert labs() == before


@needs_it
def test_it_trains_beside_another_engine_and_is_a_column_of_a_matrix(crosslab):
    words = f"matrix --task reach --engines isaaclab,mujoco --conditions mixed+dr --seeds 1 {TINY}"
    status, out, err = crosslab(f"{words} --split dev --episodes 2 --json")
    assert status == 0, err
    assert sorted(cell["engine"] for cell in json.loads(out)) == ["isaaclab", "mujoco"]


@needs_it
def test_a_policy_from_newton_does_the_same_there(crosslab):
    assert crosslab("train --task insertion --engine newton --no-eval --out run")[0] == 0
    status, out, _ = crosslab("eval run --engines newton,isaaclab --split dev --episodes 50 --json")
    ours, theirs = json.loads(out)
    assert status == 0 and theirs["shares_solver_with"] == ["newton"]
    assert ours["success"] >= 0.9 and abs(theirs["success"] - ours["success"]) <= 0.04


STANDING = """
import json, sys, torch
from isaaclab.actuators import ImplicitActuatorCfg
from isaaclab.assets import ArticulationCfg, AssetBaseCfg
from isaaclab.scene import InteractiveScene, InteractiveSceneCfg
from isaaclab.sim import SimulationCfg, SimulationContext, UsdFileCfg
from isaaclab_newton.physics import MJWarpSolverCfg, NewtonCfg

pose, targets = map(json.loads, sys.argv[1:])
physics = NewtonCfg(solver_cfg=MJWarpSolverCfg(integrator="implicitfast", nconmax=64))
sim = SimulationContext(SimulationCfg(device="cpu", dt=0.002, physics=physics, save_logs_to_file=False))
config = InteractiveSceneCfg(num_envs=2, env_spacing=3.0)
config.file = AssetBaseCfg(prim_path="{ENV_REGEX_NS}/Scene", spawn=UsdFileCfg(usd_path="kangaroo.usda"))
config.robot = ArticulationCfg(
    prim_path="{ENV_REGEX_NS}/Scene/base_link",
    actuators={"all": ImplicitActuatorCfg(joint_names_expr=[".*"], stiffness=None, damping=None)},
    init_state=ArticulationCfg.InitialStateCfg(joint_pos={k: v[0] for k, v in pose.items() if len(v) == 1}),
)
scene = InteractiveScene(config)
sim.reset()
robot = scene["robot"]
(x, y, z, w, *turn), = (each for each in pose.values() if len(each) == 7)
root = torch.tensor([[x, y, z, *turn, w]] * 2)
root[:, :3] += scene.env_origins
robot.write_root_pose_to_sim_index(root_pose=root)
robot.write_joint_position_to_sim_index(position=robot.data.default_joint_pos.torch)
held = torch.tensor([[targets.get(name, 0.0) for name in robot.joint_names]] * 2)
robot.actuators.target_command.set_position_index(value=held)
for _ in range(150):
    scene.write_data_to_sim()
    sim.step(render=False)
    scene.update(0.002)
print(robot.data.root_pos_w.torch[:, 2].tolist())
"""


@needs_it
def test_the_exported_kangaroo_settles_in_a_users_own_script_as_in_mujoco(crosslab):
    with make("kangaroo", "mujoco", 1) as env:
        env.reset()
        data = mujoco.MjData(model := env.sim.model)
        data.qpos = env.sim.qpos[0]
    pose = {model.joint(j).name: data.joint(j).qpos.tolist() for j in range(model.njnt)}
    driven = [model.joint(j).name for j in model.actuator_trnid[:, 0]]
    data.ctrl = [pose[name][0] for name in driven]
    targets = dict(zip(driven, data.ctrl.tolist(), strict=True))
    mujoco.mj_step(model, data, 150)

    assert crosslab("usd kangaroo")[0] == 0
    command = [environment.python(), "-I", "-c", STANDING, json.dumps(pose), json.dumps(targets)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    heights = json.loads(done.stdout.splitlines()[-1])
    assert heights == pytest.approx([data.qpos[2]] * 2, abs=1e-3)
