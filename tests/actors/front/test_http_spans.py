"""What the HTTP server tells a collector of its requests, and what it does when the collector is unwell."""

import json
import time

import pytest
from named_events import MESSAGES, RESPONSES
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from otlp_collector import HANG, HTTP_2, PARENT_ID, TRACE_ID, TRACEPARENT, Collector
from scripted import (
    CHAT,
    COMPLETIONS,
    END,
    GENERATE,
    HELLO,
    MODEL,
    encode,
    http_request,
    read_head,
    spell,
    wait_until,
)

PLAIN = {"prompt": "Hello"}
IN_THE_GATEWAY = ["reading", "awaiting_tokenizer", "tokenizing"]
SPANS_OF_ONE = 1 + len(IN_THE_GATEWAY)  # The scripted cluster has no stages.


@pytest.fixture
def dead_collector():
    with Collector() as collector:
        yield collector


@pytest.fixture
def collector(dead_collector):
    return dead_collector.listen()


@pytest.fixture
def server(collector, start_server):
    return start_server(otlp_endpoint=collector.url)


def ask(server, name, body=PLAIN, path=COMPLETIONS, headers=""):
    response = server.post(body, path, f"X-Request-ID: {name}\r\n{headers}")
    return response.status, response.read()


def counts_of(server):
    return server.tell(span_counts=True)


def wait_for_counts(server, **wanted):
    wait_until(lambda: wanted.items() <= counts_of(server).items())


@pytest.mark.parametrize(
    ("path", "body", "operation"),
    [
        (CHAT, {"messages": HELLO}, "chat"),
        (COMPLETIONS, PLAIN, "text_completion"),
        (GENERATE, {"text": "Hello"}, "text_completion"),
        (RESPONSES, {"input": "Hello"}, "chat"),
        (MESSAGES, {"messages": HELLO, "max_tokens": 16}, "chat"),
    ],
)
def test_each_route_has_a_server_span(server, collector, path, body, operation):
    server.set(cached=[1, 1, 0])
    before = time.time_ns()
    assert ask(server, "one", body, path + "?a=b")[0] == 200
    span = collector.request("one")
    (submitted,) = server.submitted()
    assert (span.name, span.stages, span.is_error) == (f"POST {path}", IN_THE_GATEWAY, False)
    assert before <= span.start < span.end <= time.time_ns()
    assert span.attributes == {
        "http.request.method": "POST",
        "http.route": path,
        "url.scheme": "http",
        "url.path": path,
        "http.response.status_code": 200,
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": "baton",
        "gen_ai.request.model": MODEL,
        "gen_ai.request.stream": False,
        "gen_ai.response.id": submitted["name"],
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": len(submitted["prompt"]),
        "gen_ai.usage.cache_read.input_tokens": 2,
        "gen_ai.usage.output_tokens": len(encode("Hi there") + [END]),
        "baton.request_id": submitted["name"],
        "baton.client_id": "one",
    }
    assert collector.posts[0][1]["Content-Type"] == "application/x-protobuf"


def test_a_span_begins_with_the_first_byte(server, collector):
    data = http_request(PLAIN, headers="X-Request-ID: slow\r\nExpect: 100-continue\r\n")
    connection = server.send(data[:-5])
    assert connection.recv(100).startswith(b"HTTP/1.1 100")
    meanwhile = time.time_ns()
    connection.sendall(data[-5:])
    reading = collector.request("slow").children[0]
    assert reading.start < meanwhile < reading.end


def test_a_grammar_has_stages_of_its_own(server, collector):
    ask(server, "regex", PLAIN | {"regex": "[a-zA-Z ]+"})
    assert collector.request("regex").stages[:5] == [*IN_THE_GATEWAY, "awaiting_compiler", "compiling"]


def test_probes_other_routes_and_strangers_have_no_spans(start_server, collector):
    server = start_server(otlp_endpoint=collector.url, api_key="key")
    headers = f"traceparent: {TRACEPARENT}\r\nAuthorization: Bearer key\r\n"
    for path in ["/health", "/health_generate", "/metrics", "/v1/models", "/unknown", COMPLETIONS]:
        server.get(path, headers).read()
    assert ask(server, "tokenize", PLAIN, "/tokenize", headers)[0] == 200
    assert ask(server, "stranger", headers=f"traceparent: {TRACEPARENT}\r\n")[0] == 401
    ask(server, "last", headers=headers)
    collector.request("last")
    assert len(collector.requests()) == 1


def test_a_traceparent_makes_the_span_its_child(server, collector):
    ask(
        server,
        "child",
        headers=f"TraceParent: {TRACEPARENT}\r\ntracestate: a=1 , b=2\r\ntracestate: c@d=3\r\n",
    )
    span = collector.request("child")
    assert (span.raw.trace_id.hex(), span.raw.parent_span_id.hex()) == (TRACE_ID, PARENT_ID)
    assert {each.raw.trace_state for each in [span, *span.children]} == {"a=1,b=2,c@d=3"}
    assert (span.raw.flags, span.children[0].raw.flags) == (0x301, 0x101)  # Only its own parent is remote.


