"""`python -m benchmarks [NAME...]` prints each benchmark's metrics as a Markdown table."""

import importlib
import subprocess
import sys
from pathlib import Path

from burnish import use_single_threaded_libraries


def run_benchmark(name: str) -> None:
    benchmark = importlib.import_module(f"benchmarks.bench_{name}")
    print(f"\n## {name.replace('_', ' ').capitalize()}\n\n{benchmark.__doc__.strip()}\n")
    print("| What | Measured | Target | |\n|---|---|---|---|")
    for metric in benchmark.run():
        mark = "" if metric.met is None else "met" if metric.met else "**missed**"
        print(f"| {metric.name} | {metric.measured} | {metric.target} | {mark} |", flush=True)


def main(names: list[str]) -> int:
    use_single_threaded_libraries()
    if len(names) == 1:
        run_benchmark(names[0])
        return 0
    all_names = sorted(
        path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*")
    )
    # One process per benchmark isolates memory measurements and failures.
    return max(
        subprocess.call([sys.executable, "-m", "benchmarks", name]) for name in names or all_names
    )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
