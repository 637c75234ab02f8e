"""Keys, request ids and keep-alives."""

import json

import openai
import pytest
from scripted import HELLO, MODEL, http_request, read_head, spell


def bearer(key):
    return f"Authorization: Bearer {key}\r\n" if key else ""


def keys_that_open(server, path):
    keys = ["", "user", "admin", "use", "userx"]
    return [key for key in keys if server.get(path, bearer(key)).status != 401]


def test_each_route_takes_its_key(start_server):
    server = start_server(api_key="user", admin_api_key="admin")
    for path in ["/v1/models", "/v1/completions", "/server_info", "/v1/loads", "/tokenize", "/unknown"]:
        assert keys_that_open(server, path) == ["user", "admin"], path
    for path in ["/flush_cache", "/abort_request", "/flush%5Fcache?timeout=1"]:
        assert keys_that_open(server, path) == ["admin"], path
    for path in ["/health", "/metrics"]:
        assert server.get(path).status == 200


def test_one_key_alone(start_server):
    assert keys_that_open(start_server(api_key="user"), "/flush_cache") == ["user"]
    server = start_server(admin_api_key="admin")
    assert keys_that_open(server, "/flush_cache") == ["admin"]
    assert server.get("/v1/models").status == 200


def test_the_official_client_with_and_without_the_key(start_server):
    server = start_server(api_key="user")
    with server.client() as client:
        with pytest.raises(openai.AuthenticationError):
            client.chat.completions.create(model=MODEL, messages=HELLO)
        answer = client.with_options(api_key="user").chat.completions.create(model=MODEL, messages=HELLO)
    assert answer.choices[0].message.content == "Hi there"
    assert len(server.submitted()) == 1


def test_a_stranger_is_refused_before_its_body(start_server):
    head = b"POST /v1/completions HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n"
    assert read_head(start_server(api_key="user").send(head)).status == 401


@pytest.mark.parametrize("body", [{"prompt": "Hi"}, {"prompt": "Hi", "stream": True}, {"prompt": 5}])
def test_the_request_id_comes_back(server, body):
    assert server.post(body, headers="X-Request-ID: café-1\r\n").getheader("X-Request-ID") == "caf??-1"
    assert server.post(body).getheader("X-Request-ID") is None


def test_keep_alives_fill_a_long_prefill(start_server):
    server = start_server(keep_alive_ms=10)
    server.answer_with()
    with server.client() as client:
        chunks = client.chat.completions.create(model=MODEL, messages=HELLO, stream=True)
        server.play(0, spell("ab"), "length")
        assert "".join(chunk.choices[0].delta.content for chunk in chunks) == "ab"


def test_after_a_keep_alive_a_refusal_is_an_event(start_server):
    server = start_server(keep_alive_ms=10)
    server.answer_with()
    whole = server.send(http_request({"prompt": "Hi"}))
    server.submitted(1)
    response = server.post({"prompt": "Hi", "stream": True})
    assert (response.status, response.readline()) == (200, b": keep-alive\n")
    server.play(1, "overloaded")
    last = response.read().decode().split("\n\n")[-2]
    assert json.loads(last.strip().removeprefix("data: "))["error"]["code"] == "overloaded"
    server.play(0, "overloaded")
    assert read_head(whole).status == 429
