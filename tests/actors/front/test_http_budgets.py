"""What a request may make the front hold and do, from its first byte to its answer's last."""

import json

import pytest
from scripted import CHAT, http_request, read_error, read_head, spell, wait_until

PLAIN = {"prompt": "Hello"}
LARGE = PLAIN | {"padding": "x" * 100_000}
HEAVY = PLAIN | {"logprobs": 20}
HEAVY_TOKENS = spell("a") * 30_000  # Over 10 MB of events, which is more than the kernel buffers.
LONG_CONTEXT = {"max_prompt_tokens": 500_000, "max_total_tokens": 524_288, "context_length": 524_288}


@pytest.fixture(params=["http", "https"])
def scheme(request):
    return request.param


def memory_of(server):
    return server.tell()["memory_bytes"]


def pauses_of(server):
    return [is_paused for _, is_paused in server.tell()["pauses"]]


def test_large_bodies_share_the_budget_leave_some_to_small_ones_and_give_it_back(start_server):
    server = start_server(memory_bytes=1_500_000)
    server.set(hold_priority=9)
    held = server.send(http_request(LARGE | {"priority": 9}))
    wait_until(lambda: server.tell()["workers_held"])
    status, error = read_error(server.send(http_request(LARGE | {"more": "x" * 100_000})))
    assert status == 429 and "max_request_memory" in error["message"]
    assert server.post(PLAIN).status == 200
    server.set(hold_priority=None)
    assert read_head(held).status == 200
    wait_until(lambda: server.post(LARGE).status == 200)


def test_a_body_that_could_never_be_read_is_not_told_to_try_again(start_server):
    status, error = read_error(start_server(memory_bytes=500_000).send(http_request(LARGE)))
    assert status == 413 and "max_request_memory" in error["message"]


def test_half_sent_requests_are_within_the_budget_and_give_it_back(start_server):
    limit = 8 << 20
    server = start_server(memory_bytes=limit)
    connections = [server.send(http_request(b"x" * 200_000)[:100_000]) for _ in range(120)]
    assert read_error(connections[-1])[0] == 429
    wait_until(lambda: memory_of(server) > limit // 2)
    assert memory_of(server) <= limit
    for connection in connections:
        connection.close()
    wait_until(lambda: memory_of(server) == 0)


def test_a_slow_reader_pauses_its_stream_until_it_has_caught_up(server):
    server.answer_with(HEAVY_TOKENS)
    response = server.post(HEAVY | {"stream": True})
    wait_until(lambda: pauses_of(server) == [True])
    events = 0
    while events < len(HEAVY_TOKENS):
        events += response.readline().startswith(b"data: ")
    assert pauses_of(server) == [True, False]
    server.play(0, "length")
    assert response.read().endswith(b"[DONE]\n\n")


def test_a_slow_reader_is_dropped_once_it_has_been_paused_too_long(start_server):
    server = start_server(pause_ms=100)
    server.answer_with(HEAVY_TOKENS)
    response = server.post(HEAVY | {"stream": True})
    assert wait_until(server.cancelled) == [[0, "slow_reader"]]
    last_error = [line for line in response.read().splitlines() if b'"error"' in line]
    assert json.loads(last_error[0].removeprefix(b"data: "))["error"]["code"] == "slow_reader"


def test_a_response_that_is_not_streamed_fails_when_it_outgrows_its_share(start_server):
    server = start_server(memory_bytes=16 << 20)
    server.answer_with(HEAVY_TOKENS)
    status, error = read_error(server.send(http_request(HEAVY)))
    assert (status, error["code"]) == (400, "response_too_large")
    assert server.cancelled() == [[0, "too_large"]]


@pytest.mark.parametrize("scheme", ["http"])
@pytest.mark.parametrize("letters", ["e", "qz", " ", "\u4e00"])
def test_a_huge_word_is_refused_before_all_of_it_is_tokenized(start_server, letters):
    server = start_server(**LONG_CONTEXT)
    word = letters * (10_000_000 // len(json.dumps(letters)[1:-1]))
    status, error = read_error(server.send(http_request({"prompt": word, "max_tokens": 1})))
    assert (status, error["code"]) == (400, "context_length_exceeded")
    assert server.submitted() == []


def test_in_a_flood_a_long_prompt_gets_in_only_if_its_text_is_known(start_server):
    server = start_server(**LONG_CONTEXT)
    known = "one more word " * 3000
    assert server.post({"prompt": known}).status == 200
    server.set(refused_from=1000, hold_priority=9)

    def status_behind_another(body):
        """The gateway would tokenize it if it had time to spare, so a third request waits behind it."""
        server.set(hold_priority=9)
        server.send(http_request(PLAIN | {"priority": 9}))
        wait_until(lambda: server.tell()["workers_held"])
        connection = server.send(http_request(body))
        server.send(http_request(PLAIN))
        wait_until(lambda: server.tell()["tokenizing"] == 3)
        server.set(hold_priority=None)
        wait_until(lambda: server.tell()["tokenizing"] == 0)
        return read_head(connection).status

    assert status_behind_another({"prompt": known + "and a question"}) == 200
    assert status_behind_another({"prompt": "new " + known}) == 429
    assert status_behind_another({"prompt": known, "cache_salt": "another's"}) == 429


def test_the_next_turn_of_a_served_conversation_passes_a_full_lane(start_server):
    server = start_server(**LONG_CONTEXT, backlog=1)
    turn = {"role": "user", "content": "one more word " * 8000}
    assert server.post({"messages": [turn], "cache_salt": 'a "salt"'}, CHAT).status == 200
    server.set(hold_priority=9)
    server.send(http_request(LARGE | {"priority": 9}))
    wait_until(lambda: server.tell()["workers_held"])
    server.send(http_request(LARGE))
    wait_until(lambda: server.tell()["tokenizing"] == 2)

    next_turn = {"max_tokens": 5, "messages": [turn, {"role": "user", "content": "And then?"}]}
    assert server.post(next_turn | {"cache_salt": 'a "salt"'}, CHAT).status == 200
    assert server.post(next_turn | {"cache_salt": 'a "pepper"'}, CHAT).status == 429
    assert server.post(next_turn, CHAT).status == 429
