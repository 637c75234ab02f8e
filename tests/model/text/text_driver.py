"""Calls the C++ text layer through the text_driver program."""

import json
import subprocess

from paths import BUILD


class RefusedError(Exception):
    """The text layer threw an error that is meant for the user."""


class TextDriver:
    def __init__(self):
        self._process = subprocess.Popen(
            [BUILD / "tests/model/text/text_driver"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def close(self):
        self._process.communicate()
        assert self._process.returncode == 0

    def call(self, name, **arguments):
        self._process.stdin.write(json.dumps({"call": name, **arguments}).encode() + b"\n")
        self._process.stdin.flush()
        reply = json.loads(self._process.stdout.readline())
        if "error" in reply:
            raise RefusedError(reply["error"])
        return reply["result"]

    def encode(self, text, add_special=False):
        return self.call("encode", text=text, add_special=add_special)

    def decode(self, tokens, continues=False, keeps_specials=False):
        return "".join(self.call("decode", tokens=tokens, continues=continues, keeps_specials=keeps_specials))
