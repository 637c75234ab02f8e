"""A server with OpenAI's API, on loopback, whose every answer a test decides."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DONE = "[DONE]"


def token(text):
    return {"id": "cmpl-1", "choices": [{"text": text, "finish_reason": None}]}


def finish(reason="length"):
    return {"id": "cmpl-1", "choices": [{"text": "", "finish_reason": reason}]}


def chat_delta(delta):
    return {"id": "chatcmpl-1", "choices": [{"delta": delta, "finish_reason": None}]}


def prompt_length(body):
    """A word is a token."""
    if "messages" in body:
        return sum(len(message["content"].split()) for message in body["messages"])
    return len(body["prompt"].split() if isinstance(body["prompt"], str) else body["prompt"])


def answer(call):
    """As many tokens as the request asks for."""
    count = call.body["max_tokens"]
    if "messages" in call.body:
        tokens = [chat_delta({"role": "assistant", "content": ""})] + [chat_delta({"content": " la"})] * count
    else:
        tokens = [token(" la")] * count
    usage = {"prompt_tokens": prompt_length(call.body), "completion_tokens": count}
    call.stream([*tokens, finish(), {"choices": [], "usage": usage}, DONE])


def refuse(status=429, retry_after=None, message="too busy"):
    headers = {} if retry_after is None else {"Retry-After": retry_after}
    return lambda call: call.send_json(status, {"error": {"message": message}}, headers)


def stay_silent(call):
    call.wait_for_hang_up()


def in_turn(*behaviours):
    """One for each request, and the last for all that follow."""
    return lambda call: behaviours[min(call.number, len(behaviours) - 1)](call)


class Call(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path == "/v1/models" and self.server.models is not None:
            self.send_json(200, {"data": self.server.models})
        else:
            self.send_json(404, {"error": {"message": "nothing here"}})

    def do_POST(self):
        self.close_connection = True
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.number = len(self.server.calls)
            self.server.calls.append(self)
        self.server.behaviour(self)

    def send_json(self, status, document, headers=None):
        content = json.dumps(document).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def stream(self, events, ends=True):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.send_events(events, ends)

    def send_events(self, events, ends=True):
        for event in events:
            data = f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if ends:
            self.wfile.write(b"0\r\n\r\n")

    def wait_for_hang_up(self):
        self.rfile.read()
        self.server.hang_ups.append(self.number)

    def log_message(self, *_):
        pass


class MockServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Call)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.models = [{"id": "mock"}]
        self.behaviour = answer
        self.lock = threading.Lock()
        self.calls = []
        self.hang_ups = []
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def bodies(self):
        return [call.body for call in self.calls]

    def close(self):
        self.shutdown()
        self.server_close()
