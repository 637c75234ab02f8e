"""Seeded random schemas and regexes. `jsonschema` and `re` judge what a random model writes under them.

BATON_SCHEMA_SEEDS=100 makes a longer run.
"""

import itertools
import json
import os
import random
import re

import pytest
from grammar_driver import RefusedError, assert_valid, following, regex

SEEDS = range(int(os.environ.get("BATON_SCHEMA_SEEDS", "3")))
TOO_LARGE = "its DFA has more than"
KEYS = ["a", "b", "ab", "é", 'q"']
VALUES = [
    None,
    True,
    False,
    0,
    1,
    2.0,
    -3,
    0.5,
    "",
    "a",
    "ab",
    "2024-02-29",
    "\n",
    [],
    [1],
    [1, 1],
    {},
    {"a": 1},
]
NUMBERS = [-100, -7.5, -1, -0.001, 0, 0.1, 0.25, 1, 2, 9, 10, 99.99, 1000, 2**53 - 1]
FORMATS = [
    "date",
    "time",
    "date-time",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "uri",
    "uuid",
    "other",
]
ATOMS = [
    "a",
    "b",
    "1",
    " ",
    ".",
    "[ab]",
    "[^a]",
    r"\d",
    r"\D",
    r"\w",
    r"\W",
    r"\s",
    r"\S",
    r"[^\d\s]",
    r"[\w-]",
]
ODD_ATOMS = ['"', r"\\", r"\n", "é", "[à-ÿ]", "😀", r"\x01", "(?i:k)", "(?i:[^a])", "(?s:.)"]


def some_pattern(rng, atoms, depth=2):
    def part():
        kind = rng.random()
        if kind < 0.1:
            return rng.choice(["^", "$", r"\b", r"\B", "(?<=a)", r"(?<!\d)"])
        if kind < 0.25 and depth > 0:
            return f"(?{rng.choice('=!')}{some_pattern(rng, atoms, depth - 1)})"
        atom = f"(?:{some_pattern(rng, atoms, depth - 1)})" if kind < 0.4 and depth > 0 else rng.choice(atoms)
        return atom + rng.choice(
            ["", "", "", "?", "*", "+", "{2}", "{1,3}", "*?"] if "(" not in atom else ["", "?", "{2}"]
        )

    options = ["".join(part() for _ in range(rng.randint(1, 3))) for _ in range(rng.choice([1, 1, 2]))]
    return "|".join(options)


class SchemaMaker:
    def __init__(self, rng):
        self.rng = rng

    def some_of(self, **makers):
        return {keyword: make() for keyword, make in makers.items() if self.rng.random() < 0.35}

    def pattern(self):
        return self.rng.choice(["^({})$", "^({})", "{}"]).format(some_pattern(self.rng, ATOMS + ODD_ATOMS, 1))

    def string(self, depth):
        rng = self.rng
        if rng.random() < 0.25:
            more = self.some_of(
                pattern=lambda: rng.choice(["1", "^[^2]*$"]), maxLength=lambda: rng.randint(10, 40)
            )
            return {"format": rng.choice(FORMATS)} | more
        return self.some_of(
            pattern=self.pattern, minLength=lambda: rng.randint(0, 4), maxLength=lambda: rng.randint(1, 9)
        )

    def number(self, depth):
        low, high = sorted(self.rng.sample(NUMBERS, 2))
        return self.some_of(
            minimum=lambda: low,
            exclusiveMinimum=lambda: low,
            maximum=lambda: high,
            exclusiveMaximum=lambda: high,
            multipleOf=lambda: self.rng.choice([1, 2, 3, 10, 250, 0.5, 0.01, 1.5]),
        )

    def array(self, depth):
        return self.some_of(
            items=lambda: self.schema(depth),
            prefixItems=lambda: self.schemas(depth),
            minItems=lambda: self.rng.randint(0, 2),
            maxItems=lambda: self.rng.randint(0, 5),
        ) | ({"uniqueItems": True, "items": {"enum": self.values()}} if self.rng.random() < 0.1 else {})

    def object(self, depth):
        rng = self.rng
        listed = {"properties": {key: self.schema(depth) for key in rng.sample(KEYS, rng.randint(1, 3))}}
        return (listed if rng.random() < 0.8 else {}) | self.some_of(
            required=lambda: rng.sample(KEYS, rng.randint(1, 2)),
            additionalProperties=lambda: rng.choice([False, True, self.schema(depth)]),
            patternProperties=lambda: {key: self.schema(depth) for key in rng.sample(["^a", "b$", r"\d"], 2)},
            propertyNames=lambda: rng.choice([{"maxLength": 2}, {"enum": KEYS[:4]}, {"pattern": "^[abé]+$"}]),
            minProperties=lambda: rng.choice([0, 1, 1, 2]),
            maxProperties=lambda: rng.randint(1, 4),
        )

    def values(self):
        return self.rng.sample(VALUES, self.rng.randint(2, 12))

    def schemas(self, depth):
        return [self.schema(depth) for _ in range(self.rng.randint(1, 3))]

    def schema(self, depth):
        rng = self.rng
        makers = {"string": self.string, "integer": self.number, "number": self.number}
        makers |= {"array": self.array, "object": self.object} if depth > 0 else {}
        types = rng.sample([*makers], rng.choice([1, 1, 1, 2]))
        schema = {"type": types + rng.choice([[], [], ["null"], ["boolean"]])} if rng.random() < 0.8 else {}
        for name in types:
            schema |= makers[name](depth - 1)
        if rng.random() < 0.12:
            schema["enum"] = self.values()
        if depth > 0 and rng.random() < 0.4:
            keyword = rng.choice(["anyOf", "oneOf", "oneOf", "allOf", "not", "$ref"])
            other = self.schemas(depth - 1)
            other = {"not": other[0], "$ref": "#/$defs/tree"}.get(keyword, other)
            schema = (schema if rng.random() < 0.5 else {}) | {keyword: other}
        return schema

    def document(self):
        tree = {
            "anyOf": [self.schema(0), {"type": "array", "items": {"$ref": "#/$defs/tree"}, "maxItems": 2}]
        }
        return self.schema(2) | {"$defs": {"tree": tree}}


