"""`crosslab play`: the playback, its video, and the viewer in a real browser."""

import json
import shutil
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import av
import numpy as np
import pytest

from conftest import on_engines
from crosslab.cli.main import main
from crosslab.learn.sources import open_trained
from crosslab.study.evaluation import evaluate
from crosslab.view.appearance import lane_colours
from crosslab.view.meshes import body_meshes
from crosslab.view.playback import Playback


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(*words):
    """In a new process: the order in which libraries load matters."""
    command = [sys.executable, "-m", "crosslab", *words]
    return json.loads(subprocess.check_output(command))


def frames(file):
    with av.open(str(file)) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


def share_in(colour, image):
    """The share of pixels with this hue, however they are lit."""
    pixels, hue = (each - np.mean(each, -1, keepdims=True) for each in (image[..., :3], colour))
    strength = np.linalg.norm(pixels, axis=-1)
    return np.mean((pixels @ hue > 0.95 * strength * np.linalg.norm(hue)) & (strength > 25))


def test_a_playback_is_the_episode_that_evaluation_scores(short_run):
    with Playback(short_run, ["mujoco", "physx"], 3, {}) as playback:
        while not playback.finished:
            playback.step()
        for lane in playback.lanes:
            file = evaluate(short_run, lane.engine, "dev", 4)["file"]
            with open(file) as stored:  # noqa: PTH123
                assert lane.row.items() <= json.load(stored)["episodes"][3].items()
        playback.next_start()
        assert playback.start == 5 and not playback.finished


def test_steering_overrules_the_commands_and_play_mode_has_no_pushes():
    with Playback(open_trained("kangaroo"), ["mujoco"], 0, {}) as playback:
        assert not playback.task.config.pushes.enabled
        playback.steer((0.6, 0, 0), endless=True)
        (lane,) = playback.lanes
        start = lane.data.qpos[:2].copy()
        for _ in range(1050):
            playback.step()
        assert not playback.finished
        assert np.linalg.norm(lane.data.qpos[:2] - start) > 0.6 * 21 * 0.6


def test_a_video_shows_each_engine_side_by_side_or_overlaid(capfd):
    words = "play kangaroo --engines mujoco,physx --seconds 0.4 --steer 0.8 0 -0.3 --json --video"
    assert record(*words.split(), "a: b/side.mp4")["video"] == "a: b/side.mp4"
    side = frames("./a: b/side.mp4")
    assert len(side) == 10 and np.abs(side[-1].astype(int) - side[0]).mean() > 1
    for panel, (own, other) in zip(
        np.hsplit(side[-1], 2), (lane_colours(2), lane_colours(2)[::-1]), strict=True
    ):
        assert share_in(own, panel) > 0.02 and share_in(other, panel) < 0.002
    record(*words.split(), "over.webm", "--overlay")
    assert frames("over.webm")[0].shape == (480, 480, 3)
    assert main([*words.split(), "over.webm"]) == 2 and "already exists" in capfd.readouterr().err


@on_engines("genesis")
def test_a_video_of_a_robot_without_shapes_ends_with_its_episode(short_run, engine):
    result = record("play", short_run.folder, "--engine", engine, "--video", "rod.mp4", "--json")
    row = result["episodes"][engine]
    video = frames("rod.mp4")
    assert (
        len(video) == -(-row["steps"] // 2) + 25 and share_in(lane_colours(1)[0], video[0]) > 0.02
    )


def test_a_vendors_meshes_go_where_they_are_on_its_own_model(short_run, capfd, tmp_path):
    (tmp_path / "vendor.xml").write_text("""<mujoco>
      <asset><mesh name="tooth" vertex="0 0 0  .1 0 0  0 .2 0  0 0 .3"/></asset>
      <worldbody><body name="link3"><geom type="mesh" mesh="tooth" pos="1 2 3" euler="0 0 90"/>
        <geom type="mesh" mesh="tooth" group="3"/></body></worldbody></mujoco>""")
    shapes = body_meshes(
        model := Playback(short_run, ["mujoco"], 0, {}, tmp_path / "vendor.xml").model
    )
    assert np.allclose(
        shapes[model.body("link3").id].bounds, [[0.8, 2, 3], [1, 2.1, 3.3]], atol=1e-5
    )
    assert main(["play", "kangaroo", "--meshes", "vendor.xml"]) == 2
    assert "no mesh on a body" in capfd.readouterr().err


def test_the_viewer_works_in_a_browser_and_stays_on_this_machine():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    words = "-m crosslab play kangaroo --engines mujoco,physx --port 18080"
    with subprocess.Popen(
        [sys.executable, *words.split()],
        stdout=subprocess.PIPE,
        text=True,
        # A shell's background job, as this may be, would pass on that it ignores Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as viewer:
        try:
            url = viewer.stdout.readline().split()[1]
            with sync_playwright() as playwright:
                flags = ["--enable-unsafe-swiftshader", "--disable-background-networking"]
                browser = playwright.chromium.launch(executable_path=chromium, args=flags)
                page, hosts = browser.new_page(viewport={"width": 800, "height": 500}), set()
                page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
                expect.set_options(timeout=90_000)
                page.set_default_timeout(90_000)
                page.goto(url)
                expect(page.get_by_text("dev start 0")).to_contain_text("physx")
                expect(page.get_by_text("forward m/s")).to_be_attached()
                page.get_by_role("button", name="Next start").dispatch_event("click")
                expect(page.get_by_text("dev start 1")).to_be_attached()
                browser.close()
            assert hosts - {None} == {"127.0.0.1"} and url.startswith("http://127.0.0.1:")
            viewer.send_signal(signal.SIGINT)
            assert viewer.wait(30) == 0
        finally:
            viewer.kill()
