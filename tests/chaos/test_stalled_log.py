"""Whoever reads the log may stop reading."""

import fcntl
import re
import subprocess

import pytest
from cluster import mixed, write_config
from paths import BATON
from streams import PATIENCE, Stream, request


@pytest.fixture
def node(tmp_path, model):
    command = [BATON, "up", write_config(tmp_path, model, mixed())]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        yield process
        process.kill()


def test_a_full_log_pipe_holds_up_no_request_and_no_shutdown(node):
    pipe_bytes = fcntl.fcntl(node.stderr, fcntl.F_SETPIPE_SZ, 4096)
    port = next(int(found[1]) for line in node.stderr if (found := re.search(r"serving .*:(\d+)$", line)))
    shortest_line = 100
    for _ in range(3 * pipe_bytes // shortest_line):
        assert len(Stream(port, request(4, 2)).finish()) == 2
    node.terminate()
    assert node.wait(PATIENCE) == 0
