"""MuJoCo's equality constraints in PhysX: a connect is a locked joint, a coupling a tendon."""

from typing import Any

from crosslab.sim.buffers import Array
from crosslab.sim.portable.articulations import connected_ends
from crosslab_adapters.physx.bindings import Pose, physx
from crosslab_adapters.physx.couplings import Coupling
from crosslab_adapters.physx.geometry import Geometry

_TENDON_SCALE = 1e-10
"""A tendon divides each link's impulse by `1 + gain * response`, which distorts the force ratio.
With a gain this small that divisor is 1, and the reciprocal coefficients carry the real gain."""


def add_connect(geometry: Geometry, index: int, part_of_body: Array, parts: dict[int, Any]) -> None:
    model = geometry.model
    bodies, anchors = connected_ends(model, index)
    ends = [
        (parts[part_of_body[body]], geometry.body_pose(body, part_of_body[body]) * Pose(anchor))
        for body, anchor in zip(bodies, anchors, strict=True)
    ]
    if model.body_treeid[bodies[1]] < 0:  # the child must be the one that moves
        ends.reverse()
    (parent, in_parent), (child, in_child) = ends
    loop = physx.PhysxDriveComponent(child)
    loop.parent, loop.pose_in_parent, loop.pose_in_child = parent, in_parent, in_child
    for lock in loop.set_limit_x, loop.set_limit_y, loop.set_limit_z:
        lock(0, 0)
    child.entity.add_component(loop)


def add_coupling(coupling: Coupling, parts: dict[int, Any], inertia_scale: float) -> None:
    """`inertia_scale` is a lower bound on this world's inertias, relative to the model's."""
    links = [parts[body] for body in coupling.bodies]
    # PhysX divides a tendon's error by its number of joints.
    gain = coupling.effective_mass * inertia_scale * len(links) / _TENDON_SCALE
    links[0].articulation.create_fixed_tendon(
        [links[0].parent, *links],
        [0, *coupling.coefficients],
        [0, *(gain * coupling.link_forces)],
        rest_length=coupling.offset,
        stiffness=_TENDON_SCALE * coupling.error_reduction / coupling.timestep**2,
        damping=_TENDON_SCALE * (1 - coupling.error_reduction) / coupling.timestep,
    )
