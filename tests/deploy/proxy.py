"""A proxy in front of the S3 server, which fails or delays the requests that a test chooses."""

import threading
from collections import Counter
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Empty, SimpleQueue
from urllib.parse import unquote, urlsplit

FAILS, LANDS_AND_FAILS, LANDS_LATE, DENIED, EXPIRED = "fails", "lands and fails", "lands late", "denied", "expired"
_REFUSALS = {
    DENIED: (403, "AccessDenied", "Access Denied"),
    EXPIRED: (400, "ExpiredToken", "The provided token has expired."),
}
_INTERNAL_ERROR = 500, "InternalError", "There was an internal error."


class Proxy(ThreadingHTTPServer):
    """`fault(method, key)` names what befalls a request, if anything. `faults` counts what it has named."""

    request_queue_size = 64

    def __init__(self, endpoint):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.upstream = f"http://127.0.0.1:{self.server_port}", urlsplit(endpoint).netloc
        self.fault, self.faults, self.late = lambda method, key: None, Counter(), SimpleQueue()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def forward(self, *request):
        with closing(HTTPConnection(self.upstream)) as connection:
            connection.request(*request)
            response = connection.getresponse()
            return response.status, response.getheaders(), response.read()

    def land_late_requests(self):
        with suppress(Empty):
            while True:
                self.forward(*self.late.get_nowait())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # Tests kill clients.
            super().handle()

    def answer(self):
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionError
        request = self.command, self.path, body, dict(self.headers)
        fault = self.server.fault(self.command, unquote(urlsplit(self.path).path))
        if not fault:
            return self.send(*self.server.forward(*request))
        self.server.faults[fault] += 1
        if fault == LANDS_AND_FAILS:
            self.server.forward(*request)
        elif fault == LANDS_LATE:
            self.server.late.put(request)
        status, code, message = _REFUSALS.get(fault, _INTERNAL_ERROR)
        return self.send(status, [], f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode())

    def send(self, status, headers, body):
        self.send_response_only(status)
        for name, value in ({"content-length": len(body)} | {name.lower(): value for name, value in headers}).items():
            if name not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer
