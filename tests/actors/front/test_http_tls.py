"""What is particular to TLS. The tests of connections and of budgets run over it too."""

import os
import socket
import ssl
from contextlib import suppress

import pytest
from authority import EC, RSA, Authority
from cluster import run_baton
from scripted import PATIENCE, http_request, read_error, read_head, spell, wait_until

HEALTH = b"GET /health HTTP/1.1\r\n\r\n"


@pytest.fixture
def scheme():
    return "https"


def connect(server, context, **options):
    return context.wrap_socket(server.connect(), server_hostname="127.0.0.1", **options)


def client_hello(authority):
    sent = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        authority.context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="127.0.0.1").do_handshake()
    return sent.read()


@pytest.mark.parametrize("kind", [EC, RSA], ids=["ec", "rsa"])
def test_both_versions_work_with_a_chain_and_choose_http_1_1(start_server, authority, kind):
    server = start_server(pair=authority.issue("kind", kind))
    for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        context = authority.new_context()
        context.minimum_version = context.maximum_version = version
        context.set_alpn_protocols(["h2", "http/1.1"])
        with connect(server, context) as connection:
            assert connection.selected_alpn_protocol() == "http/1.1"
            connection.sendall(HEALTH)
            assert read_head(connection).status == 200


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_client_that_is_too_old_or_speaks_only_http_2_is_told_so(server, authority):
    old, weak, new = (authority.new_context() for _ in range(3))
    old.set_ciphers("ALL:@SECLEVEL=0")
    old.minimum_version = old.maximum_version = ssl.TLSVersion.TLSv1_1
    weak.set_ciphers("ECDHE-ECDSA-AES128-SHA")
    weak.maximum_version = ssl.TLSVersion.TLSv1_2
    new.set_alpn_protocols(["h2"])
    for context, alert in [(old, "protocol version"), (weak, "handshake failure"), (new, "no application")]:
        with pytest.raises(ssl.SSLError, match=f"alert {alert}"):
            connect(server, context)
    assert server.get("/health").status == 200


def test_plain_http_is_told_to_use_https(server):
    connection = server.connect()
    connection.sendall(http_request({"prompt": "Hi"}))
    status, error = read_error(connection)
    assert (status, error["code"]) == (400, "tls_required") and "https://" in error["message"]
    assert server.submitted() == []


def test_a_stalled_handshake_is_closed_at_the_header_timeout(start_server, authority):
    server = start_server(header_ms=50)
    hello = client_hello(authority)
    connections = [server.connect() for _ in range(3)]
    for connection, sent in zip(connections, [b"", hello[:20], hello], strict=True):
        connection.sendall(sent)
    for connection in connections:
        while connection.recv(4096):
            pass


def test_handshakes_hold_connections_and_memory_until_their_clients_leave(start_server, authority):
    server = start_server(connections=20, header_ms=1000 * PATIENCE)
    stalled = [server.connect() for _ in range(20)]
    for connection in stalled:
        connection.sendall(client_hello(authority))
        assert connection.recv(1) == b"\x16"
    wait_until(lambda: server.tell()["memory_bytes"] > 20 * 64_000)
    with server.send(HEALTH) as connection:
        assert read_error(connection)[0] == 429
    for connection in stalled:
        connection.close()
    wait_until(lambda: server.tell()["memory_bytes"] == 0)


def test_a_handshake_is_dropped_if_the_memory_is_used_up(start_server, authority):
    server = start_server(memory_bytes=1 << 20, header_ms=1000 * PATIENCE)
    answers = []
    for _ in range(20):
        connection = server.connect()
        connection.sendall(client_hello(authority))
        answers.append(connection.recv(1))
    assert answers[:10] == [b"\x16"] * 10 and answers[-1] == b""


def test_a_large_body_arrives_whole(start_server):
    server = start_server(max_prompt_tokens=400_000, max_total_tokens=500_000, context_length=500_000)
    prompt = [index * index % 509 for index in range(300_000)]
    assert server.post({"prompt": prompt}).status == 200
    assert server.submitted()[0]["prompt"] == prompt


def test_the_end_of_a_response_is_marked_so_that_a_cut_can_be_told_from_it(server, authority):
    def read_until_closed(script, then):
        server.answer_with(*script)
        with connect(server, authority.context, suppress_ragged_eofs=False) as connection:
            connection.sendall(http_request({"prompt": "Hi", "stream": True}, version="1.0"))
            assert connection.recv(1) == b"H"
            then()
            while connection.recv(4096):
                pass

    read_until_closed([spell("a"), "length"], lambda: None)
    with pytest.raises(ssl.SSLEOFError):
        read_until_closed([spell("a")], lambda: server.tell(finish_ms=0))


@pytest.mark.parametrize("way", ["closing record", "damaged record"])
def test_a_session_that_ends_on_an_open_socket_is_a_hang_up(server, way):
    server.answer_with()
    connection = server.send(http_request({"prompt": "Hi"}))
    server.submitted(at_least=1)
    if way == "closing record":
        server.connections.append(connection.unwrap())
    else:
        socket.socket.sendall(connection, b"\x17\x03\x03\x00\x20" + bytes(32))
    assert wait_until(server.cancelled) == [[0, "hang_up"]]


def environment(**variables):
    own = {name: text for name, text in os.environ.items() if name not in ("CURL_CA_BUNDLE", "SSL_CERT_FILE")}
    return own | {name: str(path) for name, path in variables.items()}


def test_batons_clients_trust_the_authority_that_the_environment_names(server, authority):
    trusting = environment(SSL_CERT_FILE=authority.root)
    assert run_baton("chat", "--url", server.url, "Hello", env=trusting).stdout == "Hi there\n"
    bench = ["bench", "--url", server.url, "--concurrency", "2", "--requests", "4", "--prompt-tokens", "5"]
    run_baton(*bench, env=environment(CURL_CA_BUNDLE=authority.root), check=True)
    assert len(server.submitted()) >= 5


def test_batons_clients_say_what_is_wrong_with_tls(start_server, server, authority, tmp_path):
    trusting = environment(SSL_CERT_FILE=authority.root)
    other_authority = {"CURL_CA_BUNDLE": str(Authority(tmp_path).root)}
    expired = start_server(pair=authority.issue("expired", days=0))
    plain = start_server(pair=None)
    for command, url, variables, complaint in [
        ("chat", server.url, environment(), "for a private authority, set SSL_CERT_FILE"),
        ("verify", server.url, trusting | other_authority, "for a private authority, set CURL_CA_BUNDLE"),
        ("bench", server.url, environment(SSL_CERT_FILE="absent"), "from absent, which SSL_CERT_FILE names"),
        ("bench", server.url.replace("127.0.0.1", "localhost"), trusting, "for another host name"),
        ("chat", expired.url, trusting, "certificate has expired"),
        ("chat", plain.url.replace("http:", "https:"), trusting, "if the server has no TLS, use http://"),
        ("chat", server.url.replace("https:", "http:"), trusting, "Use https://"),
    ]:
        result = run_baton(command, "--url", url, input="Hello\n", env=variables)
        assert result.returncode != 0 and complaint in result.stderr, (command, result.stderr)
