"""Each keyword lets through what it should and nothing else, or is refused by name."""

import json
import re

import jsonschema
import pytest
from grammar_driver import RefusedError, assert_valid, following, validator_for

INTEGER = {"type": "integer"}
STRING = {"type": "string"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def array(items, **keywords):
    return {"type": "array", "items": items, **keywords}


# A schema, values that the model must be free to write, and invalid values.
CASES = {
    "format with pattern": (
        STRING | {"format": "date", "pattern": "^2030-01-01$"},
        ["2030-01-01"],
        ["8888-08-18"],
    ),
    "pattern with format": (
        STRING | {"format": "date", "pattern": "-3"},
        ["2030-01-31"],
        ["2030-02-30", "-3"],
    ),
    "lookahead": (STRING | {"pattern": "^(?!a)[ab]$"}, ["b"], ["a", ""]),
    "password": (
        STRING | {"pattern": r"^(?=.*[A-Z])(?=.*\d)(?!.*\s).+$", "minLength": 4, "maxLength": 6},
        ["ab1C", 'Z9"é\\x'],
        ["abc1", "A1b", "A1 bc", "Abcdef1"],
    ),
    "escapes under a length": (
        STRING | {"maxLength": 50},
        ['say "hi"\n\\\t\x00', "\n" * 50, "😀" * 50],
        ["\n" * 51, "é" * 51],
    ),
    "escapes count once": (STRING | {"minLength": 2}, ["\n\n"], ["\n", "😀"]),
    "a long length": (STRING | {"pattern": r"^\S", "maxLength": 10**6}, ["the " * 200], [" a"]),
    "length beside format": (
        STRING | {"format": "email", "maxLength": 8},
        ["ab@cd.ef"],
        ["abc@de.fg", "abc"],
    ),
    "a length with gaps": (
        STRING | {"pattern": "^(abc)+$", "minLength": 4, "maxLength": 8},
        ["abcabc"],
        ["abc"],
    ),
    "unanchored": (STRING | {"pattern": r"\d{2}"}, ["12", "at 12\n!"], ["1 2"]),
    "half anchored": (STRING | {"pattern": "^https://|[.]org$"}, ["https://x", "a.org"], ["xhttps://"]),
    "quotes in a pattern": (STRING | {"pattern": r'^["\\\n]+$'}, ['"\\\n'], ["n"]),
    "any character": (STRING | {"pattern": r"^[\s\S]{2}$"}, ["\u00a0é", "\n😀"], ["a"]),
    "leap years": (
        STRING | {"format": "date"},
        ["2024-02-29", "2000-02-29", "0001-12-31"],
        ["2023-02-29", "1900-02-29", "2024-04-31", "0000-01-01"],
    ),
    "integer bounds": (INTEGER | {"minimum": -12.5, "exclusiveMaximum": 300}, [-12, 0, 299], [-13, 300, 0.5]),
    "safe integers": (INTEGER | {"minimum": 1 - 2**53, "maximum": 2**53 - 1}, [2**53 - 1, -7], [2**53]),
    "fractions": (
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.25},
        [0.001, 0.249999999],
        [0, 0.25, -0.1],
    ),
    "a narrow range": ({"type": "number", "minimum": 1e-9, "maximum": 2e-9}, [], [0]),
    "a huge range": (
        {"type": "number", "minimum": 1e30, "maximum": 1.7976931348623157e308},
        [10**31],
        [10**29],
    ),
    "draft 4 bounds": (DRAFT_4 | INTEGER | {"minimum": 1, "exclusiveMinimum": True}, [2], [1]),
    "multiples": (
        INTEGER | {"multipleOf": 7, "minimum": -20, "maximum": 1000},
        [-14, 0, 994],
        [-21, 15, 1001],
    ),
    "large multiples": (INTEGER | {"multipleOf": 3_000_000}, [0, 120_000_000], [1_000_000, 300_000]),
    "cents": ({"type": "number", "multipleOf": 0.05}, [19.95, 3, -0.1], [19.99, 0.055]),
    "enum with type": (
        STRING | {"enum": ["a", 1, None, "long", '"'], "maxLength": 2},
        ["a", '"'],
        [1, "long"],
    ),
    "const with enum": ({"const": 2.0, "enum": [1, 2]}, [2], [1]),
    "enum of objects": ({"enum": [{"a": 1}, {"b": 1}], "required": ["a"]}, [{"a": 1}], [{"b": 1}]),
    "nullable": ({"type": ["string", "null"], "minLength": 1}, [None, "a"], ["", 1]),
    "no type": ({"minimum": 3, "maxLength": 1}, [3, "a", None, [1], {"a": 1}], [2, "ab"]),
    "tuple": ({"type": "array", "prefixItems": [INTEGER, STRING], "items": False}, [[1, "a"]], [[1, "a", 2]]),
    "tuple with a rest": (array(STRING, prefixItems=[INTEGER], maxItems=3), [[1], [1, "a", "b"]], [[1, 2]]),
    "draft 7 tuple": (
        DRAFT_7 | array([INTEGER, STRING], additionalItems={"type": "null"}),
        [[1, "a"], [1, "a", None]],
        [["a"], [1, "a", 1]],
    ),
    "many items": (
        array(INTEGER, minItems=130, maxItems=300),
        [[1] * 130, [1] * 300],
        [[1] * 129, [1] * 301],
    ),
    "a loose count": (array(INTEGER, maxItems=2**31), [[], [1] * 3000], [["a"]]),
    "unique items": (
        array({"enum": [1, 1.0, "a", "b"]}, uniqueItems=True),
        [[], ["b", 1, "a"]],
        [["a", "a"]],
    ),
    "many unique items": (
        array({"enum": [*range(30)]}, uniqueItems=True, minItems=2, maxItems=3),
        [[4, 29]],
        [[4, 4], [4], [1, 2, 3, 4]],
    ),
    "required but not listed": (
        {"type": "object", "required": ["a"], "additionalProperties": INTEGER},
        [{"a": 1, "b": 2}],
        [{}, {"a": "x"}],
    ),
    "property names": (
        {
            "type": "object",
            "propertyNames": {"pattern": "^[a-c]+$", "maxLength": 2},
            "additionalProperties": INTEGER,
        },
        [{}, {"ab": 1, "c": 2}],
        [{"abc": 1}, {"d": 1}],
    ),
    "names from an enum": (
        {"type": "object", "propertyNames": {"enum": ["a", "b", "c"]}, "minProperties": 2},
        [{"a": 1, "c": 2}],
        [{"a": 1}, {"a": 1, "d": 2}],
    ),
    "pattern properties": (
        {
            "type": "object",
            "properties": {"ab": {"minimum": 5}},
            "patternProperties": {"^a": INTEGER, "b$": {"maximum": 6}},
            "additionalProperties": {"type": "null"},
        },
        [{"ab": 5, "ax": 9, "z": None}],
        [{"ab": 7}, {"ab": "x"}, {"aab": 7}, {"z": 1}],
    ),
    "property counts": (
        {
            "type": "object",
            "properties": dict.fromkeys("abcd", INTEGER),
            "minProperties": 2,
            "maxProperties": 3,
        },
        [{"b": 1, "d": 1}],
        [{"a": 1}, dict.fromkeys("abcd", 1)],
    ),
    "odd keys": (
        closed(**{'"\\\n': INTEGER, "é😀": INTEGER, "": INTEGER}),
        [{'"\\\n': 1, "é😀": 2, "": 3}],
        [{}],
    ),
    "ref with siblings": (
        {"$ref": "#/$defs/a~1b%20c", "maximum": 3, "$defs": {"a/b c": INTEGER | {"minimum": 2}}},
        [2, 3],
        [1, 4],
    ),
    "all of": (
        {
            "allOf": [
                {"properties": {"a": INTEGER}, "required": ["a"]},
                {"properties": {"a": {"minimum": 1}, "b": STRING}},
            ]
        }
        | {"type": "object"},
        [{"a": 1, "b": "x"}],
        [{"a": 0}, {"b": "x"}],
    ),
    "any of with siblings": (
        {
            "type": "object",
            "properties": {"a": INTEGER, "b": INTEGER},
            "anyOf": [{"required": ["a"]}, {"required": ["b"]}],
        },
        [{"a": 1}, {"a": 1, "b": 2}],
        [{}],
    ),
    "one of two keys": (
        {
            "type": "object",
            "properties": {"a": INTEGER, "b": INTEGER},
            "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
        },
        [{"a": 1}, {"b": 2}],
        [{}, {"a": 1, "b": 2}],
    ),
    "discriminated": (
        {"oneOf": [closed(kind={"const": "a"}, size=INTEGER), closed(kind={"const": "b"}, size=STRING)]},
        [{"kind": "a", "size": 1}, {"kind": "b", "size": "x"}],
        [{"kind": "a", "size": "x"}],
    ),
    "overlapping numbers": ({"oneOf": [INTEGER, {"type": "number", "minimum": 2}]}, [1, 2.5], [2, 3.0]),
    "overlapping arrays": ({"oneOf": [array(INTEGER), array(STRING)]}, [[1], ["a"]], [[]]),
    "not": (STRING | {"not": {"enum": ["a", ""]}}, ["ab"], ["a", ""]),
    "never": ({"anyOf": [{"not": {}}, INTEGER]}, [1], ["a", {}, [], None]),
    "an option with no end": ({"anyOf": [INTEGER, closed(next={"$ref": "#/anyOf/1"})]}, [1], [{}]),
    "keys that look like keywords": (closed(**{"if": {"const": {"not": 1}}}), [{"if": {"not": 1}}], [{}]),
}


