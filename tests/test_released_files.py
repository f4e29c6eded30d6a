"""Files that commit e7b5d11 stored must evaluate, report, export and resume under their settings.

`fixtures/record_release.py` wrote the archive. Never record it again with later code.
"""

import json
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import crosslab as api
from crosslab import UserError
from crosslab.env.contract import recipe_of
from crosslab.env.factory import make_task
from crosslab.learn.run import Run
from crosslab.learn.training import resume
from crosslab_tasks.panda.reach import Reach, ReachConfig

ARCHIVE = Path(__file__).with_name("fixtures") / "format1.tar.xz"
TASKS = "reach", "push", "grasp", "insertion", "kangaroo"
FORMAT_1_PHYSICS = {
    "rigid_solver": "pgs",
    "friction_cone": None,
    "contact_time_constant": None,
    "compensate_floating_base": True,
}


@pytest.fixture(autouse=True)
def extract_archive(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def read_json(path):
    return json.loads(Path(path).read_text())


def read_actor_weights(directory):
    tensors = Run.open(directory).stored_best()["actor"]
    return torch.cat([tensor.flatten() for name, tensor in tensors.items() if "mlp" in name])


def assert_same_episodes(actual_path, expected_path):
    actual, expected = (read_json(path)["episodes"] for path in (actual_path, expected_path))
    for key in "return", "peak_force_10ms", "steps":
        expected_values = pytest.approx([row[key] for row in expected], rel=0.02, abs=2e-3)
        assert [row[key] for row in actual] == expected_values


def assert_cells_equal(actual_cells, expected_cells):
    """Later releases may add keys, and change how intervals are computed."""
    for actual, expected in zip(actual_cells, expected_cells, strict=True):
        for key in "trained", "target", "episodes", "outcomes", "contract", "recipe":
            assert actual[key] == expected[key]
        for key in "success", "gap", "peak_force", "effort":
            assert actual[key] == pytest.approx(expected[key])


@pytest.mark.parametrize("task", TASKS)
def test_released_recipe_hash_is_reproduced(task):
    """If this fails after an edit to a task, see `RELEASED_SOURCE_DIGESTS`."""
    run = Run.open(f"finished/{task}")
    assert recipe_of(run.task()).stored == run.record["recipe"]


@pytest.mark.parametrize("task", TASKS)
def test_finished_run_evaluates_under_its_stored_physics(task):
    (stored_path,) = Path("finished", task, "results").glob("mujoco-dev-*.json")
    stored_path = stored_path.rename("stored.json")
    cells = api.evaluate(f"finished/{task}", engines="mujoco,physx", split="dev", episodes=4)
    for cell in cells:
        assert cell["path"]["physics"].items() >= FORMAT_1_PHYSICS.items()
        assert cell["overrides"] == {}
    assert_same_episodes(next(c["file"] for c in cells if c["engine"] == "mujoco"), stored_path)


@pytest.mark.parametrize("task", TASKS)
def test_interrupted_run_resumes_to_the_released_weights(task):
    initial = read_actor_weights(f"interrupted/{task}")
    expected = read_actor_weights(f"finished/{task}")
    status = resume(f"interrupted/{task}", workers=1)
    actual = read_actor_weights(f"interrupted/{task}")
    assert status.steps == 256
    assert (actual - expected).norm() < 0.1 * (expected - initial).norm()


def test_finished_run_extends_its_budget():
    assert resume("finished/push", steps=320, workers=1).steps == 320


def test_export_equals_the_released_export_and_names_the_stored_physics(crosslab):
    assert crosslab("export finished/push --out new.onnx")[0] == 0
    released, new = map(onnxruntime.InferenceSession, ["push.onnx", "new.onnx"])
    observations = np.random.default_rng(0).normal(size=(5, new.get_inputs()[0].shape[1]))
    inputs = {"obs": observations.astype(np.float32)}
    np.testing.assert_allclose(new.run(None, inputs), released.run(None, inputs), atol=1e-5)
    command = new.get_modelmeta().custom_metadata_map["command"]
    assert "physics.rigid_solver=pgs" in command and "physics.friction_cone=None" in command


def test_released_export_evaluates_as_its_run_did():
    (cell,) = api.evaluate("push.onnx", engines="mujoco", split="dev", episodes=4)
    assert cell["path"]["physics"].items() >= FORMAT_1_PHYSICS.items()
    assert_same_episodes(cell["file"], *Path("finished/push/results").glob("mujoco-dev-*.json"))


@pytest.mark.parametrize(
    ("directory", "source"), [("finished", "finished"), ("study", "study"), ("pack", "study")]
)
def test_report_gives_the_released_cells(crosslab, directory, source):
    status, output, _ = crosslab(f"report {directory} --json")
    assert status == 0
    assert_cells_equal(json.loads(output), read_json("report_cells.json")[source])


def test_finished_study_repeats_no_job_and_a_new_one_takes_current_defaults(crosslab):
    for _ in range(2):  # the second time, from the manifest that the first wrote
        status, output, errors = crosslab("study plan.toml --out study --json")
        assert status == 0 and "Jobs to do" not in errors
        assert "keeps the defaults that it was started with" in errors
        assert_cells_equal(json.loads(output), read_json("report_cells.json")["study"])
    _, output, errors = crosslab("study plan.toml --out new --dry-run --json")
    # Under the current default, `physx@rigid_solver=tgs` is the same target as `physx`.
    assert json.loads(output)["evaluations"] == 4 and "keeps the defaults" not in errors


def test_interrupted_study_resumes_with_the_released_jobs(crosslab):
    status, output, errors = crosslab("study plan.toml --out interrupted-study --json")
    assert status == 0 and "Jobs to do: 7 of 8" in errors
    manifests = [read_json(f"{name}/study.json") for name in ("interrupted-study", "study")]
    assert manifests[0]["jobs"] == manifests[1]["jobs"]
    assert {cell["force_penalty"] for cell in json.loads(output)} == {0, 10}


@dataclass(frozen=True, kw_only=True)
class ExtendedConfig(ReachConfig):
    history_length: int = 1


def test_new_config_field_rejects_a_checkpoint_only_away_from_its_default(monkeypatch):
    monkeypatch.setattr(Reach, "defaults", ExtendedConfig())
    options = {"engines": "mujoco", "split": "dev", "episodes": 2}
    assert api.evaluate("finished/reach", **options)[0]["episodes"] == 2
    assert resume("interrupted/reach", workers=1).steps == 256
    with pytest.raises(UserError, match="history_length was None and is now 2"):
        api.evaluate("finished/reach", overrides={"history_length": 2}, **options)


def test_current_defaults():
    physics = {task: make_task(task).config.physics for task in TASKS}
    assert {settings.rigid_solver for settings in physics.values()} == {"tgs"}
    assert [settings.friction_cone for settings in physics.values()] == ["elliptic"] * 4 + [None]
    assert physics["kangaroo"].contact_time_constant == 0.004
