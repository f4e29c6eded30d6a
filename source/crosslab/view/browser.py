"""A playback in the browser, served by viser to this machine only."""

import html
import io
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from queue import SimpleQueue
from typing import Self

import numpy as np
import viser

from crosslab.sim.buffers import Array
from crosslab.view import appearance
from crosslab.view.meshes import body_meshes
from crosslab.view.playback import Lane, Playback

_LOOPBACK = "127.0.0.1"
_SPEEDS = {"1×": 1.0, "0.5×": 0.5, "0.25×": 0.25, "0.1×": 0.1}
_STEPS_BETWEEN_EPISODES = 75


class _PrivateServer(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Any client may ask viser for a tunnel to the internet, even without the share button."""


class Browser:
    def __init__(self, playback: Playback, port: int, *, overlay: bool) -> None:
        """If `port` is taken, viser takes the next free one."""
        with redirect_stdout(io.StringIO()):  # its banner
            self._server = server = _PrivateServer(_LOOPBACK, port, "crosslab", verbose=False)
        self.url = f"http://{_LOOPBACK}:{server.get_port()}"
        server.gui.configure_theme(show_share_button=False, show_logo=False)
        self._playback, self._idle_steps = playback, 0
        self._framing = appearance.framing(playback.task, playback.model)
        # Callbacks run in viser's threads, and engines must be stepped from one.
        self._requests: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._colours = appearance.lane_colours(len(playback.lanes))
        self._add_scene()
        self._add_controls(overlay)
        self._draw()

    def run(self) -> None:
        """Play in real time, or as fast as the engines can, until interrupted."""
        while True:
            began = time.perf_counter()
            if self._server.get_clients():
                self.tick()
            period = self._playback.task.config.control_period / _SPEEDS[self._speed.value]
            time.sleep(max(0, began + period - time.perf_counter()))

    def tick(self) -> None:
        playback = self._playback
        while not self._requests.empty():
            self._requests.get()()
        steered = self._steer is not None and self._steer.value
        values = tuple(slider.value for slider in self._sliders)
        playback.steer(values if steered else None, endless=steered)
        if not self._paused.value:
            playback.step()
            self._idle_steps = self._idle_steps + 1 if playback.finished else 0
            if self._idle_steps > _STEPS_BETWEEN_EPISODES:
                playback.next_start()
        self._draw()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with redirect_stdout(io.StringIO()):
            self._server.stop()

    def _add_scene(self) -> None:
        playback, scene, width = self._playback, self._server.scene, self._framing.width
        self._floor = scene.add_grid(
            "/floor", infinite_grid=True, fade_distance=30, shadow_opacity=0.2
        )
        self._floor_height = appearance.floor_height(playback.model)
        self._figures = [
            _Figure(scene, playback, lane, colour)
            for lane, colour in zip(playback.lanes, self._colours, strict=True)
        ]
        focus = playback.lanes[0].data.xpos[self._framing.body].copy()
        if self._framing.roams:
            focus[:2] = 0
        self._spacing = 0.6 * max(width, playback.model.stat.extent)
        distance = width + 0.6 * self._spacing * (len(playback.lanes) - 1)
        camera = self._server.initial_camera
        camera.look_at, camera.position = focus, focus + distance * np.array([0.9, -0.4, 0.3])

    def _add_controls(self, overlay: bool) -> None:
        gui, playback = self._server.gui, self._playback
        self._status = gui.add_html("")
        self._overlay = gui.add_checkbox("Overlay", overlay, visible=len(playback.lanes) > 1)
        self._paused = gui.add_checkbox("Pause", False)
        self._speed = gui.add_dropdown("Speed", list(_SPEEDS))
        gui.add_button("Restart").on_click(lambda _: self._requests.put(playback.restart))
        gui.add_button("Next start").on_click(lambda _: self._requests.put(playback.next_start))
        sliders, given = playback.task.sliders, playback.steering
        self._steer = steer = gui.add_checkbox("Steer", given is not None) if sliders else None
        self._sliders = [
            gui.add_slider(label, min(low, value), max(high, value), 0.05, value)
            for (label, low, high), value in zip(
                sliders, given or [0.0] * len(sliders), strict=True
            )
        ]
        for slider in self._sliders:
            slider.on_update(lambda _: setattr(steer, "value", True))

    def _draw(self) -> None:
        playback, count = self._playback, len(self._figures)
        overlay = self._overlay.value and count > 1
        # The scene moves under the camera, which stays the user's to turn.
        shift = np.zeros(3)
        if self._framing.roams:
            running = [lane for lane in playback.lanes if not lane.row] or playback.lanes
            shift[:2] = -np.mean([lane.data.xpos[self._framing.body, :2] for lane in running], 0)
        with self._server.atomic():
            self._floor.position = (shift[0] % 1, shift[1] % 1, self._floor_height)
            for place, figure in enumerate(self._figures):
                aside = 0 if overlay else (place - (count - 1) / 2) * self._spacing
                figure.draw(shift + np.array([0, aside, 0]), see_through=overlay)
            self._status.content = self._status_html()

    def _status_html(self) -> str:
        lines = [html.escape(f"{self._playback.task.name}, dev start {self._playback.start}")]
        lines += [
            f'<b style="color: rgb{colour}">{html.escape(lane.engine)}</b> '
            + html.escape(lane.status)
            for lane, colour in zip(self._playback.lanes, self._colours, strict=True)
        ]
        return f'<div style="padding: 0 0.8em 0.6em; font-size: 0.85em">{"<br>".join(lines)}</div>'


class _Figure:
    """One lane's bodies and goal."""

    def __init__(
        self, scene: viser.SceneApi, playback: Playback, lane: Lane, colour: tuple[int, int, int]
    ) -> None:
        self._lane, root, model = lane, f"/{lane.engine}", playback.model
        self._root = scene.add_frame(root, show_axes=False)
        self._bodies = {
            body: scene.add_mesh_simple(
                f"{root}/body{body}",
                mesh.vertices,
                mesh.faces,
                color=colour if model.body_treeid[body] >= 0 else appearance.SCENERY_COLOUR,
            )
            for body, mesh in body_meshes(model).items()
        }
        if lane.marker:
            look, radius = appearance.MARKER_COLOUR, lane.marker.radius
            self._tip = scene.add_icosphere(f"{root}/goal", radius, look, subdivisions=2)
            self._stem = scene.add_line_segments(
                f"{root}/stem", np.zeros((1, 2, 3)), look, thickness=radius
            )

    def draw(self, origin: Array, *, see_through: bool) -> None:
        data, marker = self._lane.data, self._lane.marker
        self._root.position = origin
        for body, mesh in self._bodies.items():
            mesh.position, mesh.wxyz = data.xpos[body].copy(), data.xquat[body].copy()
            mesh.opacity = appearance.OVERLAY_OPACITY if see_through else None
        if marker:
            ends = np.array([[marker.tail[0].tolist(), marker.tip[0].tolist()]], np.float32)
            self._tip.position, self._stem.points = ends[0, 1], ends
