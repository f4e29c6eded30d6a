"""Insertion the usual way: Stable-Baselines3's PPO over one Python MuJoCo env per process.

The scene, controller, network size, batch and epochs are those of crosslab's task.
"""

import json
import sys
import time
from functools import partial
from typing import Any

import gymnasium
import mujoco
import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

type Array = NDArray[np.float64]


def capped(vector: Array, length: float) -> Array:
    return vector * (length / max(length, float(np.sqrt(vector @ vector))))


class Insertion(gymnasium.Env[Array, Array]):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (30,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (6,), np.float64)

    def __init__(self, job: dict[str, Any]) -> None:
        self.job, self.model = job, mujoco.MjModel.from_xml_string(job["xml"])
        self.data = mujoco.MjData(self.model)
        self.tip, self.hand = self.data.site("tip"), self.data.body("hand")
        self.jacobian, self.quat, self.turn = np.zeros((6, 7)), np.zeros(4), np.zeros(3)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos = self.np_random.choice(self.job["starts"])
        mujoco.mj_forward(self.model, self.data)
        mujoco.mju_mat2Quat(self.quat, self.tip.xmat)
        self.target, self.target_quat = self.tip.xpos.copy(), self.quat.copy()
        self.steps, self.deep_steps, self.error = 0, 0, self.error_mm()
        return self.observation(), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self.target = self.tip.xpos + capped(self.target - self.tip.xpos + 1e-3 * action[:3], 0.01)
        mujoco.mju_quatIntegrate(self.target_quat, action[3:].astype(np.float64), np.radians(0.2))
        peak = max(self.substep() for _ in range(self.job["substeps"]))
        self.steps += 1
        deep = self.offset_mm()[2] < -20
        self.deep_steps = (self.deep_steps + 1) * deep
        success, overload = bool(self.deep_steps > 10), peak > 40
        before, self.error = self.error, self.error_mm()
        reward = before - self.error + 5 * success - 5 * overload
        return self.observation(), reward, success or overload, self.steps >= 200, {}

    def substep(self) -> float:
        """Return the contact force on the hand."""
        model, data, gains = self.model, self.data, self.job["controller"]
        mujoco.mj_step1(model, data)
        mujoco.mj_jacSite(model, data, self.jacobian[:3], self.jacobian[3:], self.tip.id)
        mujoco.mju_mat2Quat(self.quat, self.tip.xmat)
        mujoco.mju_subQuat(self.turn, self.target_quat, self.quat)
        twist, turn = self.jacobian @ data.qvel, self.tip.xmat.reshape(3, 3) @ self.turn
        force = gains["stiffness"] * (self.target - self.tip.xpos) - gains["damping"] * twist[:3]
        torque = gains["rotational_stiffness"] * turn - gains["rotational_damping"] * twist[3:]
        wrench = [capped(force, gains["max_force"]), capped(torque, gains["max_torque"])]
        data.ctrl = np.concatenate(wrench) @ self.jacobian + data.qfrc_bias
        mujoco.mj_step2(model, data)
        mujoco.mj_rnePostConstraint(model, data)
        load = self.hand.cfrc_ext[3:]
        return float(np.sqrt(load @ load))

    def offset_mm(self) -> Array:
        return 1e3 * (self.tip.xpos - self.job["socket"])

    def error_mm(self) -> float:
        x, y, z = self.offset_mm()
        tilt = np.degrees(np.hypot(self.tip.xmat[2], self.tip.xmat[5]))
        return float(np.hypot(x, y) + tilt + 0.2 * abs(z + 22))

    def observation(self) -> Array:
        joints, pose = [self.data.qpos, self.data.qvel], [self.tip.xpos, self.quat]
        lead = [self.target - self.tip.xpos, self.turn]
        return np.concatenate([*joints, *pose, self.offset_mm(), *lead])


def transitions_per_second(job: dict[str, Any]) -> float:
    torch.set_num_threads(1)
    envs = VecNormalize(SubprocVecEnv([partial(Insertion, job)] * job["cores"]), norm_reward=False)
    learner = PPO(
        "MlpPolicy",
        envs,
        n_steps=job["batch"] // job["cores"],
        batch_size=job["batch"] // job["minibatches"],
        n_epochs=job["epochs"],
        policy_kwargs={"net_arch": job["hidden"], "log_std_init": np.log(job["initial_noise"])},
        seed=0,
        device="cpu",
    )
    began = time.perf_counter()
    learner.learn(job["steps"])
    seconds = time.perf_counter() - began
    envs.close()
    return learner.num_timesteps / seconds


if __name__ == "__main__":
    print(transitions_per_second(json.load(sys.stdin)))