def spellings(value):
    return [json.dumps(value, separators=(",", ":"), ensure_ascii=False), json.dumps(value)]


@pytest.mark.parametrize("name", CASES)
def test_a_keyword_is_enforced(grammars, name):
    schema, valid, invalid = CASES[name]
    assert [value for value in valid + invalid if validator_for(schema).is_valid(value)] == valid
    wanted = [spellings(value)[0] for value in valid]
    unwanted = [text for value in invalid for text in spellings(value)]
    assert grammars.allowed(following(schema), wanted + unwanted) == wanted
    assert_valid(schema, grammars.walks(following(schema), 10))


def test_a_character_may_be_escaped_in_any_way_and_counts_once(grammars):
    whole = [r'"\u00E9\ud83d\ude00"', r'"\/\b"', r'"\u001f\u007f"']
    broken = [r'"\ud83da"', r'"\ude00a"', r'"\ud83d\u00e9"', r'"\xa"', '"\ta"', r'"\u00e"']
    assert grammars.allowed(following(STRING | {"minLength": 2, "maxLength": 2}), whole + broken) == whole


def test_a_listed_key_cannot_come_again_as_an_additional_one(grammars):
    schema = {"type": "object", "properties": {"é": INTEGER}, "additionalProperties": STRING}
    texts = ['{"é":1,"b":"x"}', '{"é":1,"é":"x"}', r'{"é":1,"\u00e9":"x"}', '{"é":"x"}']
    assert grammars.allowed(following(schema), texts) == texts[:1]


