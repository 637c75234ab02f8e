"""HTTP itself: framing, hang-ups, slow clients, limits and shutting down."""

import json
import select
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from scripted import events_of, http_request, read_error, read_head, read_to_end, spell, wait_until

PLAIN = {"prompt": "Hello"}
STREAM = PLAIN | {"stream": True}
LARGE = PLAIN | {"padding": "x" * 100_000}
HEALTH = b"GET /health HTTP/1.1\r\n\r\n"
# Over 10 MB of events, which is more than the kernel buffers.
HEAVY_STREAM = STREAM | {"logprobs": 20}
HEAVY_TOKENS = spell("a") * 30_000


@pytest.fixture(params=["http", "https"])
def scheme(request):
    return request.param


def text_of(response):
    return json.load(response)["choices"][0]["text"]


def test_one_connection_serves_streams_errors_and_objects(server):
    connection = server.send(http_request(STREAM))
    assert events_of(read_head(connection).read())[-1] == "[DONE]"
    connection.sendall(http_request({}) + b"\r\n")
    assert read_error(connection)[0] == 400
    connection.sendall(http_request(PLAIN, headers="Connection: close\r\n"))
    assert text_of(read_head(connection)) == "Hi there"
    assert connection.recv(1) == b""


def test_pipelined_requests_are_answered_in_order(server):
    last = b"HEAD /nothing HTTP/1.1\r\nConnection: close\r\n\r\n"
    _, *responses = read_to_end(server.send(http_request(PLAIN) + HEALTH + last)).split(b"HTTP/1.1 ")
    assert b"Hi there" in responses[0] and b'"ok"' in responses[1]
    assert responses[2].startswith(b"404") and responses[2].endswith(b"\r\n\r\n")


def test_http_1_0_streams_without_chunks(server):
    head, body = read_to_end(server.send(http_request(STREAM, version="1.0"))).split(b"\r\n\r\n")
    assert b"chunked" not in head
    assert "".join(event["choices"][0]["text"] for event in events_of(body)[:-1]) == "Hi there"


def test_a_chunked_request_that_arrives_byte_by_byte(server):
    head = b"POST /v1/completions HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
    connection = server.send(b"")
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in head + b'5\r\n{"pro\r\na\r\nmpt":"Hi"}\r\n0\r\n\r\n':
        connection.sendall(bytes([byte]))
        server.get("/health").read()  # Lets the server take each byte on its own.
    assert text_of(read_head(connection)) == "Hi there"


def test_expect_continue(server):
    head, body = http_request(PLAIN, headers="Expect: 100-continue\r\n").split(b"\r\n\r\n")
    connection = server.send(head + b"\r\n\r\n")
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(body)
    assert text_of(read_head(connection)) == "Hi there"


def test_ipv6(start_server):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    assert text_of(start_server(family=socket.AF_INET6).post(PLAIN)) == "Hi there"


def test_nothing_is_sent_before_the_first_token_and_each_goes_out_at_once(server):
    server.answer_with()
    connection = server.send(http_request(STREAM))
    server.submitted(at_least=1)
    server.get("/health")
    assert select.select([connection], [], [], 0)[0] == []
    server.play(0, spell("a"))
    assert b'"text":"a"' in read_head(connection).readline()


@pytest.mark.parametrize("body", [PLAIN, STREAM])
@pytest.mark.parametrize("script", [[], [spell("a")]])
@pytest.mark.parametrize("ahead", [b"", HEALTH * 100_000], ids=["alone", "pipelined"])
def test_a_hang_up_cancels_once(server, body, script, ahead):
    server.answer_with(*script)
    connection = server.send(http_request(body))
    server.submitted(at_least=1)
    connection.sendall(ahead)
    connection.close()
    wait_until(server.cancelled)
    server.play(0, spell("late"), "length")
    assert server.get("/health").status == 200
    assert server.cancelled() == [[0, "hang_up"]]


def hold_a_worker(server, body):
    server.set(hold_priority=9)
    connection = server.send(http_request(body | {"priority": 9}))
    wait_until(lambda: server.tell()["workers_held"])
    return connection


def test_a_client_that_left_during_tokenizing_is_not_submitted(server):
    hold_a_worker(server, PLAIN).close()
    wait_until(lambda: "ended: cause=hang_up" in server.log())
    server.set(hold_priority=None)
    assert server.post(PLAIN).status == 200
    assert [generation["priority"] for generation in server.submitted()] == [0]
    assert len(server.log().splitlines()) == 1


