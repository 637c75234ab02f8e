"""The status page in a browser, and the log."""

import html
import json
import os
import subprocess
from urllib.parse import quote

from browser import load_in_chromium
from cluster import fetch, mixed, pair, wait_until, write_config
from faults import frozen
from paths import BATON
from streams import ENDLESS, request
from tenants import tenant

FORGERY = '<img src=x onerror="document.title=1"> cause=failed \\" }'


def page_in_chromium(cluster, folder, query=""):
    url = f"http://127.0.0.1:{cluster.admin_port}/{query}"
    dom = load_in_chromium(url, folder, "--virtual-time-budget=500")
    return dom.partition("<script>")[0]


def test_the_page_shows_the_cluster_and_keeps_a_clients_text_as_text(start_cluster, tmp_path):
    cluster = start_cluster(pair(1, 2), hicache={"host_size": "16MB"}, recovery={"watchdog": "10m"})
    stream = cluster.send(request(100, ENDLESS), client_id=FORGERY).read(5)
    with frozen(cluster.pid("decode-0/rank-1")):
        page = page_in_chromium(cluster, tmp_path, "?request=" + quote(FORGERY))
    stream.hang_up()
    assert "<b>Frozen: decode-0/rank-1 gave" in page
    assert all(f">{cell}</td>" in page for cell in ("unresponsive", "decoding", "prefill-0", "host"))
    assert page.count('class="stage"') == 7
    assert html.escape(FORGERY, quote=False) in page
    assert "<img" not in page


def test_the_page_remembers_a_flood_that_is_over_and_shows_its_tenant(start_cluster, tmp_path):
    groups = mixed(max_running_requests=1, device="dummy", dummy_step_time="20ms")
    cluster = start_cluster(groups, tenants=[tenant(tmp_path, "batch")], admission={"max_queued_requests": 0})
    stream = cluster.send(request(8, ENDLESS), key="batch").read(1)
    assert fetch(cluster.port, "POST", "/v1/completions", request(8, 2), "batch")[0] == 429
    stream.hang_up()
    wait_until(lambda: cluster.poll("why")["ok"])

    page = page_in_chromium(cluster, tmp_path / "browser")
    assert "Nothing is wrong" not in page
    assert "<b>decode_slots, from " in page
    assert "Tenant batch is flooding" in page
    assert ">batch</td>" in page
    assert page.count('class="cause"') == 2
    assert page.count('<path d="M') == 6
    assert "NaN" not in page
    points = json.loads(fetch(cluster.admin_port, "GET", "/status")[1])["history"]["points"]
    assert round(sum(point["refused"] * point["seconds"] for point in points)) == 1


def test_the_admin_port_changes_nothing(start_cluster):
    cluster = start_cluster(mixed())
    asks = [("POST", "/"), ("GET", "/flush_cache"), ("GET", "/timeline/nobody"), ("GET", "/status")]
    assert [fetch(cluster.admin_port, *ask)[0] for ask in asks] == [405, 404, 404, 200]


def test_a_json_log_has_a_requests_fields_and_no_client_can_forge_one(start_cluster):
    cluster = start_cluster(mixed(), cluster={"log_format": "json"})
    stream = cluster.send(request(10, ENDLESS), client_id=FORGERY + "\t\x85").read(1)
    stream.hang_up()
    cluster.wait_for_log("hang_up")
    (line,) = [line for line in map(json.loads, cluster.log().splitlines()) if "request" in line]
    assert (line["request"], line["level"], line["cause"], line["prompt_tokens"]) == (
        stream.id,
        "info",
        "hang_up",
        10,
    )
    assert line["client_id"] == FORGERY + "??"


def test_a_line_for_journald_has_its_priority_and_no_time(tmp_path, model):
    reading, writing = os.pipe()
    pipe = os.fstat(writing)
    environment = os.environ | {"JOURNAL_STREAM": f"{pipe.st_dev}:{pipe.st_ino}"}
    command = [BATON, "up", write_config(tmp_path, model, mixed())]
    with subprocess.Popen(command, stderr=writing, env=environment) as node, open(reading) as log:
        os.close(writing)
        line = log.readline()
        node.terminate()
    assert line.startswith("<6>front: serving test at")
