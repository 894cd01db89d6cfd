"""A service thread with a bounded task queue and a periodic task."""

import queue
import threading
import time
from collections import Counter
from collections.abc import Callable

from burnish.runtime.service import Messages

INBOX_SIZE = 1000
INBOX_BYTES = 32_000_000
Task = Callable[[], Messages]


class WorkerThread:
    """Runs queued and periodic tasks through `run_task`.

    The queue is bounded per topic, so that a flood on one topic cannot displace a stop command.
    """

    def __init__(self, run_task: Callable[[Task], None]) -> None:
        self._run_task = run_task
        self._inbox: queue.SimpleQueue[tuple[Task, str, int] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._bytes: Counter[str] = Counter()
        self._thread: threading.Thread | None = None
        self._stopping = False
        self.dropped_count = 0
        self.busy_since: float | None = None

    def count_queued(self) -> int:
        return self._inbox.qsize()

    def enqueue_task(self, task: Task, topic: str = "", size_bytes: int = 0) -> bool:
        """Queue `task`. Return False, and count a drop, if the queue is full for `topic`."""
        with self._lock:
            if self._counts[topic] >= INBOX_SIZE or self._bytes[topic] >= INBOX_BYTES:
                self.dropped_count += 1
                return False
            self._counts[topic] += 1
            self._bytes[topic] += size_bytes
            self._inbox.put((task, topic, size_bytes))
            return True

    def start_thread(
        self, get_interval_s: Callable[[], float], periodic_task: Task, idle_task: Task = tuple
    ) -> None:
        """Start the thread. `idle_task` runs whenever a task leaves the queue empty."""
        arguments = get_interval_s, periodic_task, idle_task
        self._thread = threading.Thread(target=self._run_loop, args=arguments, daemon=True)
        self._thread.start()

    def stop_thread(self, timeout_s: float) -> None:
        self._stopping = True
        self._inbox.put(None)
        if self._thread:
            self._thread.join(timeout_s)

    def _run_loop(
        self, get_interval_s: Callable[[], float], periodic_task: Task, idle_task: Task
    ) -> None:
        last_run_at = time.monotonic()
        self._run_timed(periodic_task)
        while not self._stopping:
            if time.monotonic() >= _compute_due_time(last_run_at, get_interval_s()):
                last_run_at = time.monotonic()
                self._run_timed(periodic_task)
            try:
                entry = self._inbox.get(
                    timeout=max(
                        0, _compute_due_time(last_run_at, get_interval_s()) - time.monotonic()
                    )
                )
            except queue.Empty:
                continue
            if entry:
                task, topic, size_bytes = entry
                with self._lock:
                    self._counts[topic] -= 1
                    self._bytes[topic] -= size_bytes
                self._run_timed(task)
                if self._inbox.empty():
                    self._run_timed(idle_task)

    def _run_timed(self, task: Task) -> None:
        self.busy_since = time.monotonic()
        self._run_task(task)
        self.busy_since = None


def _compute_due_time(last_run_at: float, interval_s: float) -> float:
    """Align intervals of 1 s or more to whole seconds, in every service on the host.

    Wake-ups dominate an idle cell's CPU time, and a subscriber then wakes once for all heartbeats.
    """
    return last_run_at + interval_s if interval_s < 1 else (last_run_at + interval_s) // 1
