"""jinja2, set up as transformers sets it up for chat templates, and random conversations to render."""

import json
from datetime import datetime

import jinja2
import jinja2.ext
import jinja2.sandbox
from random_text import random_text

MARKERS = ["<think>", "</think>", "\n</think>\n\n", "<tool_response>", "</tool_response>", "{{ x }}", "{%"]


class GenerationTag(jinja2.ext.Extension):
    tags = frozenset({"generation"})

    def parse(self, parser):
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def raise_exception(message):
    raise jinja2.TemplateError(message)


def to_json(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def compile_template(source):
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = to_json
    environment.globals.update(
        raise_exception=raise_exception,
        strftime_now=lambda pattern: datetime.now().strftime(pattern),
        tools=None,
        documents=None,
        add_generation_prompt=False,
    )
    return environment.from_string(source)


def random_json(random, depth=2):
    if depth > 0 and random.random() < 0.4:
        items = [random_json(random, depth - 1) for _ in range(random.randint(0, 3))]
        return items if random.random() < 0.5 else {random_text(random, longest=2): item for item in items}
    real = random.choice([1.0, 0.1, -2.5, random.random()]) * 10.0 ** random.randint(-8, 20)
    return random.choice([None, True, False, random.randint(-999, 999), real, random_text(random, longest=4)])


def random_schema(random, depth=2):
    description = random_text(random, longest=4)
    if depth == 0 or (depth == 1 and random.random() < 0.7):
        return {"type": random.choice(["string", "number", "boolean"]), "description": description}
    names = random.sample(["city", "Unit", "count", "größe"], random.randint(0, 3))
    properties = {name: random_schema(random, depth - 1) for name in names}
    return {"type": "object", "description": description, "properties": properties, "required": names[:1]}


def random_tool(random):
    name = random.choice(["weather", "shell", "look_up"])
    function = {
        "name": name,
        "description": random_text(random, longest=5),
        "parameters": random_schema(random),
    }
    return {"type": "function", "function": function}


def random_tool_call(random):
    arguments = {name: random_json(random) for name in random.sample(["city", "count"], random.randint(0, 2))}
    function = {"name": "weather", "arguments": arguments if random.random() < 0.7 else json.dumps(arguments)}
    return {"id": f"call{random.randrange(10**5):05}", "type": "function", "function": function}


def random_message(random, role):
    return {"role": role, "content": random_text(random, MARKERS, longest=10)}


def random_answer(random, uses_tools):
    answer = random_message(random, "assistant")
    if random.random() < 0.2:
        answer["reasoning_content"] = random_text(random, longest=5)
    if not uses_tools or random.random() < 0.5:
        return [answer]
    answer["content"] = random.choice([None, "", answer["content"]])
    answer["tool_calls"] = [random_tool_call(random) for _ in range(random.choice([1, 1, 2]))]
    results = [
        {**random_message(random, "tool"), "tool_call_id": call["id"]} for call in answer["tool_calls"]
    ]
    return [answer, *results, random_message(random, "assistant")]


def random_conversation(random, with_tools):
    """The variables for one rendering. A few conversations are out of order or empty."""
    uses_tools = with_tools and random.random() < 0.4
    messages = [random_message(random, "system")] if random.random() < 0.5 else []
    for _ in range(random.randint(0, 3)):
        messages += [random_message(random, "user"), *random_answer(random, uses_tools)]
    if random.random() < 0.8:
        messages.append(random_message(random, "user"))
    if random.random() < 0.1:
        random.shuffle(messages)
    variables = {"messages": messages, "add_generation_prompt": random.random() < 0.7}
    if uses_tools:
        variables["tools"] = [random_tool(random) for _ in range(random.randint(0, 3))]
    if random.random() < 0.5:
        variables["enable_thinking"] = random.random() < 0.5
    return variables
