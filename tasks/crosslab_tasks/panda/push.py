"""Push a block through a channel that is barely wider than it."""

from dataclasses import dataclass, field
from math import cos, radians
from types import MappingProxyType

import torch
from torch import Tensor

from crosslab.env.config import Ppo, RewardWeights
from crosslab.env.task import Layouts, Terms, Uniform
from crosslab.env.terms import Progress
from crosslab.settings import Finite, NonNegative, Positive, PositiveInterval
from crosslab.sim import rotations
from crosslab.sim.scene import Scene
from crosslab.sim.tensors import assign
from crosslab_tasks.panda.gripper import PAD_HALF_SIZE, TABLE_FRICTION, add_box, tabletop
from crosslab_tasks.panda.manipulation import CM, Manipulation, ManipulationConfig
from crosslab_tasks.panda.socket import MM

BLOCK_HALF_SIZE, BLOCK_MASS, BLOCK_START = (0.035, 0.035, 0.02), 0.1, 0.42
ENTRANCE, EXIT = 0.485, 0.605
"""The x of the channel's two ends."""
WALL_HALF_SIZE = ((EXIT - ENTRANCE) / 2, 0.01, 0.015)
WALLS = ("left_wall", "right_wall")
EVALUATED_WIDTHS_MM = (80.0, 85.0, 90.0)
PUSHING_DISTANCE = BLOCK_HALF_SIZE[0] + PAD_HALF_SIZE[0]
_UPRIGHT, _TOPPLED = cos(radians(10)), cos(radians(45))


@dataclass(frozen=True, kw_only=True)
class PushRewards(RewardWeights):
    approach: Finite = 0.5
    """Per cm that the grip nears the middle of the block's rear face."""
    advance: Finite = 0.5
    """Per cm that the block moves along the channel."""
    centring: Finite = 1.0
    """Per cm that the block nears the channel's middle."""
    squaring: Finite = 0.05
    """Per degree that the block nears the channel's direction."""
    pointing: Finite = 0.05
    """Per degree that the hand nears its first orientation."""
    success: Finite = 5.0
    failure: Finite = -3.0


@dataclass(frozen=True, kw_only=True)
class PushConfig(ManipulationConfig):
    width_mm: PositiveInterval = (80.0, 95.0)
    max_offset_mm: NonNegative = 3.0
    max_yaw_deg: NonNegative = 10.0
    time_limit: Positive = 6.0
    rewards: PushRewards = field(default_factory=PushRewards)
    ppo: Ppo = field(
        default=Ppo(
            steps=245_760,
            num_envs=128,
            rollout_steps=24,
            initial_noise=0.3,
            learning_rate=3e-4,
            gamma=0.98,
            gae_lambda=0.9,
            validate_every=8,
        )
    )


