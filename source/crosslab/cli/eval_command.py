"""`crosslab eval`"""

from argparse import Namespace

from crosslab.cli.arguments import overrides_of
from crosslab.cli.output import print_json
from crosslab.sim.registry import chosen_engines


def run(options: Namespace) -> int:
    engines = chosen_engines(options.engines)
    overrides = overrides_of(options, **{"physics.profile": options.profile})

    from crosslab.cli.results import evaluate_on, print_cells  # loads torch
    from crosslab.learn.sources import open_trained

    runs = [open_trained(source, options.task, overrides) for source in options.runs]
    for each in runs:  # a mistake in the last run should not wait for the first to finish
        each.best(), each.evaluated_task(overrides)
    settings = {"episodes": options.episodes, "overrides": overrides, "workers": options.workers}
    results = []
    for each in runs:
        device = options.device or "cpu"
        cells = list(evaluate_on(each, engines, options.split, device=device, **settings))
        results += cells
        if not options.json:
            print_cells(each, cells)
            print(f"\nEpisodes: {each.results_folder}")
    if options.json:
        print_json(results)
    return 0