def test_a_schema_with_properties_and_no_type_gets_an_object(grammars):
    texts = ['{"a":1}', "null", '"a"', "[]"]
    assert grammars.allowed(following({"properties": {"a": INTEGER}}), texts) == texts[:1]


def test_an_object_may_have_many_optional_keys(grammars):
    schema = {"type": "object", "properties": {f"key{index}": STRING for index in range(1000)}}
    text = spellings({f"key{index}": "a" for index in range(7, 1000, 199)})[1]
    assert grammars.allowed(following(schema), [text]) == [text]


def test_a_fraction_cannot_round_onto_an_exclusive_bound(grammars):
    texts = ["0.999999999999999", "0.99999999999999999999", "1e0"]
    assert grammars.allowed(following({"type": "number", "exclusiveMaximum": 1}), texts) == texts[:1]


FORMAT_EXAMPLES = {
    "date": "2031-07-04",
    "time": "23:59:59.25+05:30",
    "date-time": "2024-02-29T00:00:00Z",
    "duration": "P1Y2M3DT4H5M6S",
    "email": "first.last+tag@mail.example.org",
    "idn-email": "a@b.org",
    "hostname": "node-1.example.org",
    "idn-hostname": "example.org",
    "ipv4": "192.168.0.255",
    "ipv6": "2001:db8::8a2e:370:7334",
    "uri": "https://user@example.org:8080/a/b%20c?d=e&f#g",
    "uri-reference": "../a?b",
    "iri": "https://example.org/é",
    "iri-reference": "/é",
    "uri-template": "/users/{id}{?page,size}",
    "uuid": "123e4567-e89b-12d3-a456-426614174000",
    "json-pointer": "/a~1b/0",
    "relative-json-pointer": "1/a",
    "regex": r"^(?:[a-z_]+|\d{2,10})\.txt$",
}


