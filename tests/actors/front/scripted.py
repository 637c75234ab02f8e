"""Drives scripted_server: the real HTTP server, in front of a cluster that does as it is told."""

import http.client
import json
import socket
import subprocess
import time

import numpy
import openai
from paths import BUILD, FIXTURES
from tokenizers import Tokenizer

PROGRAMS = BUILD / "tests/actors/front"
FOLDER = FIXTURES / "llama"
TOKENIZER = Tokenizer.from_file(str(FOLDER / "tokenizer.json")).compile()
MODEL = "toy/llama"
END = 1
PATIENCE = 30  # Seconds. Only a failing test waits this long.

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
GENERATE = "/generate"
HELLO = [{"role": "user", "content": "Hello"}]


def encode(text):
    return TOKENIZER.encode(text).ids


def spell(text):
    """One token for each byte of the text."""
    return [token for character in text for token in encode(character)]


def logprob_of(token):
    return float(numpy.float32(-token) / numpy.float32(7))


def chat_prompt(*turns):
    text = "".join(f"<|im_start|>{role}\n{content}<|im_end|>\n" for role, content in turns)
    return encode(text + "<|im_start|>assistant\n")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
    return result


def http_request(body, path=COMPLETIONS, version="1.1", headers=""):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return f"POST {path} HTTP/{version}\r\nContent-Length: {len(data)}\r\n{headers}\r\n".encode() + data


def read_head(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


def read_error(connection):
    response = read_head(connection)
    return response.status, json.load(response)["error"]


def read_to_end(connection):
    with connection.makefile("rb") as file:
        return file.read()


def events_of(body):
    *events, rest = body.decode().split("\n\n")
    assert rest == "" and all(event.startswith("data: ") for event in events)
    return [event[6:] if event == "data: [DONE]" else json.loads(event[6:]) for event in events]


class ScriptedServer:
    """A script is a list of steps: batches of tokens, and then perhaps the name of an outcome."""

    def __init__(self, log_path, family=socket.AF_INET, pair=None, client_context=None, **settings):
        """With `pair` it speaks TLS, and send() uses `client_context`."""
        self.client_context = pair and client_context
        if pair:
            settings |= {"tls_certificate": pair.certificate.read_text(), "tls_key": pair.key.read_text()}
        host = "::1" if family == socket.AF_INET6 else "127.0.0.1"
        self.log_path = log_path
        self.connections = []
        with socket.create_server((host, 0), family=family) as listening, log_path.open("w") as log:
            self.address = listening.getsockname()[:2]
            defaults = {
                "socket": listening.fileno(),
                "name": MODEL,
                "folder": str(FOLDER),
                "vocab_size": 512,
                "max_prompt_tokens": 900,
                "max_total_tokens": 1000,
                "context_length": 4096,
            }
            self.process = subprocess.Popen(
                [PROGRAMS / "scripted_server", json.dumps(defaults | settings)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[listening.fileno()],
                text=True,
            )
        self.url = f"{'https' if pair else 'http'}://127.0.0.1:{self.address[1]}"

    def close(self):
        self.process.communicate(timeout=PATIENCE)
        for connection in self.connections:
            connection.close()

    def tell(self, **command):
        print(json.dumps(command), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def set(self, **settings):
        self.tell(set=settings)

    def answer_with(self, *script):
        self.set(script=script)

    def reply_with(self, *texts):
        """One reply for each of the next requests, a byte at a time."""
        self.set(next_scripts=[[*([token] for token in spell(text)), [END], "end_token"] for text in texts])

    def prompt(self):
        """Of the last request."""
        return TOKENIZER.decode(self.submitted()[-1]["prompt"], skip_special_tokens=False)

    def play(self, stream, *script):
        self.tell(stream=stream, play=script)

    def submitted(self, at_least=0):
        wait_until(lambda: len(self.tell()["submitted"]) >= at_least)
        return self.tell()["submitted"]

    def cancelled(self):
        return self.tell()["cancelled"]

    def log(self):
        return self.log_path.read_text()

    def client(self):
        return openai.OpenAI(base_url=self.url + "/v1", api_key="none", max_retries=0, timeout=PATIENCE)

    def connect(self):
        self.connections.append(socket.create_connection(self.address, PATIENCE))
        return self.connections[-1]

    def send(self, data):
        connection = self.connect()
        if self.client_context:
            connection = self.client_context.wrap_socket(connection, server_hostname="127.0.0.1")
            self.connections.append(connection)
        connection.sendall(data)
        return connection

    def get(self, path, headers=""):
        return read_head(self.send(f"GET {path} HTTP/1.1\r\n{headers}\r\n".encode()))

    def post(self, body, path=COMPLETIONS, headers=""):
        return read_head(self.send(http_request(body, path, headers=headers)))
