"""An answer's tokens and logprobs depend on its request alone."""

import itertools

import pytest
from cluster import mixed, pair
from streams import request
from tiny_model import write_model

TP_SIZES = (1, 2, 4, 8)
# Around the edges of a page (32 tokens), of a span of attention (128) and of a chunk (256).
REQUESTS = [request(tokens, 4, seed) for seed, tokens in enumerate((1, 31, 32, 33, 64, 127, 129, 300))]


# sglang 23746: heads were mapped wrongly where several ranks hold the same one.
@pytest.fixture(scope="module", params=[(8, 1), (4, 2), (9, 3), (8, 8)], ids="{0[1]}-kv-heads".format)
def any_model(request, tmp_path_factory):
    heads, kv_heads = request.param
    return write_model(tmp_path_factory.mktemp("model"), heads, kv_heads)


def test_the_answer_depends_on_the_oldest_kv(cold):
    body = REQUESTS[-1]
    other = body | {"prompt": [body["prompt"][0] ^ 1, *body["prompt"][1:]]}
    assert all(left != right for left, right in zip(cold(body), cold(other), strict=True))


@pytest.mark.parametrize(("prefill_tp", "decode_tp"), list(itertools.product(TP_SIZES, TP_SIZES)))
def test_every_pair_of_tp_sizes(start_cluster, cold, any_model, prefill_tp, decode_tp):
    cluster = start_cluster(pair(prefill_tp, decode_tp), any_model)
    assert cluster.answer_together(REQUESTS) == [cold(body, any_model) for body in REQUESTS]
    cluster.wait_until_clean()


@pytest.mark.parametrize("tp", TP_SIZES)
def test_a_batch_on_a_mixed_group(start_cluster, cold, tp):
    bodies = [request(5 + 9 * seed, 40 - seed, seed) for seed in range(24)]
    assert start_cluster(mixed(tp=tp)).answer_together(bodies) == [cold(body) for body in bodies]


@pytest.mark.parametrize("layout", [mixed, pair])
@pytest.mark.parametrize(("chunk_tokens", "threads"), [(1, 1), (7, 2), (32, 3), (100, 5), (4096, 2)])
def test_any_chunk_size_and_thread_count(start_cluster, cold, layout, chunk_tokens, threads):
    cluster = start_cluster(layout(chunk_tokens=chunk_tokens, threads=threads))
    assert cluster.answer_together(REQUESTS) == [cold(body) for body in REQUESTS]


@pytest.mark.parametrize(
    "model_keys",
    [{"kv_dtype": "fp8"}, {"load_format": "dummy"}, {"quantization": "int8"}, {"quantization": "int4"}],
)
def test_other_types_of_kv_and_weights(start_cluster, cold, model_keys):
    body = request(70, 12, seed=1)
    answer = start_cluster(pair(4, 2), model=model_keys).answer(body)
    assert answer == start_cluster(mixed(), model=model_keys).answer(body)
    assert answer != cold(body)


def test_replicas_of_every_role_together(start_cluster, cold):
    cluster = start_cluster(pair(2, 1, replicas=2) + mixed())
    bodies = [request(200, 20, seed) for seed in range(16)]
    assert cluster.answer_together(bodies) == [cold(body) for body in bodies]


def test_a_hand_off_larger_than_all_staging_buffers(start_cluster, cold, tmp_path):
    wide = write_model(tmp_path, heads=32, kv_heads=32, layers=26)  # 52 KiB a token, and 32 MiB of buffers.
    body = request(700, 3)
    assert start_cluster(pair(chunk_tokens=1024), wide).answer(body) == cold(body, wide)