@pytest.mark.parametrize("name", FORMAT_EXAMPLES)
def test_a_format_is_enforced(grammars, name):
    assert name in jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers
    schema = STRING | {"format": name}
    assert grammars.allowed(following(schema), spellings(FORMAT_EXAMPLES[name])[:1])
    texts = grammars.walks(following(schema), 25, hints=["//", "[", "::", "T", "{", "(", ")", "%", "~"])
    assert len(texts) > 10
    assert_valid(schema, texts)


UNENFORCEABLE = [
    ("uniqueItems", array(INTEGER, uniqueItems=True)),
    ("contains", {"type": "array", "contains": INTEGER}),
    ("if", {"if": STRING, "then": {"minLength": 1}}),
    ("dependentRequired", {"type": "object", "dependentRequired": {"a": ["b"]}}),
    ("minProperties", {"type": "object", "minProperties": 2}),
    ("$ref", {"$ref": "other.json"}),
    ("pattern", STRING | {"pattern": r"^(a|b)\1$"}),
    ("pattern", STRING | {"pattern": "(?<=ab)c"}),
    ("format", STRING | {"format": "jwt"}),
    ("format", STRING | {"format": "zoneinfo"}),
    ("multipleOf", INTEGER | {"multipleOf": 1234567}),
    ("minLength", STRING | {"minLength": 10**6}),
    ("oneOf", {"oneOf": [closed(a=INTEGER), closed(a={"type": "number"})]}),
    ("unevaluatedProperties", {"allOf": [{"type": "object"}], "unevaluatedProperties": False}),
]


@pytest.mark.parametrize(("keyword", "inner"), UNENFORCEABLE)
def test_what_cannot_be_enforced_is_refused_by_name_or_if_not_strict_passed_over(grammars, keyword, inner):
    schema = closed(id=INTEGER | {"minimum": 5}, odd=inner)
    with pytest.raises(RefusedError, match=f"'{re.escape(keyword)}'.*#/properties/odd") as refusal:
        grammars.walks(following(schema), 0)
    assert refusal.value.field == "schema"
    texts = grammars.walks(following(schema, strict=False, checked=True), 10)
    assert texts
    assert_valid(closed(id=INTEGER | {"minimum": 5}, odd={}), texts)


@pytest.mark.parametrize(
    "inner",
    [{"type": "dict"}, {"$ref": "#/$defs/missing"}, {"pattern": "(a"}, {"minLength": -1}, {"items": 5}],
    ids=str,
)
def test_an_invalid_keyword_is_refused_except_in_a_tool_that_is_not_strict(grammars, inner):
    schema = closed(odd=inner)
    for options in ({}, {"strict": False, "checked": True}):
        with pytest.raises(RefusedError, match=f"'{re.escape(next(iter(inner)))}' is invalid"):
            grammars.walks(following(schema, **options), 0)
    assert grammars.allowed(following(schema, strict=False), ['{"odd":1}', "{}"]) == ['{"odd":1}']


