"""A loopback HTTP proxy for InfluxDB, which can inject error responses."""

import threading
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class InfluxProxy(ThreadingHTTPServer):
    """While `status` is set, every request gets that HTTP status and is not forwarded."""

    def __init__(self, influxd):
        super().__init__(("127.0.0.1", 0), _RelayHandler)
        self.influxd, self.status, self.rejected_count = influxd, None, 0
        self.toml = f'[influxdb]\nurl = "http://127.0.0.1:{self.server_port}"\n'
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Ignore the broken connections of killed recorders."""


class _RelayHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if status := self.server.status:
            self.server.rejected_count += 1
            return self._write_response(status, b'{"error": "injected fault"}')
        connection = HTTPConnection("127.0.0.1", self.server.influxd.port, timeout=30)
        try:
            connection.request("POST", self.path, body)
            response = connection.getresponse()
            return self._write_response(response.status, response.read())
        except OSError, HTTPException:
            return None  # Close without a response, like the stopped server.
        finally:
            connection.close()

    def _write_response(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
