import itertools

import pytest
from bench_run import BenchRun
from mock_openai import MockServer


@pytest.fixture
def server():
    server = MockServer()
    yield server
    server.close()


@pytest.fixture
def bench(server, tmp_path):
    """Runs `baton bench` against the mock server, and checks its exit status."""
    json_files = (tmp_path / f"run-{number}.json" for number in itertools.count())
    return lambda *flags, **options: BenchRun(server.url, next(json_files), *flags, **options)
