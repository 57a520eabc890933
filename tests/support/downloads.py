"""A mirror on loopback, from which the named datasets are downloaded."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from hfsweep.datasets.sources import download


@pytest.fixture
def server(monkeypatch, data_home):
    """Serves the working folder; `server.faults` spoils the next answers, one each."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            fault = http.faults.pop(0) if http.faults else None
            body = Path(self.path[1:]).read_bytes()
            body = {"page": b"<html>Quota exceeded</html>", "altered": body[:-1] + b"?"}.get(
                fault, body
            )
            self.send_response(fault if isinstance(fault, int) else 200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if fault in ("half", "stall") else body)
            if fault == "stall":
                http.stalled.set()
                self.rfile.read()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.faults, http.stalled = [], threading.Event()
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HFSWEEP_MIRROR", f"http://127.0.0.1:{http.server_port}")
        monkeypatch.setenv("HFSWEEP_OFFLINE", "0")
        monkeypatch.setattr(download, "PAUSES", (0, 0))
        yield http
        http.shutdown()
