"""A whole cluster, with a model of random weights, answers OpenAI's SDK under a strict schema."""

import datetime
import json
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import pytest
from cluster import mixed, pair
from pydantic import BaseModel, Field, WithJsonSchema
from test_pydantic_models import DECIMAL

HELLO = [{"role": "user", "content": "Hello"}]
TEMPLATES = Path(__file__).parent.parent / "templates"


class Order(BaseModel):
    day: Annotated[
        datetime.date, WithJsonSchema({"type": "string", "format": "date", "pattern": "^2030-01-01$"})
    ]
    letter: Annotated[str, WithJsonSchema({"type": "string", "pattern": "^(?!a)[ab]$"})]
    total: Annotated[Decimal, WithJsonSchema({"type": "string", "pattern": DECIMAL, "maxLength": 8})]
    note: Annotated[str, Field(pattern='^["\n]+$', min_length=3, max_length=5)]


def test_the_sdk_parses_each_answer(start_cluster):
    with start_cluster(pair(1, 2)).openai() as client:
        answer = client.chat.completions.parse(
            model="test", messages=HELLO, response_format=Order, temperature=1, seed=0, n=4, stop=["\\", "b"]
        )
    orders = [choice.message.parsed for choice in answer.choices]
    assert [(order.day, order.letter) for order in orders] == [(datetime.date(2030, 1, 1), "b")] * 4


@pytest.mark.parametrize("template", ["harmony", "gemma"])
def test_forced_calls_and_formats_in_a_familys_own_dialect(start_cluster, template):
    schema = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
    response_format = {"type": "json_schema", "json_schema": {"name": "place", "schema": schema}}
    cluster = start_cluster(mixed(), model={"chat_template": str(TEMPLATES / f"{template}.jinja")})
    with cluster.openai() as client:
        options = {
            "model": "test",
            "messages": HELLO,
            "temperature": 1,
            "seed": 0,
            "n": 12,
            "max_tokens": 150,
        }
        called = client.chat.completions.create(
            tools=tools, tool_choice="required", parallel_tool_calls=False, **options
        )
        formatted = client.chat.completions.create(response_format=response_format, **options)
    # Once random weights begin to reason, they never stop.
    calls = [choice.message.tool_calls for choice in called.choices if choice.finish_reason != "length"]
    texts = [choice.message.content for choice in formatted.choices if choice.finish_reason != "length"]
    assert calls and texts
    for text in texts + [call.function.arguments for (call,) in calls]:
        assert json.loads(text) == {"city": "Oslo"}
