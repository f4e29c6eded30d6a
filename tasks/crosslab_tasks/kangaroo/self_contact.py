"""Counts the pairs of links that touch each other, from their capsules."""

import numpy as np
import torch
import warp as wp
from scipy.spatial.transform import Rotation
from torch import Tensor

from crosslab.sim.portable.pairs import colliding_pairs
from crosslab.sim.simulation import Simulation
from crosslab.sim.streams import use_torch_stream

wp.set_module_options({"enable_backward": False})

TOUCHING_GAP = wp.constant(5e-4)
"""Under rigid contact, shapes that touch need not overlap."""


class SelfContact:
    def __init__(self, sim: Simulation) -> None:
        model, self._sim, device = sim.model, sim, str(sim.device)
        geoms = np.flatnonzero(model.geom_bodyid > 0)
        self._bodies = tuple(model.body(body).name for body in model.geom_bodyid[geoms])
        axes = Rotation.from_quat(model.geom_quat[geoms], scalar_first=True).apply([0, 0, 1])
        reach, centres = axes * model.geom_size[geoms, 1:2], model.geom_pos[geoms]

        pairs = np.argwhere(np.triu(colliding_pairs(model)[np.ix_(geoms, geoms)]))
        link_pairs = model.body_weldid[model.geom_bodyid[geoms]][pairs] @ [model.nbody, 1]
        listed = np.column_stack([pairs, link_pairs])[np.argsort(link_pairs, kind="stable")]
        self._constants = [
            wp.array(np.stack([centres - reach, centres + reach], 1), wp.vec3, device=device),
            wp.array(model.geom_size[geoms, :2], wp.vec2, device=device),
            wp.array(listed, wp.vec3i, device=device),
            wp.zeros((sim.num_worlds, len(geoms), 2), wp.vec3, device),
        ]

    def count(self) -> Tensor:
        sim, frames = self._sim, self._sim.kinematics.bodies(self._bodies)
        counts = torch.zeros(sim.num_worlds, device=sim.device)
        arguments = [frames.pos, frames.quat, *self._constants, counts]
        with use_torch_stream(sim.device):
            wp.launch(_count_touching, sim.num_worlds, arguments, device=str(sim.device))
        return counts


@wp.kernel
def _count_touching(
    pos: wp.array3d[float],
    quat: wp.array3d[float],
    local_ends: wp.array2d[wp.vec3],
    size: wp.array[wp.vec2],
    pairs: wp.array[wp.vec3i],
    all_ends: wp.array3d[wp.vec3],
    counts: wp.array[float],
) -> None:
    """`size` is a radius and half a length. A pair is two capsules and a number for their links."""
    world = wp.tid()
    ends = all_ends[world]
    for geom in range(ends.shape[0]):
        p, q = pos[world, geom], quat[world, geom]
        pose = wp.transform(wp.vec3(p[0], p[1], p[2]), wp.quat(q[1], q[2], q[3], q[0]))
        for end in range(2):
            ends[geom, end] = wp.transform_point(pose, local_ends[geom, end])
    counted = int(-1)  # noqa: UP018, RUF046 - Warp needs the call to make this a variable
    for index in range(pairs.shape[0]):
        a, b, links = pairs[index][0], pairs[index][1], pairs[index][2]
        both = size[a] + size[b]
        near = both[0] + TOUCHING_GAP
        apart = 0.5 * wp.length(ends[a, 0] + ends[a, 1] - ends[b, 0] - ends[b, 1])
        if links != counted and apart < near + both[1]:
            closest = wp.closest_point_edge_edge(
                ends[a, 0], ends[a, 1], ends[b, 0], ends[b, 1], 1e-9
            )
            if closest[2] < near:
                counted = links
                counts[world] = counts[world] + 1.0
