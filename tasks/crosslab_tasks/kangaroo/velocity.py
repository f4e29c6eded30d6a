"""The Kangaroo follows velocity commands on flat ground, through pushes and sensor noise."""

from dataclasses import asdict
from math import cos, pi, radians
from pathlib import Path
from types import MappingProxyType
from typing import Any

import mujoco
import torch
from torch import Tensor

from crosslab.env.draws import Draws, draw_seeds
from crosslab.env.task import Layouts, Marker, Mirror, ReportedMetric, Task, Terms, Uniform
from crosslab.sim import rotations
from crosslab.sim.engine import Worlds
from crosslab.sim.scene import Scene, Shapes, TouchProbe
from crosslab.sim.tensors import assign
from crosslab_tasks.kangaroo import figures, randomization, recipes
from crosslab_tasks.kangaroo.commands import STAGES, VelocityCommand, heading_of
from crosslab_tasks.kangaroo.config import VelocityConfig
from crosslab_tasks.kangaroo.feet import Feet
from crosslab_tasks.kangaroo.joints import ACTUATED, DEFAULT_POSE, KINDS, START_POSE
from crosslab_tasks.kangaroo.mirror import MIRRORS
from crosslab_tasks.kangaroo.motors import MOTORS
from crosslab_tasks.kangaroo.rewards import Rewards
from crosslab_tasks.kangaroo.robot import ANKLES, BASE, FEET, SHIN_ENDS, kangaroo
from crosslab_tasks.kangaroo.standing import standing_efforts

_FEMURS = tuple(f"leg_{side}_femur_link" for side in figures.SIDES)


