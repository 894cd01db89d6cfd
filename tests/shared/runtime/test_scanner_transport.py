"""A scanner's arrays reach a worker in a container or on another host."""

from contextlib import closing

import numpy as np
import pytest

from burnish.config.cell import Cell
from burnish.messages.profile import ProfileBatch
from burnish.runtime.arrays import ArrayFetcher, ArrayServer
from burnish.runtime.input_stream import InputStream
from tools.testbed.servers import find_free_port

POINTS = np.arange(8.0).reshape(1, 4, 2)


def create_cell(directory, services=(), **arrays):
    (directory / "arrays").write_text("key")
    paths = {"state": directory, "secrets": directory}
    services = dict.fromkeys(services, 1)
    return Cell.model_validate({"name": "a", **paths, "services": services, "arrays": arrays})


def fetch_points(cell, rewrite_endpoints):
    messages = []
    with closing(InputStream(cell, "scanner", messages.append)) as inputs:
        inputs.add_input(ProfileBatch, POINTS)
        reference = messages[0].array
        endpoints = tuple(rewrite_endpoints(reference.endpoints))
        with closing(ArrayFetcher(cell)) as fetcher:
            return fetcher.fetch(reference.model_copy(update={"endpoints": endpoints})), endpoints


@pytest.mark.parametrize("has_camera", [False, True])
def test_remote_worker_fetches_over_tcp(has_camera, tmp_path):
    listen = f"tcp://127.0.0.1:{find_free_port()}"
    cell = create_cell(tmp_path, ["camera-capture"] * has_camera, listen=listen)
    with closing(ArrayServer(cell, "camera-capture", public=has_camera)):
        points, endpoints = fetch_points(cell, lambda endpoints: endpoints[1:])
    assert (points == POINTS).all() and (endpoints == (listen,)) != has_camera


def test_container_finds_the_socket_under_its_own_mount_point(tmp_path):
    def move_directory(endpoints):
        return [f"ipc:///host/cell/.sockets/{endpoints[0].rpartition('/')[2]}"]

    assert (fetch_points(create_cell(tmp_path), move_directory)[0] == POINTS).all()
