"""What benchmarks/speculation asks: edits of Python's standard library, extraction to JSON, and chat.

The questions, and the texts to extract from, were written by a model.
"""

import calendar
import colorsys
import inspect
import statistics
import textwrap
from collections.abc import Callable, Mapping

Schema = Mapping[str, object]


def edit(function: Callable[..., object], old: str, new: str) -> str:
    return (
        f"```python\n{inspect.getsource(function)}```\n\n"
        f"Rewrite this code with `{old}` renamed to `{new}`. Keep everything else, including the comments. "
        "Reply with the code only."
    )


EDITS = [
    edit(colorsys.hls_to_rgb, "hls_to_rgb", "convert_color"),
    edit(calendar.monthrange, "monthrange", "month_range"),
    edit(textwrap.indent, "indent", "add_margin"),
    edit(statistics.median, "median", "middle_value"),
]


def record(**fields: str | Schema) -> Schema:
    """A field is the name of a type, or a schema."""
    properties = {name: {"type": kind} if isinstance(kind, str) else kind for name, kind in fields.items()}
    return {
        "type": "object",
        "properties": properties,
        "required": list(fields),
        "additionalProperties": False,
    }


def records(**fields: str | Schema) -> Schema:
    return {"type": "array", "items": record(**fields)}


EXTRACTIONS: list[tuple[str, Schema]] = [
    (
        "Maria Keller is a data engineer in Hamburg, and joined in 2019. Tom Okafor, our sales manager in "
        "Lagos, came in 2021. Priya Nair has been a product designer in Pune since 2017.\n\n"
        "List the three employees as JSON, each with full_name, job_title, office_city and start_year.",
        record(
            employees=records(
                full_name="string", job_title="string", office_city="string", start_year="integer"
            )
        ),
    ),
    (
        "Order 58213 from Hannah Weiss: 2 desk lamps at $34 each, 1 office chair at $189, and 6 notebooks at "
        "$4 each.\n\nWrite the order as JSON, with order_number, customer_name and line_items. Each item has "
        "product_name, quantity and unit_price.",
        record(
            order_number="integer",
            customer_name="string",
            line_items=records(product_name="string", quantity="integer", unit_price="number"),
        ),
    ),
    (
        "From: daniel.ross@example.com\nHello, this is Daniel Ross from Northwind Traders. Since today "
        "the billing dashboard shows a blank page after login. We need it urgently, so call me back.\n\n"
        "Write a support ticket for this email as JSON, with customer_name, customer_email, company_name, "
        "affected_product, problem_summary, priority and callback_requested.",
        record(
            customer_name="string",
            customer_email="string",
            company_name="string",
            affected_product="string",
            problem_summary="string",
            priority={"enum": ["low", "normal", "urgent"]},
            callback_requested="boolean",
        ),
    ),
    (
        "Jane Austen published Pride and Prejudice in 1813. Moby-Dick, by Herman Melville, followed in 1851, "
        "and Bram Stoker's Dracula in 1897. The Great Gatsby by F. Scott Fitzgerald came out in 1925.\n\n"
        "List the four books as JSON, each with title, author and publication_year.",
        record(books=records(title="string", author="string", publication_year="integer")),
    ),
]

QUESTIONS = [
    "Explain why the sky is blue during the day and red at sunset.",
    "How does a refrigerator keep food cold? Explain it in detail.",
    "What were the main causes of the French Revolution?",
    "Give me detailed advice for my first job interview.",
    "Explain how vaccines teach the immune system to fight a disease.",
    "Write a story about a lighthouse keeper who finds a letter.",
    "How do I bake a simple loaf of bread at home?",
    "Explain the difference between a process and a thread.",
    "Why do prices rise when a central bank prints money?",
    "Plan a weekend in Rome for a family with two children.",
    "How do bees find flowers and tell each other about them?",
    "Write an email that asks my landlord to repair the heating.",
    "What should a beginner know before training for a marathon?",
    "Explain how a hash table works and when to use one.",
    "Describe how mountains form and how they wear away.",
    "What are the arguments for and against working from home?",
]