class Velocity(Task[VelocityConfig]):
    """An action offsets each drive's position target from the default pose."""

    name = "kangaroo"
    version = 1
    defaults = VelocityConfig()
    num_actions = len(ACTUATED)
    recipes = MappingProxyType({"quick": recipes.QUICK})
    training_settings = ("noise", "randomization", "pushes", "commands", "physics.timestep")
    own_randomization = "randomization"
    evaluation_settings = MappingProxyType({"commands.stage": 0})
    play_settings = MappingProxyType({"pushes.enabled": False, "noise.enabled": False})
    outcome_names = MappingProxyType({"lost": "fall", "timeout": "poor_tracking"})
    reported_metrics = (
        ReportedMetric("error m/s", "linear_error", "mean"),
        ReportedMetric("error rad/s", "angular_error", "mean"),
        ReportedMetric("swing cm", "swing_height", "median", 100),
        ReportedMetric("loop gap mm", "loop_gap", "max", 1000),
    )
    sliders = tuple(zip(("forward m/s", "left m/s", "turn rad/s"), *STAGES[0], strict=True))
    focus = (BASE, 2.2)
    shipped_policy = Path(__file__).with_name("walk.onnx")

    @classmethod
    def cpu_settings(cls, cores: int) -> dict[str, object]:
        return recipes.for_cpu(cores)

    def scene(self) -> Scene:
        full_feet, floor = self.config.physics.profile == "audit", Shapes("geom", "floor")
        touches = [TouchProbe(foot, Shapes("body", foot), floor) for foot in FEET]
        touches += [TouchProbe(femur, Shapes("subtree", femur), floor) for femur in _FEMURS]
        return Scene(
            (kangaroo(MOTORS[self.config.actuators], full_feet=full_feet),),
            wrench_probes=FEET,
            touch_probes=tuple(touches),
            approach_speed=5.0,
            max_contacts=64 if full_feet else 32,
        )

    def vary_worlds(self, worlds: Worlds, model: mujoco.MjModel) -> Worlds:
        if not self.config.randomization.enabled:
            return worlds
        return randomization.vary_torso(worlds, model, self.config.randomization, self.world_draws)

    def draw_layouts(self, uniform: Uniform) -> Layouts:
        place = {"x": uniform(-0.5, 0.5), "y": uniform(-0.5, 0.5), "yaw": uniform(-pi, pi)}
        return place | {"seed": draw_seeds(uniform), "calm": torch.zeros_like(place["x"])}

    def nominal_layout(self) -> dict[str, float]:
        return {"x": 0.0, "y": 0.0, "yaw": 0.0, "seed": 0.0, "calm": 0.0}

    def regression_cases(self) -> list[dict[str, float]]:
        """Nine robots that are asked to stand, and are not pushed."""
        calm = self.nominal_layout() | {"calm": 1.0, "variant": 0}
        return [calm | {"yaw": round(0.7 * case, 6)} for case in range(-4, 5)]

    def setup(self) -> None:
        config, sim, device = self.config, self.sim, self.sim.device
        self._seed, self._calm = self.remember("seed"), self.remember("calm")
        self._action = self.remember("action", self.num_actions)
        self._action_change = self.remember("action_change", self.num_actions)
        self._errors = self.remember("errors", 4)
        self._error_sums = self.remember("error_sums", 2)
        self._widest_gap = self.remember("widest_gap")
        self._draws = Draws(self._seed)
        self.velocity_command = VelocityCommand(self, config.commands, self._draws, self._calm)
        self._pusher = randomization.Pusher(self, config.pushes, self._draws, self._calm)
        self._feet = Feet(self)
        self._rewards = Rewards(sim, config.rewards, self.velocity_command, self._feet)

        if config.randomization.enabled:
            randomization.vary_friction(sim, config.randomization, self.world_draws)
        self._bias = randomization.encoder_bias(config.randomization, self.world_draws).to(device)
        self._default_pose = torch.tensor(DEFAULT_POSE, device=device)
        self._zero_action_target = (self._default_pose - self._bias)[:, ACTUATED]
        self._motors = [MOTORS[config.actuators][KINDS[at]] for at in ACTUATED]
        self._scale = torch.tensor([motor.action_scale for motor in self._motors], device=device)
        start = [*figures.BASE.position, *figures.BASE.quat, *START_POSE]
        self._start = torch.tensor(start, device=device)
        self._noise = {name: size for name, size in asdict(config.noise).items() if name in MIRRORS}

    def start_state(self, layouts: Layouts) -> Tensor:
        qpos, half_yaw = self._start.repeat(self.sim.num_worlds, 1), layouts["yaw"] / 2
        qpos[:, 0], qpos[:, 1] = layouts["x"], layouts["y"]
        qpos[:, 3], qpos[:, 6] = half_yaw.cos(), half_yaw.sin()
        return qpos

    def begin(self, mask: Tensor, layouts: Layouts) -> None:
        assign(self._seed, mask, layouts["seed"])
        assign(self._calm, mask, layouts["calm"])
        self.velocity_command.begin(mask, self._base_quat())
        self._pusher.timer.begin(mask)

    def command(self, action: Tensor) -> Tensor:
        self._pusher.push_if_due()
        self._action_change.copy_(action - self._action)
        self._action.copy_(action)
        return self._zero_action_target + self._scale * action

    def measure(self) -> None:
        kinematics, command = self.sim.kinematics, self.velocity_command
        qvel, errors = self.sim.qvel, self._errors
        errors[:, :3] = rotations.rotate(rotations.inverse(self._base_quat()), qvel[:, :3])
        errors[:, :2] -= command.value[:, :2]
        errors[:, 3] = qvel[:, 5] - command.value[:, 2]
        sizes = torch.stack([errors[:, :2].norm(dim=-1), errors[:, 3].abs()], -1)
        self._error_sums += sizes.nan_to_num()
        self._feet.update(counts_swings=command.speed > 0)
        gaps = (kinematics.bodies(ANKLES).pos - kinematics.sites(SHIN_ENDS).pos).norm(dim=-1)
        self._widest_gap.copy_(self._widest_gap.fmax(gaps.amax(-1)))

    def lost(self) -> Tensor:
        fell_over = -rotations.down(self._base_quat())[:, 2] < cos(
            radians(self.config.max_tilt_deg)
        )
        return fell_over | (sum(map(self.sim.touch, _FEMURS)) > 0)

    def succeeded_at_time_limit(self) -> Tensor:
        linear, angular = self._mean_errors()
        return (linear < self.config.max_linear_error) & (angular < self.config.max_angular_error)

    def rewards(self) -> Terms:
        terms = self._rewards.terms(self._errors[:, :3], self._errors[:, 3], self._action_change)
        return {name: term * self.config.control_period for name, term in terms.items()}

    def metrics(self) -> Terms:
        linear, angular = self._mean_errors()
        return {
            "linear_error": linear,
            "angular_error": angular,
            "swing_height": self._feet.median_swing_height,
            "loop_gap": self._widest_gap.clone(),
        }

    def advance(self) -> None:
        self.velocity_command.advance(self._base_quat())

    def observe(self) -> Terms:
        kinematics = self.sim.kinematics
        imu = kinematics.imu("imu")
        return {
            "base_ang_vel": imu.angvel,
            "joint_pos": self.sim.qpos[:, 7:] - self._default_pose,
            "joint_vel": self.sim.qvel[:, 6:],
            "actions": self._action,
            "command": self.velocity_command.value,
            "imu_projected_gravity": rotations.down(kinematics.site("imu").quat),
            "base_lin_acc": imu.linacc,
        }

    def corrupt(self, terms: Terms) -> Terms:
        sensed = terms | {"joint_pos": terms["joint_pos"] + self._bias}
        if self.config.noise.enabled:
            sizes = [terms[name].shape[1] for name in self._noise]
            draws = self._draws.signed("noise", sum(sizes), self.episode_steps).split(sizes, 1)
            for (name, half_range), draw in zip(self._noise.items(), draws, strict=True):
                sensed[name] = sensed[name] + half_range * draw
        return sensed

    def observe_privileged(self) -> Terms:
        imu, feet = self.sim.kinematics.site("imu"), self._feet
        forces = feet.forces.flatten(1)
        return {
            "base_lin_vel": rotations.rotate(rotations.inverse(imu.quat), imu.linvel),
            "projected_gravity": rotations.down(self._base_quat()),
            "foot_height": feet.frames.pos[..., 2],
            "foot_air_time": feet.air_time,
            "foot_contact": feet.contact.float(),
            "foot_contact_forces": forces.sign() * forces.abs().log1p(),
        }

    def mirrors(self) -> dict[str, Mirror]:
        return MIRRORS

    def steer(self, values: tuple[float, ...] | None) -> None:
        held = None if values is None else torch.tensor(values, device=self.sim.device)
        self.velocity_command.held = held

    def marker(self) -> Marker:
        """The way that the command asks for in half a second, drawn above the head."""
        base, command = self.sim.kinematics.body(BASE), self.velocity_command.value
        heading, (forward, left, _) = heading_of(base.quat), (0.5 * command).unbind(-1)
        way = torch.complex(forward, left) * torch.polar(torch.ones_like(heading), heading)
        tail = base.pos + base.pos.new_tensor([0, 0, 0.8])
        return Marker(tail, tail + torch.stack([way.real, way.imag, 0 * heading], -1), 0.03)

    def action_description(self) -> dict[str, Any]:
        return {
            "action_rule": "actuated joint's target = default_pose + action_scale * clipped action",
            "default_pose": DEFAULT_POSE,
            "action_scale": [motor.action_scale for motor in self._motors],
        }

    def scripted_action(self) -> Tensor:
        """Stand still, whatever the command. A push topples it."""
        stiffness = self._scale.new_tensor([motor.stiffness for motor in self._motors])
        return standing_efforts(self.sim) / (stiffness * self._scale)

    def _base_quat(self) -> Tensor:
        return self.sim.kinematics.body(BASE).quat

    def _mean_errors(self) -> tuple[Tensor, ...]:
        return (self._error_sums / self.episode_steps[:, None].clamp(min=1)).unbind(-1)
