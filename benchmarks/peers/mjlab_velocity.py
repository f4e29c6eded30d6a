"""mjlab's own flat velocity task, with the Kangaroo in the place of its humanoid."""

import json
import sys
import time
from typing import Any

import mujoco
import torch
from mjlab.actuator import XmlActuatorCfg
from mjlab.entity import EntityArticulationInfoCfg, EntityCfg
from mjlab.envs import ManagerBasedRlEnv
from mjlab.tasks.velocity.config.g1.env_cfgs import unitree_g1_flat_env_cfg

WARM_UP_STEPS, LEAST_STEPS = 10, 20


def kangaroo_config(job: dict[str, Any]) -> Any:
    def spec() -> mujoco.MjSpec:
        robot = mujoco.MjSpec.from_string(job["xml"])
        robot.delete(robot.geom("floor"))
        return robot

    config, start, torso = unitree_g1_flat_env_cfg(), job["start"], ("pelvis_2_link",)
    config.scene.num_envs = job["num_envs"]
    config.decimation, config.sim.mujoco.timestep = job["substeps"], job["timestep"]
    config.scene.entities["robot"] = EntityCfg(
        spec_fn=spec,
        init_state=EntityCfg.InitialStateCfg(
            pos=tuple(start[:3]), joint_pos=dict(zip(job["joints"], start[7:], strict=True))
        ),
        articulation=EntityArticulationInfoCfg(
            (XmlActuatorCfg(target_names_expr=tuple(job["actuators"])),), 0.9
        ),
    )
    config.actions["joint_pos"].scale = dict(zip(job["actuators"], job["scales"], strict=True))
    sensors = {sensor.name: sensor for sensor in config.scene.sensors}
    sensors["feet_ground_contact"].primary.pattern = r"^leg_(left|right)_foot_link$"
    own_contact = sensors["self_collision"]
    own_contact.primary.pattern = own_contact.secondary.pattern = "base_link"
    config.events["foot_friction"].params["asset_cfg"].geom_names = (".*_sole_.*",)
    config.events["base_com"].params["asset_cfg"].body_names = torso
    for name in "upright", "body_ang_vel":
        config.rewards[name].params["asset_cfg"].body_names = torso
    config.rewards["pose"].params |= {"std_walking": {".*": 0.2}, "std_running": {".*": 0.3}}
    config.viewer.body_name = torso[0]
    return config


def steps_per_second(job: dict[str, Any]) -> float:
    torch.set_num_threads(job["cores"])
    env = ManagerBasedRlEnv(kangaroo_config(job), job["device"])
    env.reset(seed=0)
    durations = list[float]()
    while len(durations) < WARM_UP_STEPS + LEAST_STEPS or sum(durations) < job["seconds"]:
        action = job["noise"] * torch.randn(env.num_envs, len(job["scales"]), device=job["device"])
        began = time.perf_counter()
        reward = env.step(action)[1]
        assert reward.isfinite().all()  # which also waits for a GPU
        durations.append(time.perf_counter() - began)
    return env.num_envs * len(durations[WARM_UP_STEPS:]) / sum(durations[WARM_UP_STEPS:])


if __name__ == "__main__":
    print(steps_per_second(json.load(sys.stdin)))
