"""Matrices, their figures and the verdicts, on results whose answers are known."""

import json
from pathlib import Path

import numpy as np
import pytest

import crosslab
from crosslab.errors import UserError
from crosslab.study.analysis.cells import cells_of
from crosslab.study.analysis.collection import collect
from crosslab.study.analysis.matrix import Matrix
from crosslab.study.analysis.results import Result
from crosslab.study.analysis.verdicts import judge
from fabricated import ENGINES, write_matrix, write_result

FOLDS = ["+".join(each for each in ENGINES if each != left) for left in ENGINES]


def first(count, of=10):
    return np.arange(of) < count


def cells(folder):
    (matrix,) = collect(folder).matrices
    return {(cell["trained"], cell["target"]): cell for cell in cells_of(matrix)}


def verdicts(folder):
    return {each["hypothesis"]: each for each in judge(collect(folder).matrices)}


def test_a_cells_figures_follow_from_its_rows(tmp_path):
    for seed, (home, away) in enumerate([(10, 4), (8, 6)]):
        write_result(tmp_path, "mujoco", "mujoco", seed, first(home))
        write_result(tmp_path, "mujoco", "physx", seed, first(away), {"nudged_success": True})
    found = cells(tmp_path)
    cell = found["mujoco", "physx"]
    expected = {
        **{"success": 0.5, "episodes": 20, "transfer_ratio": 0.5 / 0.9, "gap": 0.4},
        **{"gap_seed_spread": np.std([0.6, 0.2], ddof=1), "repeat_spread": 0, "nudged_spread": 0.5},
        **{"peak_force": 30, "max_load": 1.25, "effort_ratio": 1.5, "path_floor_mm": 0.01},
    }
    assert {key: cell[key] for key in expected} == pytest.approx(expected)
    assert cell["outcomes"] == {"success": 10, "overload": 10} and cell["held_out"]
    assert found["mujoco", "mujoco"]["gap"] is None


def test_the_transfer_ratio_is_undefined_if_the_source_never_succeeds(tmp_path):
    write_result(tmp_path, "mujoco", "mujoco", 0, first(0))
    write_result(tmp_path, "mujoco", "physx", 0, first(3))
    cell = cells(tmp_path)["mujoco", "physx"]
    assert cell["transfer_ratio"] is None and cell["gap"] == pytest.approx(-0.3)


def test_a_gap_uses_only_the_seeds_that_have_both_results(tmp_path):
    write_result(tmp_path, "mujoco", "mujoco", 0, first(10))
    write_result(tmp_path, "mujoco", "mujoco", 1, first(0))
    write_result(tmp_path, "mujoco", "physx", 0, first(10))
    write_result(tmp_path, "newton", "physx", 0, first(10))
    found = cells(tmp_path)
    assert found["mujoco", "physx"]["gap"] == 0 and found["mujoco", "physx"]["transfer_ratio"] == 1
    assert found["newton", "physx"]["gap"] is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"contract": "c1", "contract_fields": {"task": "insertion-v1", "overload.force": 60}}, "overload.force is 40 against 60"),
        ({"recipe": "r1"}, "recipe is r0 against r1"),
        ({"budget": 2048}, "budget"),
        ({"layouts": "others"}, "layouts"),
        ({"overrides": {"starts": "narrow"}}, "starts is None against narrow"),
        ({"path": {"engine": "mujoco", "device": "cpu", "version": "2"}}, "mujoco is 1 against 2"),
    ],
)  # fmt: skip
def test_unlike_results_are_refused_in_one_matrix(tmp_path, change, message):
    files = [
        write_result(tmp_path, "mujoco", "mujoco", 0, first(5)),
        write_result(tmp_path, "mujoco", "mujoco", 1, first(5), **change),
    ]
    with pytest.raises(UserError, match=message):
        Matrix.of("", map(Result.read, files))


