"""What a cluster makes of a model's files at its start, and that it never needs them again."""

import json
import shutil
from pathlib import Path

import pytest
from cluster import fetch, mixed, pair, run_baton, wait_until, write_config
from streams import RefusedError, request
from tiny_model import FIXTURE, write_model


def set_keys(folder, **keys):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | keys))
    return folder


def ask(cluster, path, body):
    status, text = fetch(cluster.port, "POST", path, {"model": "test", "temperature": 0, **body})
    assert status == 200, text
    return json.loads(text)


def overwrite(folder):
    for file in folder.iterdir():
        file.write_bytes(b"{}")


@pytest.mark.parametrize(("spoil", "is_own_template"), [(shutil.rmtree, False), (overwrite, True)])
def test_a_running_cluster_reads_no_model_file_again(start_cluster, tmp_path, spoil, is_own_template):
    folder = write_model(tmp_path / "model")
    template = folder / ("own.jinja" if is_own_template else "chat_template.jinja")
    template.write_text("{{ bos_token }}{% for message in messages %}Say {{ message.content }}{% endfor %}")
    model = {"chat_template": str(template)} if is_own_template else {}
    cluster = start_cluster(mixed(), folder, model=model, hicache={"host_size": "1MB"})
    chat = {"messages": [{"role": "user", "content": "hello"}], "max_tokens": 8}
    before = ask(cluster, "/v1/chat/completions", chat)

    spoil(folder)
    constrained = {"prompt": "a", "regex": "yes|no", "max_tokens": 8}
    assert ask(cluster, "/v1/completions", constrained)["choices"][0]["text"] in ("yes", "no")
    assert cluster.restarts() == {}

    victims = {"mixed-0": "mixed-0/rank-0", "hicache": "hicache/manager", "front": "front/gateway"}
    victims["coordinator"] = "front/router"
    for child, actor in victims.items():
        cluster.kill(actor)
        wait_until(lambda child=child: child in cluster.restarts(), cluster.log)
        cluster.wait_until_whole()
    after = ask(cluster, "/v1/chat/completions", chat)
    assert after["choices"] == before["choices"]
    assert after["usage"]["prompt_tokens"] == before["usage"]["prompt_tokens"]
    assert ask(cluster, "/v1/completions", constrained)["choices"][0]["text"] in ("yes", "no")


def test_a_tied_model_with_a_head_of_its_own_and_dual_chunks(start_cluster, tmp_path):
    folder = Path(shutil.copytree(FIXTURE.with_name("qwen3"), tmp_path / "model"))
    golden = json.loads((folder / "golden.json").read_text())
    limit = len(golden["prompt"]) + 4
    chunks = {"chunk_size": limit, "local_size": 8, "original_max_position_embeddings": limit}
    set_keys(folder, tie_word_embeddings=True, dual_chunk_attention_config=chunks)

    cluster = start_cluster(mixed(), folder, model={"kv_dtype": "f32"})
    answer = cluster.answer(request(0, 4, seed=0) | {"prompt": golden["prompt"]})
    assert [token for token, *_ in answer] == golden["tokens"][:4] == [448, 6, 27, 178]
    with pytest.raises(RefusedError, match="400"):
        cluster.answer(request(limit + 1, 1, seed=0))
    assert "lm_head.weight differs" in cluster.log()
    assert f"limited to {limit} tokens: past that, dual_chunk_attention_config" in cluster.log()

    longer = write_config(tmp_path, folder, mixed(), model={"context_length": limit + 1})
    result = run_baton("check", longer)
    assert result.returncode == 1
    assert "dual_chunk_attention_config" in result.stderr


def errors_of(config):
    result = run_baton("check", config)
    assert result.returncode == 1
    return result.stderr.splitlines()


def test_check_names_the_largest_item_first_and_then_what_still_does_not_fit(tmp_path, model):
    first, second = errors_of(
        write_config(tmp_path, model, pair(mem_fraction=0.6), hicache={"host_size": "300TB"})
    )
    assert "host_size takes" in first
    assert "mem_fraction" not in first
    assert "even without that" in second
    assert "lower its mem_fraction" in second


def test_check_names_every_error(tmp_path, model):
    groups = [*mixed(mem_fraction=1e-12), *mixed(device="auto", gpus=[99])]
    hicache = {"host_size": "300TB", "storage_dir": "kv", "storage_size": "1kB"}
    lines = errors_of(write_config(tmp_path, model, groups, model={"context_length": 10**6}, hicache=hicache))
    causes = [
        "context_length is",
        "storage_size is less",
        "names GPU 99",
        "mem_fraction leaves",
        "host_size takes",
    ]
    assert len(lines) == len(causes)
    for line, cause in zip(lines, causes, strict=True):
        assert cause in line
