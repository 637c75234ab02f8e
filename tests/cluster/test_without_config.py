"""`baton up MODEL`, and the other commands on such a cluster."""

import json
import re
import shutil
import socket
import tomllib
from contextlib import contextmanager

import pytest
from cluster import Cluster, fetch, run_baton
from paths import ROOT
from streams import request

LLAMA_8B = ROOT / "config/shapes/llama-3.1-8b"


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "state"


@pytest.fixture
def up(tmp_path):
    @contextmanager
    def serve(model, *flags):
        cluster = Cluster(model, flags=["--port", "0", "--device", "cpu", *flags], log_file=tmp_path / "log")
        try:
            yield cluster.wait_until_started()
        finally:
            cluster.stop()

    return serve


def refusal_of(*words):
    result = run_baton(*words)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    return line.removeprefix("baton: ")


def groups_for(model, *flags):
    result = run_baton("check", model, "--print-config", *flags)
    assert result.returncode == 0, result.stderr
    return tomllib.loads(result.stdout)["group"]


def test_a_folder_is_served_as_its_config_would_be(up, state, tmp_path, model, cold):
    shutil.copytree(model, 'my "model"')
    with up('./my "model"') as cluster:
        body = request(40, 8)
        assert cluster.answer(body) == cold(body)
        assert json.loads(fetch(cluster.port, "GET", "/v1/models")[1])["data"][0]["id"] == './my "model"'
        assert run_baton("console", tmp_path / 'my "model"', "-c", "why").returncode == 0
    assert [file.parents[2] for file in tmp_path.rglob("model-config.toml")] == [state / "baton"]


def test_flags_become_keys_and_an_edit_is_reloaded(up, state, tmp_path, model):
    (tmp_path / "keys").write_text("sesame\n")
    with up(
        model, "--api-key-file", "keys", "--name", "toy", "--context-length", "64", "--tp", "2"
    ) as cluster:
        assert fetch(cluster.port, "GET", "/v1/models")[0] == 401
        (card,) = json.loads(fetch(cluster.port, "GET", "/v1/models", key="sesame")[1])["data"]
        assert (card["id"], card["max_model_len"]) == ("toy", 64)
        assert "mixed-0/rank-1" in cluster.actors()

        (file,) = state.rglob("model-config.toml")
        assert str(file) in cluster.log()
        file.write_text(file.read_text() + '[[group]]\nrole = "mixed"\ndevice = "cpu"\n')
        cluster.console("reload")
        assert "mixed-1" in cluster.actors()
    edited = file.read_text()
    assert f"has been edited; serve it with `baton up {file}`" in run_baton("up", model, "--port", "0").stderr
    assert file.read_text() == edited


def test_a_second_start_leaves_the_first_ones_config_alone(up, state, model):
    with up(model):
        (file,) = state.rglob("model-config.toml")
        before = file.read_text()
        assert refusal_of("up", model, "--port", "0", "--name", "other").endswith("set another --state-dir")
        assert file.read_text() == before
    with up(model, "--name", "other"):
        assert '"other"' in file.read_text()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["site.toml"], "site.toml: cannot read the config file: No such file or directory"),
        (["./site.tml"], "./site.tml: there is no such config file or folder, and a hub name looks like"),
        (["nobody/nothing"], "model nobody/nothing is not a config file or a folder"),
        (["model.gguf"], "model.gguf is one file of a model; name a folder"),
        ([ROOT / "config/local.toml", "--port", "1"], "--port is for a MODEL"),
        ([LLAMA_8B, "--port", "eighty"], "--port: server.port must be"),
        ([LLAMA_8B, "--tp", "3"], "group.tp must be"),
        ([LLAMA_8B, "--tls-key", "absent"], "--tls-key: "),
        ([LLAMA_8B, "--revision", "v2"], "--revision is for a hub name"),
        ([LLAMA_8B, "--host", ""], "--host is empty"),
        (
            [LLAMA_8B, "--port", "0", "--context-length", "999999"],
            "--context-length: context_length is 999999",
        ),
    ],
)
def test_a_mistake_is_named_as_the_user_made_it_and_leaves_no_state(state, words, expected):
    assert run_baton("up", *words).stderr.startswith(f"baton: {expected}")
    assert not state.exists()


def test_a_port_in_use(model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        line = refusal_of("up", model, "--port", str(taken.getsockname()[1]))
    assert line.startswith("--port: cannot listen") and line.endswith("set another with --port")


def test_the_console_says_that_the_model_is_not_served(model):
    assert f"`baton up {model}` has not run" in refusal_of("console", model, "-c", "why")


# Llama-3.1-8B has 16 GB of weights, and a request of its full context has 17 GB of KV.
@pytest.mark.parametrize(
    ("size", "count", "flags", "expected"),
    [
        ("80GB", 1, [], [("mixed", 1, 1)]),
        ("80GB", 2, [], [("prefill", 1, 1), ("decode", 1, 1)]),
        ("80GB", 5, [], [("prefill", 1, 2), ("decode", 1, 3)]),
        ("80GB", 8, ["--tp", "4"], [("prefill", 4, 1), ("decode", 4, 1)]),
        ("24GB", 1, [], [("mixed", 1, 1)]),
        ("24GB", 2, [], [("mixed", 2, 1)]),
        ("24GB", 2, ["--context-length", "4096"], [("prefill", 1, 1), ("decode", 1, 1)]),
        ("16GB", 8, [], [("prefill", 4, 1), ("decode", 4, 1)]),
    ],
)
def test_the_groups_fit_the_gpus(size, count, flags, expected):
    flags = ["--gpu-memory", size, "--gpu-count", str(count), *flags]
    groups = groups_for(LLAMA_8B, *flags)
    assert [(each["role"], each.get("tp", 1), each.get("replicas", 1)) for each in groups] == expected
    assert run_baton("check", LLAMA_8B, *flags).returncode == 0


def test_a_model_that_fits_no_gpu_is_refused_with_its_sizes():
    assert "before any KV" in refusal_of("check", LLAMA_8B, "--gpu-memory", "8GB")
    assert "before any KV" in refusal_of("check", LLAMA_8B, "--gpu-memory", "8GB", "--print-config")
    assert "--gpu-count is 1" in refusal_of("check", LLAMA_8B, "--gpu-memory", "80GB", "--tp", "8")


def test_a_printed_config_names_no_folder_of_this_users(state):
    config = tomllib.loads(run_baton("check", LLAMA_8B, "--gpu-memory", "80GB", "--print-config").stdout)
    assert "state_dir" not in config["cluster"]


def test_advice_fits_a_flag():
    assert "quotes" not in refusal_of("up", LLAMA_8B, "--port", "abc")
    assert "did you mean" not in refusal_of("up", LLAMA_8B, "--device", "gpu")


def test_weights_that_fill_most_of_the_host_get_a_smaller_pool(tmp_path):
    """A layer of Llama-3.1-8B has 436 MB, and its embeddings have 2.1 GB."""
    plan = run_baton("check", ROOT / "config/shapes/smollm2-135m", "--device", "cpu").stdout
    memory = float(re.search(r"this host's ([\d.]+) GiB", plan)[1]) * 2**30
    shape = json.loads((LLAMA_8B / "config.json").read_text())
    shape["num_hidden_layers"] = int((0.8 * memory - 2.1e9) / 436e6)
    (tmp_path / "config.json").write_text(json.dumps(shape))
    (group,) = groups_for(".", "--device", "cpu")
    assert group["mem_fraction"] < 0.2
    assert run_baton("check", ".", "--device", "cpu").returncode == 0
