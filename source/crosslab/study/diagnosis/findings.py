"""A diagnosis's figures, in a few sentences."""

from collections.abc import Iterator
from typing import Any

_GAP, _LEARNT, _SCRIPT_WORKS, _EXPLAINS, _DEEP_MM = 0.1, 0.5, 0.9, 0.5, 1.0


def findings(engines: list[dict[str, Any]], pairs: list[dict[str, Any]]) -> Iterator[str]:
    """The first of `engines` is the home."""
    home = engines[0]
    from_home = {pair["target"]: pair for pair in pairs if pair["source"] == home["target"]}
    if home["success"] < _LEARNT:
        yield from _failure_at_home(home)
    elif home["tape_success"] > home["success"] - _GAP:
        yield (
            f"Its nominal actions alone score {home['tape_success']:.0%} in {home['target']}, "
            "so these starts hardly test feedback."
        )
    for engine in engines:
        name, count = engine["target"], engine["episodes"]
        if engine["success"] <= home["success"] - _GAP:
            yield from _gap(engine, home)
            yield from _first_to_part(from_home[name], from_home[home["target"]])
        if (likeness := engine["likeness"]) and likeness["explained"] >= _EXPLAINS:
            yield (
                f"Under the same actions, {name} moves like {likeness['target']}, which explains "
                f"{likeness['explained']:.0%} of its distance from plain mujoco."
            )
        if (home["scripted_success"] or 0) >= _SCRIPT_WORKS > engine["scripted_success"]:
            yield (
                f"The scripted controller scores only {engine['scripted_success']:.0%} in {name}, "
                "so suspect the port or the physics before the policy."
            )
        if tunnelled := engine["tunnelled"]:
            yield f"In {name}, a shape tunnels into a wall in {len(tunnelled)} of {count} episodes."
        elif engine["max_penetration_mm"] > _DEEP_MM:
            pair = " and ".join(engine["deepest_pair"])
            yield f"In {name}, {pair} overlap by up to {engine['max_penetration_mm']:.1f} mm."


def _failure_at_home(home: dict[str, Any]) -> Iterator[str]:
    yield (
        f"It scores only {home['success']:.0%} at home, in {home['target']}, so a small gap does "
        f"not show that it transfers. {_commonest_failure(home)[1]}"
    )
    if (scripted := home["scripted_success"] or 0) >= _SCRIPT_WORKS:
        yield f"The scripted controller scores {scripted:.0%} there, so suspect the training."


def _commonest_failure(engine: dict[str, Any]) -> tuple[str, str]:
    """Return its kind, and a sentence."""
    failures = {kind: count for kind, count in engine["outcomes"].items() if kind != "success"}
    kind = max(failures, key=failures.__getitem__)
    return kind, (
        f"The commonest failure is {kind.replace('_', ' ')}, in {failures[kind]} of "
        f"{engine['episodes']} episodes."
    )


def _gap(engine: dict[str, Any], home: dict[str, Any]) -> Iterator[str]:
    name, (kind, failure) = engine["target"], _commonest_failure(engine)
    fall = f"Success falls from {home['success']:.0%} to {engine['success']:.0%} in {name}."
    yield f"{fall} {failure}"
    if kind == "overload" and engine["success_10ms"] > home["success"] - _GAP:
        yield f"Those are brief: on 10 ms means, {name} scores {engine['success_10ms']:.0%}."


def _first_to_part(pair: dict[str, Any], itself: dict[str, Any]) -> Iterator[str]:
    """Nothing is said if a start moved by a micrometre parts as soon."""
    name, first, noise = pair["target"], pair["first_to_part"], itself["first_to_part"]
    if first and (not noise or first["time"] < noise["time"]):
        yield f"In {name}, the first to part is the {first['name']}, at {first['time']:.2f} s."
