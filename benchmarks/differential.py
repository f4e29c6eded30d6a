"""Run the differential test on many seeds: python benchmarks/differential.py physx --seeds 200"""

import sys
from argparse import ArgumentParser
from statistics import median

from crosslab.conformance import Rig
from crosslab.conformance.differential import compare_random_scene


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("engine")
    parser.add_argument("--seeds", type=int, default=50, help="how many")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    rig = Rig(options.engine, options.device)
    results = []
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        for result in compare_random_scene(rig, seed):
            results.append(result)
            if not result.passed:
                print(result, flush=True)
    failure_count = sum(not result.passed for result in results)
    print(
        f"{options.engine}: {len(results):,} cases, {failure_count} beyond their tolerance, "
        f"{sum(result.is_sensitive for result in results):,} with a tolerance under a tenth of "
        f"their motion; median error {median(result.error for result in results):.1e}"
    )
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
