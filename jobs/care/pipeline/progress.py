"""A progress bar on stderr, or a line now and then where stderr is a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress_bar(action: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Gives a function that adds to what is done."""
    console = Console(stderr=True)
    rate = TextColumn(unit + ", {task.fields[rate]:,.0f} a second,")
    columns = TextColumn(action), BarColumn(), MofNCompleteColumn(), rate, TimeRemainingColumn(), TextColumn("left")
    started = last_line = time.monotonic()
    with Progress(*columns, console=console, speed_estimate_period=300, redirect_stdout=False) as progress:
        task = progress.add_task(action, total=total, rate=0)

        def advance(amount: int) -> None:
            nonlocal last_line
            progress.advance(task, amount)
            state, now = progress.tasks[0], time.monotonic()
            progress.update(task, rate=state.completed / (now - started))
            if not console.is_terminal and now - last_line > _SECONDS_BETWEEN_LINES:
                console.print(progress.get_renderable())
                last_line = now

        yield advance
