"""transport_test runs by itself with the system's UCX. This runs its KV links again with the newest."""

import subprocess

from paths import BUILD
from ucx_versions import use_ucx

PROGRAM = BUILD / "tests/kernels/transport/transport_test"


def test_the_kv_links_pass_their_tests(monkeypatch):
    library = use_ucx("newest", monkeypatch)
    assert library in subprocess.check_output(["ldd", PROGRAM], text=True)
    command = [PROGRAM, "--source-file=*kv_link_test.cpp", "--test-case-exclude=*shared memory*"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stdout + result.stderr
