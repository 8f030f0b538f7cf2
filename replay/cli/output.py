"""What commands print. Results go to standard output, and progress to standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import msgspec
from rich.console import Console
from rich.table import Table

# Without markup, names from users and bidders stay text.
results = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
messages = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


def print_json(result: object) -> None:
    print(msgspec.json.encode(result).decode())


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """The first column names the row. The others are figures, aligned right."""
    table = Table(box=None, pad_edge=False)
    for position, heading in enumerate(headings):
        table.add_column(heading, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    results.print(title, style="bold", soft_wrap=True)
    results.print(table)


@contextmanager
def progress_bar(label: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the amount done so far. The bar shows only on a terminal."""
    if not messages.is_terminal:
        yield lambda done: None
        return
    from rich.progress import Progress

    with Progress(console=messages, transient=True, refresh_per_second=4, redirect_stdout=False) as progress:
        task = progress.add_task(label, total=total)
        yield lambda done: progress.update(task, completed=done)
