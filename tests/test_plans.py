"""Reading plans and expanding them into jobs. Nothing is trained here."""

import json
from collections import Counter
from pathlib import Path

import pytest

from crosslab.cli.main import main
from crosslab.errors import UserError
from crosslab.sim import registry
from crosslab.study.planning.expansion import expand
from crosslab.study.planning.jobs import Training
from crosslab.study.planning.plan import Plan
from crosslab.study.targets import Target, parse_targets

PLANS = Path(__file__).parents[1] / "plans"
PLAN = """name = "Étude"
engines = ["mujoco", "physx"]
set = { ppo.hidden = [16], time_limit = 0.2 }

[[matrix]]
task = "insertion"
set.ppo.num_envs = 4
"""
all_engines = pytest.mark.skipif(len(registry.installed_engines()) < 4, reason="needs all engines")


@pytest.fixture
def jobs(tmp_path):
    def of(text):
        (tmp_path / "plan.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return expand(Plan.read(tmp_path / "plan.toml")).jobs

    return of


@all_engines
@pytest.mark.parametrize(
    ("name", "optional", "trainings"),
    [("proposal", False, 204), ("proposal", True, 244), ("review", False, 10), ("kangaroo", False, 40)],
)  # fmt: skip
def test_the_shipped_plans_have_the_proposed_numbers_of_trainings(name, optional, trainings):
    found = expand(Plan.read(PLANS / f"{name}.toml"), optional=optional).jobs.values()
    assert Counter(job.kind for job in found)["train"] == trainings
    for job in found:
        assert job.gpus == (name != "review" and any(t.device == "cuda" for t in job.targets))


def test_a_dry_run_counts_and_estimates_and_writes_nothing(capfd, tmp_path):
    words = [
        "study",
        str(PLANS / "smoke.toml"),
        "--dry-run",
        "--json",
        "--out",
        str(tmp_path / "s"),
    ]
    assert main(words) == 0
    found = json.loads(capfd.readouterr().out)
    assert (found["trainings"], found["jobs_left"], found["transitions_left"]) == (5, 18, 5120)
    assert found["cpu_core_hours_left"] > 0 and not list(tmp_path.iterdir())


def test_a_plan_as_people_save_it_gives_the_same_jobs(jobs):
    clean = jobs(PLAN)
    messy = PLAN.replace('["mujoco", "physx"]', '"MuJoCo, PhysX"').replace("\n", "\r\n")
    assert jobs(messy.encode("utf-8-sig")).keys() == clean.keys()
    config = next(iter(clean.values())).config
    assert (config["ppo.hidden"], config["ppo.num_envs"]) == ([16], 4)


def test_only_what_decides_a_result_renames_its_job(jobs):
    def kept(line):
        return Counter(job.kind for name, job in jobs(PLAN + line).items() if name in before)

    before = jobs(PLAN)
    assert kept('seeds = 3\ncores = 2\nname = "other"') == {
        "train": 4,
        "evaluate": 8,
        "diagnose": 2,
    }
    assert kept("episodes = 30") == {"train": 4, "diagnose": 2}
    assert not kept("set.rewards.descent = 0.3") and not kept("steps = 99")


@all_engines
def test_conditions_expand_into_folds(jobs):
    def folds(conditions):
        found = jobs(f'task = "insertion"\nseeds = 1\nconditions = "{conditions}"').values()
        return sorted(job.label for job in found if isinstance(job, Training))

    assert folds("leave-solver-out+dr, mixed+penalty") == [
        "insertion-genesis+mujoco+newton+physx-penalty-seed0",
        "insertion-genesis+physx-dr-seed0",
    ]
    assert [label.count("+") for label in folds("leave-one-out")] == [2] * 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("seed = 3", "did you mean 'seeds'"),
        ("seeds = -1", "seeds cannot be -1"),
        ("seeds = true", "seeds cannot be True"),
        ("seeds = 10000000000", "seeds cannot be"),
        ("episodes = 500", "has 200 starts"),
        ("steps = ", "not TOML"),
        ('conditions = ["leave-1-out"]', "did you mean 'leave-one-out'"),
        ('conditions = ["leave-one-out"]', "at least two engines"),
        ('conditions = ["mixed+base"]', "only one of"),
        ('engines = ["mujoco@friction_scale=0.1"]', "not trained in"),
        ('evaluate_on = ["mujoco@cuda"]', "nor a device of mujoco"),
        ('evaluate_on = ["physx@friction_scal=0.1"]', "did you mean 'friction_scale'"),
        ('evaluate_on = ["physx@timestep=0.0003"]', "whole number"),
        ("evaluate_set.goal_depth_mm = 5", "goal_depth_mm was 20.0 and is now 5"),
        ("evaluate_set.ppo.gamma = 0.5", "training setting"),
        ("set.dr.enabled = true", "chosen by the conditions"),
        ("set.rewards.decent = 1", "did you mean 'rewards.descent'"),
        ("set.ppo.num_envs = 999999999", "not TOML"),  # it is given twice
        ('[[matrix]]\ntask = "insertion"', "give each a name"),
        ('[[matrix]]\nname = "second"', "matrix 2 needs the key 'task'"),
        ('[[matrix]]\ntask = "reach"\nconditions = "penalty"', "reach has no force limit"),
    ],
)
def test_a_mistake_is_named_before_any_job_runs(jobs, line, message):
    with pytest.raises(UserError, match=message):
        jobs(PLAN + line)


def test_targets_read_as_they_are_written():
    text = "physx@cuda@rigid_solver=tgs@timestep=0.0005"
    assert str(Target.parse("PhysX@timestep=5e-4@physics.rigid_solver=tgs", "cuda")) == text
    assert list(map(str, parse_targets(["mujoco, physx", "physx@cpu"], "cuda"))) == [
        *("mujoco", "physx@cuda", "physx")
    ]
