"""The insertion scene: a rod fixed to the hand, above a round socket of convex facets."""

import mujoco
import numpy as np

from crosslab_tasks.panda.robot import panda

MM = 1e-3
ROD_RADIUS, ROD_LENGTH = 8 * MM, 80 * MM
TIP_FROM_HAND = 150 * MM
FACETS = 64
SOCKET_DEPTH, CHAMFER, WALL = 30 * MM, 1 * MM, 4 * MM
FRICTION = 0.3
SOCKET_POSITION = (0.57, 0.0, 0.17)
"""The centre of the opening. The socket's axis is the world's z."""


def insertion_spec(clearance: float) -> mujoco.MjSpec:
    """`clearance` is the radial gap between the rod and the middle of each facet."""
    spec = panda()
    # Several facets share each contact, so one point for each is enough.
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MULTICCD)
    # A sliding rod sinks in by less than MuJoCo's default tolerance, a micrometre. Its collider
    # would then give stray normals, which double the force peaks.
    spec.option.ccd_tolerance = 1e-9
    contact = {"friction": [FRICTION, 0, 0], "density": 0}
    hand = spec.body("hand")
    hand.add_site(name="tip", pos=[0, 0, TIP_FROM_HAND])
    hand.add_geom(
        name="rod",
        type=mujoco.mjtGeom.mjGEOM_CYLINDER,
        size=[ROD_RADIUS, ROD_LENGTH / 2, 0],
        pos=[0, 0, TIP_FROM_HAND - ROD_LENGTH / 2],
        **contact,
    )

    socket = spec.worldbody.add_body(name="socket", pos=SOCKET_POSITION)
    bore = ROD_RADIUS + clearance
    outline = [
        (bore, -SOCKET_DEPTH),
        (bore, -CHAMFER),
        (bore + CHAMFER, 0),
        (bore + WALL, 0),
        (bore + WALL, -SOCKET_DEPTH),
    ]
    half_width = np.tan(np.pi / FACETS)
    corners = [(x, side * x * half_width, z) for x, z in outline for side in (-1, 1)]
    spec.add_mesh(name="facet", uservert=np.ravel(corners))
    for index in range(FACETS):
        half_turn = np.pi * index / FACETS
        socket.add_geom(
            name=f"facet{index}",
            type=mujoco.mjtGeom.mjGEOM_MESH,
            meshname="facet",
            quat=[np.cos(half_turn), 0, 0, np.sin(half_turn)],
            **contact,
        )
    socket.add_geom(
        name="socket_floor",
        type=mujoco.mjtGeom.mjGEOM_BOX,
        size=[bore + WALL, bore + WALL, WALL / 2],
        pos=[0, 0, -SOCKET_DEPTH - WALL / 2],
        **contact,
    )
    return spec
