import os
import signal
import subprocess
import sys

import cv2
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from burnish.errors import BurnishError
from burnish.parallel import map_in_processes, map_in_threads

for_both_executors = pytest.mark.parametrize(
    "parallel_map", [map_in_threads, pytest.param(map_in_processes, marks=pytest.mark.integration)]
)


@for_both_executors
@pytest.mark.parametrize("count", [0, 1, 2, 1001])
def test_results_keep_their_order(parallel_map, count):
    offset = 3
    assert list(parallel_map(lambda item: item + offset, range(count))) == list(range(3, count + 3))


@for_both_executors
def test_exception_propagates(parallel_map):
    with pytest.raises(ZeroDivisionError):
        list(parallel_map(lambda item: 1 / item, [2, 1, 0, 1]))


@for_both_executors
def test_library_threads_are_limited_during_a_batch(parallel_map):
    def get_thread_counts(_=None):
        return {cv2.getNumThreads(), *(pool["num_threads"] for pool in threadpool_info())}

    def run_nested_batch(_):
        list(map_in_threads(get_thread_counts, range(2)))
        return get_thread_counts()

    before = cv2.getNumThreads()
    cv2.setNumThreads(2)
    with threadpool_limits(2):
        assert list(parallel_map(run_nested_batch, range(4))) == [{1}] * 4
        assert get_thread_counts() == {2}
    cv2.setNumThreads(before)


@pytest.mark.integration
def test_killed_worker_raises():
    with pytest.raises(BurnishError, match="worker process was killed"):
        list(map_in_processes(lambda _: os.kill(os.getpid(), signal.SIGKILL), range(4)))


@pytest.mark.integration
def test_workers_exit_with_killed_parent():
    script = (
        "import time; from burnish.parallel import map_in_processes\n"
        "for _ in map_in_processes(time.sleep, [0, 600, 600]): print(flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as command:
        command.stdout.readline()
        assert psutil.Process(command.pid).children()
        command.kill()
        assert command.stdout.read() == b""  # Each worker held this pipe.


@pytest.mark.integration
def test_batch_leaves_no_threads():
    script = (
        "import threading; from burnish.parallel import map_in_processes\n"
        "list(map_in_processes(abs, range(4), label='first'))\n"
        "print([thread.name for thread in threading.enumerate()])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['MainThread']\n"