class Push(Manipulation[PushConfig]):
    """The fingers push a block along x, through a channel whose walls differ in each episode."""

    name = "push"
    version = 1
    defaults = PushConfig()
    home = (0.0, 0.2972, 0.0, -2.8063, 0.0, 3.1035, 0.7854, 0.02, 0.02)
    focus = ("box", 0.6)
    training_settings = ("width_mm",)
    evaluation_settings = MappingProxyType({"width_mm": (90.0, 90.0)})
    layout_variations = MappingProxyType(
        {f"{width:g} mm": {"width_mm": width} for width in EVALUATED_WIDTHS_MM}
    )

    def scene(self) -> Scene:
        spec = tabletop(BLOCK_HALF_SIZE, BLOCK_MASS)
        for name, side in zip(WALLS, (1, -1), strict=True):
            place = [(ENTRANCE + EXIT) / 2, side * 0.055, WALL_HALF_SIZE[2]]
            wall = spec.worldbody.add_body(name=name, pos=place, mocap=True)
            add_box(wall, name, WALL_HALF_SIZE, (0, 0, 0), TABLE_FRICTION)
        return Scene((spec,), self.config.overload.bodies, approach_speed=1.0, max_contacts=48)

    def draw_layouts(self, uniform: Uniform) -> Layouts:
        config = self.config
        return {
            "width_mm": uniform(*config.width_mm),
            "offset_mm": uniform(-config.max_offset_mm, config.max_offset_mm),
            "yaw_deg": uniform(-config.max_yaw_deg, config.max_yaw_deg),
        }

    def nominal_layout(self) -> dict[str, float]:
        return {"width_mm": 90.0, "offset_mm": 0.0, "yaw_deg": 0.0}

    def regression_cases(self) -> list[dict[str, float]]:
        return [
            {"width_mm": width, "offset_mm": offset, "yaw_deg": yaw, "variant": 0}
            for width in EVALUATED_WIDTHS_MM
            for offset, yaw in ((0.0, 0.0), (3.0, 10.0), (3.0, -10.0))
        ]

    def setup(self) -> None:
        super().setup()
        self._channel = self.remember("channel", 2)
        """Its middle's y, and its width."""
        self._walls = self.sim.fixture_pose
        self._forward, self._half_size = self._walls.new_tensor([(1, 0, 0), BLOCK_HALF_SIZE])
        self._progress = Progress(self, "approach", "advance", "centring", "squaring", "pointing")

    def start_state(self, layouts: Layouts) -> Tensor:
        yaw = layouts["yaw_deg"].deg2rad()
        x = torch.full_like(yaw, BLOCK_START)
        return self._start_with_box(x, 0 * x, BLOCK_HALF_SIZE[2], yaw)

    def begin(self, mask: Tensor, layouts: Layouts) -> None:
        super().begin(mask, layouts)
        middle, width = layouts["offset_mm"] * MM, layouts["width_mm"] * MM
        assign(self._channel, mask, torch.stack([middle, width], -1))
        aside = width / 2 + WALL_HALF_SIZE[1]
        self._walls[..., 1] = torch.stack([middle + aside, middle - aside], -1)
        self.sim.set_parameters(fixture_pose=self._walls, mask=mask)
        self._progress.begin(mask, self._errors())

    def succeeded(self) -> Tensor:
        box = self._box()
        along = rotations.rotate(rotations.inverse(box.quat), self._forward)
        rear = box.pos[:, 0] - (along.abs() * self._half_size).sum(-1)
        return (rear > EXIT) & (-rotations.down(box.quat)[:, 2] > _UPRIGHT)

    def lost(self) -> Tensor:
        """The block topples, or is on its way around or over the walls."""
        box, (middle, width) = self._box(), self._channel.unbind(-1)
        beside = ((box.pos[:, 1] - middle).abs() > width / 2) & (box.pos[:, 0] < EXIT)
        above = box.pos[:, 2] > BLOCK_HALF_SIZE[2] + WALL_HALF_SIZE[2]
        return beside | above | (-rotations.down(box.quat)[:, 2] < _TOPPLED)

    def rewards(self) -> Terms:
        return self._progress.update(self._errors())

    def observe(self) -> Terms:
        return super().observe() | {
            "channel_cm": self._channel / CM,
            "box_from_channel_cm": self._from_channel() / CM,
            "box_yaw_deg": self._yaw()[:, None].rad2deg(),
        }

    def scripted_action(self) -> Tensor:
        """Both pads push on the rear face, which squares the block, and steer it by friction."""
        grip, box = self._grip().pos, self._box().pos
        flush = (box[:, 0] - grip[:, 0] < PUSHING_DISTANCE + MM) & (self._yaw().abs() < 0.03)
        lateral_error = self._from_channel()[:, 1]
        # Squaring pushes the block sideways, too far to steer back if the grip only follows it.
        y = torch.where(flush, grip[:, 1] - lateral_error, box[:, 1] - 0.3 * lateral_error)
        goal = torch.stack([grip[:, 0] + 1.3 * CM, y, torch.full_like(y, BLOCK_HALF_SIZE[2])], -1)
        return self.servo(goal, torch.full_like(y, self.home[-1]))

    def _from_channel(self) -> Tensor:
        """The block's centre, from the middle of the entrance."""
        x, y, _ = self._box().pos.unbind(-1)
        return torch.stack([x - ENTRANCE, y - self._channel[:, 0]], -1)

    def _yaw(self) -> Tensor:
        return rotations.to_rotation_vector(self._box().quat)[:, 2]

    def _errors(self) -> Terms:
        behind = self._box().pos - self._grip().pos
        behind[:, 0] -= PUSHING_DISTANCE
        along, across = (self._from_channel() / CM).unbind(-1)
        return {
            "approach": behind.norm(dim=-1) / CM,
            "advance": -along,
            "centring": across.abs(),
            "squaring": self._yaw().abs().rad2deg(),
            "pointing": self._hand_turn().norm(dim=-1).rad2deg(),
        }
