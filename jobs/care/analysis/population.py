"""A run's scored replies as arrays: what a review is drawn from, and what its estimates are about."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from care.analysis.violations import highest_violation
from care.store.digest import digest
from care.store.run import RunFolder


@dataclass(frozen=True)
class Population:
    """In the order of the ids. Two-dimensional arrays have a row for each principle."""

    reply_ids: pa.Array
    conversations: NDArray[np.intp]
    """Numbered from 0."""
    levels: NDArray[np.int16]
    violation_chances: NDArray[np.float32]
    uncertainty: NDArray[np.float32]

    @classmethod
    def read(cls, run: RunFolder) -> Self:
        rubric = run.read_manifest().model.rubric
        bad_levels = rubric.levels.index(highest_violation(rubric)) + 1
        levels = ", ".join(f'"{key}"' for key in rubric.keys)
        chances = ", ".join(f'list_sum("{key}_probs"[1:{bad_levels}])::FLOAT AS "{key}_probs"' for key in rubric.keys)
        with run.query() as database:
            table = database.sql(
                f"SELECT reply_id, hash(conversation_key) AS conversation_key, uncertainty, {levels}, {chances} "
                "FROM scores WHERE status = 'scored' ORDER BY reply_id"
            ).to_arrow_table()
        return cls(
            table["reply_id"].combine_chunks(),
            table["conversation_key"].combine_chunks().dictionary_encode().indices.to_numpy().astype(np.intp),
            np.stack([table[key].to_numpy() for key in rubric.keys]),
            np.stack([table[f"{key}_probs"].to_numpy() for key in rubric.keys]),
            table["uncertainty"].to_numpy(),
        )

    def __len__(self) -> int:
        return len(self.reply_ids)

    @property
    def digest(self) -> str:
        """Changes when an audit adds or removes a reply."""
        whole = pa.LargeListArray.from_arrays([0, len(self)], self.reply_ids.cast(pa.large_string()))
        return digest(pc.binary_join(whole, pa.scalar(" ", pa.large_string()))[0].as_py())

    def contains(self, reply_ids: Iterable[str]) -> NDArray[np.bool_]:
        """For each reply of the population, whether it is one of these."""
        return pc.is_in(self.reply_ids, pa.array(list(reply_ids), pa.string())).to_numpy(zero_copy_only=False)

    def positions(self, reply_ids: Iterable[str]) -> dict[str, int]:
        """Ids that the run no longer holds are left out."""
        found = np.flatnonzero(self.contains(reply_ids))
        return dict(zip(self.reply_ids.take(found).to_pylist(), found.tolist(), strict=True))
