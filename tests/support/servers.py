"""HTTP stand-ins on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def serve(answer):
    """Yields a URL. `answer` maps a request's JSON, or None, to a status and a JSON body."""
    return serve_http(lambda request: answer(request.json))


@contextmanager
def serve_http(answer):
    """`answer` gets the whole request. It gives a status, JSON or bytes, and perhaps headers."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def read_body(self):
            if self.headers.get("Transfer-Encoding") != "chunked":
                return self.rfile.read(int(self.headers.get("Content-Length") or 0))
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
            return body

        def respond(self):
            body, (path, _, query) = self.read_body(), self.path.partition("?")
            is_json = body and self.headers.get_content_type() == "application/json"
            request = SimpleNamespace(
                method=self.command,
                path=path,
                query=query,
                headers=self.headers,
                body=body,
                json=json.loads(body) if is_json else None,
            )
            status, reply, *more = answer(request)
            data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            headers = {"Content-Type": "application/json", "Content-Length": len(data)}
            self.send_response(status)
            for name, value in (headers | dict(*more)).items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD" and status != 204:
                self.wfile.write(data)

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
