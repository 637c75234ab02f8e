"""Holds chat templates to jinja2, as transformers runs it."""

import json
from datetime import date
from pathlib import Path
from random import Random

import jinja2
import pytest
from jinja_reference import compile_template, random_conversation
from text_driver import RefusedError

HERE = Path(__file__).parent
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
JINJA_ERRORS = (jinja2.TemplateError, TypeError, ValueError, ZeroDivisionError)

# Each line of the file is a template over these variables.
SNIPPETS = (HERE / "snippets.txt").read_text(encoding="utf-8").splitlines()
VARIABLES = {
    "text": " héllo  wörld 😀 ",
    "numbers": [3, 1, 4, 1, 5],
    "user": {"name": "Zoë", "tags": ["x", "y"], "age": None},
    "rows": [{"n": 2, "k": "a"}, {"n": 1}, {"n": 2, "k": ""}],
}

FAILING_SNIPPETS = [
    "{{ missing.name }}",
    "{{ missing[0] }}",
    "{{ 'a' + missing }}",
    "{{ 'a' + none }}",
    "{{ 'a' + numbers }}",
    "{{ 1 < 'a' }}",
    "{{ 1 // 0 }}",
    "{{ 1 in text }}",
    "{{ 'a' in none }}",
    "{{ none | length }}",
    "{{ missing | tojson }}",
    "{{ numbers[::0] }}",
    "{{ numbers.strip() }}",
    "{{ text.split('') }}",
    "{{ ','.join(numbers) }}",
    "{% for n in none %}{% endfor %}",
    "{% set a, b = numbers %}",
    "{% set user.name = 1 %}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(b=2) }}",
]


@pytest.fixture
def load(text_driver, tmp_path):
    """Loads a template into the driver, and returns jinja2's."""
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(TOKENS))

    def load_both(source):
        (tmp_path / "chat_template.jinja").write_bytes(source.encode())
        assert text_driver.call("load_template", folder=str(tmp_path))
        return compile_template(source)

    return load_both


def for_template(variables):
    """A message with calls has text, if only an empty one."""
    messages = [{**message, "content": message["content"] or ""} for message in variables["messages"]]
    return {**variables, "messages": messages}


def assert_conversations_agree(driver, reference, with_tools):
    random = Random(1)
    rendered = 0
    for _ in range(400):
        variables = random_conversation(random, with_tools)
        try:
            expected = reference.render(**TOKENS, **for_template(variables))
        except JINJA_ERRORS:
            with pytest.raises(RefusedError):
                driver.call("render", variables=variables)
        else:
            assert driver.call("render", variables=variables) == expected
            rendered += 1
    assert rendered > 200


def test_smollm2(text_driver, smollm2_text_folder):
    config = json.loads((smollm2_text_folder / "tokenizer_config.json").read_bytes())
    assert text_driver.call("load_template", folder=str(smollm2_text_folder))
    assert_conversations_agree(text_driver, compile_template(config["chat_template"]), with_tools=False)


@pytest.mark.parametrize("name", ["turns", "tools", "reasoning"])
def test_random_conversations(text_driver, load, name):
    source = (HERE / "templates" / f"{name}.jinja").read_text(encoding="utf-8")
    assert_conversations_agree(text_driver, load(source), with_tools=name != "turns")


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("source", SNIPPETS, ids=range(1, len(SNIPPETS) + 1))
def test_snippet(text_driver, load, source):
    expected = load(source).render(VARIABLES)
    assert text_driver.call("render", variables=VARIABLES) == expected


@pytest.mark.parametrize("source", FAILING_SNIPPETS)
def test_what_fails_in_jinja2_fails(text_driver, load, source):
    reference = load(source)
    with pytest.raises(JINJA_ERRORS):
        reference.render(VARIABLES)
    with pytest.raises(RefusedError, match="line 1 of the chat template"):
        text_driver.call("render", variables=VARIABLES)


def random_layout_piece(random):
    before, after = random.choices(["", "", "-", "+"], k=2)
    tags = [
        "{%" + before + " set a = 1 " + after + "%}",
        "{#" + before + " note " + after + "#}",
        "{{" + before + " 'v' " + after.strip("+") + "}}",
    ]
    return random.choice([*tags, "\n", "\n", "\r\n", "\r", " ", "\t", "\xa0", "x"])


def test_random_whitespace_around_tags(text_driver, load):
    random = Random(2)
    for _ in range(500):
        source = "".join(random_layout_piece(random) for _ in range(random.randint(0, 12)))
        expected = load(source).render()
        assert text_driver.call("render", variables={}) == expected, ascii(source)


def test_strftime_now_gives_the_local_date(text_driver, load):
    load("{{ strftime_now('%d %b %Y') }}")
    before = date.today()
    rendered = text_driver.call("render", variables={})
    assert rendered in {day.strftime("%d %b %Y") for day in (before, date.today())}
