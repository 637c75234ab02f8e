"""What OpenAI's and SGLang's clients ask of a whole cluster."""

import json
import re
from collections import Counter

import pytest
from cluster import Cluster, fetch, pair, write_config
from streams import ENDLESS, BrokenStreamError, request

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

HELLO = [{"role": "user", "content": "Hello"}]
END = 1
ORDER = {
    "type": "object",
    "properties": {"size": {"enum": ["small", "größer"]}, "iced": {"type": "boolean"}},
    "required": ["size", "iced"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, model):
    config = write_config(tmp_path_factory.mktemp("cluster"), model, pair(2, 2, chunk_tokens=64))
    cluster = Cluster(config)
    try:
        yield cluster.wait_until_started()
        cluster.wait_until_clean()
    finally:
        cluster.stop()


@pytest.fixture
def client(cluster):
    with cluster.openai() as client:
        yield client


def ids(tokens):
    return [token for token, _, _ in tokens]


def is_order(text):
    order = json.loads(text)
    return set(order) == {"size", "iced"} and order["size"] in ("small", "größer") and order["iced"] in (0, 1)


def test_a_bias_forces_or_forbids_a_token_and_leaves_its_logprob(cluster):
    ((first, logprob, _),) = cluster.answer(request(20, 1))
    assert first not in ids(cluster.answer(request(20, 30, logit_bias={first: -100})))
    assert ids(cluster.answer(request(20, 5, logit_bias={300: 100}))) == [300] * 5
    assert cluster.answer(request(20, 1, logit_bias={first: 5}))[0][1] == logprob


@pytest.mark.parametrize("penalty", ["frequency_penalty", "presence_penalty", "repetition_penalty"])
def test_a_penalty_makes_repeats_rarer(cluster, penalty):
    def most_repeats(**fields):
        return max(Counter(ids(cluster.answer(request(20, 100, **fields)))).values())

    assert most_repeats(**{penalty: 2}) < most_repeats()


def test_min_tokens_holds_off_the_end(cluster):
    body = request(20, 50, ignore_eos=False, logit_bias={END: 100})
    assert ids(cluster.answer(body)) == [END]
    assert ids(cluster.answer(body | {"min_tokens": 7})).index(END) == 7


def test_a_min_p_of_one_is_greedy(cluster):
    sampled = request(20, 20, seed=1)
    assert cluster.answer(sampled | {"min_p": 1}) == cluster.answer(sampled | {"temperature": 0})
    assert cluster.answer(sampled | {"min_p": 1}) != cluster.answer(sampled)


def test_each_of_n_answers_is_that_of_its_seed(client):
    question = {"model": "test", "prompt": "Hi", "temperature": 1}
    texts = [choice.text for choice in client.completions.create(**question, n=3, seed=5).choices]
    assert texts == [client.completions.create(**question, seed=seed).choices[0].text for seed in (5, 6, 7)]
    assert len(set(texts)) == 3


def test_a_prompts_scores_are_the_bits_that_generating_it_gave(cluster, client):
    body = request(40, 150, seed=1)
    tokens = cluster.answer(body)
    prompt = body["prompt"] + ids(tokens)
    answer = client.completions.create(model="test", prompt=prompt, echo=True, logprobs=2, max_tokens=0)
    logprobs = answer.choices[0].logprobs
    assert list(zip(prompt, logprobs.token_logprobs, logprobs.top_logprobs, strict=True))[40:] == tokens
    assert answer.usage.prompt_tokens_details.cached_tokens == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_schema_is_followed(client, seed):
    schema = {"type": "json_schema", "json_schema": {"name": "order", "schema": ORDER, "strict": True}}
    answer = client.chat.completions.create(
        model="test", messages=HELLO, response_format=schema, temperature=1, seed=seed
    )
    assert answer.choices[0].finish_reason == "stop"
    assert is_order(answer.choices[0].message.content)


def test_a_forced_tool_is_called(client):
    tools = [{"type": "function", "function": {"name": name, "parameters": ORDER}} for name in ("tea", "ale")]
    choice = {"type": "function", "function": {"name": "ale"}}
    answer = client.chat.completions.create(model="test", messages=HELLO, tools=tools, tool_choice=choice)
    (call,) = answer.choices[0].message.tool_calls
    assert call.function.name == "ale"
    assert is_order(call.function.arguments)


def test_generate_with_a_regex_and_a_cached_prompt(cluster):
    body = {"input_ids": [7] * 70, "sampling_params": {"regex": r"\d{3}-[a-f]{4}", "temperature": 0}}
    cold, warm = (json.loads(fetch(cluster.port, "POST", "/generate", body)[1]) for _ in range(2))
    assert re.fullmatch(r"\d{3}-[a-f]{4}", cold["text"])
    assert warm["output_ids"] == cold["output_ids"]
    assert warm["meta_info"]["cached_tokens_details"] == {"device": 64, "host": 0, "storage": 0}


def test_a_grammar_with_no_way_on_is_an_error_and_no_stop(cluster):
    with pytest.raises(BrokenStreamError, match="allows no further token"):
        cluster.answer(request(20, 5, ebnf='root ::= "a" loop\nloop ::= loop "b"'))


def test_loads_count_a_request_until_it_is_aborted(cluster):
    def load():
        return json.loads(fetch(cluster.port, "GET", "/v1/loads")[1])["loads"][0]

    cluster.wait_until_clean()
    stream = cluster.send(request(100, ENDLESS)).read(2)
    assert (load()["num_running_reqs"], load()["num_waiting_reqs"]) == (1, 0)
    assert 100 <= load()["num_used_tokens"] <= load()["max_total_num_tokens"]
    page = fetch(cluster.port, "GET", "/v1/loads?format=prometheus")[1]
    assert 'sglang_num_running_reqs{dp_rank="0"} 1\n' in page
    assert fetch(cluster.port, "POST", "/abort_request", {"rid": stream.id})[0] == 200
    stream.finish()
    assert (stream.finish_reason, cluster.ending(stream)["cause"]) == ("abort", "cancelled")
    cluster.wait_until_clean()
    assert (load()["num_running_reqs"], load()["num_used_tokens"]) == (0, 0)


def test_server_info_and_the_probe(cluster):
    info = json.loads(fetch(cluster.port, "GET", "/get_server_info")[1])
    assert (info["served_model_name"], info["tp_size"], info["max_queued_requests"]) == ("test", 2, 256)
    assert info["internal_states"][0]["effective_max_running_requests_per_dp"] == 256
    assert fetch(cluster.port, "GET", "/health_generate")[0] == 200


def test_the_config_sets_the_front_door_and_no_key_is_kept(start_cluster):
    keys = {"api_key": "user-sesame", "admin_api_key": "admin-sesame"}
    cluster = start_cluster(pair(), server=keys | {"max_body_size": "2 KB"})
    assert fetch(cluster.port, "GET", "/server_info")[0] == 401
    assert fetch(cluster.port, "POST", "/flush_cache", key="user-sesame")[0] == 401
    assert fetch(cluster.port, "POST", "/flush_cache", key="admin-sesame")[0] == 200
    assert fetch(cluster.port, "POST", "/tokenize", {"prompt": "a" * 3000}, "user-sesame")[0] == 413
    status, info = fetch(cluster.port, "GET", "/server_info", key="user-sesame")
    assert status == 200 and "sesame" not in info + cluster.log()
