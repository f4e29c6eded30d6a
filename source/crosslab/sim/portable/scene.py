"""A scene rewritten for other engines, with the way back to the source's numbering."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from string import digits

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.engine import INERTIAL_FIELDS, Unsupported, Worlds
from crosslab.sim.portable.allow_list import check_untranslated_fields, check_untranslated_options
from crosslab.sim.portable.mjcf import Dialect, body_name, write_mjcf
from crosslab.sim.portable.pairs import colliding_pairs
from crosslab.sim.portable.subset import (
    is_one_of,
    label,
    planes_on_fixtures,
    refuse,
    require_portable,
)
from crosslab.sim.scene import Scene, element_id

RK4_SPLITS = 4
"""Steps of a first-order integrator that stand in for one of RK4, at about its cost."""
_MOST_CONTACTS_PER_PAIR = 8
_CONTACT_RESERVE_RANGE = 256, 4096


@dataclass(frozen=True)
class PortableScene:
    """Bodies and geoms are numbered as in `models`. Joints and actuators keep their numbers."""

    source: mujoco.MjModel
    xml: tuple[str, ...]
    """The text of each variant."""
    models: tuple[mujoco.MjModel, ...]
    body_of_source: Array
    source_of_geom: Array
    probed_bodies: tuple[int, ...]
    touch_masks: Array
    """(probes, 2, ngeom)"""
    splits: int
    """How many of the engine's steps make one of the source's."""
    contact_room: int
    """Per world. A world that needs more fails."""

    @classmethod
    def of(
        cls,
        scene: Scene,
        dialect: Dialect,
        adjust: Callable[[mujoco.MjModel], None] | None = None,
    ) -> PortableScene:
        """`adjust` may change a copy of each variant before it is written."""
        source = scene.model
        uses_rk4 = source.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4
        splits = RK4_SPLITS if uses_rk4 and not dialect.rk4 else 1
        xml = []
        for variant in map(copy.copy, scene.models):
            check_untranslated_options(variant)
            require_portable(variant)
            check_untranslated_fields(variant)
            if splits > 1:
                _split_timestep(variant)
            if adjust:
                adjust(variant)
            if not dialect.planes_on_bodies:
                refuse(variant, [planes_on_fixtures(variant)])
            xml.append(write_mjcf(variant, dialect))
        models = tuple(map(mujoco.MjModel.from_xml_string, xml))
        model = models[0]
        bodies = np.array([model.body(body_name(body)).id for body in range(source.nbody)])
        names = [model.geom(geom).name for geom in range(model.ngeom)]
        geoms = np.array([name.removeprefix("geom") for name in names], int)
        sides = [side for probe in scene.touch_probes for side in (probe.first, probe.second)]
        touch_masks = np.array([side.mask(source)[geoms] for side in sides], bool)
        probed = [element_id(source, "body", name) for name in scene.wrench_probes]
        return cls(
            source=source,
            xml=tuple(xml),
            models=models,
            body_of_source=bodies,
            source_of_geom=geoms,
            probed_bodies=tuple(bodies[probed].tolist()),
            touch_masks=touch_masks.reshape(len(sides) // 2, 2, model.ngeom),
            splits=splits,
            contact_room=scene.max_contacts or _estimate_contacts(model),
        )

    @property
    def model(self) -> mujoco.MjModel:
        return self.models[0]

    @property
    def constraint_room(self) -> int:
        """The rows that MuJoCo's solver may need in a world."""
        model = self.model
        condim = int(model.geom_condim.max(initial=1))
        elliptic = model.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC
        rows_per_contact = condim if elliptic or condim == 1 else 2 * (condim - 1)
        # Any dof may get friction later. Only a margin can make both sides of a joint's limit act.
        limit_rows = (model.jnt_limited * (1 + (model.jnt_margin > 0))).sum() + 2 * model.ntendon
        welds = is_one_of(model.eq_type, mujoco.mjtEq.mjEQ_WELD).sum()
        other_rows = model.nv + limit_rows + 3 * (model.neq + welds)
        return int(self.contact_room * rows_per_contact + other_rows)

    def get_pooled_contact_capacity(self, world_count: int) -> int:
        """Return MuJoCo Warp's `nconmax`, whose worlds draw on one pool of contacts.

        An empty pool fails every world. With this reserve, a world that exceeds `contact_room`
        runs out of its own constraint rows first, and fails alone.
        """
        excess = max(0, _count_max_contacts(self.model) - self.contact_room)
        reserve = min(excess * world_count, int(np.clip(excess, *_CONTACT_RESERVE_RANGE)))
        return max(1, self.contact_room + math.ceil(reserve / world_count))

    @property
    def approximations(self) -> list[str]:
        return [f"an RK4 step is {self.splits} first-order steps"] * (self.splits > 1)

    def label(self, name: str) -> str:
        """Return how the source calls an element of this scene, for messages."""
        kind = name.rstrip(digits)
        source_kind = {"carrier": "joint", "anchor": "body"}.get(kind, kind)
        return label(self.source, source_kind, int(name[len(kind) :]))

    def require_same_pairs(self, collide: Array) -> None:
        """Refuse the scene unless an engine's (ngeom, ngeom) pairs are the ones MuJoCo collides."""
        wanted = colliding_pairs(self.source)[np.ix_(self.source_of_geom, self.source_of_geom)]
        moves = self.model.body_treeid[self.model.geom_bodyid] >= 0
        for pair in np.argwhere(((collide | collide.T) != wanted) & (moves[:, None] | moves)):
            first, second = (self.label(self.model.geom(geom).name) for geom in pair)
            effect = "lets them pass" if wanted[*pair] else "makes them collide"
            raise Unsupported(f"{first} with {second}: its importer {effect}")

    def inertia_tensors(self, worlds: Worlds) -> Array:
        """Return (worlds, nbody, 3, 3) in each body's axes, for worlds that are `renumbered`."""
        axes = np.zeros((len(self.models), self.model.nbody, 9))
        for variant, body in np.ndindex(axes.shape[:2]):
            mujoco.mju_quat2Mat(axes[variant, body], self.models[variant].body_iquat[body])
        axes = axes.reshape(len(self.models), -1, 3, 3)[worlds.variant]
        return axes * worlds.body_inertia[:, :, None, :] @ axes.mT

    def renumbered(self, worlds: Worlds) -> Worlds:
        """Return the worlds with a column for each of this scene's bodies."""
        columns = []
        for field in INERTIAL_FIELDS:
            values = np.stack([getattr(model, field) for model in self.models])[worlds.variant]
            values[:, self.body_of_source] = getattr(worlds, field)
            columns.append(values)
        return Worlds(worlds.variant, *columns)


