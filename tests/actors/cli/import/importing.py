"""Runs `baton import-sglang` as a user does, and reads what it prints."""

import re
import tomllib

from cluster import run_baton

SERVER = "python -m sglang.launch_server --model-path org/m"
PREFILL = f"{SERVER} --disaggregation-mode prefill"
DECODE = f"{SERVER} --disaggregation-mode decode"
ROUTER = "python -m sglang_router.launch_router"


class Imported:
    def __init__(self, *arguments, text=""):
        result = run_baton("import-sglang", *arguments, input=text)
        assert result.returncode == 0, result.stderr
        self.text = result.stdout
        self.notes = result.stderr
        self.config = tomllib.loads(self.text)
        self.groups = self.config["group"]

    @property
    def placement(self):
        """For each node's address, in order, the roles of its groups. Those of a lone host are under None."""
        nodes = self.config.get("node", [{"name": None, "host": None}])
        return {
            node["host"]: [
                group["role"]
                for group in self.groups
                if group.get("node") == node["name"]
                for _ in range(group.get("replicas", 1))
            ]
            for node in nodes
        }

    @property
    def listed(self):
        """For each setting that is listed, its heading and its reason."""
        found = {}
        heading = reason = None
        for line in self.text.splitlines():
            if line.startswith("# ---- "):
                heading = line.removeprefix("# ---- ")
            elif setting := re.fullmatch(r"#     (.*)  \(.*\)", line):
                found[setting[1]] = f"{heading}: {reason}"
            else:
                reason = line.removeprefix("# ")
        return found


def imported(*lines):
    return Imported(text="\n".join(lines))


def refusal(text, *arguments):
    result = run_baton("import-sglang", *arguments, input=text)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr
