"""The scene for PhysX: welded bodies merged into parts, and each part's shapes."""

from dataclasses import dataclass, replace

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.engine import Translation, Unsupported
from crosslab.sim.physics import Physics
from crosslab.sim.portable.articulations import (
    articulation_of_body,
    contact_offset,
    rigid_iterations,
    unarticulated,
)
from crosslab.sim.portable.drives import Drives
from crosslab.sim.portable.friction import FrictionFit
from crosslab.sim.portable.mjcf import Dialect
from crosslab.sim.portable.pairs import colliding_pairs
from crosslab.sim.portable.scene import PortableScene
from crosslab.sim.portable.subset import refuse
from crosslab.sim.scene import Scene
from crosslab_adapters.physx import support
from crosslab_adapters.physx.couplings import Coupling, JointFrames, translate_couplings
from crosslab_adapters.physx.pairs import ignore_bits
from crosslab_adapters.physx.rolling import RollingShapes


@dataclass(frozen=True)
class Blueprint:
    """A part is a body with a joint, a mocap body or the world, with all that is welded to it."""

    scene: PortableScene
    part_of_body: Array
    articulation_of_body: Array
    holder_of_geom: Array
    """The geom's part, or `nbody` + its body where a probe holds it."""
    ignore_bits: Array
    friction: FrictionFit
    drives: Drives
    couplings: list[Coupling]
    joint_frames: JointFrames
    rolling: RollingShapes
    tgs: bool
    iterations: tuple[int, int]
    contact_offset: float
    on_gpu: bool
    touch_pairs: tuple[Array, Array]
    """For a GPU: pairs of holders, and the (probes, pairs) mask of those that each probe sums."""


def translate(scene: Scene, physics: Physics, device: str) -> Translation:
    portable = PortableScene.of(scene, Dialect())
    refuse(scene.model, unarticulated(scene.model))
    refuse(scene.model, support.find_unsupported(scene, device))
    model = portable.model
    part_of_body = np.arange(model.nbody)
    for body in np.flatnonzero((model.body_jntnum == 0) & (model.body_mocapid < 0)):
        part_of_body[body] = part_of_body[model.body_parentid[body]]
    body = model.geom_bodyid
    holder = np.where(np.isin(body, portable.probed_bodies), model.nbody + body, part_of_body[body])
    friction, on_gpu = FrictionFit(portable), device == "cuda"
    uses_tgs = physics.rigid_solver == "tgs"
    iterations = rigid_iterations(model, physics.profile)
    solver_timestep = model.opt.timestep / (iterations[0] if uses_tgs else 1)
    drives = Drives.for_single_constraint(scene.model, solver_timestep)
    couplings = translate_couplings(model, part_of_body, drives.explicit, solver_timestep, uses_tgs)
    drives = replace(drives, explicit=couplings.forces)
    rolling = RollingShapes.from_model(model, part_of_body)
    blueprint = Blueprint(
        scene=portable,
        part_of_body=part_of_body,
        articulation_of_body=articulation_of_body(model),
        holder_of_geom=holder,
        ignore_bits=ignore_bits(model, _filtered_by_physx(model, part_of_body, holder)),
        friction=friction,
        drives=drives,
        couplings=couplings.tendons,
        joint_frames=couplings.joint_frames,
        rolling=rolling,
        tgs=uses_tgs,
        iterations=iterations,
        contact_offset=contact_offset(model, scene.approach_speed),
        on_gpu=on_gpu,
        touch_pairs=_touch_pairs(scene, portable, holder) if on_gpu else (np.zeros(0), np.zeros(0)),
    )
    approximations = (
        *portable.approximations,
        *support.approximations(scene.model, device, physics.rigid_solver, rolling, drives),
        *couplings.approximations,
        *drives.approximations(rigid=True),
        *friction.approximations(physics.rigid_solver),
        *["touch is the net normal force between two links"] * bool(len(blueprint.touch_pairs[0])),
    )
    return Translation(blueprint, approximations)


def _filtered_by_physx(model: mujoco.MjModel, part_of_body: Array, link: Array) -> Array:
    """Return the geom pairs that are both fixed, on one link, or on a link and its parent."""
    body = model.geom_bodyid
    part = part_of_body[body]
    parent = np.where(link == part, part_of_body[model.body_parentid[part]], part)
    fixed = model.body_treeid[body] < 0
    # What is fixed lies outside the articulation, so PhysX does not take it for a parent.
    child_of = (parent[:, None] == link) & ~fixed
    return (link[:, None] == link) | child_of | child_of.T | (fixed[:, None] & fixed)


def _touch_pairs(scene: Scene, portable: PortableScene, holder: Array) -> tuple[Array, Array]:
    """A GPU reports contacts between whole links, not shapes."""
    geoms = np.argwhere(np.triu(colliding_pairs(portable.model)))
    pairs, pair_of = np.unique(np.sort(holder[geoms]), axis=0, return_inverse=True)
    summed = np.zeros((len(scene.touch_probes), len(pairs)), bool)
    for index, (first, second) in enumerate(portable.touch_masks):
        counts = (first[geoms] & second[geoms[:, ::-1]]).any(1)
        summed[index, pair_of[counts]] = True
        if (summed[index, pair_of] != counts).any():
            name = scene.touch_probes[index].name
            raise Unsupported(f"the touch probe {name!r} on a GPU: it takes only part of a link")
    return pairs[summed.any(0)], summed[:, summed.any(0)]
