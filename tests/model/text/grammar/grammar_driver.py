"""Asks the grammar_driver program what a grammar allows, and judges it with a real validator."""

import json
import subprocess
from decimal import Decimal
from fractions import Fraction

import jsonschema
from paths import BUILD, FIXTURES

# What ends a value, and what a careless grammar gets wrong.
HINTS = [
    '"',
    '"',
    '"',
    "]",
    "}",
    ",",
    "@",
    ".",
    ":",
    "-",
    "0",
    "9",
    "\\",
    '\\"',
    "\\n",
    "\\u00",
    "\\ud83d\\ude00",
]
HINTS += ["\n", "é", "٣", "\u00a0", "\u2028", "😀", "a", "b", '"a"', '"b"', "-02-29", "99999999999999999999"]


class RefusedError(Exception):
    def __init__(self, message, field):
        super().__init__(message)
        self.field = field


class GrammarDriver:
    def __init__(self, tokenizer_folder=FIXTURES / "llama"):
        self._process = subprocess.Popen(
            [BUILD / "tests/model/text/grammar/grammar_driver", tokenizer_folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def close(self):
        self._process.communicate()
        assert self._process.returncode == 0

    def _play(self, format, texts=(), walks=0, seed=0, hints=(), repairs=False):
        tag = json.dumps({"type": "structural_tag", "format": format})
        request = {"tag": tag, "texts": list(texts), "walks": walks, "seed": seed, "hints": [*HINTS, *hints]}
        self._process.stdin.write(json.dumps(request | {"repairs": repairs}).encode() + b"\n")
        self._process.stdin.flush()
        reply = json.loads(self._process.stdout.readline())
        assert "failure" not in reply, f"{reply['failure']}, with {tag}"
        if "refusal" in reply:
            raise RefusedError(reply["refusal"], reply["field"])
        return reply

    def allowed(self, format, texts):
        """Those of the texts that the masks let through, token by token."""
        return [text for text, ok in zip(texts, self._play(format, texts)["allowed"], strict=True) if ok]

    def walks(self, format, count, seed=0, hints=(), repairs=False):
        """The random answers that finished."""
        return self._play(format, walks=count, seed=seed, hints=hints, repairs=repairs)["walks"]


def following(schema, **options):
    return {
        "type": "json_schema",
        "json_schema": schema,
        "max_whitespace_cnt": 1,
        "field": "schema",
    } | options


def regex(pattern):
    return {"type": "regex", "pattern": pattern}


def exact_multiple_of(validator, step, value, schema):
    """jsonschema divides floats, and so finds that 0.07 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(Decimal(repr(value))) % Fraction(Decimal(repr(step))):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")


def validator_for(schema):
    draft = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    exact = jsonschema.validators.extend(draft, {"multipleOf": exact_multiple_of})
    return exact(schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER)


def assert_valid(schema, texts):
    validator = validator_for(schema)
    for text in texts:
        errors = [error.message for error in validator.iter_errors(json.loads(text))]
        assert not errors, f"{text} under {json.dumps(schema)}"
