"""Each fault is injected into a swath and a fixed beam, with separate service processes on a real
Mosquitto, a real cell's default timings, and the simulated gantry, laser and scan head in real
time on pseudo-terminals. Injection just after a lease renewal is the worst case for most faults.
"Dark" is when light last reached the part; "off" is when the laser stopped emitting behind its
gate. Times include no baud rate and no delay inside a real device.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tools.testbed import machine_faults
from tools.testbed.metrics import Metric

IDLE_S = 4


def run() -> Iterator[Metric]:
    for has_scan_head in True, False:
        yield from _measure_faults(has_scan_head)


def _measure_faults(has_scan_head: bool) -> Iterator[Metric]:
    with (
        tempfile.TemporaryDirectory() as directory,
        machine_faults.open_rig(Path(directory), has_scan_head=has_scan_head) as rig,
    ):
        if has_scan_head:
            yield _measure_idle_cpu(rig)
        for fault in machine_faults.FAULTS:
            if fault.name.startswith("scan head") and not has_scan_head:
                continue
            dark_s, off_s = machine_faults.inject_fault(rig, fault)
            fault.repair(rig)
            rig.wait_for_laser("fault")
            off_text = "laser unreachable" if off_s is None else f"off in {off_s * 1e3:.0f} ms"
            yield Metric(
                f"{fault.name}, {'swath' if has_scan_head else 'fixed beam'} (simulated)",
                f"dark in {dark_s * 1e3:.0f} ms; {off_text}",
                f"{fault.limit_s * 1e3:.0f} ms",
                max(dark_s, off_s or 0) <= fault.limit_s,
            )


def _measure_idle_cpu(rig: machine_faults.FaultRig) -> Metric:
    def read_cpu_time_s() -> float:
        services = (
            rig.get_process(name).cpu_times() for name in ("gantry-motion", "laser-control")
        )
        return time.process_time() + sum(times.user + times.system for times in services)

    rig.wait_for_gantry("unhomed")
    before_s = read_cpu_time_s()
    time.sleep(IDLE_S)
    percent = 100 * (read_cpu_time_s() - before_s) / IDLE_S
    label = "Idle gantry-motion, laser-control and simulated devices"
    return Metric(label, f"{percent:.1f}% of a core", "under 3%", percent < 3)