@pytest.mark.parametrize("seed", SEEDS)
def test_every_finished_answer_validates(grammars, seed):
    maker = SchemaMaker(random.Random(seed))
    judged = 0
    for _ in range(40):
        schema = maker.document()
        try:
            texts = grammars.walks(following(schema), 8, seed)
        except RefusedError as refusal:
            assert re.search("cannot be enforced|no value can be written", str(refusal)), json.dumps(schema)
            grammars.walks(following(schema, strict=False), 1, seed)
            continue
        assert_valid(schema, texts)
        judged += len(texts)
    assert judged > 150


@pytest.mark.parametrize("seed", SEEDS)
def test_a_regex_allows_just_the_ascii_texts_that_python_matches(grammars, seed):
    rng = random.Random(seed)
    texts = ["".join(letters) for length in range(4) for letters in itertools.product("ab1 ", repeat=length)]
    for _ in range(25):
        pattern = some_pattern(rng, ATOMS)
        expected = [text for text in texts if re.fullmatch(pattern, text)]
        try:
            assert grammars.allowed(regex(pattern), texts) == expected, pattern
        except RefusedError as refusal:
            assert TOO_LARGE in str(refusal) or ("no text matches" in str(refusal) and not expected), pattern


@pytest.mark.parametrize("seed", SEEDS)
def test_what_a_regex_allows_matches_with_unicode_classes_and_without(grammars, seed):
    rng = random.Random(seed)
    judged = 0
    for _ in range(25):
        pattern = some_pattern(rng, ATOMS + ODD_ATOMS)
        try:
            texts = grammars.walks(regex(pattern), 10, seed, hints=["K", "\u212a", "\x1c", "\x85", "\r"])
        except RefusedError as refusal:
            assert TOO_LARGE in str(refusal) or "no text matches" in str(refusal), pattern
            continue
        for text in texts:
            assert re.fullmatch(pattern, text) and re.fullmatch(pattern, text, re.ASCII), (pattern, text)
        judged += len(texts)
    assert judged > 80


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [
        (r"\p{Lu}\P{L}\p{Script=Greek}", "É1λ", "é1λ"),
        (r"\ud83d\ude00\u{1F600}\x41", "😀😀A", "😀A"),
        (r"(?i)(?<year>y)(?P<day>[a-d])", "YD", "YE"),
        (r"[^]]+[^]", "a]", "]]"),
        (r"\Aa{,2}{x}\Z", "aa{x}", "aaa{x}"),
        (r"((?!ab).)*", "aacb", "aab"),
        (r"[a-z ]{2,5000}", "the " * 100, "a"),
        (r"(?=a).{1,40}\. .{1,40}", "a. b. c", "a. " + "b" * 41),
        (r"^(Yes|No): .{0,2000}\n[^x]{0,2000}x.{9}$", "No: a\nbx123456789", "No: a\nbx12345678"),
    ],
)
def test_the_syntax_of_each_engine_is_read(grammars, pattern, matching, other):
    assert grammars.allowed(regex(pattern), [matching, other]) == [matching]
