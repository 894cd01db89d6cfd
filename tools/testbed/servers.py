"""Real Mosquitto and InfluxDB, each on a free loopback port."""

import os
import shutil
import socket
import subprocess
import time
import urllib.request

from tools.testbed.skipping import skip_unless_ci

INSTALL_COMMAND = "sudo apt-get install mosquitto influxdb"


def find_executable(name):
    return shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(predicate, timeout_s=60):
    """Poll `predicate`, and return its first truthy value. Fail after `timeout_s`."""
    deadline = time.monotonic() + timeout_s
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"Timed out after {timeout_s} s; last value: {value!r}"
        time.sleep(0.02)
    return value


class ServerProcess:
    """A server that runs as a child process, with its files in a subdirectory of `directory`."""

    preamble = ""

    def __init__(self, directory):
        self.directory = directory / self.name
        self.directory.mkdir(parents=True, exist_ok=True)
        self.port = find_free_port()
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        if not find_executable(self.name):
            skip_unless_ci(f"{self.name} is not installed: {INSTALL_COMMAND}")
        settings_path = self.directory / "settings.conf"
        settings_path.write_text(self.preamble + self.settings())
        with (self.directory / "log").open("a") as log:
            command = [find_executable(self.name), self.option, settings_path]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(self._is_up)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _is_up(self):
        assert self.process.poll() is None, (self.directory / "log").read_text()
        try:
            self.check_connection()
        except OSError:
            return False
        return True


class Mosquitto(ServerProcess):
    name, option = "mosquitto", "-c"
    preamble = (
        "user root\n"  # Otherwise it drops root privileges, and cannot read the test's files.
    )

    def settings(self):
        return f"listener {self.port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n"

    def check_connection(self):
        socket.create_connection(("127.0.0.1", self.port)).close()

    @property
    def toml(self):
        return f"[broker]\nport = {self.port}\nanonymous = true\n"


class Influxd(ServerProcess):
    name, option = "influxd", "-config"

    def settings(self):
        return f"""
            reporting-enabled = false
            bind-address = "127.0.0.1:{find_free_port()}"
            [meta]
            dir = "{self.directory}/meta"
            [data]
            dir = "{self.directory}/data"
            wal-dir = "{self.directory}/wal"
            query-log-enabled = false
            [monitor]
            store-enabled = false
            [http]
            bind-address = "127.0.0.1:{self.port}"
            log-enabled = false
        """

    def check_connection(self):
        urllib.request.urlopen(f"{self.url}/ping").close()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def toml(self):
        return f'[influxdb]\nurl = "{self.url}"\n'
