"""A cluster's spans show where each request spent its time, however it ended."""

import pytest
from cluster import Cluster, fetch, mixed, pair, run_baton, wait_until, write_config
from otlp_collector import HANG, Collector
from streams import ENDLESS, ENDLESS_WAIT, SLOW_DUMMY, BrokenStreamError, RefusedError, request
from tenants import tenant

TO_THE_QUEUE = ["reading", "awaiting_tokenizer", "tokenizing", "submitting", "queued"]
THROUGH_A_PAIR = ["reserving", "awaiting_prefill", "prefilling", "handing_off", "decoding"]


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector.listen()


@pytest.fixture
def start_traced(collector, start_cluster):
    return lambda groups, **tables: start_cluster(groups, server={"otlp_endpoint": collector.url}, **tables)


def wait_for_stage(cluster, client_id, stage, attempt=1):
    """A room's news may reach the gateway after the tokens do."""

    def latest():
        requests = cluster.open_requests()
        stages = [
            each.get("stages", []) for each in requests if each["request"].get("client_id") == client_id
        ]
        return stages[0][-1].get("progress", {}) if stages and stages[0] else {}

    wanted = {"stage": f"STAGE_{stage.upper()}", "attempt": attempt}
    wait_until(lambda: wanted.items() <= latest().items(), latest)


def setbacks_of(span):
    return [(stage.name, stage["baton.after"]) for stage in span.children if stage["baton.after"]]


def test_a_request_outlives_a_decode_rank_and_the_coordinator(start_traced, collector):
    cluster = start_traced(pair(**SLOW_DUMMY), admission=ENDLESS_WAIT)
    stream = cluster.send(request(100, ENDLESS), "survivor").read(2)
    for attempt, victim in enumerate(["decode-0/rank-0", "front/router"], start=1):
        wait_for_stage(cluster, "survivor", "decoding", attempt)
        cluster.kill(victim)
    wait_for_stage(cluster, "survivor", "decoding", attempt=3)
    stream.hang_up()

    span = collector.request("survivor")
    first = span.children[: len(TO_THE_QUEUE + THROUGH_A_PAIR)]
    assert [stage.name for stage in first] == TO_THE_QUEUE + THROUGH_A_PAIR
    assert [stage["baton.groups"] for stage in first[4:]] == [
        None,
        *[["prefill-0", "decode-0"]] * 4,
        ["decode-0"],
    ]
    assert setbacks_of(span) == [("queued", "failure"), ("submitting", "lost_coordinator")]
    assert [stage["baton.attempt"] for stage in span.children if stage.name == "decoding"] == [1, 2, 3]
    ending = cluster.ending(stream)
    assert (span["baton.request_id"], span["http.response.status_code"]) == (stream.id, 200)
    assert (span["baton.cause"], span["baton.attempts"]) == (ending["cause"], int(ending["attempts"]))
    assert span["baton.cause"] == "hang_up"
    wait_until(lambda: cluster.metrics(cluster.port)["baton_spans_exported_total"] == span.count())
    assert collector.resource().keys() == {"service.name", "service.version"}
    cluster.stop()
    replay = run_baton("replay", cluster.config.with_name("state") / "traces")
    assert replay.returncode == 0, replay.stderr


def test_each_ending_has_its_cause_and_its_stages(start_traced, collector, tmp_path):
    groups = mixed(max_running_requests=1, **SLOW_DUMMY)
    tenants = [tenant(tmp_path, "search", max_running_requests=2)]
    cluster = start_traced(groups, tenants=tenants, admission=ENDLESS_WAIT)
    running = cluster.send(request(10, ENDLESS), "cancelled", key="search").read(1)
    wait_for_stage(cluster, "cancelled", "decoding")
    waiting = cluster.send(request(10, 5), "hang_up", key="search")
    wait_for_stage(cluster, "hang_up", "queued")
    with pytest.raises(RefusedError):
        cluster.answer(request(10, 5), client_id="rate_limited", key="search")
    waiting.hang_up()
    collector.request("hang_up")
    cluster.console(f"cancel {running.id}")
    with pytest.raises(BrokenStreamError):
        running.finish()
    cluster.answer(request(10, 2), client_id="length", key="search")

    spans = {span["baton.client_id"]: span for span in collector.requests(4)}
    assert all(
        (span["baton.cause"], span["baton.tenant"]) == (name, "search") for name, span in spans.items()
    )
    statuses = {name: span["http.response.status_code"] for name, span in spans.items()}
    assert statuses == {"cancelled": 200, "hang_up": None, "rate_limited": 429, "length": 200}
    assert spans["hang_up"].stages == TO_THE_QUEUE
    assert spans["cancelled"].stages == [*TO_THE_QUEUE, "awaiting_prefill", "prefilling", "decoding"]
    assert spans["cancelled"]["baton.reason"] == "an operator cancelled the request"
    assert "tenant search" in spans["rate_limited"]["baton.reason"]