def test_an_invalid_traceparent_starts_a_new_trace(server, collector):
    headers = [TRACEPARENT.upper(), TRACEPARENT + "-0", "é", f"{TRACEPARENT}\r\ntraceparent: {TRACEPARENT}"]
    for header in headers:
        assert ask(server, "orphan", headers=f"traceparent: {header}\r\ntracestate: a=1\r\n")[0] == 200
    spans = [span.raw for span in collector.requests(len(headers))]
    assert {(span.parent_span_id, span.trace_state) for span in spans} == {(b"", "")}
    assert len({span.trace_id.hex() for span in spans} - {TRACE_ID}) == len(headers)


@pytest.mark.parametrize(("share", "fewest", "most"), [(0, 0, 0), (0.25, 15, 95), (1, 200, 200)])
def test_the_caller_decides_what_is_sampled_and_otherwise_the_share(
    start_server, collector, share, fewest, most
):
    server = start_server(otlp_endpoint=collector.url, otlp_sample_share=share)
    ask(server, "unsampled", headers=f"traceparent: {TRACEPARENT[:-1]}0\r\n")
    for _ in range(200):
        ask(server, "plain", b"{")
    ask(server, "sampled", headers=f"traceparent: {TRACEPARENT}\r\n")
    collector.request("sampled")
    assert "unsampled" not in [span["baton.client_id"] for span in collector.requests(fewest + 1)]
    assert len(collector.requests()) - 1 <= most


def outcome_of(span):
    return span["http.response.status_code"], span["error.type"], span["baton.cause"], span.is_error


def test_requests_that_get_no_answer_have_spans(start_server, collector):
    server = start_server(otlp_endpoint=collector.url, body_bytes=2000)
    ask(server, "invalid", {"prompt": 5})
    ask(server, "unread", {"prompt": "x" * 3000})
    for outcome in ["overloaded", "unavailable", "timed_out"]:
        server.answer_with(outcome)
        ask(server, outcome)
    server.answer_with(spell("ab"), "failed")
    ask(server, "broken", PLAIN | {"stream": True})
    server.set(refuse_below=1)
    ask(server, "early")
    assert {span["baton.client_id"]: outcome_of(span) for span in collector.requests(7)} == {
        "invalid": (400, "invalid_value", "invalid", False),
        "unread": (413, "body_too_large", "invalid", False),
        "overloaded": (429, "overloaded", "overloaded", False),
        "early": (429, "overloaded", "overloaded", False),
        "unavailable": (503, "unavailable", "unavailable", True),
        "timed_out": (504, "timed_out", "deadline", True),
        "broken": (200, "failed", "failed", True),
    }
    assert collector.request("unread").stages == ["reading"]
    assert collector.request("broken")["gen_ai.response.finish_reasons"] == ["error"]
    assert collector.request("early")["baton.reason"] == "as scripted"
    assert f"request {collector.request('early')['baton.request_id']} ended: cause=overloaded" in server.log()


def test_a_client_that_leaves_while_it_waits_for_a_worker(server, collector):
    server.set(hold_priority=9)
    held = server.send(http_request(PLAIN | {"priority": 9}))
    wait_until(lambda: server.tell()["workers_held"])
    waiting = server.send(http_request(PLAIN, headers="X-Request-ID: left\r\n"))
    wait_until(lambda: server.tell()["tokenizing"] == 2)
    waiting.close()
    span = collector.request("left")
    assert outcome_of(span) == (None, None, "hang_up", False)
    assert (span.stages, span.children[-1].end) == (["reading", "awaiting_tokenizer"], span.end)
    server.set(hold_priority=None)
    assert read_head(held).status == 200


def test_no_content_is_exported(start_server, collector):
    server = start_server(otlp_endpoint=collector.url, api_key="hush-key")
    server.answer_with(spell("hush") + [END], "end_token")
    headers = "Authorization: Bearer hush-key\r\nUser-Agent: hush\r\nCookie: hush\r\nbaggage: hush=hush\r\n"
    schema = {"type": "object", "properties": {"hush": {"const": "hush"}}}
    chat = {
        "messages": [
            {"role": "system", "content": "hush"},
            {"role": "user", "content": "hush", "name": "hush"},
        ],
        "tools": [
            {"type": "function", "function": {"name": "hush", "description": "hush", "parameters": schema}}
        ],
        "stop": ["hush!"],
        "user": "hush",
        "cache_salt": "hush",
        "rid": "hush",
    }
    asked = [
        (CHAT, chat),
        (CHAT, chat | {"stream": True}),
        (COMPLETIONS, {"prompt": "hush", "echo": True, "stop": "sh"}),
        (GENERATE, {"text": "hush", "rid": "hush", "sampling_params": {"json_schema": json.dumps(schema)}}),
        (RESPONSES, {"input": "hush", "instructions": "hush", "metadata": {"hush": "hush"}}),
        (MESSAGES, {"messages": [{"role": "user", "content": "hush"}], "system": "hush", "max_tokens": 16}),
        (RESPONSES, {"input": "hush", "previous_response_id": "hush"}),
        (CHAT, chat | {"model": "hush"}),
        (CHAT, chat | {"tool_choice": {"type": "function", "function": {"name": "hush2"}}}),
        (GENERATE, {"text": "hush", "sampling_params": {"ebnf": "root ::= hush"}}),
    ]
    replies = [ask(server, "quiet", body, path + "?hush", headers) for path, body in asked]
    assert [status for status, _ in replies] == [200, 200, 200, 200, 200, 200, 400, 404, 400, 400]
    assert all(b"hush" in text for status, text in replies if status != 200)
    assert len(collector.requests(len(asked))) == len(asked)
    assert b"hush" not in b"".join(collector.bodies)


