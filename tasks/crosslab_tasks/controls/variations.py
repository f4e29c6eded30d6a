"""The same control scenes under another profile or on another device."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

from crosslab.conformance import Check, Measurement, Rig

type _Figures = list[list[Measurement]]


def against_audit(checks: Sequence[Check]) -> Check:
    def standard_against_audit(rig: Rig) -> Iterator[Measurement]:
        audit = rig.but(physics=replace(rig.physics, profile="audit"))
        return _compare(checks, rig, _measure(checks, audit))

    return standard_against_audit


def against_cpu(checks: Sequence[Check]) -> Check:
    def gpu_against_cpu(rig: Rig) -> Iterator[Measurement]:
        if rig.device != "cpu":
            # Genesis keeps to one device in a process.
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                on_cpu = process.submit(_measure, checks, Rig(rig.engine, "cpu", rig.physics))
                yield from _compare(checks, rig, on_cpu.result())

    return gpu_against_cpu


def _measure(checks: Sequence[Check], rig: Rig) -> _Figures:
    return [rig.measure(check) for check in checks]


def _compare(checks: Sequence[Check], rig: Rig, reference: _Figures) -> Iterator[Measurement]:
    """Each figure that has a tolerance must be that near to the reference's."""
    for check, figures in zip(checks, reference, strict=True):
        for ours, theirs in zip(rig.measure(check), figures, strict=True):
            if ours.tolerance:
                name = f"{check.__name__.replace('_', ' ')}: {ours.quantity}"
                yield replace(ours, quantity=name, expected=theirs.measured)
