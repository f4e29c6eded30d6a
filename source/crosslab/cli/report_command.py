"""`crosslab report`"""

from argparse import Namespace
from pathlib import Path

from crosslab.cli.output import console, print_json, print_table
from crosslab.report import tables
from crosslab.study.analysis.collection import Collection, collect

_MOST_COLUMNS = 7


def run(options: Namespace) -> int:
    report(options.folder, options.out or options.folder / "report", as_json=options.json)
    return 0


def report(folder: Path, out: Path, *, as_json: bool) -> None:
    with console(stderr=True).status("Writing the report"):
        collection = collect(folder)

        from crosslab.report.site import build_report  # loads Matplotlib

        cells, verdicts = build_report(collection, out)
    if as_json:
        print_json(cells)
        return
    for matrix in collection.matrices:
        own = [cell for cell in cells if cell["matrix"] == matrix.name]
        print(f"\n{matrix.name}: success in %, with 95% intervals\n{tables.sample(own)}\n")
        print_table(*_upright(tables.success_matrix(own)))
    if any(cell["leaks"] for cell in cells):
        print(f"\n{tables.LEAK}")
    if any(verdict["p"] for verdict in verdicts):
        print()
        print_table(*tables.verdicts(verdicts))
    print_missing(collection)
    print(f"\nReport: {out / 'index.html'}")


def _upright(table: tables.Table) -> tables.Table:
    """Many targets fit a terminal only as rows."""
    if len(table.headings) <= max(_MOST_COLUMNS, len(table.rows) + 1):
        return table
    headings, *rows = map(list, zip(table.headings, *table.rows, strict=True))
    return tables.Table(["evaluated on", *(f"from {each}" for each in headings[1:])], rows)


def print_missing(collection: Collection) -> None:
    if collection.missing:
        print(f"\nThe study is incomplete. Jobs without a result: {len(collection.missing)}.")
