"""Changes to the config of a cluster that serves."""

import os
import shutil
import signal
from contextlib import contextmanager

from cluster import Cluster, fetch, mixed, pair, run_baton, wait_until, write_config
from paths import BATON
from streams import ENDLESS, request
from tenants import clients, tenant

BODIES = [request(40 + 30 * seed, 12, seed) for seed in range(4)]


def rewrite(cluster, model, groups, /, **tables):
    write_config(cluster.config.parent, model, groups, **tables)


def reload(cluster):
    (outcome,) = cluster.console("reload")
    return outcome["applied"], outcome["needs_restart"]


def ranks(cluster):
    return {path: row["pid"] for path, row in cluster.actors().items() if path[:-1].endswith("/rank-")}


def remarks(cluster):
    return " ".join(cluster.poll("why")["files"])


@contextmanager
def under_load(cluster, cold):
    expected = [cold(body) for body in BODIES]

    def ask(turn):
        assert cluster.answer(BODIES[turn % 4]) == expected[turn % 4]

    with clients(2, ask) as outcomes:
        yield
        served = outcomes["served"]
        wait_until(lambda: outcomes["served"] > served + 2)
    assert outcomes["refused"] == 0
    cluster.wait_until_clean()


def test_groups_change_under_load_with_no_failed_request(start_cluster, model, cold):
    prefill, decode = pair()
    east = decode | {"name": "east"}
    cluster = start_cluster([prefill, decode], recovery={"max_attempts": 1})
    first = ranks(cluster)
    steps = [
        ([prefill, east], ["group east is added", "group decode-0 is removed"], ["east/rank-0"]),
        ([prefill, east | {"tp": 2}], ["group east: tp"], ["east/rank-0", "east/rank-1"]),
        (
            [prefill, east | {"role": "prefill"}, decode],
            ["group east: role, tp", "group decode-0 is added"],
            ["east/rank-0", "decode-0/rank-0"],
        ),
    ]
    with under_load(cluster, cold):
        stream = cluster.send(request(70, ENDLESS, seed=1)).read(3)
        for groups, applied, others in steps:
            rewrite(cluster, model, groups, recovery={"max_attempts": 1})
            assert reload(cluster) == (applied, [])
            assert ranks(cluster).keys() == {"prefill-0/rank-0", *others}
        assert ranks(cluster)["prefill-0/rank-0"] == first["prefill-0/rank-0"]
        stream.read(max(cluster.emitted()) + 10).hang_up()
    assert stream.tokens == cold(stream.body | {"max_tokens": len(stream.tokens)})

    cluster.kill("front/router")
    cluster.kill("east/rank-0")
    wait_until(lambda: cluster.restarts().get("east") == 3 and "coordinator" in cluster.restarts())
    cluster.wait_until_whole()
    assert cluster.answer(BODIES[0]) == cold(BODIES[0])
    assert "were reproduced" in run_baton("replay", cluster.config.parent / "state/traces", check=True).stdout


def test_a_request_that_the_smaller_pool_cannot_hold_finishes_first(start_cluster, model):
    slow = {"device": "dummy", "dummy_step_time": "10ms"}
    cluster = start_cluster(mixed(**slow))
    stream = cluster.send(request(8, ENDLESS)).read(1)
    rewrite(cluster, model, mixed(kv_tokens=1024, **slow))
    cluster.process.send_signal(signal.SIGHUP)
    wait_until(lambda: fetch(cluster.port, "POST", "/v1/completions", request(2000, 1))[0] == 400)
    assert "mixed-0 serves until the cluster can spare it" in remarks(cluster)
    stream.read(cluster.emitted()[0] + 5).hang_up()
    wait_until(lambda: not remarks(cluster))
    assert cluster.ending(stream)["attempts"] == "1"
    assert cluster.metrics()['baton_pages{group="mixed-0"}'] == 1024 / 32


