"""SmolLM2, from the hub, on separate prefill and decode processes."""

import json

import pytest
from cluster import Cluster, pair, run_baton, write_config
from paths import FIXTURES

GOLDEN = json.loads((FIXTURES / "smollm2_golden.json").read_text())
QUESTION = "What is the capital of France?"


@pytest.fixture(scope="module")
def smollm2(tmp_path_factory):
    cluster = Cluster(write_config(tmp_path_factory.mktemp("smollm2"), GOLDEN["model"], pair(threads=2)))
    try:
        yield cluster.wait_until_started()
    finally:
        cluster.stop()


def largest_logprob_error(cluster, tie=0):
    """Over all the golden tokens. Greedy decoding may pick another only if the two are within `tie`."""
    errors = []
    cases = [(case, 0) for case in GOLDEN["cases"]]
    while cases:
        greedy = {"temperature": 0, "ignore_eos": True}
        answers = cluster.answer_together(
            [
                {
                    "prompt": case["prompt"] + case["tokens"][:first],
                    "max_tokens": len(case["tokens"]) - first,
                    **greedy,
                }
                for case, first in cases
            ]
        )
        asked, cases = cases, []
        for (case, first), answer in zip(asked, answers, strict=True):
            for position, (token, logprob, _) in enumerate(answer, first):
                theirs = dict(case["top"][position])[token]
                errors.append(abs(logprob - theirs))
                if token != case["tokens"][position]:
                    assert case["logprobs"][position] - theirs < tie
                    cases += [(case, position + 1)] if position + 1 < len(case["tokens"]) else []
                    break
    assert len(errors) == sum(len(case["tokens"]) for case in GOLDEN["cases"])
    return max(errors)


def test_logprobs_agree_with_transformers_with_f32_kv(start_cluster):
    cluster = start_cluster(pair(2, 1), GOLDEN["model"], model={"kv_dtype": "f32"})
    assert largest_logprob_error(cluster) < 2e-4


def test_logprobs_agree_with_transformers_with_bf16_kv(smollm2):
    """A CPU that multiplies in bf16 may err as much as transformers does in bf16."""
    if smollm2.console("nodes")[0]["numerics"].startswith(("cpu-avx512bf16", "cpu-amx")):
        assert largest_logprob_error(smollm2, tie=2 * GOLDEN["bf16_error"]) < GOLDEN["bf16_error"]
    else:
        assert largest_logprob_error(smollm2) < 0.05


def test_the_official_client_gets_the_same_answer_streamed_and_not(smollm2):
    asked = {"model": "test", "messages": [{"role": "user", "content": QUESTION}], "temperature": 0}
    with smollm2.openai() as client:
        assert [model.id for model in client.models.list()] == ["test"]
        whole = client.chat.completions.create(**asked)
        chunks = list(client.chat.completions.create(**asked, stream=True))
    assert "Paris" in whole.choices[0].message.content
    assert (
        "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
    )
    assert chunks[-1].choices[0].finish_reason == whole.choices[0].finish_reason == "stop"


def test_a_call_that_the_model_opens_names_a_real_tool(smollm2):
    """Left to itself, this model copies NAME from the example in its prompt."""
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tools = [{"type": "function", "function": {"name": "get_weather", "parameters": parameters}}]
    messages = [{"role": "user", "content": "Call the weather tool for Paris."}]
    with smollm2.openai() as client:
        (choice,) = client.chat.completions.create(
            model="test", messages=messages, tools=tools, temperature=0, max_tokens=60
        ).choices
    assert choice.finish_reason == "tool_calls", choice
    assert choice.message.tool_calls[0].function.name == "get_weather"
    assert isinstance(json.loads(choice.message.tool_calls[0].function.arguments)["city"], str)


def test_the_most_logprobs_start_with_the_usual_twenty(smollm2):
    asked = {"model": "test", "messages": [{"role": "user", "content": QUESTION}], "max_tokens": 1}
    with smollm2.openai() as client:
        answers = [
            client.chat.completions.create(**asked, logprobs=True, top_logprobs=top) for top in (20, 128)
        ]
    few, many = (answer.choices[0].logprobs.content[0].top_logprobs for answer in answers)
    assert (len(many), many[:20]) == (128, few)
    assert sorted(many, key=lambda entry: -entry.logprob) == many


def test_baton_chat_streams_an_answer(smollm2):
    result = run_baton("chat", "--url", smollm2.url, QUESTION)
    assert result.returncode == 0, result.stderr
    assert len(result.stdout.split()) > 0  # It samples, so the words vary.
    smollm2.wait_until_clean()
