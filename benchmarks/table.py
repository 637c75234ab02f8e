"""Prints a table of figures as Markdown."""

from collections.abc import Mapping


def print_table(corner: str, columns: Mapping[str, Mapping[str, str]]) -> None:
    """Each column maps the names of rows to its cells. A row that it lacks is left empty."""
    rows = dict.fromkeys(row for column in columns.values() for row in column)
    print(f"\n| {' | '.join([corner, *columns])} |")
    print("|---|" + "--:|" * len(columns))
    for row in rows:
        print(f"| {' | '.join([row, *(column.get(row, '') for column in columns.values())])} |")
