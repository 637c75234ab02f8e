"""Requests, and their answers as tokens with exact logprobs."""

import http.client
import json
import os
import random
import select

from tiny_model import VOCABULARY

PATIENCE = int(os.environ.get("BATON_PATIENCE", 120))  # Seconds. Only a failing test waits this long.
# Tokens. A test hangs up long before. On a fast CPU, such a stream is paused within seconds unless it is
# read, and then gives up its slot. A test that needs the slot held runs on SLOW_DUMMY.
ENDLESS = 30000
SLOW_DUMMY = {"device": "dummy", "dummy_step_time": "50ms"}
# There an endless stream takes 25 minutes. With this limit, that forecast never gets a request refused.
ENDLESS_WAIT = {"max_wait": "100h"}


def request(prompt_tokens, max_tokens, seed=0, **fields):
    """Odd seeds sample, and even ones are greedy."""
    prompt = random.Random(seed).choices(range(VOCABULARY), k=prompt_tokens)
    sampling = {"temperature": seed % 2, "top_p": 0.95, "seed": seed}
    return {"prompt": prompt, "max_tokens": max_tokens, "ignore_eos": True, **sampling, **fields}


class RefusedError(Exception):
    def __init__(self, response):
        self.status = response.status
        self.retry_after = response.getheader("Retry-After")
        self.headers = response.headers
        error = json.load(response)["error"]
        self.code, self.message = error["code"], error["message"]
        super().__init__(f"{self.status}: {self.message}")


class BrokenStreamError(Exception):
    pass


class Stream:
    """Sends its request at once, and reads only when told to."""

    def __init__(self, port, body, client_id=None, resumes=None, key=None):
        """`resumes` is an earlier stream of the same body, whose tokens this one goes on from."""
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        self.body = body
        body = {"stream": True, "logprobs": 2, "return_token_ids": True, **body}
        headers = {"X-Request-ID": client_id} if client_id else {}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        self.last_event_id = resumes and resumes.last_event_id
        if resumes:
            headers["Last-Event-ID"] = self.last_event_id
        self.connection.request("POST", "/v1/completions", json.dumps(body).encode(), headers)
        self.response = None
        self.id = None
        self.tokens = (
            list(resumes.tokens) if resumes else []
        )  # Each with its logprob, and those of the likeliest.
        self.finish_reason = None

    def has_news(self):
        """Before the first read: whether the response has begun."""
        return bool(select.select([self.connection.sock], [], [], 0)[0])

    def read(self, tokens):
        """Until it has that many in all."""
        while len(self.tokens) < tokens:
            assert self.finish_reason is None, "the answer was shorter"
            self.read_event()
        return self

    def finish(self):
        try:
            while self.finish_reason is None:
                self.read_event()
        finally:
            self.hang_up()
        return self.tokens

    def hang_up(self):
        if self.response:
            self.response.close()
        self.connection.close()

    def read_event(self):
        if self.response is None:
            self.response = self.connection.getresponse()
            if self.response.status != 200:
                raise RefusedError(self.response)
        line = self.response.readline()
        if not line:
            raise BrokenStreamError("the connection was closed")
        if line.startswith(b"id: "):
            event_id, line = line.removeprefix(b"id: ").decode().strip(), self.response.readline()
            if not line.endswith(b"\n"):
                raise BrokenStreamError("the connection was closed")
            self.last_event_id = event_id
        if line.startswith(b"data: {"):
            self.note(json.loads(line.removeprefix(b"data: ")))

    def note(self, event):
        if "error" in event:
            raise BrokenStreamError(event["error"]["message"])
        self.id = event["id"]
        (choice,) = event["choices"]
        self.finish_reason = choice["finish_reason"]
        if choice.get("token_ids"):
            logprobs = choice["logprobs"]
            columns = (choice["token_ids"], logprobs["token_logprobs"], logprobs["top_logprobs"])
            self.tokens += zip(*columns, strict=True)
