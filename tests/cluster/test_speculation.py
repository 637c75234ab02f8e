"""Speculation through whole clusters. `cold` answers with speculation off."""

import json
import os
import shutil
import signal

import pytest
from cluster import fetch, mixed, pair, run_baton, write_config
from draft_heads import with_accurate_head, with_random_head
from paths import FIXTURES
from streams import request
from tiny_model import write_model

HICACHE = {"host_size": "64MB", "patience": "1m", "max_storage_wait": "1m"}
NO_RECHECKS = {"recheck_share": 0}  # Their drafts would count in the metrics.


def accepted(cluster, source):
    samples = cluster.metrics().items()
    name = "baton_accepted_draft_tokens_total"
    return sum(value for series, value in samples if series.startswith(name) and f'"{source}"' in series)


def repetitive(prompt_tokens, max_tokens, seed):
    """Its answer has only three different tokens, and one of them most of the time."""
    return request(prompt_tokens, max_tokens, seed, logit_bias={"300": 26, "301": 22, "302": 22})


@pytest.mark.parametrize(
    "name",
    ["llama", "deepseek_v3", "deepseek_v4_official", "qwen3_5_moe", "gpt_oss", "glm_moe_dsa", "gemma4"],
)
def test_suffix_drafts_give_the_same_bits_across_a_kill(start_cluster, cold, name):
    cluster = start_cluster(pair(1, 2), FIXTURES / name, hicache=HICACHE)
    bodies = [repetitive(30 + seed, 300, seed) for seed in range(3)]
    assert cluster.answer_together(bodies) == [cold(body, FIXTURES / name) for body in bodies]
    assert accepted(cluster, "suffix") > 0

    victim = cluster.pid("decode-0/rank-1")
    stream = cluster.send(repetitive(40, 3000, 5)).read(3)
    os.kill(victim, signal.SIGKILL)
    assert stream.finish() == cold(stream.body, FIXTURES / name)
    assert cluster.ending(stream)["attempts"] == "2"
    cluster.wait_until_clean()


@pytest.mark.parametrize("name", ["llama", "qwen3_5"])
def test_drafts_give_the_same_bits_across_a_preemption(start_cluster, cold, name):
    cluster = start_cluster(mixed(tp=2, kv_tokens=2048), FIXTURES / name, hicache=HICACHE)
    streams = [cluster.send(repetitive(20, 1900, seed)) for seed in (1, 3)]
    assert [stream.finish() for stream in streams] == [cold(each.body, FIXTURES / name) for each in streams]
    assert sum(int(cluster.ending(stream)["attempts"]) for stream in streams) > len(streams)
    assert accepted(cluster, "suffix") > 0
    cluster.wait_until_clean()


@pytest.mark.parametrize("name", ["llama", "qwen3_5"])
def test_the_pages_of_a_drafted_answer_serve_the_next_turn(start_cluster, cold, name):
    cluster = start_cluster(mixed(), FIXTURES / name)
    first = repetitive(20, 400, 1)
    answer = [token for token, *_ in cluster.answer(first)]
    assert accepted(cluster, "suffix") > 0
    stream = cluster.send(request(0, 8, 1, prompt=first["prompt"] + answer))
    assert stream.finish() == cold(stream.body, FIXTURES / name)
    assert int(cluster.ending(stream)["cached_tokens"]) >= 384


def test_earlier_answers_are_drafted_from_only_under_the_same_salt(start_cluster, cold):
    cluster = start_cluster(mixed(), recovery=NO_RECHECKS)
    body = request(20, 200, 1)
    for salt in ({}, {}, {"cache_salt": "a"}, {"cache_salt": "b"}, {}):
        assert cluster.answer(body | salt) == cold(body)
    cluster.wait_until_clean()
    assert accepted(cluster, "history") == 0
    assert cluster.answer(body | {"cache_salt": "a"}) == cold(body)
    assert accepted(cluster, "history") > 0


def test_usage_counts_the_drafts_of_a_prediction(start_cluster):
    def complete(cluster, **fields):
        body = {"prompt": "Once", "regex": "[a-z ]{300}", "max_tokens": 400, "temperature": 0, **fields}
        status, text = fetch(cluster.port, "POST", "/v1/completions", body)
        assert status == 200, text
        reply = json.loads(text)
        return reply["choices"][0]["text"], reply["usage"]["completion_tokens_details"]

    expected, details = complete(start_cluster(mixed(), speculation={"method": "off"}))
    assert details["accepted_prediction_tokens"] == details["rejected_prediction_tokens"] == 0
    cluster = start_cluster(pair(), recovery=NO_RECHECKS)
    text, details = complete(cluster, prediction={"type": "content", "content": expected})
    assert text == expected
    assert accepted(cluster, "prediction") > 0
    total = sum(accepted(cluster, source) for source in ("prediction", "suffix", "grammar"))
    assert details["accepted_prediction_tokens"] == total


