"""A pytest plugin that keeps the `integration` and `accuracy` markers true, and sorts by them.

A test with neither marker is a unit test, and must not start a process.
"""

import sys
import traceback

import pytest

SLOW_MARKERS = "integration", "accuracy"
INTEGRATION_FIXTURES = {"broker", "influxd", "browser", "start_console"}

_PROCESS_EVENTS = {"subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.system"}
_PROJECT_PACKAGES = {"burnish", "burnish_services", "tests", "tools"}
_PROCESS_WRAPPERS = sys.stdlib_module_names | {"psutil", __name__}

_process_starts = []


def pytest_configure():
    sys.addaudithook(_record_process_start)


@pytest.hookimpl(tryfirst=True)  # Before `-m` deselects.
def pytest_collection_modifyitems(items):
    """Mark the tests that use a server or browser, and sort files: integration, accuracy, unit.

    With the fastest files last, no xdist worker is left running a slow file alone.
    """
    for item in items:
        if INTEGRATION_FIXTURES.intersection(item.fixturenames):
            item.add_marker("integration")
    marked_paths = [
        {item.path for item in items if item.get_closest_marker(name)} for name in SLOW_MARKERS
    ]
    items.sort(key=lambda item: [item.path not in paths for paths in marked_paths])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    _process_starts.clear()
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Fail after the test and not in the audit hook, whose exception the test could swallow."""
    result = yield
    if _process_starts and not any(map(item.get_closest_marker, SLOW_MARKERS)):
        pytest.fail(
            f"This test has no marker, but it or a fixture started a process: {_process_starts[0]}."
            " Add @pytest.mark.integration, or @pytest.mark.accuracy if it trains or evaluates.",
            pytrace=False,
        )
    return result


def _record_process_start(event, _):
    """Ignore a library's one-time probes (`fc-list`, `lscpu`), which depend on the test order.

    So does a parallel map's fork, which a library function avoids if another thread is running.
    """
    if event not in _PROCESS_EVENTS:
        return
    for frame, line_number in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        package = module.partition(".")[0]
        if not {module, package} & _PROCESS_WRAPPERS:
            if package in _PROJECT_PACKAGES and module != "burnish.parallel":
                _process_starts.append(f"{event} at {frame.f_code.co_filename}:{line_number}")
            return
