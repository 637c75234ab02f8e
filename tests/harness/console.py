"""A `baton console` that stays open. Tests poll it often, and a start for each question would be slow."""

import json
import subprocess
import weakref

from paths import BATON


def _close(process):
    process.kill()
    process.communicate()


class Console:
    def __init__(self, *arguments):
        self.process = subprocess.Popen(
            [BATON, "console", *arguments, "--json"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.close = weakref.finalize(self, _close, self.process)

    def ask(self, command):
        print(command, file=self.process.stdin, flush=True)
        answer = ""
        # The JSON is indented, so it ends with the first line that starts with a bracket and opens none.
        while True:
            line = self.process.stdout.readline()
            answer += line
            assert line.startswith(tuple(" {}[]")), f"{command}: {answer or 'the console has ended'}"
            if not line.startswith(" ") and line.endswith(("}\n", "]\n")):
                return json.loads(answer)
