from pathlib import Path

import cyclopts

from care.training.recipe import Recipe
from care.training.starter.build import build


def main(public_data: Path, *, out: Path) -> None:
    """Rebuild the starter from the corpus and the folder of public data that docs/starter.md describes."""
    build(public_data, out, Recipe.load("starter"))


cyclopts.run(main)
