"""Describes crosslab's tasks to the peers, and runs each peer in an environment of its own."""

import json
import subprocess
import sys
from dataclasses import asdict
from math import cos, radians
from pathlib import Path
from typing import Any

import mujoco

import crosslab
from crosslab.bench.workload import ACTION_NOISE
from crosslab_tasks.kangaroo.joints import ACTUATED, DEFAULT_POSE
from crosslab_tasks.kangaroo.robot import BASE
from crosslab_tasks.panda.socket import SOCKET_POSITION

REQUIREMENTS = {
    "unilab_physics": ["mjbatch-uni==0.3.4"],
    "mjlab_velocity": ["mjlab==1.6.2"],
    "sb3_insertion": ["stable-baselines3==2.9.2", "mujoco~=4.1.0"],
}
_ENVIRONMENTS = Path.home() / ".cache" / "crosslab" / "peers"


def run_peer(name: str, job: dict[str, Any]) -> float:
    """Return its steps per second."""
    uv, python = [sys.executable, "-m", "uv", "--quiet"], _ENVIRONMENTS / name / "bin" / "python"
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, python.parents[1]], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, *REQUIREMENTS[name]], check=True)
    script = Path(__file__).with_name("peers") / f"{name}.py"
    printed = subprocess.check_output([python, script], input=json.dumps(job), text=True)
    return float(printed.splitlines()[-1])


def kangaroo_job(profile: str) -> dict[str, Any]:
    """The robot as its vendor has it, five sensors included. `audit` gives it the vendor's feet."""
    with crosslab.make("kangaroo", num_envs=1, overrides={"physics.profile": profile}) as env:
        spec, model, config = env.scene.variants[0].copy(), env.scene.model, env.config
        start = env.sim.qpos[0].tolist()
        scales = env.task.action_description()["action_scale"]
    kinds, site = mujoco.mjtSensor, {"objtype": mujoco.mjtObj.mjOBJ_SITE, "objname": "imu"}
    spec.add_sensor(name="imu_ang_vel", type=kinds.mjSENS_GYRO, **site)
    spec.add_sensor(name="imu_lin_vel", type=kinds.mjSENS_VELOCIMETER, **site)
    spec.add_sensor(name="imu_lin_acc", type=kinds.mjSENS_ACCELEROMETER, **site)
    spec.add_sensor(name="imu_quat", type=kinds.mjSENS_FRAMEQUAT, **site)
    base = {"objtype": mujoco.mjtObj.mjOBJ_BODY, "objname": BASE}
    spec.add_sensor(name="root_angmom", type=kinds.mjSENS_SUBTREEANGMOM, **base)
    return {
        "xml": spec.to_xml().replace(' input="pos"', ""),  # which only MuJoCo 4.1 reads
        "start": [0, 0, start[2], 1, 0, 0, 0, *start[7:]],
        "joints": [model.joint(at).name for at in range(1, model.njnt)],
        "actuators": [model.actuator(at).name for at in range(model.nu)],
        "targets": [DEFAULT_POSE[at] for at in ACTUATED],
        "scales": scales,
        "noise": ACTION_NOISE,
        "least_upright": cos(radians(config.max_tilt_deg)),
        "timestep": model.opt.timestep,
        "substeps": round(config.control_period / model.opt.timestep),
    }


def insertion_job() -> dict[str, Any]:
    with crosslab.make("insertion", num_envs=64, workers=1) as env:
        config, ppo = env.config, env.config.ppo
        return {
            "xml": env.scene.variants[0].to_xml(),
            "starts": env.sim.qpos.tolist(),
            "socket": SOCKET_POSITION,
            "controller": asdict(config.controller),
            "substeps": round(config.control_period / env.scene.model.opt.timestep),
            "batch": ppo.steps_per_iteration,
            **{name: getattr(ppo, name) for name in ("steps", "minibatches", "epochs", "hidden")},
            "initial_noise": ppo.initial_noise,
        }
