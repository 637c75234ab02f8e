"""Runs `baton bench` as a user does, and reads what it leaves."""

import json

from cluster import run_baton


class BenchRun:
    def __init__(self, url, json_file, *flags, status=0, **options):
        process = run_baton("bench", "--url", url, "--json", json_file, *map(str, flags), **options)
        assert process.returncode == status, process.stderr
        self.stdout = process.stdout
        self.stderr = process.stderr
        self.json_file = json_file
        self.result = json.loads(json_file.read_text()) if json_file.exists() else None

    @property
    def summary(self):
        return self.result["summary"]

    @property
    def tries(self):
        return self.result["tries"]

    def column(self, key):
        return [record[key] for record in self.tries]
