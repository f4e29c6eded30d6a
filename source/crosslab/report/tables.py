"""Figures as tables of text, the same in the terminal, on a page and in LaTeX."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

type Figures = Mapping[str, Any]


MISSING = "–"
LEAK = "* Held out, but training saw its solver in another engine."


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]


def percent(share: float | None) -> str:
    """Only all and none read as 100 and 0."""
    if share is None:
        return MISSING
    return f"{100 * share:.{0 if share in (0, 1) else 1 if 0.001 <= share <= 0.999 else 2}f}"


def points(difference: float | None) -> str:
    return MISSING if difference is None else f"{100 * difference:+z.1f}".replace("+0.0", "0")


def number(value: float | None) -> str:
    if value is None or value != value:
        return MISSING
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def estimate(
    value: float | None, interval: Sequence[float] | None, text: Callable[[Any], str]
) -> str:
    return f"{text(value)} [{text(interval[0])}, {text(interval[1])}]" if interval else text(value)


def counts(by_kind: Mapping[str, int], but: str) -> str:
    kinds = sorted(by_kind.keys() - {but})
    return ", ".join(f"{by_kind[kind]} {kind.replace('_', ' ')}" for kind in kinds) or "none"


def mark(cell: Figures) -> str:
    return "*" * cell["leaks"]


def origin(about: Figures) -> str:
    where = f"trained in {', '.join(about['train_engines'])} (seed {about['seed']}"
    steps = f", checkpoint at {about['checkpoint_steps']:,} steps)"
    return "trained elsewhere" if about["foreign"] else where + steps


def sample(cells: Sequence[Figures]) -> str:
    """Return what a cell's figures rest on."""
    fewest, most = (pick(len(cell["seeds"]) for cell in cells) for pick in (min, max))
    seeds = f"{most} seed{'s' * (most > 1)}" if fewest == most else f"{fewest} to {most} seeds"
    first = cells[0]
    episodes = f"{most * first['starts']:,}"
    return (
        f"{seeds} × {first['starts']} {first['split']} starts, "
        f"{'up to ' * (fewest < most)}{episodes} episodes a cell"
    ) + f"; {first['budget']:,} training steps" * bool(first["budget"])


def success_matrix(cells: Sequence[Figures]) -> Table:
    targets = list(dict.fromkeys(cell["target"] for cell in cells))
    texts: dict[str, dict[str, str]] = {}
    for cell in cells:
        text = estimate(cell["success"], cell["interval"], percent) + mark(cell)
        texts.setdefault(cell["trained"], {})[cell["target"]] = text
    rows = [[name, *(own.get(each, MISSING) for each in targets)] for name, own in texts.items()]
    return Table(["trained in", *targets], rows)


def gaps(cells: Sequence[Figures]) -> Table:
    return _of_cells(
        cells,
        {
            "seeds": lambda c: str(len(c["seeds"])),
            "success %": lambda c: estimate(c["success"], c["interval"], percent),
            "transfer ratio": lambda c: number(c["transfer_ratio"]),
            "gap, points": lambda c: estimate(c["gap"], c["gap_interval"], points),
            "seed spread": lambda c: percent(
                c["seed_spread" if c["gap"] is None else "gap_seed_spread"]
            ),
            "repeat spread": lambda c: percent(c["repeat_spread"]),
            "1 µm spread": lambda c: percent(c["nudged_spread"]),
            "failures": lambda c: counts(c["outcomes"], "success"),
        },
    )


def behaviour(cells: Sequence[Figures]) -> Table:
    columns: dict[str, Callable[[Figures], str]] = {
        "path deviation, mm": lambda c: number(c["path_deviation_mm"]),
        "its floor": lambda c: number(c["path_floor_mm"]),
    }
    if any(cell["max_peak_force"] for cell in cells):
        columns |= {
            "peak force, N": lambda c: number(c["peak_force"]),
            "over 5 ms": lambda c: number(c["peak_force_5ms"]),
            "over 10 ms": lambda c: number(c["peak_force_10ms"]),
        }
    if cells[0]["max_load"] is not None:
        columns |= {
            "worst load": lambda c: number(c["max_load"]),
            "success % on 10 ms means": lambda c: percent(c["success_10ms"]),
        }
    columns |= {
        "effort": lambda c: number(c["effort"]),
        "effort ratio": lambda c: number(c["effort_ratio"]),
        "severity": lambda c: counts(c["severities"], "none"),
    }
    table = _of_cells(cells, columns)
    metrics, variations = list(cells[0]["metrics"]), list(cells[0]["variations"])
    for row, cell in zip(table.rows, cells, strict=True):
        row += [number(cell["metrics"][name]) for name in metrics]
        shares = [cell["variations"][label] for label in variations]
        row += [estimate(each["success"], each["interval"], percent) for each in shares]
    table.headings.extend([*metrics, *(f"success % at {label}" for label in variations)])
    return table