def test_a_stop_string_the_cache_many_answers_and_preemption(start_traced, collector):
    cluster = start_traced(mixed(kv_tokens=1024), hicache={"host_size": "16MB"}, admission={"max_wait": "1h"})
    for client_id in ("cold", "warm"):
        tokens = cluster.answer(request(100, 900, seed=1, stop="e"), client_id=client_id)
    warm = collector.request("warm")
    assert (warm["baton.cause"], warm["gen_ai.response.finish_reasons"]) == ("stop_string", ["stop"])
    usage = [warm[f"gen_ai.usage.{name}_tokens"] for name in ("input", "cache_read.input", "output")]
    assert usage == [100, 96, len(tokens)]

    body = request(10, 2, n=40)
    assert fetch(cluster.port, "POST", "/v1/completions", body)[0] == 200
    many = collector.requests(3)[-1]
    assert many.stages == TO_THE_QUEUE[:3] + ["answer"] * 16
    assert (many["gen_ai.request.choice.count"], many["gen_ai.usage.output_tokens"]) == (40, 80)
    assert (many["baton.cause"], many["gen_ai.response.finish_reasons"]) == ("length", ["length"] * 16)
    for answer in many.children[3:]:
        assert answer.stages[0] == "submitting"
        cluster.wait_for_log(f"request {answer['baton.request_id']} ended: cause={answer['baton.cause']}")

    cluster.answer_together([request(20, 512, seed) for seed in range(6)])
    assert any(("looking_up", "preemption") in setbacks_of(span) for span in collector.requests(9))


@pytest.mark.parametrize("hangs", [False, True])
def test_a_cluster_that_stops_sends_its_last_spans_if_it_can(collector, model, tmp_path, monkeypatch, hangs):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=hush-hush")
    if hangs:
        collector.usual_reply = HANG
    server = {"otlp_endpoint": collector.url, "drain_timeout": "0s"}
    cluster = Cluster(
        write_config(tmp_path, model, mixed(**SLOW_DUMMY), server=server, admission=ENDLESS_WAIT)
    )
    try:
        stream = cluster.wait_until_started().send(request(10, ENDLESS), "last").read(1)
        server_info = cluster.fetch(cluster.port, "GET", "/server_info")[1]
    finally:
        cluster.stop()
    stream.hang_up()
    assert [span["baton.cause"] for span in collector.requests()] == ([] if hangs else ["shutdown"])
    assert ("spans that were not exported" in cluster.log()) == hangs
    assert wait_until(lambda: collector.posts)[0][1]["x-key"] == "hush-hush"
    assert "hush-hush" not in server_info
    assert not any(b"hush-hush" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_a_bad_variable_stops_the_start_only_if_spans_are_exported(
    collector, model, tmp_path, monkeypatch, start_cluster
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "a=b,Authorization: Bearer hush")
    result = run_baton("up", write_config(tmp_path, model, mixed(), server={"otlp_endpoint": collector.url}))
    assert result.returncode == 1
    assert (
        "OTEL_EXPORTER_OTLP_HEADERS: entry 2 is not NAME=VALUE" in result.stderr
        and "hush" not in result.stderr
    )

    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    cluster = start_cluster(mixed(**SLOW_DUMMY), admission=ENDLESS_WAIT)
    stream = cluster.send(request(10, ENDLESS)).read(2)
    assert "stages" not in cluster.open_requests()[0]
    stream.hang_up()
    cluster.stop()
    assert collector.posts == []
