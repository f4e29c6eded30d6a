"""`crosslab parity`"""

from argparse import Namespace
from typing import Any

from crosslab.cli.output import console, print_json, print_table
from crosslab.errors import UserError
from crosslab.sim.registry import chosen_engines
from crosslab.sim.scene import Scene

type Result = dict[str, Any]


def run(options: Namespace) -> int:
    engines, device = chosen_engines(options.engines), options.device or "cpu"
    if options.model is not None:
        return _own_model(options, engines, device)
    if options.seconds is not None:
        raise UserError("--seconds applies to a MODEL; the built-in checks set their own")

    from crosslab.study.parity import check_engine, registered_checks  # loads torch

    checks, results = registered_checks(), []
    for engine in engines:
        with console(stderr=True).status(engine) as status:

            def starting(check: Any, engine: str = engine) -> None:
                status.update(f"{engine}: {_words(check.__name__)}")

            results.append(check_engine(engine, checks, device, starting))
    (print_json if options.json else _print_checks)(results)
    return int(not all(result["passed"] for result in results))


def _own_model(options: Namespace, engines: list[str], device: str) -> int:
    scene, seconds = Scene.from_file(options.model), options.seconds or 1.0

    from crosslab.study.model_parity import TOLERANCES, compare_model  # loads torch

    with console(stderr=True).status("Driving the model in each engine"):
        results = list(compare_model(scene, engines, seconds, device))
    if options.json:
        print_json(results)
        return 0
    limits = " or ".join(f"{value:g} {unit}" for unit, value in TOLERANCES.items())
    print(f"{options.model}, driven for {seconds:g} s. A departure from MuJoCo is over {limits}.\n")
    print_table(["contact", "engine", "first departure", "largest error"], map(_model_row, results))
    _print_approximations([result for result in results if result["contact"]])
    return 0


def _model_row(result: Result) -> list[str]:
    head = ["with" if result["contact"] else "without", result["engine"]]
    if "refused" in result:
        return [*head, result["refused"], ""]
    found = result["departure"]
    largest = ", ".join(f"{value:.2g} {unit}" for unit, value in result["largest_error"].items())
    return [*head, f"{found['quantity']} at {found['time']:g} s" if found else "none", largest]


def _print_checks(results: list[Result]) -> None:
    rows: dict[tuple[str, str], dict[str, Result]] = {}
    for result in results:
        for each in result["measurements"]:
            rows.setdefault((each["check"], each["quantity"]), {})[result["engine"]] = each
    table, previous = [], None
    for (check, quantity), by_engine in rows.items():
        if check != previous:
            table.append([_words(previous := check).capitalize()])
        # Of an array, each engine shows its worst element, whose expected value may be its own.
        alike = len({f"{each.get('expected') or 0:.4g}" for each in by_engine.values()}) == 1
        first = next(iter(by_engine.values()))
        cells = [_cell(by_engine.get(result["engine"]), alike) for result in results]
        table.append([f"  {quantity}", _expected(first, alike), *cells])
    headings = [f"{each['engine']}\n{each['version']}, {each['device']}" for each in results]
    print_table(["check", "expected", *headings], table)
    _print_approximations(results)
    print()
    for result in results:
        judged = [each for each in result["measurements"] if each.get("expected", 0) is not None]
        passed = sum(each["passed"] for each in judged)
        print(f"{result['engine']}: {passed} of {len(judged)} within tolerance")
        for error in dict.fromkeys(each["error"] for each in judged if "error" in each):
            print(f"  {error}")


def _expected(measurement: Result, alike: bool) -> str:
    if measurement.get("expected") is None:
        return measurement.get("unit", "")
    value = f"{measurement['expected']:.4g}" if alike else "(as shown)"
    return f"{value} ± {measurement['tolerance']:.2g} {measurement['unit']}"


def _cell(measurement: Result | None, alike: bool) -> str:
    if measurement is None or "error" in measurement:
        return "refused" if measurement else ""
    text = "NaN" if measurement["measured"] is None else f"{measurement['measured']:.4g}"
    text += "" if alike else f" ({measurement['expected']:.4g})"
    return text + ("" if measurement["passed"] else " FAILED")


def _print_approximations(results: list[Result]) -> None:
    for result in results:
        if result.get("approximations"):
            print(f"\nApproximations in {result['engine']}:")
            print("\n".join(f"  - {text}" for text in result["approximations"]))


def _words(name: str) -> str:
    return name.replace("_", " ")
