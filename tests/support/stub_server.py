"""A loopback server that speaks enough of OpenAI's API to test faults."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.engine.served import PROBE, PROBE_TEXT


def completion(text, finish_reason="stop", **message):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text, **message}}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}}


def failure(status, message, code=None):
    return status, {"error": {"message": message, "code": code}}


def is_probe(body):
    is_token_ids = "prompt" in body and (body["max_tokens"], body["temperature"]) == (PROBE.sampling.max_tokens, 0)
    return is_token_ids or body.get("messages") == list(PROBE.messages) or body.get("input") == PROBE_TEXT


def steady(body):
    if "input" in body:
        return 200, {"data": [{"index": 0, "embedding": [1.0, -1.0]}]}
    if "prompt" in body:
        return 200, {"choices": [{"token_ids": [70, 71], "finish_reason": "stop"}]}
    return completion("Welcome to town.")


class StubServer:
    """Set `answer` to a function from a request's body to (status, body).

    The probes by which a server's weights are known go to `answer_probe` instead, and are kept apart from `bodies`.
    """

    def __init__(self):
        self.answer = lambda body: completion("Strategy: Question\nResponse: How are you?")
        self.listing = (200, {"object": "list", "data": []})
        self.answer_probe = steady
        self.bodies = []
        self.probes = []
        self.keys = []
        self.received_headers = []
        self.headers = {"Retry-After-Ms": "1"}
        stub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send(*stub.listing)

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                (stub.probes if is_probe(body) else stub.bodies).append(body)
                self.send(*(stub.answer_probe if is_probe(body) else stub.answer)(body))

            def send(self, status, body):
                stub.keys.append(self.headers.get("Authorization"))
                stub.received_headers.append(dict(self.headers))
                data = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(data)))
                for name, value in ({"Content-Type": "application/json"} | stub.headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *arguments):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 512

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.model = f"openai:stub@{self.url}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
