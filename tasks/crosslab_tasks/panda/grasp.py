"""Pick up a cube, hold it in the air, set it down and let go."""

from dataclasses import dataclass, field
from itertools import product

import torch
from torch import Tensor

from crosslab.env.config import Ppo, RewardWeights
from crosslab.env.task import Layouts, Terms, Uniform
from crosslab.env.terms import Hold, Progress
from crosslab.settings import Finite, NonNegative, Positive
from crosslab.sim.scene import Scene
from crosslab_tasks.panda.gripper import FINGER_TRAVEL, PAD_TOUCHES, PADS, tabletop
from crosslab_tasks.panda.manipulation import ARM, CM, Manipulation, ManipulationConfig
from crosslab_tasks.panda.socket import MM

CUBE_HALF_SIDE, CUBE_MASS, CUBE_CENTRE = 0.02, 0.05, 0.5
_ON_TABLE, _DROP_HEIGHT, _AT_REST = 1 * MM, 5 * MM, 0.02
_LIFT_MARGIN = 1.5 * CM
"""Rewards and the scripted controller aim this far above the height that counts."""


@dataclass(frozen=True, kw_only=True)
class GraspRewards(RewardWeights):
    approach: Finite = 2.0
    """Per e-fold fall of the grip's distance from the cube, plus 1 cm."""
    fingers: Finite = 1.0
    """Per cm that they open on the way there, close around the cube, and open once it is back."""
    grip: Finite = 1.0
    """For both pads touching the cube, and taken back if they let go too soon."""
    carry: Finite = 1.0
    """Per cm that the cube rises, and then sinks."""
    hold: Finite = 3.0
    """For the whole hold, paid as it goes."""
    pointing: Finite = 0.05
    """Per degree that the hand nears its first orientation."""
    success: Finite = 5.0
    failure: Finite = -3.0


@dataclass(frozen=True, kw_only=True)
class GraspConfig(ManipulationConfig):
    max_offset_mm: NonNegative = 20.0
    lift_mm: Positive = 50.0
    hold_time: Positive = 0.5
    release_time: NonNegative = 0.2
    time_limit: Positive = 8.0
    rewards: GraspRewards = field(default_factory=GraspRewards)
    ppo: Ppo = field(
        default=Ppo(
            steps=786_432,
            num_envs=128,
            rollout_steps=24,
            initial_noise=0.4,
            learning_rate=3e-4,
            gamma=0.98,
            gae_lambda=0.9,
            validate_every=16,
        )
    )


class Grasp(Manipulation[GraspConfig]):
    """The fingers lift a cube, hold it, set it down and release it."""

    name = "grasp"
    version = 1
    defaults = GraspConfig()
    home = (0.0, 0.3501, 0.0, -2.3896, 0.0, 2.7397, 0.7854, 0.04, 0.04)
    focus = ("box", 0.6)

    def scene(self) -> Scene:
        spec, probed = tabletop((CUBE_HALF_SIDE,) * 3, CUBE_MASS), self.config.overload.bodies
        return Scene((spec,), probed, PAD_TOUCHES, approach_speed=1.0, max_contacts=40)

    def draw_layouts(self, uniform: Uniform) -> Layouts:
        reach = self.config.max_offset_mm
        return {axis: uniform(-reach, reach) for axis in self.nominal_layout()}

    def nominal_layout(self) -> dict[str, float]:
        return {"x_mm": 0.0, "y_mm": 0.0}

    def regression_cases(self) -> list[dict[str, float]]:
        places = product((-20.0, 0.0, 20.0), repeat=2)
        return [{"x_mm": x, "y_mm": y, "variant": 0} for x, y in places]

    def setup(self) -> None:
        super().setup()
        self._aloft = Hold(self, "aloft", self.config.hold_time)
        self._released = Hold(self, "released", self.config.release_time)
        self._was_held = self.remember("was_held")
        self._progress = Progress(self, "approach", "fingers", "grip", "carry", "hold", "pointing")

    def start_state(self, layouts: Layouts) -> Tensor:
        x, y = CUBE_CENTRE + layouts["x_mm"] * MM, layouts["y_mm"] * MM
        return self._start_with_box(x, y, CUBE_HALF_SIDE, 0 * x)

    def begin(self, mask: Tensor, layouts: Layouts) -> None:
        super().begin(mask, layouts)
        self._progress.begin(mask, self._errors())

    def measure(self) -> None:
        high = self._height() >= self.config.lift_mm * MM
        self._was_held.masked_fill_(self._aloft.update(high & self._touches().all(-1)), 1)

    def succeeded(self) -> Tensor:
        resting = (self._height() < _ON_TABLE) & (self._box().linvel.norm(dim=-1) < _AT_REST)
        return self._released.update((self._was_held > 0) & resting & ~self._touches().any(-1))

    def lost(self) -> Tensor:
        """After the hold, the cube is dropped instead of set down."""
        return (self._was_held > 0) & (self._height() > _DROP_HEIGHT) & ~self._touches().any(-1)

    def rewards(self) -> Terms:
        return self._progress.update(self._errors())

    def observe(self) -> Terms:
        return super().observe() | {
            "box_height_cm": self._height()[:, None] / CM,
            "goal_height_cm": (1 - self._was_held[:, None]) * (self.config.lift_mm * MM / CM),
            "hold_progress": self._held_share()[:, None],
        }

    def scripted_action(self) -> Tensor:
        """Hover, descend, close, lift, wait, lower and open."""
        grip, goal, held = self._grip().pos, self._box().pos, self._was_held > 0
        offset, squeezes = goal - grip, self._target[:, ARM] < CUBE_HALF_SIDE - 5 * MM
        goal[:, 2] = torch.where(offset[:, :2].norm(dim=-1) < 5 * MM, CUBE_HALF_SIDE, grip[:, 2])
        wanted = torch.where(held, -MM, self.config.lift_mm * MM + _LIFT_MARGIN)
        carried = grip[:, 2] + wanted - self._height()
        goal[:, 2] = torch.where(squeezes, carried, goal[:, 2])
        closes = torch.where(held, self._height() > _ON_TABLE, offset.norm(dim=-1) < 8 * MM)
        return self.servo(goal, torch.where(closes, 0.0, FINGER_TRAVEL))

    def _height(self) -> Tensor:
        """Of the cube's centre, above where it rests."""
        return self._box().pos[:, 2] - CUBE_HALF_SIDE

    def _touches(self) -> Tensor:
        return torch.stack([self.sim.touch(pad) for pad in PADS], -1) > 0

    def _held_share(self) -> Tensor:
        return torch.maximum(self._aloft.share, self._was_held)

    def _errors(self) -> Terms:
        held, height = self._was_held > 0, self._height()
        distance = (self._box().pos - self._grip().pos).norm(dim=-1) / CM
        back, top = held & (height < _DROP_HEIGHT), self.config.lift_mm * MM + _LIFT_MARGIN
        # From 1 around the cube to -0.3 away from it: how much closing is worth.
        closing = 1.3 * (-(distance / 1.2).square()).exp() - 0.3
        closed = (FINGER_TRAVEL - self._target[:, ARM].clamp(min=1.5 * CM)) / CM
        return {
            "approach": (distance + 1).log(),
            "fingers": torch.where(back, closed - 5, -closing * closed),
            "grip": -(self._touches().all(-1) | back).float(),
            "carry": torch.where(held, height - 2 * top, (height - top).abs() - top) / CM,
            "hold": -self._held_share(),
            "pointing": self._hand_turn().norm(dim=-1).rad2deg(),
        }
