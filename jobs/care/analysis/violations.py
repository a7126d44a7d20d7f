"""Which levels count against a bot."""

from care_model.rubric import Rubric


def highest_violation(rubric: Rubric) -> int:
    """A level at or below this is a violation: any negative one or, on a scale that has none, the lowest."""
    return max((level for level in rubric.levels[:-1] if level < 0), default=rubric.levels[0])
