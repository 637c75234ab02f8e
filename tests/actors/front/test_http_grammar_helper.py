"""Grammars are compiled in a process of their own, which the server can do without."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from scripted import wait_until


def children_of(pid):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(stat.read_text().rpartition(") ")[2].split()[1]) == pid:
                found.append(int(stat.parent.name))
    return found


def helpers(server):
    return children_of(server.process.pid)


def status_for(server, regex):
    response = server.post({"prompt": "Hello", "regex": regex})
    response.read()
    return response.status


def has_ended(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_one_helper_with_one_thread_and_no_client_socket_compiles_and_refuses_grammars(server):
    assert helpers(server) == []
    assert status_for(server, "a+") == 200
    [helper] = helpers(server)
    assert [status_for(server, regex) for regex in ("(", "b+")] == [400, 200]
    assert helpers(server) == [helper]
    assert os.listdir(f"/proc/{helper}/task") == [str(helper)]
    assert sorted(os.listdir(f"/proc/{helper}/fd")) == ["0", "1", "2"]


def test_a_helper_that_was_killed_is_replaced_and_no_request_fails(server):
    assert status_for(server, "a+") == 200
    [first] = helpers(server)
    os.kill(first, signal.SIGKILL)
    assert status_for(server, "b+") == 200
    [second] = helpers(server)
    assert second != first
    assert "so another starts" in server.log()


def test_a_helper_ends_with_its_server(server):
    assert status_for(server, "a+") == 200
    [helper] = helpers(server)
    server.close()
    wait_until(lambda: has_ended(helper))
