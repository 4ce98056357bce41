"""Draw the README's plot, images/speed.png, from the first k-means table in performance.md."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parent
COLORS = {"KMeansLock, ms": "#1f6fb4", "flashlib": "#8c8c8c", "flash-kmeans": "#c9c9c9"}


def read_table(page: str, column: str) -> dict[str, dict[str, str]]:
    """Return the first Markdown table that has `column`, by first cell and then by column."""
    tables = (block for block in page.split("\n\n") if block.startswith("|"))
    table = next(table for table in tables if f"| {column} |" in table)
    header, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def main() -> None:
    page = (DOCS / "performance.md").read_text()
    shapes, times = read_table(page, "Clusters"), read_table(page, "flash-kmeans")
    milliseconds = np.array(
        [[float(row[package].replace(",", "")) for row in times.values()] for package in COLORS]
    )

    figure, ax = plt.subplots(figsize=(10, 3.8), layout="constrained")
    places = np.arange(len(times))
    for shift, package, own in zip([-0.28, 0, 0.28], COLORS, milliseconds, strict=True):
        name = package.removesuffix(", ms")
        bars = ax.bar(
            places + shift, own / milliseconds[0], 0.27, color=COLORS[package], label=name
        )
        ax.bar_label(bars, [f"{time:.3g}" for time in own], fontsize=8, padding=2)
    label = "{Name}\n{Rows} x {Features}\nk={Clusters}"
    ax.set_xticks(places, [label.format_map(shapes[name]) for name in times], fontsize=9)
    ax.set_title("Twenty k-means iterations on an H100. Lower is faster; labels are milliseconds.")
    ax.set_ylabel("Time, as a multiple of KMeansLock's")
    ax.margins(y=0.1)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
