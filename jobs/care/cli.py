"""The `care` command. Command modules import heavy libraries inside their functions, so that help is instant."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from cyclopts import App, CycloptsError, Parameter
from rich.console import Console

from care.commands.audit import audit
from care.commands.compare import compare
from care.commands.evaluate import evaluate
from care.commands.explain import explain
from care.commands.inspect import inspect
from care.commands.outcome import ExitCode, Outcome
from care.commands.report import report
from care.commands.review import review_export, review_import
from care.commands.submit import submit
from care.commands.train import train
from care.pipeline.failures import without_text
from care_model.errors import CareError

app = App(
    name="care",
    help="Audit mental-health chatbot logs against therapeutic principles.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
app.command(inspect)
app.command(audit)
app.command(explain)
app.command(report)
app.command(compare)
app.command(train)
app.command(evaluate)
app.command(submit)
review = app.command(App(name="review", help="Have clinicians rate a sample, and correct the run's rates by it."))
review.command(review_export, name="export")
review.command(review_import, name="import")


def main(arguments: Sequence[str] | None = None) -> int:
    # Arrow's own allocator keeps what a scan has freed, so the driver would grow with the size of the run.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:
        outcome: Outcome | None = app(arguments, exit_on_error=False)
        if outcome is None:
            return ExitCode.DONE
        _show(outcome)
        return outcome.exit_code
    except CycloptsError:
        return ExitCode.REFUSED
    except CareError as error:
        return _fail(str(error), ExitCode.REFUSED)
    except Exception as error:  # Uncaught, it would exit 1, which says that a gate failed.
        return _fail(str(without_text(error)), ExitCode.INCOMPLETE)
    except KeyboardInterrupt:
        return _fail("Interrupted. Run the same command again to continue.", ExitCode.INTERRUPTED)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit 1.


def _show(outcome: Outcome) -> None:
    try:
        # Ids, tags and transcripts are printed too, and must never be read as markup.
        outcome.show(_Console(markup=False, emoji=False, highlight=False))
        sys.stdout.flush()
    except BrokenPipeError:
        # A reader that has seen enough must not change the exit code, and Python flushes once more as it ends.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str, code: ExitCode) -> int:
    with suppress(BrokenPipeError):
        print(f"care: {message}", file=sys.stderr)
    return code