def claims(verdict: Figures) -> Table:
    def needs(claim: Figures) -> str:
        low, high = claim["above"], claim["below"]
        return f"above {100 * low:g}" if high is None else f"within ±{100 * high:g}"

    return _table(
        verdict["claims"],
        {
            "claim": lambda c: c["claim"],
            "estimate, points": lambda c: estimate(c["estimate"], c["interval"], points),
            "needs": needs,
            "seeds": lambda c: str(c["seeds"]),
            "starts": lambda c: str(c["starts"]),
        },
    )


def verdicts(judged: Sequence[Figures]) -> Table:
    def span(verdict: Figures) -> str:
        if len(found := verdict["claims"]) == 1:
            return estimate(found[0]["estimate"], found[0]["interval"], points)
        values = [claim["estimate"] for claim in found]
        return f"{points(min(values))} to {points(max(values))}" if values else MISSING

    def flips(verdict: Figures) -> str:
        flipped = [f"FLIPS to {other} with {each}" for each, other in verdict["flips"].items()]
        same = [each for each in verdict["rechecked"] if each not in verdict["flips"]]
        return "; ".join([*flipped, *[f"the same with {', '.join(same)}"] * bool(same)])

    columns: dict[str, Callable[[Figures], str]] = {
        "hypothesis": lambda v: f"{v['hypothesis']}. {v['statement']}",
        "estimates, points": span,
        "Holm's p": lambda v: number(v["p_holm"]),
        "verdict": lambda v: v["verdict"],
    }
    if any(each["left_out"] for each in judged):
        columns["left out for failing at home"] = lambda v: ", ".join(v["left_out"])
    if any(each["rechecked"] for each in judged):
        columns["under other physics"] = flips
    return _table(judged, columns)


def controls(diagnosis: Figures) -> Table:
    return _table(
        diagnosis["engines"],
        {
            "engine": lambda e: e["target"],
            "policy %": lambda e: percent(e["success"]),
            "nominal tape %": lambda e: percent(e["tape_success"]),
            "scripted %": lambda e: percent(e["scripted_success"]),
            "the policy's failures": lambda e: counts(e["outcomes"], "success"),
        },
    )


def audit(diagnosis: Figures) -> Table:
    return _table(
        diagnosis["engines"],
        {
            "engine": lambda e: e["target"],
            "overlap, mm": lambda e: number(e["penetration_mm"]),
            "deepest": lambda e: number(e["max_penetration_mm"]),
            "between": lambda e: ", ".join(e["deepest_pair"]) or MISSING,
            "peak force, N": lambda e: number(e["peak_force"]),
            "highest": lambda e: number(e["max_peak_force"]),
            "highest over 10 ms": lambda e: number(e["max_peak_force_10ms"]),
            "overloads": lambda e: str(e["overloads"]),
            "tunnelling": lambda e: str(len(e["tunnelled"])),
        },
    )


def open_loop(diagnosis: Figures) -> Table:
    def diverges(pair: Figures) -> str:
        if not pair["diverged"]:
            return "never"
        share = f"{pair['diverged']} of {pair['episodes']}"
        return f"{pair['time_to_diverge']:.2f} s, {pair['diverging_body']} ({share})"

    def parts(pair: Figures) -> str:
        if not (first := pair["first_to_part"]):
            return "nothing"
        return f"{first['time']:.2f} s, {first['name']} ({first['episodes']} of {pair['episodes']})"

    return _table(
        diagnosis["pairs"],
        {
            "actions from": lambda p: p["source"],
            "replayed in": lambda p: (
                "itself, 1 µm off" if p["source"] == p["target"] else p["target"]
            ),
            "furthest apart, mm": lambda p: number(p["largest_distance_mm"]),
            "5 mm apart at": diverges,
            "first to part": parts,
        },
    )


def _of_cells(cells: Sequence[Figures], columns: dict[str, Callable[[Figures], str]]) -> Table:
    place: dict[str, Callable[[Any], str]] = {
        "trained in": lambda c: c["trained"],
        "evaluated on": lambda c: c["target"] + mark(c),
    }
    return _table(cells, place | columns)


def _table(items: Iterable[Figures], columns: dict[str, Callable[[Figures], str]]) -> Table:
    return Table(list(columns), [[text(item) for text in columns.values()] for item in items])
