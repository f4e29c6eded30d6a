"""A task in one file outside the packages, and the tutorial's."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from crosslab import UserError, make
from crosslab.env.contract import recipe_of
from crosslab.env.factory import make_task
from crosslab.sim.registry import installed_engines, installed_version

TUTORIAL = Path(__file__).parents[1] / "examples" / "shove.py"
needs_the_robot = pytest.mark.skipif(
    not installed_version("genesis"), reason="the UR5e comes with genesis"
)
MODEL = """\ufeff<mujoco>\r
<worldbody><body><joint name="x" type="slide" axis="1 0 0"/><geom size=".1" mass="1"/></body></worldbody>\r
<actuator><position joint="x" kp="100" kv="20"/></actuator></mujoco>\r
"""
TASK = """
from dataclasses import dataclass
from pathlib import Path
from crosslab.env.config import Ppo, RewardWeights, TaskConfig
from crosslab.env.task import Task
from crosslab.sim.scene import Scene
from crosslab.sim.tensors import assign
from HELPER import nearness

Path(__file__).with_name("was-run").touch()

@dataclass(frozen=True, kw_only=True)
class Weights(RewardWeights):
    near: float = 1.0

class Slide(Task):
    name, num_actions = "slide", 1
    defaults = TaskConfig(time_limit=0.1, rewards=Weights(), ppo=Ppo(steps=64, num_envs=4, rollout_steps=8, hidden=(8,)))
    def scene(self): return Scene.from_file(Path(__file__).with_name("modèle à moi.xml"))
    def draw_layouts(self, uniform): return {"goal": uniform(-1, 3)}
    def setup(self): self.goal = self.remember("goal", 1)
    def start_state(self, layouts): return 0 * self.goal
    def begin(self, mask, layouts): assign(self.goal, mask, layouts["goal"][:, None])
    def command(self, action): return action
    def rewards(self): return {"near": nearness(self.goal - self.sim.qpos)}
    def observe(self): return {"to_goal": self.goal - self.sim.qpos}
"""


@pytest.fixture
def write_task(tmp_path):
    def write(stem=f"my-task {tmp_path.name}", old="", new=""):
        folder, helper = tmp_path / "mes tâches", f"helper_{tmp_path.name}"
        folder.mkdir(exist_ok=True)
        (folder / "modèle à moi.xml").write_bytes(MODEL.encode())
        (folder / f"{helper}.py").write_text("def nearness(error): return -error.abs()[:, 0]")
        source = "\ufeff" + TASK.replace("HELPER", helper).replace(old, new).replace("\n", "\r\n")
        (folder / f"{stem}.py").write_bytes(source.encode())
        return folder / f"{stem}.py"

    return write


def test_a_task_file_is_trained_resumed_evaluated_diagnosed_and_exported(crosslab, write_task):
    task = f"{write_task().relative_to(Path.cwd())}:Slide"
    assert crosslab("train --engine mujoco --workers 2 --no-eval --out run --task", task)[0] == 0
    assert crosslab("train --resume run --steps 96 --no-eval")[0] == 0
    (cell,) = json.loads(crosslab("eval run --engine mujoco --episodes 3 --json")[1])
    assert (cell["task"], cell["budget"], cell["episodes"]) == ("slide", 96, 3)
    found = json.loads(crosslab("diagnose run --engine mujoco --episodes 2 --json")[1])
    assert found["engines"][0]["scripted_success"] is None
    assert crosslab("export run --out slide.onnx")[0] == 0
    assert crosslab("eval slide.onnx --engine mujoco --split regression")[0] == 0
    assert "rewards.near" in crosslab("list", task)[1]
    assert make_task(task).nominal_layout() == {"goal": 1.0}


def test_a_downloaded_run_cannot_have_its_task_file_run(crosslab, write_task, tmp_path):
    file = write_task()
    crosslab("train --engine mujoco --no-eval --out run --task", f"{file}:Slide")
    download = shutil.copytree(file.parent, tmp_path / "download")
    shutil.copytree("run", download / "run")
    (download / "was-run").unlink()
    record, task = json.loads(Path("run/run.json").read_text()), f"{download / file.name}:Slide"

    def evaluated(*words):
        command = [sys.executable, "-m", "crosslab", "eval", download / "run", "--engine", "mujoco"]
        return subprocess.run([*command, "--episodes", "1", *words], capture_output=True, text=True)

    for lure in {"task": task, "task_file": None}, {"task_file": task}:
        (download / "run" / "run.json").write_text(json.dumps(record | lure))
        refused = evaluated()
        assert refused.returncode == 2 and not (download / "was-run").exists()
    assert "if you trust it, add: --task" in refused.stderr
    assert evaluated("--task", task).returncode == 0 and (download / "was-run").exists()


def test_an_edit_to_a_helper_beside_the_task_changes_the_recipe(write_task):
    file = write_task()
    task = make_task(f"{file}:Slide")
    before, (helper,) = recipe_of(task).hash, file.parent.glob("helper_*.py")
    helper.write_text(helper.read_text().replace("abs", "square"))
    assert recipe_of(task).hash != before


@pytest.mark.parametrize(
    ("change", "name", "message"),
    [
        ({}, ":Slyde", "did you mean 'Slide'"),
        ({}, "", "name the task's class too"),
        ({}, ":Weights", "must be a subclass"),
        ({"stem": "random"}, ":Slide", "rename the file"),
        ({"old": "def command", "new": "def order"}, ":Slide", "must define command"),
        ({"old": '"slide", 1', "new": '"reach", 1'}, ":Slide", "a `name` of its own"),
        ({"old": '{"near"', "new": '{"close"'}, ":Slide", "'close' needs a weight"),
        ({"old": "nearness(self", "new": "(self"}, ":Slide", "one value for each world"),
        (
            {"old": "sim.qpos}\n", "new": "sim.qpos[:, 0, None, None]}\n"},
            ":Slide",
            "'to_goal' must be",
        ),
    ],
)
def test_a_mistake_in_a_task_is_named(write_task, change, name, message):
    with pytest.raises(UserError, match=message), make(f"{write_task(**change)}{name}") as env:
        env.step([0.0])


@needs_the_robot
def test_the_tutorial_is_short_and_learns(crosslab, tmp_path):
    assert len(TUTORIAL.read_text().splitlines()) < 150
    task = f"{shutil.copy(TUTORIAL, tmp_path)}:Shove"
    assert crosslab("train --engine mujoco --no-eval --steps 131072 --out run --task", task)[0] == 0
    (cell,) = json.loads(crosslab("eval run --engine mujoco --split dev --json")[1])
    assert cell["success"] >= 0.8


@pytest.mark.slow
@needs_the_robot
def test_the_tutorial_gets_a_matrix_on_every_engine_with_a_diagnosis_and_a_report(
    crosslab, tmp_path
):
    (tmp_path / "plans").mkdir()
    shutil.copy(TUTORIAL, tmp_path / "plans" / "copy_of_shove.py")
    (tmp_path / "plans" / "mine.toml").write_text(
        'task = "copy_of_shove.py:Shove"\nengines = "mujoco"\nevaluate_on = "all"\n'
        'seeds = 1\nsteps = 4096\nepisodes = 4\nsplit = "dev"\n'
    )
    status, out, _ = crosslab("study plans/mine.toml --out study --json")
    assert status == 0 and sorted(cell["engine"] for cell in json.loads(out)) == installed_engines()
    assert "Trained in mujoco, seed 0: 4 dev starts" in Path("study/report/index.html").read_text()
