"""Pydantic reads whatever a random model writes under its schemas, also as OpenAI's SDK sends them."""

import datetime
import enum
import fractions
import ipaddress
import uuid
from decimal import Decimal
from typing import Annotated, Literal

import openai
import pydantic
import pytest
from grammar_driver import assert_valid, following
from pydantic import BaseModel, Field, WithJsonSchema

# Pydantic 2.12 gives every Decimal a pattern that starts like this. Later versions give none unless asked.
DECIMAL = r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Invoice(BaseModel):
    total: Annotated[Decimal, WithJsonSchema({"type": "string", "pattern": DECIMAL})]
    number: Annotated[str, Field(pattern=r"^INV-\d+$", min_length=6, max_length=8)]
    note: Annotated[str, Field(max_length=12)] | None
    quantity: Annotated[int, Field(gt=0, le=500, multiple_of=25)]
    discount: Annotated[float, Field(ge=0, lt=1)]


class Event(BaseModel):
    id: uuid.UUID
    key: pydantic.UUID4
    day: datetime.date
    start: datetime.datetime
    alarm: datetime.time
    length: datetime.timedelta
    host: ipaddress.IPv4Address | ipaddress.IPv6Address


class Route(BaseModel):
    network: pydantic.IPvAnyNetwork
    interface: pydantic.IPvAnyInterface
    key: pydantic.Base64Bytes
    share: fractions.Fraction


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    colour: Colour = Field(Colour.RED, description="A $ref with siblings")


class Dog(BaseModel):
    kind: Literal["dog", "puppy"] = "dog"
    tricks: Annotated[list[Colour], Field(min_length=1, max_length=2)] = [Colour.RED]


class Home(BaseModel):
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    place: tuple[int, bool]
    paints: set[Colour]
    neighbour: "Home | None"


class Stock(BaseModel):
    by_colour: dict[Colour, pydantic.PositiveInt]
    by_code: Annotated[dict[Annotated[str, Field(max_length=3)], bool], Field(min_length=1)]


def sdk_schema(model):
    return openai.pydantic_function_tool(model)["function"]["parameters"]


@pytest.mark.parametrize(
    "schema_of", [lambda model: model.model_json_schema(), sdk_schema], ids=["plain", "sdk"]
)
@pytest.mark.parametrize("model", [Invoice, Event, Route, Home, Stock])
def test_pydantic_reads_every_answer(grammars, model, schema_of):
    schema = schema_of(model)
    texts = grammars.walks(following(schema), 15)
    assert len(texts) > 5
    assert_valid(schema, texts)
    for text in texts:
        model.model_validate_json(text)


class WithDecimalPatterns(pydantic.json_schema.GenerateJsonSchema):
    def get_decimal_pattern(self, schema):
        return self.build_decimal_pattern(schema)


@pytest.mark.parametrize(
    "pattern",
    [None, r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,3}|(?=[\d.]{1,6}0*$)\d{0,3}\.\d{0,2}0*$)"],
    ids=["today", "2.12"],
)
def test_a_decimal_keeps_to_its_digits(grammars, pattern):
    adapter = pydantic.TypeAdapter(Annotated[Decimal, Field(max_digits=5, decimal_places=2)])
    schema = adapter.json_schema(mode="serialization", schema_generator=WithDecimalPatterns)
    schema["pattern"] = pattern or schema["pattern"]
    texts = ['"123.45"', '"-7"', '""', '"."', '"1234"', '"1.234"', '"12abc"']
    assert grammars.allowed(following(schema), texts) == texts[:2]
    for text in grammars.walks(following(schema | {"maxLength": 8}), 50):
        adapter.validate_json(text)
