"""Several teams on one cluster: what each may use, and what none can see of another."""

import json

import pytest
from cluster import fetch, mixed, pair, run_baton, wait_until, write_config
from streams import ENDLESS, RefusedError, request
from tenants import clients, tenant

ADMIN = {"admin_api_key": "root"}
SLOW = {"device": "dummy", "dummy_step_time": "20ms"}


def refusal_of(cluster, body, **options):
    with pytest.raises(RefusedError) as caught:
        cluster.answer(body, **options)
    return caught.value


def series(cluster, name, owner, **labels):
    more = "".join(f',{label}="{value}"' for label, value in labels.items())
    return cluster.metrics()[f'baton_tenant_{name}{{tenant="{owner}"{more}}}']


def findings(cluster):
    return {finding["cause"]: finding for finding in cluster.poll("why")["findings"]}


def test_a_tenant_sees_nothing_of_another(start_cluster, tmp_path):
    tenants = [tenant(tmp_path, name) for name in ("ads", "3d")]
    tenants += [tenant(tmp_path, name, share_cache=True) for name in ("docs", "help")]
    cluster = start_cluster(
        mixed(), tenants=tenants, server={"api_key": "old", **ADMIN}, cluster={"log_format": "json"}
    )

    def cached_tokens(key, **fields):
        _, page = fetch(cluster.port, "POST", "/v1/completions", request(100, 2, **fields), key)
        return json.loads(page)["usage"]["prompt_tokens_details"]["cached_tokens"]

    keys = ("ads", "ads", "3d", "docs", "help", "old")
    assert [cached_tokens(key) for key in keys] == [0, 96, 0, 0, 96, 0]
    assert cached_tokens("old", cache_salt="\xfeads\xfe") == 0

    stream = cluster.send(request(8, ENDLESS, resumable=True), key="ads").read(3)
    assert refusal_of(cluster, stream.body, resumes=stream, key="3d").code == "invalid_event_id"
    cluster.send(stream.body, resumes=stream, key="ads").read(6).hang_up()
    for key in (None, "3d", "old"):
        assert fetch(cluster.port, "POST", "/abort_request", {"abort_all": True}, key)[0] == 401
        assert fetch(cluster.port, "POST", "/flush_cache", key=key)[0] == 401
        assert "tenant=" not in fetch(cluster.port, "GET", "/metrics", key=key)[1]
    assert fetch(cluster.port, "GET", "/v1/models")[0] == 401
    stream.read(40).hang_up()

    page = fetch(cluster.port, "GET", "/metrics", key="root")[1]
    for name, count in (("prompt", 100), ("cached", 96), ("output", 2)):
        assert f'baton_tenant_{name}_tokens_total{{tenant="help"}} {count}\n' in page
    assert series(cluster, "requests_total", "default") == 2
    lines = [line for line in map(json.loads, cluster.log().splitlines()) if line.get("cause") == "length"]
    assert [line["tenant"] for line in lines] == [*keys[:-1], "default", "default"]


def test_a_429_for_a_tenants_own_limit_says_so(start_cluster, tmp_path):
    tenants = [
        tenant(tmp_path, "few", max_running_requests=2),
        tenant(tmp_path, "slow", tokens_per_minute=60),
    ]
    cluster = start_cluster(mixed(**SLOW), tenants=tenants)
    streams = [cluster.send(request(8, ENDLESS, seed), key="few").read(1) for seed in range(2)]
    refusal = refusal_of(cluster, request(8, 2), key="few")
    assert (refusal.status, refusal.code) == (429, "rate_limit_exceeded")
    assert "max_running_requests is 2" in refusal.message
    assert [refusal.headers[f"x-ratelimit-{name}-requests"] for name in ("limit", "remaining")] == ["2", "0"]
    assert findings(cluster)["tenant_limit"]["actors"] == ["few"]
    streams.pop().hang_up()
    cluster.wait_for_sequences("mixed-0", 1)
    status, page = fetch(cluster.port, "POST", "/v1/completions", request(8, 2, seed=1, n=5), "few")
    assert (status, len(json.loads(page)["choices"])) == (200, 5)
    streams.pop().hang_up()

    assert "can never send a prompt of 61 tokens" in refusal_of(cluster, request(61, 1), key="slow").message
    cluster.answer(request(50, 10), key="slow")
    refusal = refusal_of(cluster, request(50, 10), key="slow")
    assert "tokens_per_minute is 60" in refusal.message
    assert refusal.headers["x-ratelimit-limit-tokens"] == "60"
    assert abs(60 - int(refusal.headers["x-ratelimit-remaining-tokens"]) - int(refusal.retry_after)) <= 1
    assert series(cluster, "refusals_total", "slow", cause="rate_limited") == 2
    cluster.wait_for_log("cause=rate_limited .* tenant=slow")
    cluster.wait_until_clean()


