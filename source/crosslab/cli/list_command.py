"""`crosslab list`"""

import inspect
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from crosslab import plugins, settings
from crosslab.cli.output import print_json, print_table
from crosslab.sim import registry
from crosslab.sim.workers import usable_cores


def run(options: Namespace) -> int:
    if options.task is not None:
        from crosslab.env.factory import load_task

        task = load_task(options.task)
        values = settings.flatten(task.defaults)
        if options.json:
            print_json(values)
        else:
            columns = [values, task.cpu_settings(usable_cores()), *task.recipes.values()]
            headings = ["default", "on this CPU", *(f"--recipe {name}" for name in task.recipes)]
            _print_settings(
                {name: each for name, each in zip(headings, columns, strict=True) if each}
            )
        return 0

    tasks = [_task(name) for name in plugins.names("task")]
    engines = [_engine(name) for name in plugins.names("engine")]
    if options.json:
        print_json({"tasks": tasks, "engines": engines})
        return 0
    print_table(["task", "contract", ""], ([t["name"], t["contract"], t["summary"]] for t in tasks))
    print()
    print_table(
        ["engine", "version", ""],
        ([e["name"], e["version"] or "not installed", e["summary"]] for e in engines),
    )
    for engine in engines:
        if not engine["version"]:
            print(f"\nTo install {engine['name']}: {engine['install']}")
    return 0


def _print_settings(columns: dict[str, Mapping[str, object]]) -> None:
    def shown(key: str, column: Mapping[str, object]) -> str:
        return settings.as_typed(column[key]) if key in column else ""

    rows = ([key, *(shown(key, each) for each in columns.values())] for key in columns["default"])
    print_table(["setting", *columns], rows)


def _task(name: str) -> dict[str, Any]:
    task = plugins.load("task", name)
    summary = (inspect.getdoc(task) or "").partition("\n")[0]
    return {"name": name, "contract": f"{task.name}-v{task.version}", "summary": summary}


def _engine(name: str) -> dict[str, Any]:
    return {
        "name": name,
        "version": registry.installed_version(name),
        "summary": registry.adapter(name).summary,
        "install": registry.install_command(name),
    }