def test_a_folder_with_two_contracts_is_refused_and_two_recipes_are_kept_apart(tmp_path):
    write_result(tmp_path, "mujoco", "mujoco", 0, first(5))
    write_result(tmp_path, "mujoco", "mujoco", 1, first(5), recipe="r1")
    assert [each.seeds for each in collect(tmp_path).matrices] in ([[0], [1]], [[1], [0]])
    write_result(tmp_path, "mujoco", "mujoco", 2, first(5), contract="c1", contract_fields={})
    with pytest.raises(UserError, match="different contracts"):
        collect(tmp_path)


def test_a_copied_run_counts_once_and_another_policy_with_its_seed_is_refused(tmp_path):
    for copy in "ab":
        write_result(tmp_path / copy, "mujoco", "mujoco", 0, first(5))
    assert len(crosslab.load_results(tmp_path)) == 10
    write_result(tmp_path / "c", "mujoco", "mujoco", 0, first(9), checkpoint="luckier")
    with pytest.raises(UserError, match="policies differ"):
        collect(tmp_path)


def test_devices_physics_and_conditions_each_get_their_own_cell(tmp_path):
    write_result(tmp_path, "mujoco", "physx", 0, first(1))
    write_result(
        tmp_path, "mujoco", "physx", 0, first(2), overrides={"physics.rigid_solver": "tgs"}
    )
    write_result(
        tmp_path,
        "mujoco",
        "physx",
        0,
        first(3),
        path={"engine": "physx", "device": "cuda", "version": "1"},
    )
    write_result(tmp_path, "mujoco", "physx", 0, first(4), dr=True, force_penalty=10.0)
    assert {key: cell["success"] for key, cell in cells(tmp_path).items()} == {
        ("mujoco", "physx"): 0.1,
        ("mujoco", "physx@rigid_solver=tgs"): 0.2,
        ("mujoco", "physx@cuda"): 0.3,
        ("mujoco, dr, penalty 10", "physx"): 0.4,
    }


def test_load_results_gives_each_episode_with_its_conditions(tmp_path):
    write_result(tmp_path, "mujoco+newton", "physx", 3, first(4))
    frame = crosslab.load_results(tmp_path)
    assert frame.groupby(["train_engines", "engine", "seed"])["success"].mean().to_dict() == {
        ("mujoco+newton", "physx", 3): 0.4
    }
    assert frame["layout.x_mm"].tolist() == [start / 10 for start in range(10)]


@pytest.mark.parametrize(
    ("seeds", "starts", "in_physx", "verdict"),
    [
        (5, 200, 1.0, "supported"),
        (5, 200, 0.7, "refuted"),
        (5, 200, 0.95, "inconclusive"),
        (5, 50, 1.0, "inconclusive"),  # 50 starts cannot rule out failure in 5% of them
        (4, 200, 1.0, "no verdict under 5 seeds"),
    ],
)
def test_h1_and_what_is_not_tested(tmp_path, seeds, starts, in_physx, verdict):
    def rate(source, engine):
        return in_physx if engine == "physx" != source else 1

    write_matrix(tmp_path, rate, seeds=seeds, starts=starts, task="reach")
    found = verdicts(tmp_path)
    assert found["H1"]["verdict"] == verdict and len(found["H1"]["claims"]) == 12
    assert {found[each]["verdict"] for each in ("H3", "H5", "H6")} == {"not tested"}


