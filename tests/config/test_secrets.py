"""Nothing that a cluster prints or keeps holds its API keys."""

import json
from urllib.request import Request, urlopen

from cluster import fetch, pair, run_baton
from streams import PATIENCE, request

KEYS = {"api_key": "sk-hush-client", "admin_api_key": "sk-hush-admin"}


def complete(cluster):
    headers = {"Authorization": f"Bearer {KEYS['api_key']}", "X-Request-ID": "mine"}
    call = Request(f"{cluster.url}/v1/completions", json.dumps(request(8, 2)).encode(), headers)
    with urlopen(call, timeout=PATIENCE) as response:
        return response.read().decode()


def output_of(*words):
    result = run_baton(*words)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def test_no_key_is_shown(start_cluster):
    cluster = start_cluster(pair(), server=KEYS, cluster={"trace_size": "8MB"})
    shown = [complete(cluster), output_of("check", cluster.config)]
    commands = ["why", "top", "actors", "audit", "set", "request mine", "tail front/gateway 100"]
    commands += [f"inspect {path}" for path in ("front/gateway", "front/router", "decode-0/rank-0")]
    shown += [output_of("console", cluster.config, "--json", "-c", command) for command in commands]
    shown += [fetch(cluster.admin_port, "GET", path)[1] for path in ("/", "/status", "/metrics")]
    cluster.stop()

    state = cluster.config.with_name("state")
    shown += [cluster.log(), output_of("replay", state / "traces")]
    assert [text for text in shown if "hush" in text] == []
    kept = b"".join(file.read_bytes() for file in state.rglob("*") if file.is_file())
    assert b"[server]" in kept
    assert b"hush" not in kept
