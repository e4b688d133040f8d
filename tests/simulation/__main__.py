"""`python -m tests.simulation --seeds 0-9999`. A single seed that fails prints its journal."""

import argparse
import gc
import sys
import time
import traceback

from tests.support.simulator.run import run_seed


def seed_range(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=seed_range, required=True, metavar="A-B")
    seeds, failed = parser.parse_args().seeds, []
    if not seeds:
        parser.error("--seeds must name the lower seed first")
    gc.freeze()
    gc.set_threshold(100_000)  # By default, collecting takes a quarter of a run.
    for seed in seeds:
        try:
            report = run_seed(seed, quiet=len(seeds) > 1)
        except Exception as failure:
            failed.append(seed)
            print(f"seed {seed}: {type(failure).__name__}: {failure}", flush=True)
            if len(seeds) == 1:
                traceback.print_exc()
        else:
            if len(seeds) == 1:
                print(report)
    cpu_s = time.process_time() / len(seeds)
    print(f"{len(seeds)} seeds, {cpu_s:.2f} s of CPU each; {len(failed)} failed: {failed}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