def test_limits_and_tenants_change_at_once_and_the_rest_is_listed(start_cluster, model, tmp_path):
    cluster = start_cluster(mixed())
    before = ranks(cluster)
    cluster.console("set max_queued_tokens 5000")
    cluster.config.write_text(cluster.config.read_text() + '# A remark.\nmax_token_gap = "0.1s"\n')
    assert reload(cluster) == ([], [])

    tables = {
        "admission": {"max_queued_requests": 7},
        "recovery": {"watchdog": "1m"},
        "cluster": {"prefix_cache": False},
    }
    rewrite(cluster, model, mixed(), tenants=[tenant(tmp_path, "chat")], **tables)
    wait_until(lambda: "`reload` would apply: admission.max_queued_requests;" in remarks(cluster))
    assert cluster.metrics()['baton_config_stale{node=""}'] == 1
    applied, waiting = reload(cluster)
    assert applied[:3] == ["admission.max_queued_requests", "tenant default is added", "tenant chat is added"]
    assert waiting == ["cluster.prefix_cache", "recovery.watchdog"]
    assert "max_queued_requests=7 max_queued_tokens=5000" in cluster.console("set")["done"]
    assert remarks(cluster).endswith("A restart is needed for: cluster.prefix_cache; recovery.watchdog.")
    assert ranks(cluster) == before

    cluster.kill("front")
    wait_until(lambda: cluster.restarts() == {"front": 1})
    assert [fetch(cluster.port, "GET", "/v1/models", key=key)[0] for key in (None, "chat")] == [401, 200]
    for _ in range(2):
        cluster.answer(request(100, 2), key="chat")
    assert cluster.cached_tokens()["device"] == 96


def test_a_broken_config_changes_nothing(start_cluster, model, tmp_path, cold):
    cluster = start_cluster(mixed())
    before = ranks(cluster), cluster.console("set")
    good = {"admission": {"max_queued_requests": 7}, "server": {"api_key": "hush"}}
    whole = cluster.config.read_text()
    absent = {"name": "chat", "key_file": "absent"}
    mistakes = {
        "cannot read": lambda: cluster.config.write_text(cluster.config.read_text() + "[[group\n"),
        "did you mean": lambda: rewrite(cluster, model, mixed(tps=2), **good),
        "No such file": lambda: rewrite(cluster, model, pair(), tenants=[absent], **good),
        "but this host has": lambda: rewrite(cluster, model, pair(kv_tokens=10**11), **good),
        "model.path is required": lambda: cluster.config.write_text(""),
        "at most 64 KiB": lambda: cluster.config.write_text(whole + "#" * 70_000),
        "looks like a key": lambda: rewrite(
            cluster, model, pair(), tenants=[absent | {"key_file": "sk-hush"}]
        ),
        "may hold a secret": lambda: cluster.config.write_text(whole + "[[tenant]]\nkey_file=sk-hush\n"),
    }
    for complaint, make in mistakes.items():
        make()
        result = run_baton("console", cluster.config, "-c", "reload")
        assert (result.returncode, result.stdout) == (1, "")
        assert complaint in result.stderr
        assert "is not the one that runs" in run_baton("console", cluster.config, "-c", "why").stdout
        assert (ranks(cluster), cluster.console("set")) == before
        assert cluster.answer(BODIES[0]) == cold(BODIES[0])
    assert "hush" not in cluster.log()
    rewrite(cluster, model, mixed())
    wait_until(lambda: not remarks(cluster))


def test_a_config_that_is_cut_short_opens_no_route(start_cluster, model, tmp_path):
    tenants = [tenant(tmp_path, "chat")]
    admin = {"admin_api_key": "root"}
    cluster = start_cluster(mixed(), tenants=tenants, server=admin)
    for missing, rest in (("API", {"server": admin}), ("admin", {"tenants": tenants})):
        rewrite(cluster, model, mixed(), **rest)
        result = run_baton("console", cluster.config, "-c", "reload")
        assert result.returncode == 1
        assert f"would leave no {missing} key" in result.stderr
        assert fetch(cluster.port, "GET", "/v1/models")[0] == 401
        assert fetch(cluster.port, "POST", "/flush_cache", key="root")[0] == 200


def test_why_says_when_the_program_was_replaced(tmp_path, model):
    program = tmp_path / "baton"
    program.symlink_to(BATON)
    cluster = Cluster(write_config(tmp_path, model, mixed()), program)
    try:
        cluster.wait_until_started()
        version = run_baton("--version").stdout.split()[-1]
        assert cluster.metrics()[f'baton_build_info{{node="",version="{version}"}}'] == 1
        assert remarks(cluster) == ""
        os.replace(shutil.copy("/bin/true", tmp_path), program)
        wait_until(lambda: "The program on disk is not the one that runs" in remarks(cluster))
    finally:
        cluster.stop()
