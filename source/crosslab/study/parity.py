"""Runs every registered check on an engine."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from math import isfinite
from typing import Any

from crosslab import plugins
from crosslab.conformance import Check, Rig
from crosslab.errors import UserError
from crosslab.sim import registry
from crosslab.sim.tensors import resolve_device


def registered_checks() -> list[Check]:
    return [check for suite in plugins.names("check") for check in plugins.load("check", suite)]


def check_engine(
    engine: str, checks: Sequence[Check], device: str, starting: Callable[[Check], object]
) -> dict[str, Any]:
    """An engine that cannot run on the device runs on the CPU, and the result says so."""
    adapter = registry.adapter(engine)
    if resolve_device(device).type not in adapter.devices:
        device = "cpu"
    rig, rows = Rig(engine, device), []
    for check in checks:
        starting(check)
        try:
            results = [asdict(each) | {"passed": each.passed} for each in rig.measure(check)]
        except UserError as refusal:
            results = [{"quantity": "", "passed": False, "error": str(refusal)}]
        for result in results:
            if not isfinite(result.get("measured", 0)):  # JSON has no NaN
                result["measured"] = None
            rows.append({"check": check.__name__} | result)
    return {
        "engine": engine,
        "backend": adapter.backend,
        "version": registry.installed_version(engine),
        "device": device,
        "passed": all(row["passed"] for row in rows),
        "measurements": rows,
        "approximations": rig.approximations,
    }
