"""What a backend provides. Its module must import where that backend is missing."""

from abc import ABC, abstractmethod
from typing import Any

import warp as wp
from numpy.typing import NDArray

from ..protocol import Plan


class Backend(ABC):
    capturable = False
    """A step launches Warp kernels and nothing else."""
    joint_friction_arguments: tuple[str, ...] = ("joint_friction_coeff",)

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.config = self._configure()

    @abstractmethod
    def _configure(self) -> Any:
        """Return Isaac Lab's `PhysicsCfg`."""

    def configure_cloning(self) -> None:  # noqa: B027 - only Isaac Sim needs it
        """Called before the scene is cloned into its worlds."""

    @abstractmethod
    def prepare(self, sim: Any) -> None:
        """Called when the stage is complete, before the physics reads it."""

    @abstractmethod
    def start(self, scene: Any) -> None:
        """Called when the physics has read the stage."""

    @abstractmethod
    def set_contacts(self, friction: NDArray[Any], time_constant: NDArray[Any]) -> None:
        """Each is (worlds, shapes)."""

    def forget(self, worlds: wp.array) -> None:  # noqa: B027 - PhysX offers no way
        """Clear what writing the masked worlds' state has left of their past."""

    def report_failures(self, failed: wp.array) -> None:  # noqa: B027 - PhysX reports none
        """Give the worlds that dropped contacts in the last step."""

    def colliding_pairs(self) -> list[list[bool]] | None:
        """Return (shapes, shapes), if the backend can tell."""
        return None
