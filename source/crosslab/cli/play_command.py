"""`crosslab play`"""

import sys
from argparse import Namespace

from crosslab.cli.arguments import overrides_of
from crosslab.cli.output import print_json, print_table
from crosslab.errors import UserError
from crosslab.sim.registry import chosen_engines

_PASSED_ON = ("start", "overlay", "steer", "meshes", "video", "seconds", "port")


def run(options: Namespace) -> int:
    engines = chosen_engines(options.engines) if options.engines else None
    overrides = overrides_of(options, **{"physics.profile": options.profile})
    if options.seconds and not options.video:
        raise UserError("--seconds is the length of a video, so it needs --video FILE")

    from crosslab.api import play  # loads torch

    def serving(url: str) -> None:
        if options.json:
            print_json({"url": url})
        else:
            print(f"Open {url} in a browser. Ctrl-C ends the viewer.")
        sys.stdout.flush()

    given = {name: getattr(options, name) for name in _PASSED_ON}
    rows = play(options.run, options.task, engines, overrides=overrides, serving=serving, **given)
    if options.video and options.json:
        print_json({"video": options.video, "episodes": rows})
    elif options.video:
        print_table(
            ["engine", "episode"],
            (
                [engine, f"{row['outcome']} after {row['steps']} steps" if row else "unfinished"]
                for engine, row in rows.items()
            ),
        )
        print(f"\nVideo: {options.video}")
    return 0
