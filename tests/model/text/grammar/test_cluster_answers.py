"""A whole cluster, with a model of random weights, answers OpenAI's SDK under a strict schema."""

import datetime
from decimal import Decimal
from typing import Annotated

from cluster import pair
from pydantic import BaseModel, Field, WithJsonSchema
from test_pydantic_models import DECIMAL

HELLO = [{"role": "user", "content": "Hello"}]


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
