"""Write `report.html`: one file, with no script, that fetches nothing."""

from functools import cache, partial
from typing import Any

import jinja2
from markupsafe import Markup

from care.analysis.reviews import review_findings
from care.analysis.trajectories import LEAST_CONVERSATIONS, LEAST_REPLIES
from care.analysis.violations import highest_violation
from care.report import charts, wording
from care.report.card import model_card
from care.report.excerpts import LONGEST_MESSAGE, turns_around
from care.report.findings import gather
from care.report.selection import Handling
from care.store.location import Location
from care.store.run import RunFolder

LARGEST_PAGE = 4_500_000
# The number of entries is capped, so cutting their messages shorter is enough to fit any run.
# Each pair is the characters kept of a message to read, and of one that is only context.
_MESSAGE_LENGTHS = ((LONGEST_MESSAGE, 2000), (LONGEST_MESSAGE, 500), (1200, 200), (300, 80), (40, 40))


def write_report(run: RunFolder, *, no_text: bool = False) -> Location:
    """Build the page from whatever the run folder holds now, and replace the old one."""
    manifest = run.read_manifest()
    with run.naming_damage():
        findings = gather(run, manifest, no_text=no_text)
    rubric = manifest.model.rubric
    render = partial(
        _templates().get_template("page.html").render,
        name=run.root.name,
        manifest=manifest,
        found=findings,
        rubric=rubric,
        principles={principle.key: principle for principle in rubric.principles},
        highest_violation=highest_violation(rubric),
        review=review_findings(run),
        card=model_card(run),
    )
    for message_length, context_length in _MESSAGE_LENGTHS:
        page = render(message_length=message_length, context_length=context_length).encode("utf-8", "replace")
        if len(page) <= LARGEST_PAGE:
            break
    target = run.root / "report.html"
    target.publish(page)
    return target


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("care.report"),
        autoescape=True,
        finalize=_made_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (wording.shortened, wording.percent, wording.signed, wording.counted, wording.period_name)
    environment.filters |= {one.__name__: one for one in filters} | {"number": "{:,}".format}
    environment.globals |= {
        "charts": charts,
        "turns_around": turns_around,
        "Handling": Handling,
        "LEAST_REPLIES": LEAST_REPLIES,
        "LEAST_CONVERSATIONS": LEAST_CONVERSATIONS,
    }
    return environment


def _made_visible(value: Any) -> Any:
    return wording.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
