"""A NaN at run time fails its request and no other, and leaves nothing in any tier."""

import json

import numpy
import pytest
from cluster import fetch, mixed, pair, wait_until
from safetensors.numpy import load_file, save_file
from streams import ENDLESS, RefusedError, request
from tiers import CACHED, PATIENT, PROMPT, page_files
from tiny_model import write_model

BAD_TOKEN = 0  # Also the prompt of /health_generate.


@pytest.fixture(scope="module")
def overflowing(tmp_path_factory):
    """A model with finite weights, of which one token's embedding overflows."""
    folder = write_model(tmp_path_factory.mktemp("overflowing"))
    weights = load_file(folder / "model.safetensors")
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"].copy()
    weights["model.embed_tokens.weight"][BAD_TOKEN] = numpy.float32(3e38)
    save_file(weights, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text()) | {"tie_word_embeddings": False}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def harmless(body):
    return body | {"prompt": [token or 1 for token in body["prompt"]], "logit_bias": {str(BAD_TOKEN): -100}}


def test_a_nan_fails_one_request_and_its_pages_leave_every_tier(start_cluster, overflowing, storage):
    cluster = start_cluster(pair(2, 1, chunk_tokens=64), overflowing, hicache=storage, admission=PATIENT)
    good = harmless(PROMPT)
    expected = cluster.answer(good)
    cluster.wait_until_clean()
    assert len(page_files(storage)) == 9

    # The chunk with the bad token is the first that is computed, and several more follow it.
    bad = good | {"prompt": [*good["prompt"], BAD_TOKEN, *good["prompt"]]}
    bystander = harmless(request(20, 9, seed=2))
    streams = [cluster.send(body) for body in (bad, bystander)]
    with pytest.raises(RefusedError, match="500: .*NaN or an infinity on prefill-0"):
        streams[0].finish()
    assert streams[1].finish() == cluster.answer(bystander)
    wait_until(lambda: page_files(storage) == [])
    cluster.wait_until_clean()
    before = cluster.cached_tokens()
    assert cluster.answer(good) == expected
    assert cluster.cached_tokens() == before

    assert cluster.metrics()["baton_nan_requests_total"] == 1
    findings = {finding["cause"]: finding["actors"] for finding in cluster.console("why")["findings"]}
    assert findings["nan"] == ["prefill-0"]
    assert cluster.restarts() == {}


def test_a_nan_fails_a_reply_the_prompts_logprobs_and_the_health_check(start_cluster, overflowing):
    cluster = start_cluster(mixed(), overflowing, model={"kv_dtype": "fp8"})
    bodies = [
        {"prompt": [5, 6], "max_tokens": ENDLESS, "ignore_eos": True, "logit_bias": {str(BAD_TOKEN): 100}},
        {"prompt": [5, BAD_TOKEN, 6], "max_tokens": 1, "echo": True, "logprobs": 1},
    ]
    for body in bodies:
        status, page = fetch(cluster.port, "POST", "/v1/completions", body)
        assert (status, "NaN" in page) == (500, True), page
    status, page = cluster.fetch(cluster.port, "GET", "/health_generate")
    assert (status, "NaN" in page) == (503, True)
    assert len(cluster.answer(harmless(PROMPT))) == 5
    cluster.answer(harmless(PROMPT))
    assert cluster.cached_tokens()["device"] == CACHED
