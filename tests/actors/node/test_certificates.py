"""Certificates expire, and are replaced under a running cluster."""

import os
import shutil
import socket
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from cluster import run_baton, wait_until
from fleet import on
from paths import BUILD, FIXTURES
from streams import PATIENCE, request

DAY = 86400


def clock_ahead(days, **variables):
    shim = BUILD / "tests/actors/node/libwrong_clock.so"
    return {"env": os.environ | {"LD_PRELOAD": str(shim), "CLOCK_OFF_BY": str(days * DAY), **variables}}


def start_with_own_copies(fleet):
    """Each node reads a file of its own, as on its own host."""
    for name in fleet.names:
        copy = shutil.copy(fleet.folder / f"tls/{name}.pem", fleet.folder)
        fleet.start(name, env=os.environ | {"BATON_CERTIFICATE": str(copy)})
    return fleet.nodes["a"].wait_until_started()


def deliver(fleet, name):
    node = fleet.nodes[name]
    before = node.log().count("now using the certificate")
    shutil.copy(fleet.folder / f"tls/{name}.pem", fleet.folder)
    wait_until(lambda: node.log().count("now using the certificate") > before, node.log)


def certs(fleet, *flags):
    result = run_baton("certs", fleet.config, *flags)
    assert result.returncode == 0, result.stderr
    return result.stdout


def field(number, value):
    return bytes([number << 3 | 2, len(value)]) + value


def open_tunnel(fleet, certificate, claimed_address):
    """To node a, as a worker's node would."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.load_cert_chain(certificate)
    connection = context.wrap_socket(socket.create_connection((fleet.network.address("a"), 30200), PATIENCE))
    sender = field(1, b"node") + field(4, b"x") + field(5, claimed_address.encode())
    dial = field(1, sender) + field(2, field(1, b"node"))
    with suppress(OSError):
        connection.sendall(len(dial).to_bytes(2) + dial)
    return connection


def hears_from(connection):
    with suppress(ssl.SSLError, ConnectionError):
        return connection.recv(1 << 16) != b""
    return False


def test_the_files_of_an_earlier_release_are_replaced_and_revoked_with_no_outage(fleet, cold):
    shutil.copytree(FIXTURES / "tls_fda1852", fleet.folder / "tls")
    groups = [on("a", "prefill"), on("b", "decode"), on("c", "prefill")]
    front = start_with_own_copies(fleet.configure(groups))
    front.console("drain c")
    stolen = shutil.copy(fleet.folder / "b.pem", fleet.folder / "stolen.pem")
    # One claims to be node b, and the other node a itself. Neither node may vouch for them.
    thieves = [open_tunnel(fleet, stolen, f"{fleet.network.address(name)}:30200") for name in "ab"]
    assert all(map(hears_from, thieves))

    def serves(seed):
        stream = front.send(request(100, 4, seed))
        assert stream.finish() == cold(stream.body)
        assert front.ending(stream)["attempts"] == "1"

    fleet.configure(groups[:2])  # Node c is no longer wanted, and keeps its old file.
    certs(fleet, "--renew")
    deliver(fleet, "a")
    serves(0)  # The first KV, so a new connection between a new certificate and an old one.
    deliver(fleet, "b")
    assert "was lost" not in front.log()
    certs(fleet, "--revoke")
    for name in "ab":
        deliver(fleet, name)

    front.wait_for_log("node c was lost")
    fleet.nodes["c"].wait_for_log("its certificate is not of this cluster")
    for thief in [*thieves, open_tunnel(fleet, stolen, "")]:
        with thief:
            while hears_from(thief):
                pass
    serves(1)
    assert front.restarts() == {}
    assert "lost node a" not in fleet.nodes["b"].log()
    assert "cut off" not in fleet.nodes["b"].log()


def test_a_node_whose_certificate_expires_is_cut_off(fleet):
    fleet.configure([on("a", "mixed"), on("b", "mixed")]).start("b")
    later = fleet.folder / "later"
    front = fleet.start("a", **clock_ahead(366, CLOCK_OFF_ONCE=str(later))).wait_until_started()
    assert "baton certs --renew" not in front.log()
    later.touch()
    front.wait_for_state("b", "lost")
    front.wait_for_log(r"a.pem is valid only until .*; replace it with `baton certs --renew`")
    front.wait_for_log("refused a connection from .*: its certificate has expired")
    assert "b.pem expired on" in run_baton("up", fleet.config, "--node", "b", **clock_ahead(366)).stderr


def test_a_bad_file_changes_nothing(fleet):
    front = fleet.configure([on("a", "mixed"), on("b", "mixed")]).start("a")
    front.wait_for_log("serving")
    file = fleet.folder / "tls/a.pem"
    whole = file.read_text()
    file.write_text(whole[:-100])
    front.wait_for_log("the certificate in use stays: .*a.pem is not as `baton certs` makes it")
    file.write_text(whole[: whole.rindex("-----BEGIN")])
    front.wait_for_log("the certificate in use stays: .*a.pem lacks a valid certificate of the authority")
    fleet.start("b")
    front.wait_for_state("b", "joined")


def test_certs_says_how_long_its_files_last_and_what_comes_first(fleet):
    def is_dated(said, days):
        now = datetime.now(UTC)
        return any(f"a.pem, valid until {now + timedelta(days - late):%F}" in said for late in (0, 1))

    fleet.configure([on("a", "mixed")])
    assert "first run `baton certs --renew`" in run_baton("certs", fleet.config, "--revoke").stderr
    assert is_dated(certs(fleet, "--renew"), 365)
    assert is_dated(certs(fleet, "--renew", "--days", "7"), 7)
    assert is_dated(certs(fleet, "--revoke"), 7)
    (fleet.folder / "tls/a.pem").unlink()
    assert "authority.key expired on" in run_baton("certs", fleet.config, **clock_ahead(8)).stderr
    assert run_baton("certs", fleet.config, "--renew", **clock_ahead(8)).returncode == 0


def test_ranks_that_start_before_and_after_a_renewal_reach_each_other_over_ucx(fleet, cold):
    fleet.configure([on("a", "prefill"), on("b", "decode")], cluster={"kv_transport": "ucx"})
    front = fleet.start("a")
    front.wait_for_log("waiting for node b")
    certs(fleet, "--renew")
    fleet.start("b")
    stream = front.wait_until_started().send(request(100, 4))
    assert stream.finish() == cold(stream.body)
    assert front.ending(stream)["attempts"] == "1"
