"""Draws lanes into images with MuJoCo's renderer, on an EGL context that needs no display."""

import copy
import os
from collections.abc import Sequence
from typing import Any, Self

import mujoco
import numpy as np

from crosslab.errors import UserError
from crosslab.sim.buffers import Array
from crosslab.sim.opengl import prepare_for_opengl
from crosslab.view import appearance
from crosslab.view.playback import Lane, Playback

Geom = mujoco.mjtGeom
_HIDDEN_GROUP, _GRID_LINES, _SKY_RADIUS = 5, 13, 30.0
_SKY, _FLOOR = (236, 239, 243), (216, 218, 221)


class Renderer:
    def __init__(self, playback: Playback, width: int, height: int) -> None:
        self._context = _open_context(width, height)
        self._model = model = copy.copy(playback.model)
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        model.vis.headlight.ambient[:], model.vis.headlight.diffuse[:] = 0.45, 0.55
        model.geom_group[:] = np.where(appearance.drawn_geoms(model), 0, _HIDDEN_GROUP)
        model.vis.map.zfar = 2 * _SKY_RADIUS / model.stat.extent
        model.geom_matid[:] = -1
        model.vis.quality.numslices, model.vis.quality.numstacks = 20, 8
        self._options = mujoco.MjvOption()
        self._options.sitegroup[:] = 0
        self._framing = appearance.framing(playback.task, model)
        self._camera = mujoco.MjvCamera()
        self._camera.azimuth, self._camera.elevation = 130, -14
        self._camera.distance = 1.35 * self._framing.width
        self._focus: Array | None = None
        self._scene = mujoco.MjvScene(model, 1000 + 8 * model.ngeom)
        self._scene.flags[mujoco.mjtRndFlag.mjRND_CULL_FACE] = False  # the sky is seen from inside
        self._viewport = mujoco.MjrRect(0, 0, width, height)
        self._graphics = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._graphics)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._context.make_current()
        self._graphics.free()
        self._context.free()

    def image(self, lanes: Sequence[Lane], colours: Sequence[tuple[int, int, int]]) -> Array:
        """Return (height, width, 3) of the lanes in one scene."""
        model, scene, viewport = self._model, self._scene, self._viewport
        self._context.make_current()  # Genesis switches to a context of its own
        self._aim([lane for lane in lanes if not lane.row] or lanes)
        opacity = appearance.OVERLAY_OPACITY if len(lanes) > 1 else 1
        moves = model.body_treeid[model.geom_bodyid, None] >= 0
        scene.ngeom = 0
        mujoco.mjv_updateCamera(model, lanes[0].data, self._camera, scene)
        mujoco.mjv_makeLights(model, lanes[0].data, scene)
        for lane, colour in zip(lanes, colours, strict=True):
            own, scenery = _rgba(colour, opacity), _rgba(appearance.SCENERY_COLOUR, opacity)
            model.geom_rgba[:] = np.where(moves, own, scenery)
            everything, no_drag = mujoco.mjtCatBit.mjCAT_ALL, mujoco.MjvPerturb()
            mujoco.mjv_addGeoms(model, lane.data, self._options, no_drag, everything, scene)
            if marker := lane.marker:
                tail, tip = marker.tail[0].numpy(), marker.tip[0].numpy()
                self._add(Geom.mjGEOM_SPHERE, [marker.radius] * 3, tip, appearance.MARKER_COLOUR)
                self._add_line(tail, tip, marker.radius / 2, appearance.MARKER_COLOUR)
        self._add_floor()
        self._add(Geom.mjGEOM_SPHERE, [_SKY_RADIUS] * 3, self._camera.lookat, _SKY).emission = 0.6
        mujoco.mjr_render(viewport, scene, self._graphics)
        pixels = np.empty((viewport.height, viewport.width, 3), np.uint8)
        mujoco.mjr_readPixels(pixels, None, viewport, self._graphics)
        return pixels[::-1]

    def _aim(self, lanes: Sequence[Lane]) -> None:
        place = np.mean([lane.data.xpos[self._framing.body] for lane in lanes], 0)
        if self._focus is None:
            self._focus = place
        if self._framing.roams:
            self._focus[:2] = place[:2]
        self._camera.lookat[:] = self._focus

    def _add_floor(self) -> None:
        """A grid that stays where it is while the camera moves."""
        centre = np.array(
            [*np.round(self._camera.lookat[:2]), appearance.floor_height(self._model)]
        )
        reach, radius = (_GRID_LINES - 1) / 2, 0.003 * self._framing.width
        floor = self._add(Geom.mjGEOM_BOX, [reach, reach, 1e-3], centre - [0, 0, 2e-3], _FLOOR)
        floor.emission = 0.45
        for along, across in np.eye(3)[:2], np.eye(3)[1::-1]:
            for offset in np.arange(_GRID_LINES) - reach:
                middle = centre + offset * across
                self._add_line(middle - reach * along, middle + reach * along, radius, (190,) * 3)

    def _add_line(self, tail: Array, tip: Array, radius: float, colour: Sequence[int]) -> None:
        geom = self._add(Geom.mjGEOM_CYLINDER, [0] * 3, tail, colour)
        mujoco.mjv_connector(geom, Geom.mjGEOM_CYLINDER, radius, tail, tip)

    def _add(self, kind: int, size: Sequence[float], place: Array, colour: Sequence[int]) -> Any:
        geom = self._scene.geoms[self._scene.ngeom]
        mujoco.mjv_initGeom(geom, kind, np.array(size), place, np.eye(3).ravel(), _rgba(colour, 1))
        self._scene.ngeom += 1
        return geom


def _rgba(colour: Sequence[int], opacity: float) -> Array:
    return np.array([*np.divide(colour, 255), opacity], np.float32)


def _open_context(width: int, height: int) -> Any:
    os.environ.setdefault("EGL_LOG_LEVEL", "fatal")  # Mesa warns of each GPU that it cannot open
    prepare_for_opengl()
    try:
        from mujoco.egl import GLContext

        context = GLContext(width, height)
        context.make_current()
    except Exception as error:  # PyOpenGL reports a missing library in several ways
        raise UserError(
            f"a video needs EGL, which did not start ({' '.join(str(error).split())}); "
            "on Debian or Ubuntu, install libegl1, libopengl0 and libgl1-mesa-dri"
        ) from None
    return context
