"""The report's files, and its pages in a real browser, opened from disk."""

import json
import lzma
import re
import shutil
from contextlib import chdir

import mujoco
import numpy as np
import pandas as pd
import pytest

from crosslab.cli.main import main
from crosslab.errors import UserError
from crosslab.learn import files
from crosslab.learn.sources import open_trained
from crosslab.report.site import build_report
from crosslab.study import replays
from crosslab.study.analysis.collection import Collection, collect
from crosslab.study.analysis.matrix import Matrix
from crosslab.study.diagnosis.diagnose import diagnose
from crosslab.study.evaluation import evaluate
from crosslab.study.targets import parse_targets
from fabricated import write_matrix, write_result

NAME = "=1+1 <script>document.title='run'</script> $x_1$ & 50%"
SLIPPERY, TWIN = "mujoco@friction_scale=0.1", "mujoco@friction_scale=1.000001"
TREE = """<mujoco><worldbody><body name="wall" mocap="true"/>
  <body pos="0 0 1"><freejoint/><geom size=".1"/>
    <body pos=".3 0 0" euler="10 20 30"><joint type="ball" pos=".1 0 0"/><geom size=".1"/>
      <body pos="0 .2 0" euler="0 50 0"><joint type="slide" axis="1 1 0" ref=".1"/>
        <joint axis="0 1 1" pos="0 0 .1" ref="20"/><geom size=".1"/></body></body></body>
</worldbody></mujoco>"""


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """The shipped walker in MuJoCo, in MuJoCo again, and with a tenth of the friction."""
    folder, targets = tmp_path_factory.mktemp("planted"), parse_targets(["mujoco", SLIPPERY, TWIN])
    with chdir(folder):
        walker = open_trained("kangaroo")
        for target in targets:
            evaluate(walker, "mujoco", "dev", 3, overrides=target.overrides, noise_floor=True)
        diagnose(walker, targets[:2], "dev", 2)
    (matrix,) = collect(folder).matrices
    renamed = Collection(NAME, [Matrix(NAME, matrix.cells, matrix.diagnoses)])
    cells, _ = build_report(renamed, folder / "report")
    return folder / "report", {cell["target"]: cell for cell in cells}, matrix.diagnoses[0]


@pytest.fixture(scope="module")
def page():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader", "--disable-background-networking"]
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
        expect.set_options(timeout=60_000)
        page.faults = []
        page.on("pageerror", page.faults.append.__call__)
        page.on(
            "request", lambda each: each.url.startswith("http") and page.faults.append(each.url)
        )
        yield page


def test_a_planted_gap_appears_in_the_matrix_and_the_diagnosis_locates_it(planted):
    _, cells, diagnosis = planted
    assert cells[SLIPPERY]["gap"] == 1 and cells[SLIPPERY]["outcomes"] == {"fall": 3}
    assert cells[SLIPPERY]["metrics"]["error m/s"] is None
    _, slippery = diagnosis["engines"]
    assert slippery["likeness"]["target"] == SLIPPERY and slippery["likeness"]["explained"] > 0.99
    itself, planted_pair = diagnosis["pairs"][:2]
    assert planted_pair["first_to_part"]["name"].endswith("foot_link")
    assert planted_pair["time_to_diverge"] < 0.3 < 1 < itself["time_to_diverge"]


def test_an_engine_against_itself_shows_no_gap_beyond_its_noise_floor(planted):
    twin = planted[1][TWIN]
    assert abs(twin["gap"]) <= twin["nudged_spread"] and twin["repeat_spread"] == 0
    assert twin["path_deviation_mm"] <= twin["path_floor_mm"]
    assert twin["metrics"]["swing cm"] > 4 and twin["effort_ratio"] == pytest.approx(1, abs=0.02)


def test_a_cell_leads_to_its_episodes_and_one_of_those_to_a_replay(planted, page):
    from playwright.sync_api import expect

    page.goto((planted[0] / "index.html").as_uri())
    assert page.title() == page.locator("h1").inner_text() == NAME
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    expect(page.get_by_text("moves like " + SLIPPERY)).to_be_visible()
    page.locator(".heat a").nth(1).click()
    expect(page.locator("h1")).to_contain_text("evaluated on " + SLIPPERY)
    expect(page.locator("tr.lost")).to_have_count(3)
    page.get_by_role("link", name="2 ▶").click()
    expect(page.locator("h1")).to_contain_text(NAME)
    assert "replay/index.html?trace=" in page.url and page.input_value("#start") == "2"
    expect(page.locator("#lanes div")).to_contain_text(["success at 20.00 s", "fall at", "success"])

    before = page.locator("#scenes").screenshot()
    page.get_by_role("button", name="Play").click()
    expect(page.locator("#clock")).to_have_text(re.compile(r"^[1-9]"))
    page.get_by_role("button", name="Pause").click()
    assert page.locator("#scenes").screenshot() != before and page.faults == []

    page.goto(page.url.replace("trace=", "trace=../"))
    expect(page.locator("h1")).to_contain_text("names no trace")