@pytest.mark.parametrize("true", [True, False])
def test_h2_to_h6_follow_planted_effects_in_either_direction(tmp_path, true):
    def base(source, engine):
        if true:
            return 0.4 if engine == "physx" != source else 1
        return 0.4 if source == engine != "physx" or {source, engine} == {"mujoco", "newton"} else 1

    def robust(rate):
        return lambda source, engine: 1 if engine in source else rate

    write_matrix(tmp_path, base, rows={"path_deviation_mm": 1.0 if true else 0.001})
    write_matrix(tmp_path, robust(1 if true else 0.3), force_penalty=10.0)
    write_matrix(tmp_path, robust(0.6), dr=True)
    write_matrix(tmp_path, robust(0.9 if true else 0.3), trained=FOLDS)
    found = verdicts(tmp_path)
    expected = "supported where tested" if true else "refuted"
    shown = ["H2", "H3", "H4", "H5", "H6"] if true else ["H4", "H5", "H6"]
    assert {found[each]["verdict"] for each in shown} == {expected}
    assert found["H5"]["claims"][0]["estimate"] == pytest.approx(0.3 if true else -0.3, abs=0.02)
    assert found["H6"]["p_holm"] >= found["H6"]["p"] and json.dumps(found, allow_nan=False)
    if not true:
        assert found["H3"]["verdict"] == "refuted" and "supported" not in found["H2"]["verdict"]


def test_policies_that_never_learnt_do_not_count_as_transferring(tmp_path):
    write_matrix(tmp_path, lambda *_: 0.02, task="reach")
    h1 = verdicts(tmp_path)["H1"]
    assert h1["verdict"] == "not tested" and len(h1["left_out"]) == 4


def test_a_penalty_that_stops_all_learning_has_not_narrowed_that_cohorts_gaps(tmp_path):
    def base(source, engine):
        return 0.4 if source == "physx" != engine else 1

    write_matrix(tmp_path, base)
    write_matrix(tmp_path, lambda source, _: 0 if source == "physx" else 1, force_penalty=10.0)
    h6 = verdicts(tmp_path)["H6"]
    assert h6["verdict"] == "inconclusive" and h6["claims"][0]["estimate"] == 0
    assert [each.startswith("insertion from physx") for each in h6["left_out"]] == [True]


def test_a_verdict_that_flips_under_other_physics_is_marked(tmp_path):
    write_matrix(tmp_path, lambda *_: 1, task="reach")
    tgs = {"task": "reach", "overrides": {"physics.rigid_solver": "tgs"}}
    for source in ENGINES:
        assert verdicts(tmp_path)["H1"]["rechecked"] == []  # until every policy has it
        for seed in range(5):
            successes = first(200 if source == "physx" else 100, 200)
            write_result(tmp_path, source, "physx", seed, successes, **tgs)
    h1 = verdicts(tmp_path)["H1"]
    assert (h1["verdict"], h1["flips"]) == ("supported", {"rigid_solver=tgs": "refuted"})


def test_another_matrix_of_the_base_policies_rechecks_only_the_hypotheses_about_them(tmp_path):
    def overloads(source, engine):
        return 0.4 if engine == "physx" != source else 1

    write_matrix(tmp_path / "all", overloads)
    write_matrix(tmp_path / "all", lambda *_: 1, force_penalty=10.0)
    tgs = {"overrides": {"physics.rigid_solver": "tgs"}}
    for source in ENGINES:
        for seed in range(5):
            write_result(tmp_path / "tgs", source, "physx", seed, first(200, 200), **tgs)
    found = judge([*collect(tmp_path / "all").matrices, *collect(tmp_path / "tgs").matrices])
    h1, h3, h6 = found[0], found[2], found[5]
    assert h3["verdict"] == "supported where tested"
    assert h3["flips"] == {"rigid_solver=tgs": "inconclusive"}
    assert h6["verdict"] == "supported where tested" and h6["rechecked"] == h1["rechecked"] == []


def test_the_published_pilot_opens_whole_and_gives_the_documented_verdicts():
    pilot = collect(Path(__file__).parents[1] / "results/pilot")
    assert not pilot.missing and sum(len(each.diagnoses) for each in pilot.matrices) == 21
    found = judge(pilot.matrices)
    decided = {each["hypothesis"]: each["verdict"] for each in found if each["p_holm"] <= 0.05}
    assert decided == {"H3": "supported where tested", "H4": "refuted"}
    assert found[2]["flips"] == {"contact_time_constant=0.004": "inconclusive"}
    assert found[5]["claims"][0]["estimate"] == pytest.approx(0.207, abs=5e-4)
