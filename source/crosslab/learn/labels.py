"""How runs are named."""

from collections.abc import Iterable, Mapping
from typing import Any


def run_label(task: str, engines: Iterable[object], config: Mapping[str, Any], seed: int) -> str:
    conditions = ["dr"] * config["dr.enabled"] + ["penalty"] * bool(config["force_penalty"])
    return "-".join([task, "+".join(map(str, engines)), *conditions, f"seed{seed}"])