def _estimate_contacts(model: mujoco.MjModel) -> int:
    """A generous guess that is no more than is possible."""
    is_moving = model.body_treeid[model.geom_bodyid] >= 0
    moving_count = (colliding_pairs(model).any(1) & is_moving).sum()
    return int(min(_count_max_contacts(model), 192 + 4 * moving_count))


def _count_max_contacts(model: mujoco.MjModel) -> int:
    Geom = mujoco.mjtGeom
    types = model.geom_type[np.argwhere(np.triu(colliding_pairs(model)))]
    convex = (types == int(Geom.mjGEOM_MESH)).any(1) & (types != int(Geom.mjGEOM_PLANE)).all(1)
    single = convex & bool(model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_MULTICCD))
    is_round = is_one_of(types, Geom.mjGEOM_PLANE, Geom.mjGEOM_SPHERE, Geom.mjGEOM_CAPSULE).all(1)
    return int(np.select([single, is_round], [1, 2], _MOST_CONTACTS_PER_PAIR).sum())


def _split_timestep(model: mujoco.MjModel) -> None:
    # MuJoCo keeps a time constant above two timesteps, and that floor is about to drop.
    for solref in model.geom_solref, model.jnt_solref, model.eq_solref, model.dof_solref:
        constants = solref[:, 0]
        constants[constants > 0] = constants[constants > 0].clip(min=2 * model.opt.timestep)
    model.opt.timestep /= RK4_SPLITS
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
