import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

OPEN_STREAM = """
import sys
from burnish.devices.opencv_camera import OpenCvSettings
OpenCvSettings(kind="opencv", source=sys.argv[1], timeout_s=1).open()
"""


@pytest.mark.integration
def test_ffmpeg_does_not_print_the_password(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENCV_FFMPEG_LOGLEVEL", raising=False)
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nmissing.ts\n#EXT-X-ENDLIST\n"
    (tmp_path / "stream.m3u8").write_text(playlist)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://user:hunter2@127.0.0.1:{server.server_port}/stream.m3u8"
        command = [sys.executable, "-c", OPEN_STREAM, url]
        stderr = subprocess.run(command, capture_output=True, text=True).stderr
        server.shutdown()
    assert "cannot be opened" in stderr
    assert "hunter2" not in stderr