def test_a_draft_model_gives_the_same_bits_across_a_kill(start_cluster, cold, model):
    cluster = start_cluster(pair(1, 2), speculation={"method": "draft", "draft_model": str(model)})
    assert cluster.answer(request(2, 200, 1)) == cold(request(2, 200, 1))
    assert accepted(cluster, "draft_model") > 0
    bodies = [request(30 + 100 * seed, 100, seed) for seed in range(3)]
    assert cluster.answer_together(bodies) == [cold(body) for body in bodies]
    victim = cluster.pid("decode-0/rank-1")
    stream = cluster.send(request(40, 3000, 5)).read(3)
    os.kill(victim, signal.SIGKILL)
    assert stream.finish() == cold(stream.body)
    assert cluster.ending(stream)["attempts"] == "2"


def test_an_accurate_head_gives_the_same_bits_after_a_hand_off_and_a_cache_hit(start_cluster, cold, tmp_path):
    path = with_accurate_head(tmp_path / "model")
    cluster = start_cluster(pair(2, 1), path, hicache=HICACHE)
    for body in [request(100, 200, 2)] * 2:
        stream = cluster.send(body)
        assert stream.finish() == cold(body, path)
    assert accepted(cluster, "head") > 0
    assert cluster.ending(stream)["cached_tokens"] == "96"

    # The head's last row in a page is made from the token after that page.
    other = cluster.send(body | {"prompt": [*body["prompt"][:96], body["prompt"][96] ^ 1, 5]})
    assert other.finish() == cold(other.body, path)
    assert cluster.ending(other)["cached_tokens"] == "64"


@pytest.mark.parametrize("name", ["glm_moe_dsa", "qwen3_5_moe", "deepseek_v4", "dspark"])
def test_a_head_that_is_seldom_right_gives_the_same_bits(start_cluster, cold, tmp_path, name):
    path = with_random_head(name, tmp_path / "model")
    cluster = start_cluster(pair(2, 2), path, speculation={"method": "mtp"}, hicache=HICACHE)
    bodies = [request(length, 70, length) for length in (1, 64, 255, 256, 300)]
    for body in bodies * 2:
        assert cluster.answer(body) == cold(body, path)
    assert cluster.metrics()['baton_drafting_seconds_total{group="decode-0"}'] > 0
    cluster.wait_until_clean()


def test_a_run_with_drafts_replays_and_what_if_counts_them(start_cluster, model, tmp_path):
    groups = mixed(device="dummy", dummy_step_time="20ms")
    cluster = start_cluster(groups)
    for _ in range(4):  # The dummy device's tokens depend on the seed alone.
        cluster.answer(request(20, 60, 1, cache_salt="a"))
    assert accepted(cluster, "history") > 90
    cluster.stop()
    traces = cluster.config.with_name("state") / "traces"
    assert "were reproduced" in run_baton("replay", traces).stdout

    def predicted_rate(**speculation):
        config = write_config(tmp_path, model, groups, speculation=speculation)
        result = run_baton("replay", traces, "--with", config, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["tokens_per_second"]["predicted"]

    assert predicted_rate(method="auto") > predicted_rate(method="off")


def refusal(folder, path, **speculation):
    result = run_baton("up", write_config(folder, path, mixed(), speculation=speculation))
    assert result.returncode != 0
    return result.stderr


def test_mtp_is_refused_for_a_checkpoint_without_a_head(tmp_path):
    for name in ("llama", "deepseek_v3"):  # The second's config.json declares one.
        assert "has no usable MTP or DSpark head" in refusal(tmp_path, FIXTURES / name, method="mtp")


def test_an_unfit_draft_model_is_refused_with_its_line(tmp_path, model):
    problem = refusal(tmp_path, model, draft_model=str(FIXTURES / "qwen3_5"))
    assert "cluster.toml:2: draft_model cannot be used: it has a sliding window or a recurrent" in problem

    other = write_model(tmp_path / "other")
    tokenizer = json.loads((other / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    late = [word for word, token in vocabulary.items() if token >= 400]
    vocabulary |= dict(zip(late, reversed([vocabulary[word] for word in late]), strict=True))
    (other / "tokenizer.json").write_text(json.dumps(tokenizer))
    assert "its tokenizer is not the model's" in refusal(tmp_path, model, draft_model=str(other))

    assert "its tokenizer is not the model's" in run_baton("check", tmp_path / "cluster.toml").stderr

    shutil.copy(model / "tokenizer.json", other)
    (other / "model.safetensors").unlink()
    assert "safetensors" in refusal(tmp_path, model, draft_model=str(other))