def test_a_full_backlog_of_large_bodies_refuses_them_and_no_others(start_server):
    server = start_server(backlog=2)
    waiting = [hold_a_worker(server, LARGE)]
    waiting += [server.send(http_request(LARGE | {"priority": 9})) for _ in range(8)]
    refused = wait_until(lambda: select.select(waiting, [], [], 0)[0])[0]
    assert read_error(refused)[0] == 429
    assert server.post(PLAIN).status == 200
    server.set(hold_priority=None)
    assert text_of(read_head(waiting[0])) == "Hi there"


@pytest.mark.parametrize("scheme", ["http"])  # No handshake is sure to fit in 5 ms.
def test_time_before_the_cluster_counts(start_server):
    server = start_server(header_ms=5)
    connection = hold_a_worker(server, PLAIN | {"deadline_ms": 1})
    assert read_error(server.send(b"G"))[0] == 408  # So 5 ms have passed.
    server.set(hold_priority=None)
    assert read_error(connection)[0] == 504
    assert start_server(backlog_ms=-1).post(PLAIN).status == 429


def test_a_client_that_does_not_read_holds_up_no_one_and_loses_nothing(server):
    server.answer_with(HEAVY_TOKENS, "length")
    slow = server.post(HEAVY_STREAM)
    server.answer_with(spell("b"), "length")
    assert text_of(server.post(PLAIN)) == "b"
    assert slow.read().count(b'"text":"a"') == len(HEAVY_TOKENS)


def test_a_client_that_takes_nothing_is_dropped_but_one_that_waits_is_not(start_server):
    server = start_server(stall_ms=100)
    server.answer_with()
    waiting = server.send(http_request(PLAIN))
    server.submitted(at_least=1)
    server.answer_with(HEAVY_TOKENS)
    server.send(http_request(HEAVY_STREAM))
    assert wait_until(server.cancelled) == [[1, "hang_up"]]
    server.play(0, spell("b"), "length")
    assert text_of(read_head(waiting)) == "b"


CHUNKED = b"POST /v1/completions HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
MALFORMED = {
    "not http": (b"\x16\x03\x01 hello\r\n\r\n", 400),
    "bad length": (b"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
    "long line": (b"GET /" + b"a" * 100_000, 431),
    "many lines": (b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 20_000 + b"\r\n", 431),
    "long trailer": (CHUNKED + b"0\r\nA: " + b"b" * 100_000 + b"\r\n\r\n", 431),
    "announced body": (b"POST / HTTP/1.1\r\nContent-Length: 1001\r\nExpect: 100-continue\r\n\r\n", 413),
    "sent body": (http_request(b"x" * 5_000_000), 413),
    "chunked body": (CHUNKED + b"100\r\n%s\r\n" % (b"x" * 256) * 5, 413),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_malformed_or_oversized_requests_are_refused_and_closed(start_server, case):
    data, status = MALFORMED[case]
    connection = start_server(body_bytes=1000).send(data)
    assert read_error(connection)[0] == status
    assert connection.recv(1) == b""


@pytest.mark.parametrize(("part", "data"), [("header", HEALTH[:-2]), ("body", http_request(PLAIN)[:-1])])
def test_a_slow_sender_is_refused(start_server, scheme, part, data):
    limit = 2000 if (scheme, part) == ("https", "header") else 50  # The handshake has the same limit.
    status, error = read_error(start_server(**{f"{part}_ms": limit}).send(data))
    assert status == 408 and part in error["message"]


def test_an_idle_connection_is_closed(start_server):
    assert start_server(idle_ms=50).send(b"").recv(1) == b""


def test_connections_are_limited(start_server):
    server = start_server(connections=2)
    first, _ = server.send(b""), server.send(b"")
    third = server.send(HEALTH)
    status, error = read_error(third)
    assert status == 429 and "2 connections" in error["message"]
    first.close()
    third.close()

    def served():
        with server.send(HEALTH) as connection:
            return read_head(connection).status == 200

    wait_until(served)


def test_finish_waits_for_a_response_to_be_written(server):
    server.send(b"")  # An idle connection is not waited for.
    server.answer_with(HEAVY_TOKENS, "unavailable")
    response = server.post(HEAVY_STREAM)
    with ThreadPoolExecutor() as pool:
        finished = pool.submit(server.tell, finish_ms=600_000)
        assert b"as scripted" in response.read()[-200:]
        assert finished.result()["cancelled"] == []


def test_finish_gives_up_at_its_limit_and_listeners_may_outlive_the_server(server):
    server.answer_with()
    connection = server.send(http_request(PLAIN))
    server.submitted(at_least=1)
    assert server.tell(finish_ms=20)["cancelled"] == [[0, "hang_up"]]
    assert connection.recv(1) == b""
    server.play(0, spell("late"), "length")
