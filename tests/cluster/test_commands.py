"""`baton up`, `check` and `console`: what they print, and how they refuse."""

import json
import socket
import subprocess

import pytest
from cluster import Cluster, mixed, pair, processes_of_session, run_baton, wait_until, write_config
from paths import BATON
from streams import PATIENCE, request
from tiny_model import write_model


def refusal_of(config):
    """The one line with which `baton up` fails, leaving no process."""
    process = subprocess.Popen(
        [BATON, "up", config], stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    try:
        _, errors = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert process.returncode == 1
    assert processes_of_session(process.pid) == []
    (line,) = errors.splitlines()
    return line


def test_a_misspelt_key_is_named_with_its_place_and_its_neighbour(tmp_path, model):
    config = write_config(tmp_path, model, mixed(kv_token=64))
    expected = f'baton: {config}:9: unknown key "kv_token" in [[group]]; did you mean "kv_tokens"?'
    assert refusal_of(config) == expected
    assert run_baton("check", config).stderr.strip() == expected


def test_a_port_in_use(tmp_path, model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = refusal_of(write_config(tmp_path, model, pair(), server={"port": port}))
    assert f"port {port}: the port is already in use" in line


@pytest.mark.parametrize("path", ["./nowhere", "nobody/nothing"])
def test_a_missing_model(tmp_path, monkeypatch, path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    line = refusal_of(write_config(tmp_path, path, pair()))
    assert "cluster.toml:2" in line
    assert path.removeprefix("./") in line


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_model_that_lacks_a_file(tmp_path, name):
    (write_model(tmp_path / "model") / name).unlink()
    assert name in refusal_of(write_config(tmp_path, "model", pair(2, 2)))


def test_an_unsupported_architecture_is_refused_by_name(tmp_path):
    config = write_model(tmp_path / "model") / "config.json"
    changes = {"architectures": ["MambaForCausalLM"], "model_type": "mamba"}
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    assert "mamba" in refusal_of(write_config(tmp_path, "model", pair())).lower()


def test_a_plan_larger_than_memory(tmp_path, model):
    line = refusal_of(write_config(tmp_path, model, mixed(kv_tokens=10**12)))
    assert "cluster.toml:9: the plan needs" in line
    assert "lower its kv_tokens" in line


def test_a_second_cluster_leaves_the_first_alone(start_cluster):
    cluster = start_cluster(mixed())
    assert "another cluster runs from" in refusal_of(cluster.config)
    cluster.wait_until_clean()


def test_check_prints_the_plan_and_starts_nothing(tmp_path, model):
    result = run_baton("check", write_config(tmp_path, model, pair(1, 2, kv_tokens=16384)))
    assert result.returncode == 0
    rows = {line.split()[0]: line.split()[1:5] for line in result.stdout.splitlines() if line}
    # A token takes 2 layers x 2 x 16 x 2 bytes for each of 3 KV heads, and two ranks share one of them.
    assert rows["prefill-0"] == ["1", "16384", "6.0", "MiB"]
    assert rows["decode-0"] == ["2", "16384", "8.0", "MiB"]
    assert not (tmp_path / "state").exists()


def test_children_die_with_a_killed_node(tmp_path, model):
    cluster = Cluster(write_config(tmp_path, model, pair(2, 2)))
    try:
        cluster.wait_until_started()
        assert len(processes_of_session(cluster.process.pid)) == 7
    finally:
        cluster.process.kill()
        cluster.process.wait()
    wait_until(lambda: processes_of_session(cluster.process.pid) == [])
    assert "no cluster runs from" in run_baton("console", cluster.config, "-c", "actors").stderr
    Cluster(cluster.config).wait_until_started().stop()


def test_the_console_shows_the_tree_with_a_process_for_each_rank(start_cluster):
    cluster = start_cluster(pair(1, 2))
    stream = cluster.send(request(10, 30000)).read(2)
    actors = cluster.actors()
    stream.hang_up()
    processes = [
        "node",
        "front/gateway",
        "front/router",
        "prefill-0/rank-0",
        "decode-0/rank-0",
        "decode-0/rank-1",
    ]
    assert sorted(actors[path]["pid"] for path in processes) == sorted(
        processes_of_session(cluster.process.pid)
    )
    assert {actors[path]["state"] for path in processes} == {"running"}
    assert actors["decode-0/rank-1/executor"]["pid"] == actors["decode-0/rank-1"]["pid"]
    assert actors["front/room/1"]["pid"] == actors["coordinator"]["pid"]
    assert actors["front/gateway"]["pid"] == actors["front"]["pid"]


def test_the_console_reads_commands_from_its_input(start_cluster):
    cluster = start_cluster(mixed(kv_tokens=320))
    result = run_baton("console", cluster.config, input="audit\nfly\nactors\n")
    assert result.stdout.startswith("ok: 0 live requests, 0 of 10 pages leased")
    assert "mixed-0/rank-0" in result.stdout
    assert 'unknown command "fly"' in result.stderr
    assert result.returncode == 1
