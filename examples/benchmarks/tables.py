"""Prints Markdown tables."""


def print_header(*columns):
    print("\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")


def print_row(*cells):
    """Print a row of a Markdown table, with floats to three significant digits."""
    shown = (f"{float(f'{cell:.3g}'):,g}" if isinstance(cell, float) else cell for cell in cells)
    print("| " + " | ".join(map(str, shown)) + " |", flush=True)
