"""`crosslab parity`, and that its checks can fail."""

import json

import pytest

from crosslab.cli.main import main
from crosslab.conformance import Rig, contacts, mechanisms
from crosslab.sim.portable.friction import FrictionFit
from crosslab.study import parity

DROPPED_ARM = """<mujoco><worldbody><geom type="plane" size="1 1 1"/>
  <body name="arm" pos="0 0 .2"><joint name="elbow" axis="0 1 0"/>
    <geom type="capsule" size=".02" fromto="0 0 0 .4 0 0"/></body>
</worldbody></mujoco>"""


@pytest.fixture
def averaged_friction(monkeypatch):
    """PhysX's own rule, which is the slip that the fit exists to undo."""
    monkeypatch.setattr(FrictionFit, "per_shape", lambda _, friction: friction)


def test_the_table_has_measured_and_expected_values_and_approximations(capfd, monkeypatch):
    monkeypatch.setattr(parity, "registered_checks", lambda: [mechanisms.constraints])
    assert main(["parity", "--engines", "MuJoCo, PhysX"]) == 0
    out = capfd.readouterr().out
    row = next(line for line in out.splitlines() if "joint limit " in line).split()
    assert row[2:6] == ["0.5", "±", "0.005", "rad"] and float(row[7]) == pytest.approx(
        0.5, abs=1e-3
    )
    assert "Approximations in physx" in out and "physx: 5 of 5 within tolerance" in out


def test_a_broken_port_fails_the_command_and_the_suite(capfd, monkeypatch, averaged_friction):
    monkeypatch.setattr(parity, "registered_checks", lambda: [contacts.pair_friction])
    assert main(["parity", "--engines", "physx", "--json"]) == 1
    (result,) = json.loads(capfd.readouterr().out)
    assert result["measurements"][0]["measured"] == pytest.approx(100 * 0.5 / 0.35, rel=0.03)
    with pytest.raises(AssertionError, match="the larger of two"):
        Rig("physx").require(contacts.pair_friction)


def test_a_users_model_gets_the_first_quantity_and_time_to_depart(capfd, tmp_path):
    (tmp_path / "arm.xml").write_text(DROPPED_ARM)
    assert main(["parity", str(tmp_path / "arm.xml"), "--engines", "physx", "--json"]) == 0
    found = {
        (r["engine"], r["contact"]): r["departure"] for r in json.loads(capfd.readouterr().out)
    }
    # Soft and rigid contact part when the arm lands, after a fall of 0.16 s.
    landing = found.pop(("physx", True))
    assert landing["quantity"] == "angle of joint 'elbow'" and 0.15 < landing["time"] < 0.19
    assert list(found.values()) == [None] * 3


def test_a_refusal_is_a_row_of_the_table(capfd, tmp_path):
    (tmp_path / "arm.xml").write_text(DROPPED_ARM.replace('axis="0 1 0"', 'type="ball"'))
    assert main(["parity", str(tmp_path / "arm.xml"), "--engines", "physx", "--seconds", ".1"]) == 0
    assert "physx cannot simulate joint 'elbow': ball" in capfd.readouterr().out
