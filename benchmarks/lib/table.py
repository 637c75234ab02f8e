"""Prints a table of figures as Markdown."""

from collections.abc import Mapping


def format_table(corner: str, columns: Mapping[str, Mapping[str, str]]) -> str:
    """Each column maps row names to cells. If a column has no entry for a row, that cell is left empty."""
    rows = dict.fromkeys(row for column in columns.values() for row in column)
    lines = [f"| {' | '.join([corner, *columns])} |", "|---|" + "--:|" * len(columns)]
    lines += [
        f"| {' | '.join([row, *(column.get(row, '') for column in columns.values())])} |" for row in rows
    ]
    return "\n".join(lines)


def print_table(corner: str, columns: Mapping[str, Mapping[str, str]]) -> None:
    print("\n" + format_table(corner, columns))
