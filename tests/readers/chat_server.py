"""A small server with OpenAI's interface, which replies with a passage's first word and has faults on demand."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

from tests.readers.replies import result
from tests.support import serving


def passage_of(body):
    return body["messages"][-1]["content"].removeprefix("Passage:\n").partition(" \n\nQuestion")[0]


def is_test(body):
    """Whether a request is a greeting, or a window with more words."""
    return not body["messages"][-1]["content"].endswith("NO ANSWER")


class ChatServer:
    """`fault` gets a request's body, and may return a status and a response for it."""

    def __init__(self):
        self.pages = {"/v1/models": {"data": [{"id": "m"}]}}
        self.fault = lambda body: None
        self.count_tokens = lambda body: 10
        self.bodies = []
        self.headers = []
        self.released = threading.Event()  # a fault that waits for this never answers

    @property
    def passages(self):
        return [passage_of(body) for body in self.windows]

    @property
    def windows(self):
        return [body for body in self.bodies if not is_test(body)]

    def complete(self, body):
        self.bodies.append(body)
        completion = result("", passage_of(body).split()[0])["response"]["body"]
        completion["usage"] = {"prompt_tokens": self.count_tokens(body), "completion_tokens": 2}
        return self.fault(body) or (200, completion)


@contextmanager
def chat_server():
    server = ChatServer()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = server.pages.get(self.path, (404, {}))
            self.respond(*(page if isinstance(page, tuple) else (200, page)))

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.respond(*server.complete(body) if self.path == "/v1/chat/completions" else (404, "Not found"))

        def respond(self, status, content):
            server.headers.append(str(self.headers))
            if status:  # or else the connection breaks
                with suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("Retry-After-Ms", "1")
                    self.send_header("Location", "/elsewhere")
                    self.end_headers()
                    self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    with serving(Handler) as server.url:
        try:
            yield server
        finally:
            server.released.set()
