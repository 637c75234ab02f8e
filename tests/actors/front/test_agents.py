"""SDKs and agent frameworks go through a streamed tool loop, with their defaults but for the URL."""

import asyncio

import agents
import anthropic
import openai
import pydantic_ai
import pytest
from scripted import MODEL
from test_http_messages import ROOMY
from test_http_responses import CALL, TOOL

QUESTION = "Is it warm in Oslo?"
ANSWER = "It is 4 °C."


def weather(city: str) -> str:
    """Gives the weather in a city."""
    return f"{city} has 4 degrees"


@pytest.fixture(autouse=True)
def server(start_server, monkeypatch, tmp_path):
    """Its model calls the tool, and then answers. In the end it must have seen the whole loop."""
    template = (
        "{{ tools | tojson }}{% for m in messages %}<{{ m.role }}>{{ m.reasoning_content }}{{ m.content }}"
    )
    template += "{% for call in m.tool_calls %}{{ call.function | tojson }}{% endfor %}{% endfor %}"
    (tmp_path / "template.jinja").write_text(template)
    server = start_server(api_key="secret", chat_template=str(tmp_path / "template.jinja"), **ROOMY)
    server.reply_with(f"<think>Ask.</think>{CALL}", ANSWER)
    for maker, url in (("OPENAI", server.url + "/v1"), ("ANTHROPIC", server.url)):
        monkeypatch.setenv(f"{maker}_BASE_URL", url)
        monkeypatch.setenv(f"{maker}_API_KEY", "secret")
    # It would send each run to OpenAI.
    agents.set_tracing_disabled(True)
    yield server
    assert len(server.submitted()) == 2
    call = '{"name": "weather", "arguments": {"city": "Oslo"}}'
    assert server.prompt().endswith(f"<user>{QUESTION}<assistant>Ask.{call}<tool>Oslo has 4 degrees")


def test_openai():
    with openai.OpenAI() as client:
        with client.responses.stream(model=MODEL, input=QUESTION, tools=[TOOL | {"strict": True}]) as events:
            first = events.get_final_response()
        call = first.output[-1]
        result = {
            "type": "function_call_output",
            "call_id": call.call_id,
            "output": weather(**call.parsed_arguments),
        }
        with client.responses.stream(
            model=MODEL, input=[result], tools=[TOOL], previous_response_id=first.id
        ) as events:
            assert (
                "".join(each.delta for each in events if each.type == "response.output_text.delta") == ANSWER
            )


def test_anthropic():
    with anthropic.Anthropic() as client:
        messages = [{"role": "user", "content": QUESTION}]
        tools = [anthropic.beta_tool(weather)]
        runner = client.beta.messages.tool_runner(
            model=MODEL, max_tokens=1024, messages=messages, tools=tools, stream=True
        )
        assert ["".join(turn.text_stream) for turn in runner] == ["", ANSWER]


def test_openai_agents():
    async def run():
        agent = agents.Agent(name="Forecaster", tools=[agents.function_tool(weather)])
        result = agents.Runner.run_streamed(agent, QUESTION)
        events = [each.data async for each in result.stream_events() if each.type == "raw_response_event"]
        return "".join(
            each.delta for each in events if each.type == "response.output_text.delta"
        ), result.final_output

    assert asyncio.run(run()) == (ANSWER, ANSWER)


@pytest.mark.parametrize("maker", ["openai", "anthropic"])
def test_pydantic_ai(server, maker):
    async def run():
        async with pydantic_ai.Agent(f"{maker}:{MODEL}", tools=[weather]).run_stream(QUESTION) as result:
            return "".join([delta async for delta in result.stream_text(delta=True)])

    assert asyncio.run(run()) == ANSWER
    assert server.submitted()[0]["name"].startswith("resp_" if maker == "openai" else "msg_")
