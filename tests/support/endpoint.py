"""A stand-in for an OpenAI-compatible endpoint, on loopback.

    with StandInEndpoint() as server:
        server.spoil = lambda body: 503 if ... else None      # one line spoils it

A completion follows from the request's seed alone. Like real servers, it quotes the prompt in its
errors and the key in its refusals, and its completions repeat words of the prompt.
"""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-standin-0123456789abcdef"
WORDS = ["lovely", "dull", "wonderful", "dreary", "fine", "poor", "bright", "slow"]


def prompt_of(body):
    return body["messages"][-1]["content"] if "messages" in body else body["prompt"]


class StandInEndpoint:
    def __init__(self):
        self.key = None
        self.served = "example-model-0613"
        self.requests = []
        self.authorizations = set()
        self.spoil = lambda body: None
        """Gives a status, "cut", "filtered", "null", "html", or None for a sound reply."""
        self.headers = {}

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.request_queue_size = 64
        self._server.server_bind()
        self._server.server_activate()
        self._server.endpoint = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        endpoint = self.server.endpoint
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        given = self.headers.get("Authorization")
        endpoint.requests.append(body)
        endpoint.authorizations.add(given)
        chat = "messages" in body
        if self.path != ("/v1/chat/completions" if chat else "/v1/completions"):
            return self._error(404, "There is no such route.")
        if endpoint.key and given != f"Bearer {endpoint.key}":
            return self._error(401, f"Incorrect key: {given}")
        fault = endpoint.spoil(body)
        if isinstance(fault, int):
            return self._error(fault, f"Cannot complete {prompt_of(body)} for {given}")
        if fault == "cut":
            return None
        if fault == "html":
            return self._send(200, b"<html>Sign in</html>")
        words = random.Random(body["seed"]).choices(WORDS, k=3)
        text = f" {' '.join(words)} {prompt_of(body)[-200:]}\nA second line."
        text = None if fault == "null" else text
        choice = {"message": {"role": "assistant", "content": text}} if chat else {"text": text}
        reason = "content_filter" if fault == "filtered" else "length"
        choice |= {"index": 0, "finish_reason": reason}
        return self._send(200, json.dumps({"model": endpoint.served, "choices": [choice]}).encode())

    def _error(self, status, message):
        self._send(status, json.dumps({"error": {"message": message}}).encode())

    def _send(self, status, data):
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **self.server.endpoint.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