def test_a_flood_is_refused_and_preempted_and_another_tenant_is_served(start_cluster, tmp_path):
    tenants = [tenant(tmp_path, "batch", max_priority=9), tenant(tmp_path, "chat")]
    groups = pair(max_running_requests=4, **SLOW)
    cluster = start_cluster(groups, tenants=tenants, admission={"max_queued_requests": 2})

    def flood(seed):
        return request(20, 10000, seed, priority=9)

    streams = [cluster.send(flood(seed), key="batch").read(1) for seed in range(4)]
    streams += [cluster.send(flood(seed), key="batch") for seed in (4, 5)]
    wait_until(lambda: series(cluster, "requests_queued", "batch") == 2)
    refusal = refusal_of(cluster, flood(6), key="batch")
    assert (refusal.status, refusal.code) == (429, "overloaded")

    for seed in range(3):
        assert len(cluster.answer(request(30, 8, seed), key="chat")) == 8
    assert series(cluster, "preemptions_total", "batch") > 0
    assert series(cluster, "preemptions_total", "chat") == 0
    wait_until(lambda: findings(cluster).keys() == {"decode_slots", "tenant_flood"})
    assert findings(cluster)["tenant_flood"]["what"].startswith("Tenant batch is flooding")
    for stream in streams:
        stream.hang_up()
    cluster.wait_until_clean()


def test_the_tenant_over_its_share_gives_way_on_whichever_group(start_cluster, tmp_path):
    tenants = [tenant(tmp_path, name) for name in ("ads", "batch", "chat")]
    cluster = start_cluster(mixed(replicas=3, max_running_requests=2, **SLOW), tenants=tenants)
    keys = ["ads", "batch", "batch"] * 2  # The groups take turns, so the first has only those of ads.
    streams = [cluster.send(request(8, ENDLESS, seed), key=key).read(1) for seed, key in enumerate(keys)]
    assert len(cluster.answer(request(8, 2), key="chat")) == 2
    assert [series(cluster, "preemptions_total", name) for name in ("ads", "batch")] == [0, 1]
    for stream in streams:
        stream.hang_up()


def test_with_more_tenants_than_slots_none_loses_its_only_request(start_cluster, tmp_path):
    tenants = [tenant(tmp_path, name) for name in ("ads", "batch", "chat")]
    cluster = start_cluster(
        mixed(max_running_requests=2, **SLOW), tenants=tenants, admission={"max_wait": "1s"}
    )
    streams = [cluster.send(request(8, ENDLESS), key=key).read(1) for key in ("ads", "batch")]
    assert refusal_of(cluster, request(8, 2), key="chat").code == "overloaded"
    assert [series(cluster, "preemptions_total", name) for name in ("ads", "batch")] == [0, 0]
    for stream in streams:
        stream.hang_up()


def test_why_blames_no_tenant_when_all_ask_alike(start_cluster, tmp_path):
    names = [f"team-{number}" for number in range(12)]
    cluster = start_cluster(
        mixed(max_running_requests=1, **SLOW),
        tenants=[tenant(tmp_path, name) for name in names],
        admission={"max_queued_requests": 0},
    )
    stream = cluster.send(request(8, ENDLESS), key=names[0]).read(1)
    assert [refusal_of(cluster, request(8, 2), key=name).status for name in names] == [429] * 12
    wait_until(lambda: "No one tenant causes this: 12 are held back" in str(findings(cluster)))
    assert findings(cluster).keys() == {"decode_slots"}
    stream.hang_up()


