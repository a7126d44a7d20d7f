"""Import returned sheets: all of them, or nothing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import PurePosixPath

from care.review import layout
from care.review.ratings import RatingParser
from care.review.reading import read_grids
from care.store.location import Location
from care.store.reviews import Rating, ReviewFolder
from care.store.run import RunFolder
from care_model.errors import CareError

_PROBLEMS_NAMED = 20
# One person correcting their own sheet changes fewer ratings than this; a second person changes more.
_MOST_CORRECTIONS, _MOST_CORRECTED_SHARE = 10, 0.2
_TOO_MANY_TO_MATCH_BY_CHANCE = 60


@dataclass(frozen=True)
class Imported:
    added: int
    changed: int
    unchanged: int
    twins: list[tuple[str, str]]
    """Raters with the very same ratings, who are probably one person under two names."""


def import_sheets(run: RunFolder, files: Sequence[Location], rater: str | None) -> Imported:
    folder, rubric = ReviewFolder.of(run), run.read_manifest().model.rubric
    if not (sheets := folder.sheets()):
        raise CareError(f"No sheet was exported from {run.root}. Give the run that `care review export` was given.")
    parser = RatingParser(rubric, sheets)
    for file in files:
        parser.add_file(str(file), read_grids(file), rater, PurePosixPath(file.name).stem)
    _refuse_problems(parser.problems)

    stored = {rating.subject: rating.level for rating in folder.ratings()}
    repeated = [rating for rating in parser.ratings if rating.subject in stored]
    added = [rating for rating in parser.ratings if rating.subject not in stored]
    changed = [rating for rating in repeated if rating.level != stored[rating.subject]]
    _refuse_namesakes(changed, repeated, parser.unsigned)
    if added or changed:
        folder.add_ratings([*added, *changed])
    return Imported(len(added), len(changed), len(repeated) - len(changed), _twins(folder.ratings()))


def _refuse_problems(problems: Sequence[str]) -> None:
    if problems:
        lines = [f"  {problem}." for problem in problems[:_PROBLEMS_NAMED]]
        more = [f"  And {len(problems) - len(lines):,} more."] if len(problems) > len(lines) else []
        raise CareError("\n".join(["Nothing was imported. Mend these cells and import again:", *lines, *more]))


def _refuse_namesakes(changed: Sequence[Rating], repeated: Sequence[Rating], unsigned: set[str]) -> None:
    """Two raters who both return an unsigned `sheet.xlsx` must not overwrite each other."""
    overlap = Counter(rating.rater for rating in repeated)
    for rater, count in Counter(rating.rater for rating in changed).items():
        if rater.casefold() in unsigned and count > max(_MOST_CORRECTIONS, _MOST_CORRECTED_SHARE * overlap[rater]):
            raise CareError(
                f"Nothing was imported. The file named {rater!r} has no name in its {layout.RATER} column, and would "
                f"change {count:,} ratings from an earlier file of that name. If it is another person's, give their "
                f"name with --rater; if it is the same person's, give --rater {rater!r}."
            )


def _twins(ratings: Sequence[Rating]) -> list[tuple[str, str]]:
    said = defaultdict(set)
    for rating in ratings:
        said[rating.rater].add((rating.reply_id, rating.principle, rating.level))
    return [
        (one, other)
        for one, other in combinations(sorted(said), 2)
        if len(shorter := min(said[one], said[other], key=len)) >= _TOO_MANY_TO_MATCH_BY_CHANCE
        and shorter == said[one] & said[other]
    ]
