"""A loopback server that speaks enough of OpenAI's API to test faults."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(text, finish_reason="stop", **message):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": text, **message}}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}}


def failure(status, message, code=None):
    return status, {"error": {"message": message, "code": code}}


class StubServer:
    """Set `answer` to a function from a request's body to (status, body)."""

    def __init__(self):
        self.answer = lambda body: completion("Strategy: Question\nResponse: How are you?")
        self.listing = (200, {"object": "list", "data": []})
        self.bodies = []
        self.keys = []
        self.headers = {"Retry-After-Ms": "1"}
        stub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send(*stub.listing)

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                stub.bodies.append(body)
                self.send(*stub.answer(body))

            def send(self, status, body):
                stub.keys.append(self.headers.get("Authorization"))
                data = json.dumps(body).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(data)))
                for name, value in stub.headers.items():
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