@pytest.mark.parametrize(
    "inner",
    [
        INTEGER | {"minimum": 0.2, "maximum": 0.8},
        STRING | {"format": "date", "maxLength": 9},
        STRING | {"enum": [1]},
        {"$ref": "#"},
        {"oneOf": [STRING, STRING]},
    ],
    ids=str,
)
def test_a_property_with_no_value_is_refused_or_if_not_strict_takes_any(grammars, inner):
    with pytest.raises(RefusedError, match=r"no value"):
        grammars.walks(following(closed(odd=inner)), 0)
    loose = following(closed(odd=inner, id=INTEGER), strict=False)
    texts = ['{"odd":"a","id":1}', '{"odd":"a","id":"a"}', '{"id":1}', "{}", "1"]
    assert grammars.allowed(loose, texts) == texts[:1]


def test_only_the_innermost_property_with_no_value_is_relaxed(grammars):
    loose = following(closed(box=closed(odd=False, id=INTEGER)), strict=False)
    texts = ['{"box":{"odd":[],"id":1}}', '{"box":{"odd":[],"id":"a"}}', '{"box":1}']
    assert grammars.allowed(loose, texts) == texts[:1]


@pytest.mark.parametrize(
    "schema", [closed(id=INTEGER) | {"maxProperties": 0}, closed(odd={"$ref": "#/properties/odd"})], ids=str
)
def test_a_schema_with_no_value_is_refused_or_if_not_strict_gives_some_object(grammars, schema):
    with pytest.raises(RefusedError, match=r"no value"):
        grammars.walks(following(schema), 0)
    assert grammars.allowed(following(schema, strict=False), ['{"odd":"a"}', "1"]) == ['{"odd":"a"}']


XML_STYLES = {
    "qwen_xml": lambda key, text, is_string: f"<parameter={key}>\n{text}\n</parameter>\n",
    "glm_xml": lambda key, text, is_string: f"<arg_key>{key}</arg_key>\n<arg_value>{text}</arg_value>\n",
    "deepseek_xml": lambda key, text, is_string: (
        f'\n<｜DSML｜parameter name="{key}" string="{json.dumps(is_string)}">{text}</｜DSML｜parameter>'
    ),
}


@pytest.mark.parametrize("style", XML_STYLES)
def test_arguments_in_xml_are_held_to_the_same_keywords(grammars, style):
    schema = closed(note=STRING | {"pattern": "^(?!x)", "maxLength": 40}, size=INTEGER | {"multipleOf": 5})
    element = XML_STYLES[style]

    def call(note, size):
        return element("note", note, True) + element("size", size, False)

    wanted = [call('a "b"\n<c>', 10), call("", 0)]
    closer = re.findall("</[^>]*>", wanted[0])[-1]
    unwanted = [
        call("x", 10),
        call("a", 11),
        call("a" * 41, 10),
        call(closer, 10),
        element("note", "a", True),
    ]
    assert grammars.allowed(following(schema, style=style), wanted + unwanted) == wanted

    loose = following(closed(note=False, size=INTEGER | {"multipleOf": 5}), style=style, strict=False)
    assert grammars.allowed(loose, [call("x", 10), call("x", 11)]) == [call("x", 10)]


@pytest.mark.parametrize(
    ("schema", "allowed"),
    [
        (closed(size={"anyOf": [STRING, INTEGER | {"minimum": 5}]}), ["3 cm", "7"]),
        ({"anyOf": [closed(size=STRING), closed(size=INTEGER, unit=STRING)]}, ["3 cm"]),
        (closed(size={"type": ["string", "null"]}), ["3 cm", "7", "3"]),
    ],
)
def test_a_bare_string_never_reads_as_an_invalid_number(grammars, schema, allowed):
    texts = {XML_STYLES["qwen_xml"]("size", text, True): text for text in ("3 cm", "7", "3")}
    assert [
        texts[call] for call in grammars.allowed(following(schema, style="qwen_xml"), [*texts])
    ] == allowed
