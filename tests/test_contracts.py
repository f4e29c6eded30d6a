"""Settings, layout sets, and the hashes that keep unlike results apart."""

import importlib
from math import hypot

import pytest

import crosslab
from conftest import on_engines
from crosslab import UserError, settings
from crosslab.env.contract import contract_of, recipe_of
from crosslab.env.factory import for_evaluation, make_task
from crosslab.env.layouts import frozen_layouts
from crosslab.sim.fingerprint import scene_fingerprint
from scenes import box_on_floor

# Stored runs and published results depend on these. A change needs a new task version.
FROZEN = {
    "insertion": {
        "contract": "3ae4395fce1c0ddb",
        "validation": "ba1fdffe3c9d9052",
        "dev": "27f841af33b29da0",
        "test": "466b66df925ee51b",
        "regression": "31451a688a18bdc2",
    },
    "kangaroo": {
        "contract": "7402ca3ea8192ed6",
        "validation": "50667fb058ab6deb",
        "dev": "90cac978e404df6f",
        "test": "e4cd172a0d50dd41",
        "regression": "a782048b60eee779",
    },
    "push": {
        "contract": "b4f1c9f01fa83730",
        "validation": "7274283689270b93",
        "dev": "52c6a458b73798d7",
        "test": "586c2c72fc017288",
        "regression": "981456f189f4acd4",
    },
    "grasp": {
        "contract": "e7a578a1d3b287ba",
        "validation": "5321f8deb268e9e0",
        "dev": "1bb50a536d54f197",
        "test": "fea59786fdb41d58",
        "regression": "3a8fa822560b750e",
    },
    "reach": {
        "contract": "74f4a59bdb251fac",
        "validation": "215ce95a8fa7e3b2",
        "dev": "6807b63be72ab0ed",
        "test": "cbcfa084b327a808",
        "regression": "b2c347b2541341f3",
    },
}


def contract(task="insertion", engine="mujoco", **overrides):
    return contract_of(crosslab.make(task, engine, 1, overrides=overrides))


@on_engines("mujoco", "physx")
@pytest.mark.parametrize("name", FROZEN)
def test_contracts_and_layouts_are_frozen(name, engine):
    hashes = {"contract": contract(name, engine).hash}
    for split in "validation", "dev", "test", "regression":
        hashes[split] = frozen_layouts(for_evaluation(make_task(name)), split).hash
    assert hashes == FROZEN[name]


@pytest.mark.parametrize("name", FROZEN)
def test_splits_are_disjoint(name):
    sets = [frozen_layouts(make_task(name), s) for s in ("validation", "dev", "test", "regression")]
    assert [len(each) for each in sets] == [24, 200, 200, 9]
    assert len({tuple(row.values()) for each in sets for row in each.rows}) == 433


@pytest.mark.parametrize(("starts", "reach"), [("wide", 2.0), ("narrow", 0.5)])
def test_insertion_starts_fill_their_range_and_balance_the_clearances(starts, reach):
    layouts = frozen_layouts(make_task("insertion", {"starts": starts}), "dev", 50)
    assert 0.9 * reach < max(hypot(row["x_mm"], row["y_mm"]) for row in layouts.rows) <= reach
    assert 0.9 < max(hypot(row["tilt_x_deg"], row["tilt_y_deg"]) for row in layouts.rows) <= 1
    assert layouts.variants == [0, 1] * 25


def test_conditions_of_a_run_change_the_recipe_and_not_the_contract():
    base = make_task("insertion")
    for change in (
        {"rewards.success": 1},
        {"ppo.hidden": "64,64"},
        {"starts": "narrow"},
        {"physics.timestep": 0.0005},
        {"physics.contact_time_constant": 0.004},
    ):
        assert contract(**change).hash == contract().hash
        assert recipe_of(make_task("insertion", change)).hash != recipe_of(base).hash
    assert recipe_of(make_task("insertion", {"ppo.steps": 5})).hash == recipe_of(base).hash


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"max_step_mm": 0.5}, "max_step_mm was 1.0 and is now 0.5"),
        ({"controller.max_force": 30}, "controller.max_force was 20"),
        ({"overload.force": 50}, "overload.force was 40"),
        ({"clearances_mm": "0.2"}, "scene.geoms was"),
    ],
)
def test_another_contract_is_refused_with_the_field_named(change, named):
    assert contract(**change).hash != contract().hash
    with pytest.raises(UserError, match=named):
        contract(**change).require_equal(contract(), "refused")


def test_stored_settings_give_back_the_same_hashes():
    stored = settings.flatten(make_task("insertion").config)
    assert contract(**stored).hash == contract().hash
    assert recipe_of(make_task("insertion", stored)).hash == recipe_of(make_task("insertion")).hash


def test_only_physical_changes_alter_a_scenes_fingerprint():
    base = scene_fingerprint(box_on_floor())
    assert scene_fingerprint(box_on_floor(box='friction="0.5" rgba="1 0 0 1"')) == base
    assert scene_fingerprint(box_on_floor(box='friction="0.6"'))["geoms"] != base["geoms"]
    assert scene_fingerprint(box_on_floor(option='cone="elliptic"'))["options"] != base["options"]


def test_editing_a_reward_changes_the_recipe_and_a_comment_does_not(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def recipe(package, helper):
        (tmp_path / package).mkdir()
        (tmp_path / package / "helper.py").write_text(helper)
        (tmp_path / package / "task.py").write_text(
            "from crosslab_tasks.panda.reach import Reach\nfrom .helper import BONUS\n"
            "class Mine(Reach):\n    def rewards(self): return {'approach': BONUS}\n"
        )
        importlib.invalidate_caches()
        task = importlib.import_module(f"{package}.task").Mine
        return recipe_of(task(task.defaults)).hash

    original = recipe("first", "BONUS = 1\n")
    assert recipe("second", "# why\nBONUS  =  1\n") == original
    assert recipe("third", "BONUS = 2\n") != original


@pytest.mark.parametrize("typed", ["64,32", "[64, 32]", "(64,32,)", [64, 32]])
def test_a_list_can_be_typed_in_the_usual_ways(typed):
    assert make_task("reach", {"ppo.hidden": typed}).config.ppo.hidden == (64, 32)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("ppo.learning_rat", 1, "did you mean 'ppo.learning_rate'"),
        ("gamma", 1, "did you mean 'ppo.gamma'"),
        ("starts", "wid", "starts cannot be 'wid': it should be 'wide' or 'narrow'"),
        ("time_limit", "-1", "greater than 0"),
        ("rewards.success", "nan", "finite"),
        ("ppo.epochs", "2.5", "valid integer"),
        ("ppo.hidden", "", "at least one layer"),
    ],
)
def test_a_bad_setting_is_named(key, value, message):
    with pytest.raises(UserError, match=message):
        make_task("insertion", {key: value})
