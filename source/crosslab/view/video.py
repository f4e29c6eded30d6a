"""A playback as a video file, in real time."""

import tempfile
from collections.abc import Iterator
from fractions import Fraction
from itertools import count
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from crosslab.errors import UserError
from crosslab.view import appearance
from crosslab.view.playback import Playback
from crosslab.view.rendering import Renderer

_CODECS = {".mp4": "libx264", ".mkv": "libx264", ".mov": "libx264", ".webm": "libvpx-vp9"}
_PANEL_SIZE, _FRAME_RATE, _LAST_FRAME_SECONDS = 480, 25, 1


def record_video(playback: Playback, file: Path, *, seconds: float | None, overlay: bool) -> None:
    """Record until every episode has ended, or for `seconds` at most."""
    if file.suffix.lower() not in _CODECS:
        raise UserError(f"the video's name must end in one of {', '.join(_CODECS)}, not {file}")
    if file.exists():
        raise UserError(f"{file} already exists; remove it, or name another file")
    with Renderer(playback, _PANEL_SIZE, _PANEL_SIZE) as renderer, playback:
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".writing-") as folder:
            draft = Path(folder, file.name).absolute()  # FFmpeg reads `a:b` as a protocol
            with av.open(draft, "w") as container:
                stream = container.add_stream(_CODECS[file.suffix.lower()], Fraction(_FRAME_RATE))
                assert isinstance(stream, av.VideoStream)
                codec = stream.codec_context
                codec.width = _PANEL_SIZE * (1 if overlay else len(playback.lanes))
                codec.height, codec.pix_fmt = _PANEL_SIZE, "yuv420p"
                for image in _images(playback, renderer, seconds, overlay):
                    container.mux(stream.encode(av.VideoFrame.from_image(image)))
                container.mux(stream.encode())
            draft.replace(file)


def _images(
    playback: Playback, renderer: Renderer, seconds: float | None, overlay: bool
) -> Iterator[Image.Image]:
    steps, period = 0, playback.task.config.control_period
    for frame in count():
        while steps < round(frame / _FRAME_RATE / period):
            playback.step()
            steps += 1
        image = _image(playback, renderer, overlay)
        if playback.finished:  # long enough to read the outcomes
            yield from [image] * (_LAST_FRAME_SECONDS * _FRAME_RATE)
            return
        yield image
        if seconds is not None and frame + 1 >= seconds * _FRAME_RATE:
            return


def _image(playback: Playback, renderer: Renderer, overlay: bool) -> Image.Image:
    lanes, colours = playback.lanes, appearance.lane_colours(len(playback.lanes))
    shown = list(zip(lanes, colours, strict=True))
    if overlay:
        panels = [renderer.image(lanes, colours)]
    else:
        panels = [renderer.image([lane], [colour]) for lane, colour in shown]
    image = Image.fromarray(np.hstack(panels))
    pen = ImageDraw.Draw(image)
    for place, (lane, colour) in enumerate(shown):
        corner = (12, 10 + 22 * place) if overlay else (12 + _PANEL_SIZE * place, 10)
        pen.text(
            corner,
            f"{lane.engine}: {lane.status}",
            colour,
            font_size=18,
            stroke_width=2,
            stroke_fill="white",
        )
    return image
