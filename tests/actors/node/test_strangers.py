"""Whoever lacks a certificate of the cluster gets nothing done on any of its ports."""

import random
import re
import shutil
import socket
import ssl
import struct
import subprocess
from contextlib import ExitStack, suppress

import pytest
from cluster import pair, processes_of_session, run_baton
from fleet import on
from streams import ENDLESS, PATIENCE, request

APART = [on("b", "prefill", tp=2), on("c", "decode", tp=2)]
PATIENT = {"watchdog": "10m"}
UCX_TCP_MAGIC = struct.pack("<Q", 0xCAFEBABE12345678)


def listeners_of(node):
    """The addresses on which its own processes listen."""
    pids = set(processes_of_session(node.process.pid))
    rows = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
    own = [row for row in rows if pids & {int(pid) for pid in re.findall(r"pid=(\d+)", row)}]
    return [(host, int(port)) for host, _, port in (row.split()[3].rpartition(":") for row in own)]


def garbage():
    noise = random.Random(0).randbytes
    yield from (b"", b"\0", b"GET / HTTP/1.1\r\n\r\n", bytes(4096), b"\xff" * 4096, noise(9), noise(1 << 20))
    for length in (0, 1, 16, 2000, 1 << 40):  # As UCX's handshake starts.
        yield struct.pack("<QQ", length, 0) + noise(2000)


def throw_garbage_at(address, messages):
    for message in messages:
        with socket.create_connection(address, PATIENCE) as connection, suppress(ConnectionError):
            connection.sendall(message)


def test_one_host_listens_on_two_ports_of_loopback_and_shrugs_off_garbage(
    start_cluster, go_on_the_same, cold
):
    cluster = start_cluster(pair(2, 2), recovery=PATIENT)
    stream = cluster.send(request(70, ENDLESS, seed=1)).read(3)
    assert set(listeners_of(cluster)) == {("127.0.0.1", cluster.port), ("127.0.0.1", cluster.admin_port)}
    for address in listeners_of(cluster):
        throw_garbage_at(address, garbage())
    assert go_on_the_same(cluster, [stream]) == [1]
    assert cluster.answer(request(100, 8)) == cold(request(100, 8))
    assert cluster.restarts() == {}


@pytest.mark.parametrize("transport", ["tls", "ucx"])
def test_garbage_from_another_host_harms_nothing(hosts, go_on_the_same, cold, transport):
    front = hosts.configure(APART, recovery=PATIENT, cluster={"kv_transport": transport}).start_all()
    stream = front.send(request(70, ENDLESS, seed=1)).read(3)
    hosts.network.plug_in("x")
    for name, node in hosts.nodes.items():
        with node.inside():
            exposed = [address for address in listeners_of(node) if address[0] != "127.0.0.1"]
        assert {host for host, _ in exposed} == {hosts.network.address(name)}
        assert transport == "ucx" or {port for _, port in exposed} == {30200}
        with hosts.network.inside("x"):
            for address in exposed:
                throw_garbage_at(address, [*garbage(), *(UCX_TCP_MAGIC + rest for rest in garbage())])
    assert go_on_the_same(front, [stream]) == [1]
    assert front.answer(request(100, 8)) == cold(request(100, 8))
    assert front.restarts() == {}
    assert front.log().count("refused a connection from " + hosts.network.address("x")) == 1


def test_silent_connections_keep_no_node_out(fleet):
    front = fleet.configure([on("a", "mixed")]).start_all()
    with ExitStack() as stack:
        for _ in range(600):
            stack.enter_context(socket.create_connection((fleet.network.address("a"), 30200), PATIENCE))
        fleet.configure([on("a", "mixed"), on("b", "mixed")]).start("b")
        front.wait_for_state("b", "joined")


def first_answer(fleet, certificate):
    """To an empty Dial, which names nobody."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_verify_locations(fleet.folder / "tls/a.pem")
    if certificate:
        context.load_cert_chain(certificate)
    address = (fleet.network.address("a"), 30200)
    with context.wrap_socket(socket.create_connection(address, PATIENCE)) as connection:
        with suppress(OSError):
            connection.sendall(bytes(2))
        return connection.recv(1)


def test_a_node_demands_a_certificate(fleet):
    fleet.configure([on("a", "mixed")]).start_all()
    assert first_answer(fleet, fleet.folder / "tls/a.pem") == b""
    with pytest.raises((ssl.SSLError, ConnectionError)):
        first_answer(fleet, None)
    fleet.nodes["a"].wait_for_log("refused a connection from .*: peer did not return a certificate")


def test_a_node_of_another_cluster_cannot_join(fleet):
    front = fleet.configure([on("a", "mixed"), on("b", "mixed")]).start("a")
    front.wait_for_log("serving")
    shutil.rmtree(fleet.folder / "tls")
    run_baton("certs", fleet.config)
    fleet.start("b").wait_for_log("cannot reach the node at .*: its certificate is not of this cluster")
    assert front.states()["b"] == "absent"


def test_certs_adds_only_what_is_missing_and_keeps_it_private(fleet):
    folder = fleet.configure([on("b", "mixed")]).folder / "tls"
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    fleet.configure([on("b", "mixed"), on("c", "mixed")])
    assert {file.name for file in folder.iterdir()} == {"authority.key", "a.pem", "b.pem", "c.pem"}
    assert all((folder / name).read_bytes() == content for name, content in before.items())
    assert {file.stat().st_mode & 0o777 for file in folder.iterdir()} == {0o600}

    (folder / "authority.key").unlink()
    (folder / "c.pem").unlink()
    result = run_baton("certs", fleet.config)
    assert result.returncode == 1
    assert "authority.key is missing" in result.stderr