@pytest.mark.parametrize(
    ("ending", "path"),
    [("", "/v1/traces"), ("/", "/v1/traces"), ("/v1/traces/", "/v1/traces"), ("/otlp", "/otlp/v1/traces")],
)
def test_the_path_of_the_endpoint(start_server, collector, ending, path):
    ask(start_server(otlp_endpoint=collector.url + ending), "one")
    collector.request("one")
    assert collector.posts[0][0] == path


def test_the_standard_variables(monkeypatch, start_server, collector):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "chat")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name=other, site = Z%C3%BCrich%2C1 ,")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20hush==,x-team=a")
    collector.replies.append((401, b"no such user: hush"))
    server = start_server(otlp_endpoint=collector.url)
    ask(server, "refused")
    wait_until(lambda: "answers with status 401; check OTEL_EXPORTER_OTLP_HEADERS" in server.log())
    ask(server, "taken")
    collector.request("taken")
    assert collector.resource() == {"service.name": "chat", "site": "Zürich,1"}
    assert [collector.posts[0][1][name] for name in ("Authorization", "x-team")] == ["Basic hush==", "a"]
    assert "hush" not in server.log()
    wait_for_counts(server, exported=SPANS_OF_ONE, dropped=SPANS_OF_ONE, waiting=0)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((503, b""), "answers with status 503"),
        (HANG, "does not answer: Time"),
        (HTTP_2, "does not answer in HTTP/1.1; if that is its port for gRPC"),
    ],
)
def test_a_post_that_fails_for_a_while_is_tried_again(start_server, collector, reply, words):
    collector.replies.extend([reply] * 2)
    server = start_server(otlp_endpoint=collector.url, otlp_timeout_ms=500)
    ask(server, "one")
    wait_for_counts(server, exported=SPANS_OF_ONE, dropped=0, waiting=0)
    assert collector.requests()[-1]["baton.client_id"] == "one"
    assert server.log().count(f"the collector at {collector.url}/v1/traces {words}") == 1
    assert server.log().count("takes spans again") == 1


@pytest.mark.parametrize(("rejected", "dropped"), [(1, 1), (1000, SPANS_OF_ONE), (-1, 0)])
def test_spans_that_the_collector_rejects_are_counted(server, collector, rejected, dropped):
    answer = ExportTraceServiceResponse(
        partial_success={"rejected_spans": rejected, "error_message": "too old"}
    )
    collector.usual_reply = (200, answer.SerializeToString())
    ask(server, "one")
    wait_for_counts(server, exported=SPANS_OF_ONE - dropped, dropped=dropped, waiting=0)
    assert ("rejects some spans" in server.log()) == (dropped > 0)


def test_a_dead_collector_loses_the_oldest_spans_and_gets_the_rest_when_it_is_back(
    start_server, dead_collector
):
    server = start_server(otlp_endpoint=dead_collector.url, otlp_queue_bytes=8000)
    ask(server, "first")
    wait_until(lambda: "does not answer" in server.log())
    assert [ask(server, number)[0] for number in range(50)] == [200] * 50
    wait_until(lambda: sum(counts_of(server).values()) == 51 * SPANS_OF_ONE)
    assert SPANS_OF_ONE < counts_of(server)["waiting"] < 25 * SPANS_OF_ONE
    dead_collector.listen()
    wait_for_counts(server, waiting=0)
    names = [span["baton.client_id"] for span in dead_collector.requests()]
    assert "49" in names and "0" not in names
    exported = len(names) * SPANS_OF_ONE
    assert counts_of(server) == {"exported": exported, "dropped": 51 * SPANS_OF_ONE - exported, "waiting": 0}
    assert server.log().count("the collector at") == 2


def test_requests_are_answered_while_the_collector_hangs(start_server, collector):
    collector.usual_reply = HANG
    server = start_server(otlp_endpoint=collector.url, otlp_timeout_ms=3_600_000)
    ask(server, "first")
    wait_until(lambda: collector.posts)
    assert [ask(server, number)[0] for number in range(20)] == [200] * 20
    wait_for_counts(server, exported=0, waiting=21 * SPANS_OF_ONE)
