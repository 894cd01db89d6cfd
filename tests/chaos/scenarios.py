"""The two scenarios that run all cells: fault injection, and a soak test at the maximum rate."""

import os
import statistics
import time
from collections import Counter

from tests.chaos.audit import audit_cells, drain_cells, expect_none
from tests.chaos.factory import run_factory
from tests.chaos.fault_controls import CAMERA_MODE, MAX_RATE, NORMAL_RATE
from tests.chaos.faults import STALL_TIMEOUT_S, inject_faults, wait_for_results
from tests.chaos.operators import Operators
from tools.testbed.metrics import Metric

MIN_INPUTS_PER_FAULT = 50
MAX_RECOVERY_S = 5
# Allowed growth per process, for allocator overhead and transient connections.
MAX_GROWTH = {"memory": (8, " MB"), "open files": (4, ""), "threads": (2, "")}


def run_fault_injection(directory, disk, controls, options, log_progress):
    controls[CAMERA_MODE] = NORMAL_RATE
    with run_factory(directory, disk, controls, options.without) as factory:
        started_at = time.monotonic()
        with Operators(factory, pause_s=0.3) as operators:
            outcomes = inject_faults(factory, operators, options.faults, options.seed, log_progress)
        minutes, load = (time.monotonic() - started_at) / 60, os.getloadavg()[1]
        drain_cells(factory, operators)
        kinds = Counter(outcome.fault.kind.rstrip(" 0123456789") for outcome in outcomes)
        counts = ", ".join(f"{kind} {count}" for kind, count in kinds.most_common())
        yield Metric("Faults", f"{len(outcomes)} in {minutes:.1f} min at load {load:.1f}: {counts}")
        if not disk.is_mount():
            yield Metric("Full disk", "not run: this system allows no private tmpfs")
        if ratios := [outcome.overload_ratio for outcome in outcomes if outcome.overload_ratio]:
            yield Metric("Overload", f"{min(ratios):.1f} to {max(ratios):.1f} frames per result")
        yield from audit_cells(factory, operators, MIN_INPUTS_PER_FAULT * options.faults)
        yield _summarise_recovery(outcomes)


def _summarise_recovery(outcomes):
    times = [
        (max(outcome.recovery_s.values()), str(outcome.fault))
        for outcome in outcomes
        if outcome.recovery_s
    ]
    median_s, (worst_s, fault) = statistics.median(s for s, _ in times), max(times)
    late_count = sum(seconds > MAX_RECOVERY_S for seconds, _ in times)
    measured = (
        f"median {median_s:.1f} s, worst {worst_s:.1f} s ({fault}); "
        f"{late_count} of {len(times)} over {MAX_RECOVERY_S} s"
    )
    return Metric("Recovery", measured, f"{MAX_RECOVERY_S} s", not late_count)


def run_soak_test(directory, disk, controls, options, log_progress):
    """Compare each process's resource usage after 20% of the inputs with that at the end."""
    controls[CAMERA_MODE] = NORMAL_RATE
    with run_factory(directory, disk, controls, options.without) as factory:
        with Operators(factory, pause_s=0.05) as operators:
            wait_for_results(factory, factory.cells)
            controls[CAMERA_MODE], usage = MAX_RATE, []
            for fifth in range(1, 6):
                _wait_for_inputs(factory, operators, options.inputs * fifth // 5)
                usage.append(_measure_usage(factory))
                log_progress(
                    f"{fifth}/5 of the soak test: {sum(u[0] for u in usage[-1].values()):.0f} MB"
                )
        drain_cells(factory, operators)
        for index, (name, (limit, unit)) in enumerate(MAX_GROWTH.items()):
            growth, process_name = max(
                (usage[-1][p][index] - usage[0][p][index], p[0]) for p in usage[0]
            )
            measured = f"{growth:+.3g}{unit}" + (f" ({process_name})" if growth > 0 else "")
            yield Metric(f"Maximum growth in {name}", measured, f"+{limit}{unit}", growth <= limit)
        checks = list(audit_cells(factory, operators, options.inputs))
        yield checks[0]
        yield expect_none("Other checks missed", [check for check in checks if check.met is False])


def _wait_for_inputs(factory, operators, expected_count):
    count, grew_at = 0, time.monotonic()
    while count < expected_count:
        time.sleep(0.5)
        operators.raise_worker_errors()
        before, count = count, sum(len(cell.announced) for cell in factory.cells.values())
        grew_at = time.monotonic() if count > before else grew_at
        assert time.monotonic() - grew_at < STALL_TIMEOUT_S, "stalled: no new inputs"


def _measure_usage(factory):
    """Take the median of seven samples, since a job or a write briefly holds a thread or a file."""
    processes = {
        (f"{cell.name} {service}", process.pid): process
        for cell in factory.cells.values()
        for service, replicas in cell.running.items()
        for process in replicas
    }
    samples = {key: [] for key in processes}
    for _ in range(7):
        time.sleep(0.1)
        for key, process_handle in processes.items():
            samples[key].append(
                (
                    _get_private_memory_mb(process_handle),
                    process_handle.num_fds(),
                    process_handle.num_threads(),
                )
            )
    return {
        key: [*map(statistics.median, zip(*rows, strict=True))] for key, rows in samples.items()
    }


def _get_private_memory_mb(process):
    """Exclude shared pages: the kernel may reclaim them, which could hide a leak."""
    memory = process.memory_info()
    return (memory.rss - memory.shared) / 1e6
