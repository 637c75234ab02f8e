"""The metrics, and the dashboard and alerts against a real Prometheus."""

import json
import re
import socket
import subprocess
import time
from contextlib import suppress
from urllib.parse import urlencode

import pytest
from cluster import fetch, mixed, pair, wait_until
from faults import frozen
from paths import BUILD, ROOT
from streams import ENDLESS, ENDLESS_WAIT, SLOW_DUMMY, RefusedError, request

MONITORING = ROOT / "config/monitoring"
TOOLS = BUILD / "prometheus/usr/bin"


def total(metrics, name):
    return sum(value for series, value in metrics.items() if series.partition("{")[0] == name)


def books_add_up(metrics):
    ended, live = total(metrics, "baton_requests_ended_total"), total(metrics, "baton_requests_live")
    return metrics["baton_requests_received_total"] == ended + live


# sglang 26495: gauges were written by the loop that had stopped.
# llama.cpp 27388: generation stopped, and nothing showed it.
def test_received_is_ended_plus_live_through_burst_stall_and_idle(start_cluster):
    admission = {"max_queued_requests": 2, **ENDLESS_WAIT}
    groups = pair(max_running_requests=1, **SLOW_DUMMY)
    cluster = start_cluster(groups, admission=admission, recovery={"watchdog": "10m"})
    streams = [cluster.send(request(10, ENDLESS)).read(1)]
    for seed in range(20):
        streams.append(cluster.send(request(10, 2, seed)))
        assert books_add_up(cluster.metrics())
    with pytest.raises(RefusedError, match="400"):
        cluster.answer(request(10, 2, top_p=2))
    wait_until(lambda: cluster.metrics()['baton_requests_ended_total{cause="overloaded"}'] == 18)

    with frozen(cluster.pid("decode-0/rank-0")):
        stalled, later = cluster.metrics(), cluster.metrics()
    assert books_add_up(stalled)
    assert stalled['baton_actor_up{actor="decode-0/rank-0"}'] == 0
    assert 'baton_pages_leased{group="decode-0"}' not in stalled
    assert stalled['baton_requests_live{stage="queued"}'] == 2
    oldest = 'baton_oldest_request_seconds{stage="queued"}'
    assert later[oldest] > stalled[oldest] > 0

    for stream in streams:
        stream.hang_up()
    cluster.wait_until_clean()
    idle = cluster.metrics()
    assert (idle["baton_requests_received_total"], total(idle, "baton_requests_ended_total")) == (22, 22)
    assert idle['baton_requests_ended_total{cause="invalid"}'] == 1


def test_the_admin_port_answers_while_the_front_is_frozen(start_cluster):
    cluster = start_cluster(pair(), recovery={"watchdog": "10m"})
    with frozen(cluster.pid("front")):
        metrics = cluster.metrics()
    assert (metrics['baton_actor_up{actor="front/gateway"}'], metrics['baton_diagnosis{cause="frozen"}']) == (
        0,
        1,
    )
    assert metrics['baton_pages_leased{group="decode-0"}'] == 0


def test_both_ports_count_tokens_under_both_names(start_cluster):
    name = 'a "model" \\ {of} ours'
    cluster = start_cluster(pair(), model={"name": name})
    for _ in range(2):
        cluster.answer(request(100, 7))
    cluster.wait_until_clean()
    label = f"model_name={json.dumps(name)}"
    for port in (cluster.port, cluster.admin_port):
        metrics = cluster.metrics(port)
        assert (
            metrics["baton_prompt_tokens_total"] == metrics[f"sglang:prompt_tokens_total{{{label}}}"] == 200
        )
        assert (
            metrics["baton_output_tokens_total"]
            == metrics[f"sglang:generation_tokens_total{{{label}}}"]
            == 14
        )
        assert metrics[f'sglang:cached_tokens_total{{{label},cache_source="device"}}'] == 96
        counts = [
            metrics[f"baton_{what}_seconds_count"] for what in ("first_token", "inter_token", "handoff")
        ]
        assert counts == [2, 12, 1]
        assert metrics[f'sglang:time_to_first_token_seconds_bucket{{{label},le="400.0"}}'] == 2


