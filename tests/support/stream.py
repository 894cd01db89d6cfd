"""An MJPEG network camera on loopback, whose frames show the brightness at their exposure."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np


class StreamCamera(ThreadingHTTPServer):
    """Streams Motion JPEG at `brightness`. `is_frozen` and `is_connected` inject faults.

    With `has_clock`, a corner shows a counter that advances even while the scene is frozen.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _MjpegHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/video.mjpg"
        self.brightness, self.is_frozen, self.is_connected = 50, False, True
        self.has_clock = False
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.is_connected = False
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Ignore client disconnections."""


class _MjpegHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        camera, noise = self.server, np.random.default_rng(0)
        if not camera.is_connected:
            return self.send_error(503)
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        pixel_noise, frame_count = noise.integers(0, 10, (48, 64)), 0
        while camera.is_connected:
            frame_count += 1
            pixel_noise = pixel_noise if camera.is_frozen else noise.integers(0, 10, (48, 64))
            pixels = np.full((48, 64), camera.brightness + pixel_noise).astype(np.uint8)
            if camera.has_clock:
                pixels[:8, :24] = 40 * frame_count % 256
            jpeg = cv2.imencode(".jpg", pixels)[1].tobytes()
            header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            self.wfile.write(header.encode() + jpeg + b"\r\n")
            time.sleep(0.01)
        return None

    def log_message(self, *_):
        pass
