"""`crosslab pack`"""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from crosslab.cli.output import console, print_json
from crosslab.cli.report_command import print_missing
from crosslab.learn import files
from crosslab.study import archive
from crosslab.study.analysis.collection import collect


def run(options: Namespace) -> int:
    folder, out = options.folder, options.out
    with console(stderr=True).status("Packing"), TemporaryDirectory() as scratch:
        collection, content = collect(folder), archive.pack(folder)
        files.write_new(out / archive.NAME, content)

        from crosslab.report.site import build_report  # loads Matplotlib

        build_report(collection, Path(scratch))
        for each in [*Path(scratch).glob("figures/*.svg"), Path(scratch, "data/checkpoints.csv")]:
            name = each.name if each.suffix == ".csv" else f"figures/{each.name}"
            files.write_atomically(out / name, each.read_bytes())
    if options.json:
        print_json({"folder": str(out), "bytes": len(content), "missing": collection.missing})
        return 0
    print(f"Packed into {out / archive.NAME}, {len(content) / 1e6:.2g} MB.")
    print_missing(collection)
    print(f"`crosslab report {out}` rebuilds the tables from it.")
    return 0