def test_gpus_are_read_through_nvml(fake_gpus, start_cluster):
    cluster = start_cluster(mixed())
    metrics = wait_until(
        lambda: {name: value for name, value in cluster.metrics().items() if "_gpu_" in name}
    )
    assert metrics['baton_gpu_memory_used_bytes{gpu="1"}'] == 60e9
    assert metrics['baton_gpu_utilization_ratio{gpu="0"}'] == 0.75
    assert metrics['baton_gpu_temperature_celsius{gpu="1"}'] == 61
    assert {name: value for name, value in metrics.items() if "power" in name} == {
        'baton_gpu_power_watts{gpu="0"}': 350.5
    }


@pytest.fixture
def prometheus(tmp_path):
    """Starts one with the project's config, ten times as fast. Returns a function for its queries."""
    servers = []

    def start(cluster):
        for file in MONITORING.glob("*.yml"):
            text = file.read_text().replace(":30100", f":{cluster.admin_port}")
            (tmp_path / file.name).write_text(text.replace(": 5s", ": 500ms").replace(": 15s", ": 1500ms"))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        flags = [
            f"--web.listen-address=127.0.0.1:{port}",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
        ]
        servers.append(subprocess.Popen([TOOLS / "prometheus", *flags, "--log.level=error"], cwd=tmp_path))

        def query(expression):
            assert servers[0].poll() is None
            with suppress(ConnectionError):
                status, body = fetch(port, "GET", "/api/v1/query?" + urlencode({"query": expression}))
                assert status in (200, 503), body
                return json.loads(body)["data"]["result"] if status == 200 else []
            return []

        return query

    yield start
    for server in servers:
        server.kill()
        server.wait()


def test_panels_have_data_and_alerts_fire_only_in_the_incident(
    fake_gpus, start_cluster, prometheus, keep_doing
):
    tables = {"hicache": {"host_size": "16MB"}, "admission": {"enabled": False}}
    cluster = start_cluster(pair(kv_tokens=8 * ENDLESS), tenants=[{"name": "default"}], **tables)
    query = prometheus(cluster)
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    for seed, panel in enumerate(dashboard["panels"]):
        assert panel["description"]
        if panel["title"] == "Nodes that are up":  # The tests of many nodes read its two metrics.
            continue
        for target in panel["targets"]:
            assert query(target["expr"].replace("$__rate_interval", "1m").replace("$cluster", "other")) == []

            def has_data(target=target, seed=seed):
                cluster.answer(request(100, 4, 10000 * seed + cluster.log().count("\n")))
                series = query(target["expr"].replace("$__rate_interval", "1m").replace("$cluster", "main"))
                return series and all(each["value"][1] != "NaN" for each in series)

            wait_until(has_data, lambda target=target: target)
    wait_until(lambda: query("count_over_time(up[1m]) >= 8"))
    assert query('count_over_time(ALERTS{alertstate="firing"}[5m])') == []

    burst = [cluster.send(request(ENDLESS, 2, seed)) for seed in range(8)]

    def impatient_client(round_):
        stream = cluster.send(request(ENDLESS, 2, 100 + round_))
        time.sleep(0.2)
        stream.hang_up()

    keep_doing(impatient_client)
    for alert in ("BatonPrefillOverload", "BatonClientsGiveUp"):
        wait_until(lambda alert=alert: query(f'ALERTS{{alertname="{alert}",alertstate="firing"}}'))
    for stream in burst:
        stream.hang_up()


def test_every_cause_has_an_alert_and_a_place_in_the_manual(start_cluster):
    causes = set(re.findall(r'baton_diagnosis{cause="(\w+)"}', " ".join(start_cluster(mixed()).metrics())))
    alerts = dict(re.findall(r'alert: (\w+)\n.*cause="(\w+)"', (MONITORING / "alerts.yml").read_text()))
    assert set(alerts.values()) == causes
    manual = (ROOT / "docs/operations.md").read_text()
    assert all(f"`{alert}`" in manual for alert in alerts)
    subprocess.run([TOOLS / "promtool", "check", "config", MONITORING / "prometheus.yml"], check=True)
