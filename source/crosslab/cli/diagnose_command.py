"""`crosslab diagnose`"""

from argparse import Namespace

from crosslab.cli.arguments import overrides_of
from crosslab.cli.output import console, print_json, print_table
from crosslab.report import tables
from crosslab.study.targets import parse_targets


def run(options: Namespace) -> int:
    device, overrides = options.device or "cpu", overrides_of(options)
    parse_targets(options.engines, device)  # a mistyped one should not wait for torch

    from crosslab.api import diagnose  # loads torch

    with console(stderr=True).status("Diagnosing") as status:
        found = diagnose(
            options.run,
            options.task,
            options.engines,
            split=options.split,
            episodes=options.episodes,
            overrides=overrides,
            device=device,
            workers=options.workers,
            starting=status.update,
        )
    if options.json:
        print_json(found)
        return 0
    print(
        f"\n{found['task']}, {tables.origin(found)}: "
        f"{found['engines'][0]['episodes']} {found['split']} starts"
    )
    for title, table in {
        "Success of the policy and its controls": tables.controls,
        "Exploit audit; overlap and peak force are the median episode's": tables.audit,
        "Open-loop replay of the policy's actions; medians": tables.open_loop,
    }.items():
        print(f"\n{title}\n")
        print_table(*table(found))
    print("\nFindings\n")
    for finding in found["findings"] or ["Nothing stands out."]:
        print(f"- {finding}")
    print(f"\nStored: {found['file']}")
    return 0