def test_the_viewer_poses_bodies_as_mujoco_does(planted, page):
    model, random = mujoco.MjModel.from_xml_string(TREE), np.random.default_rng(0)
    data = mujoco.MjData(model)
    data.qpos, data.mocap_pos, data.mocap_quat = (random.normal(size=n) for n in (model.nq, 3, 4))
    state = [*data.qpos, *data.mocap_pos[0], *data.mocap_quat[0]]
    mujoco.mj_kinematics(model, data)
    page.goto((planted[0] / "replay/index.html").as_uri())
    bodies = [replays._body(model, body) for body in range(model.nbody)]
    poses = page.evaluate("([bodies, state]) => bodyPoses(bodies, state)", [bodies, state])
    assert np.array([each["pos"] for each in poses]) == pytest.approx(data.xpos)
    assert np.array([each["quat"] for each in poses]) == pytest.approx(data.xquat)


def test_files_for_a_paper_state_their_sample_and_keep_names_as_text(planted):
    report = planted[0]
    for name in "cells", "episodes", "checkpoints":
        assert set(pd.read_csv(report / f"data/{name}.csv")["matrix"]) == {f"'{NAME}"}
    assert pd.read_csv(report / "data/cells.csv")["gap"][1] == 1
    assert pd.read_csv(report / "data/checkpoints.csv")["checkpoint"].tolist() == [
        open_trained("kangaroo").hash
    ]
    assert json.loads((report / "data/cells.json").read_text())[0]["matrix"] == NAME
    (table,) = (each.read_text() for each in report.glob("tables/*-success.tex"))
    assert r"1 seed $\times$ 3 dev starts, 3 episodes a cell" in table
    assert r"\$x\_1\$ \& 50\%" in table and r"friction\_scale" in table and table.isascii()
    starts = {each.suffix: each.read_bytes()[:5] for each in report.glob("figures/*-success.*")}
    assert starts == {".svg": b"<?xml", ".pdf": b"%PDF-"}


def test_results_alone_give_a_report_and_a_rebuild_keeps_other_files(tmp_path, capfd):
    write_matrix(tmp_path, lambda *_: 0.9, trained=["mujoco"], seeds=2, starts=5)
    write_matrix(tmp_path, lambda *_: 0.9, trained=["mujoco"], seeds=2, starts=5, dr=True)
    assert main(["report", str(tmp_path)]) == 0 and "mujoco, dr" in capfd.readouterr().out
    report = tmp_path / "report"
    assert list(report.glob("figures/*-unseen.pdf")) and not (report / "replay").exists()

    (report / "notes.txt").write_text("mine")
    (outside := tmp_path / "outside.txt").write_text("mine too")
    listing = files.read_json(report / ".crosslab-report.json")["files"]
    files.write_json(report / ".crosslab-report.json", {"files": [*listing, "../outside.txt"]})
    for result in tmp_path.glob("*/results/physx*"):
        result.unlink()
    assert main(["report", str(tmp_path), "--json"]) == 0
    assert len(json.loads(capfd.readouterr().out)) == len(list(report.glob("cells/*"))) == 6
    assert (report / "notes.txt").exists() and outside.exists()
    with pytest.raises(UserError, match="neither empty nor an earlier report"):
        build_report(collect(tmp_path), tmp_path)


def test_a_pack_gives_the_same_tables_without_the_runs(crosslab, tmp_path):
    write_matrix(tmp_path / "runs", lambda *_: 0.9, seeds=2, starts=5)
    (tmp_path / "runs/private.json").write_text("{}")
    original = crosslab("report runs --json")[1]
    assert crosslab("pack runs --out pack")[0] == crosslab("pack runs --out pack")[0] == 0
    shutil.rmtree(tmp_path / "runs")
    assert crosslab("report pack --json")[1] == original
    assert len(pd.read_csv(tmp_path / "pack/checkpoints.csv")) == 8
    assert list(tmp_path.glob("pack/figures/*-success.svg"))
    archive = tmp_path / "pack/results.tar.xz"
    assert b"private" not in lzma.decompress(archive.read_bytes())

    write_matrix(tmp_path / "others", lambda *_: 0.5, seeds=1, starts=5)
    status, _, err = crosslab("pack others --out pack")
    assert status == 2 and "already exists" in err
    archive.write_bytes(archive.read_bytes()[:-200])
    status, _, err = crosslab("report pack")
    assert status == 2 and "is damaged" in err


def test_many_targets_are_printed_as_rows(crosslab, tmp_path):
    for scale in range(1, 9):
        overrides = {"physics.friction_scale": scale / 10}
        write_result(
            tmp_path / "runs", "mujoco", "physx", 0, np.arange(10) < scale, overrides=overrides
        )
    status, out, _ = crosslab("report runs")
    assert status == 0 and "from mujoco" in out
    assert re.search(r"^physx@friction_scale=0.3 +30.0 \[", out, re.MULTILINE)