def test_giving_way_costs_a_stream_no_token(start_cluster, tmp_path, cold):
    tenants = [tenant(tmp_path, "batch"), tenant(tmp_path, "chat")]
    cluster = start_cluster(pair(max_running_requests=1), tenants=tenants)
    stream = cluster.send(request(20, ENDLESS, seed=1), key="batch").read(1)
    assert cluster.answer(request(30, 8), key="chat") == cold(request(30, 8))
    stream.read(cluster.emitted()[0] + 10).hang_up()
    assert int(cluster.ending(stream)["attempts"]) > 1
    assert stream.tokens == cold(stream.body | {"max_tokens": len(stream.tokens)})


def test_a_stream_that_gave_way_gets_a_turn_before_its_wait_is_over(start_cluster, tmp_path):
    tenants = [tenant(tmp_path, "batch"), tenant(tmp_path, "chat")]
    groups = mixed(max_running_requests=2, **SLOW)
    cluster = start_cluster(groups, tenants=tenants, admission={"max_resume_wait": "6s"})
    streams = [cluster.send(request(8, ENDLESS, seed), key="batch").read(1) for seed in range(2)]
    streams.append(cluster.send(request(8, ENDLESS), key="chat").read(1))
    wait_until(lambda: series(cluster, "preemptions_total", "batch") > 1)
    streams[1].read(cluster.emitted()[1] + 1)
    assert "ended" not in cluster.log()
    for stream in streams:
        stream.hang_up()


def test_no_tenant_takes_all_connections(start_cluster, tmp_path):
    tenants = [tenant(tmp_path, "batch"), tenant(tmp_path, "chat")]
    groups = mixed(**SLOW)
    cluster = start_cluster(groups, tenants=tenants, server={"max_connections": 16})
    streams = [cluster.send(request(8, ENDLESS, seed), key="batch").read(1) for seed in range(12)]
    assert "tenant batch has its share" in refusal_of(cluster, request(8, 2), key="batch").message
    assert len(cluster.answer(request(8, 2), key="chat")) == 2
    for stream in streams:
        stream.hang_up()


def test_a_key_is_rotated_under_load_with_no_failed_request(start_cluster, tmp_path):
    cluster = start_cluster(mixed(), tenants=[tenant(tmp_path, "chat")])
    key = "chat"

    def serve_some():
        goal = outcomes["served"] + 6
        wait_until(lambda: outcomes["served"] > goal)

    with clients(1, lambda turn: cluster.answer(request(8, 4, turn), key=key)) as outcomes:
        old = cluster.send(request(8, ENDLESS), key="chat").read(1)
        for keys in ("chat\nnew\n", "new\n"):
            (tmp_path / "chat").write_text(keys)
            cluster.console("reload")
            key = "new"
            serve_some()
    assert outcomes["refused"] == 0
    assert refusal_of(cluster, request(8, 4), key="chat").status == 401
    old.read(cluster.emitted()[0] + 5).hang_up()


@pytest.mark.parametrize(
    ("keys", "server", "complaint"),
    [
        ({"ads": "hush", "chat": "own\nhush"}, {}, "tenant chat has a key that tenant ads has too"),
        ({"ads": "hush"}, {"admin_api_key": "hush"}, "tenant ads has a key that the admin has too"),
        ({"ads": "hush"}, {"api_key": "hush"}, "tenant ads has a key that tenant default has too"),
        ({"ads": "# none"}, {}, "holds no key"),
    ],
)
def test_keys_that_would_mix_tenants_stop_the_start(tmp_path, model, keys, server, complaint):
    tenants = [tenant(tmp_path, name) for name in keys]
    for name, text in keys.items():
        (tmp_path / name).write_text(text)
    result = run_baton("up", write_config(tmp_path, model, mixed(), tenants=tenants, server=server))
    assert result.returncode == 1
    assert complaint in result.stderr
    assert "hush" not in result.stderr
