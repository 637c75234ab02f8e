"""Grammars are compiled in a process of their own, which the server can do without."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

from scripted import http_request, wait_until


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


def test_a_cheap_grammar_passes_costly_ones_and_a_hang_up_ends_a_compile(server):
    def costly(number):
        schema = {"enum": [f"{number} {value * 7919}" for value in range(100_000)]}
        return server.send(http_request({"prompt": "Hello", "json_schema": json.dumps(schema)}))

    first = costly(0)
    [compile_] = wait_until(lambda: [child for helper in helpers(server) for child in children_of(helper)])
    os.kill(compile_, signal.SIGSTOP)
    second = costly(1)
    wait_until(lambda: server.tell()["compiling"] == 2)
    assert status_for(server, "true|false") == 200
    assert len(server.submitted()) == 1
    second.close()
    first.close()
    wait_until(lambda: has_ended(compile_) and server.tell()["compiling"] == 0)
