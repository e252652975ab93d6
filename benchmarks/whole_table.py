"""Four methods and two seeds of cifar100-mini: one `bench --jobs`, against eight runs in a row.

Run it on an idle machine: python benchmarks/whole_table.py WORK [flags of bench, such as --data]
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

METHODS, SEEDS = ("er", "wa", "neca", "icarl"), (0, 1)


def bench(out: Path, *flags: str) -> float:
    command = [sys.executable, "-m", "evenhand", "bench", "cifar100-mini", "--out", str(out)]
    started = time.perf_counter()
    subprocess.run([*command, *flags, *sys.argv[2:]], check=True, stdout=sys.stderr)
    return time.perf_counter() - started


def main() -> None:
    work, jobs = Path(sys.argv[1]), os.cpu_count()
    work.mkdir(parents=True)  # a finished run would be skipped
    methods, seeds = [f"--method={name}" for name in METHODS], [f"--seed={n}" for n in SEEDS]

    def in_a_row(seed: str) -> float:
        return sum(bench(work / f"{method[2:]},{seed[2:]}", method, seed) for method in methods)

    # Half of the single runs go before and half after, in case the machine's pace drifts.
    before = in_a_row(seeds[0])
    together = bench(work / "together", *methods, *seeds, f"--jobs={jobs}")
    apart = before + in_a_row(seeds[1])
    seconds = {"in a row": round(apart), "together": round(together)}
    print(json.dumps({"jobs": jobs, "seconds": seconds, "ratio": apart / together}, indent=1))


if __name__ == "__main__":
    main()
