"""Writes results to standard output or a file, and messages and progress to standard error."""

import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_PACKAGES = ("hs_envs", "hs_agents", "hs_observers", "hs_lab")


class CommandError(ValueError):
    """The options are invalid. Unlike `InputError`, it can be imported without loading NumPy."""


def print_message(message: str) -> None:
    """Print `message` to standard error as one line."""
    print(" ".join(message.splitlines()), file=sys.stderr)


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    """Return a count and its noun, such as `1 clip` or `2,000 clips`."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


@contextmanager
def show_log_messages() -> Iterator[None]:
    """Print the library's warnings and distinct log messages to standard error, without prefix."""
    handler, messages = logging.StreamHandler(sys.stderr), set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        is_repeated = record.getMessage() in messages
        messages.add(record.getMessage())
        return not is_repeated

    handler.addFilter(is_new)
    for logger in map(logging.getLogger, _PACKAGES):
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            # joblib routinely restarts a worker that uses much memory.
            warnings.filterwarnings("ignore", "A worker stopped")
            warnings.showwarning = lambda message, *location: print_message(str(message))
            yield
    finally:
        for logger in map(logging.getLogger, _PACKAGES):
            logger.setLevel(logging.NOTSET)
            logger.removeHandler(handler)


@contextmanager
def show_progress(stage: str | None = None) -> Iterator[Callable[..., None]]:
    """Show a progress bar for each stage or, outside a terminal, print a line at every 10%.

    Meanwhile standard output is redirected to standard error, because a plugin may print.

    Yields:
        A callback `(name, fraction)` or, if `stage` is given, `(fraction)`.
    """
    from rich.console import Console
    from rich.progress import Progress, TaskID

    console = Console(stderr=True)
    bars = Progress(console=console, disable=not console.is_terminal)
    tasks, printed_deciles = dict[str, TaskID](), dict[str, int]()

    def update(name: str, fraction: float) -> None:
        if name not in tasks:
            tasks[name] = bars.add_task(name, total=1)
        bars.update(tasks[name], completed=fraction)
        if bars.disable and printed_deciles.get(name) != (decile := int(10 * fraction)):
            printed_deciles[name] = decile
            print_message(f"{name} [{'#' * decile:<10}] {10 * decile}%")

    with redirect_stdout(sys.stderr), bars:
        yield update if stage is None else partial(update, stage)


def check_table_output(output: Path | None, overwrite: bool) -> None:
    """Raise early if `write_table` would be unable to write `output`."""
    from hs_envs.common.filesystem import check_writable

    if output is not None:
        if output.suffix.lower() not in (".csv", ".tsv", ".parquet", ".txt", ""):
            raise CommandError(f"--output must be a .csv, .tsv or .parquet file, got {output}.")
        check_writable(output, overwrite)


def write_table(table: pd.DataFrame, output: Path | None = None, overwrite: bool = False) -> None:
    """Write `table` in the format of the suffix of `output`, or as CSV to standard output."""
    from hs_envs.common.csv_io import encode_csv
    from hs_envs.common.filesystem import write_bytes

    if output is None:
        sys.stdout.buffer.write(encode_csv(table))
        sys.stdout.flush()
    elif output.suffix.lower() == ".parquet":
        write_bytes(output, table.to_parquet(index=False), overwrite)
    elif output.suffix.lower() == ".tsv":
        write_bytes(output, _fill_missing_cells(encode_csv(table, "\t")), overwrite)
    else:
        write_bytes(output, encode_csv(table), overwrite)


def _fill_missing_cells(tsv: bytes) -> bytes:
    """Write `n/a` in empty cells, as BIDS requires."""
    segments = tsv.split(b'"')  # those at odd indices are quoted text
    segments[::2] = [re.sub(rb"(?<=[\t\n])(?=[\t\n])", b"n/a", part) for part in segments[::2]]
    return b'"'.join(segments)
