"""MuJoCo's friction for each pair of geoms, recast as the per-shape values that PhysX takes."""

import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.portable.pairs import collides, colliding_pairs
from crosslab.sim.portable.scene import PortableScene
from crosslab.sim.portable.subset import those_that_apply

PATCH_FRICTION = {
    "tgs": "friction acts at two points of a contact patch: a box that slides and spins turns up "
    "to 80% too far, and slides within 11% of theory",
    "pgs": "under PGS, friction is bounded along each tangent axis: a box that slides and spins "
    "turns up to 90% too little, and slides within 12% of theory",
}
_SELF_CONTACT_WEIGHT = 1e-3
_OWN_VALUE_WEIGHT = 1e-6


class FrictionFit:
    """PhysX averages two shapes' friction. MuJoCo takes that of higher priority, else the larger.

    This finds per-shape values whose averages come nearest to MuJoCo's. A robot's contacts with
    itself give way to all others.
    """

    def __init__(self, scene: PortableScene) -> None:
        self._scene, model = scene, scene.model
        self._pairs = pairs = np.argwhere(np.triu(colliding_pairs(model)))
        priority = model.geom_priority[pairs]
        self._counts = priority == priority.max(1, keepdims=True)
        has_friction = (self._counts & (model.geom_condim[pairs] > 1)).any(1, keepdims=True)
        self._counts &= has_friction
        tree = model.body_treeid[model.geom_bodyid[pairs]]
        self._weights = np.where(tree[:, 0] == tree[:, 1], _SELF_CONTACT_WEIGHT, 1.0)

    def wanted(self, geom_friction: Array) -> Array:
        return (geom_friction[self._pairs] * self._counts).max(1, initial=0)

    def per_shape(self, geom_friction: Array) -> Array:
        wanted = self.wanted(geom_friction)
        if np.array_equal(geom_friction[self._pairs].mean(1), wanted):
            return geom_friction
        from scipy.optimize import nnls  # slow to import, and most scenes have matched friction

        identity = np.eye(len(geom_friction))
        averages = identity[self._pairs].mean(1) * self._weights[:, None]
        matrix = np.vstack([averages, _OWN_VALUE_WEIGHT * identity])
        target = np.concatenate([wanted * self._weights, _OWN_VALUE_WEIGHT * geom_friction])
        return nnls(matrix, target)[0].round(5)  # equal values share a material

    def approximations(self, solver: str) -> list[str]:
        """How friction in PhysX departs from MuJoCo's."""
        model = self._scene.model
        condim = model.geom_condim[collides(model)]
        return self._misfits() + those_that_apply(
            {
                "there is no torsional or rolling friction": (condim > 3).any(),
                PATCH_FRICTION[solver]: self._counts.any(),
            }
        )

    def _misfits(self) -> list[str]:
        model = self._scene.model
        own = model.geom_friction[:, 0]
        wanted, got = self.wanted(own), self.per_shape(own)[self._pairs].mean(1)
        missed = np.abs(got - wanted) > 1e-3
        if not missed.any():
            return []
        worst = np.argmax(np.abs(got - wanted) * missed * self._weights)
        first, second = (self._scene.label(model.geom(geom).name) for geom in self._pairs[worst])
        return [
            f"friction differs on {missed.sum()} of {len(missed)} geom pairs, such as {first} "
            f"and {second}: {got[worst]:.3g} for {wanted[worst]:.3g}"
        ]
