"""The text behind the replies of a review."""

from collections.abc import Collection
from itertools import groupby
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from care.store.run import RunFolder
from care_model.errors import CareError
from care_model.records import Message, Window
from care_model.windows import reply_windows

# A rater needs some context even where the model was built to see none.
_LEAST_EXCHANGES = 2


def read_wordings(run: RunFolder) -> NDArray[np.uint64]:
    """A hash of each scored reply's text, in the order of `Population`."""
    with run.query() as database:
        hashes = database.sql(
            "SELECT wording FROM scores LEFT JOIN (SELECT message_id, hash(content) AS wording FROM text) "
            "ON message_id = reply_id WHERE status = 'scored' ORDER BY reply_id"
        ).to_arrow_table()["wording"]
    if hashes.null_count:
        raise CareError(
            f"{run.root} lacks the text of its replies, and raters must read them. "
            "Restore its text/ folder, or audit again without --no-text."
        )
    return hashes.to_numpy()


def read_windows(run: RunFolder, reply_ids: Collection[str]) -> dict[str, Window]:
    """Each reply with the context that raters see. One whose text the run does not hold is left out."""
    exchanges, wanted = max(run.read_manifest().model.exchanges, _LEAST_EXCHANGES), set(reply_ids)
    with run.query() as database:
        messages = database.execute(
            "SELECT conversation_key, conversation_id, message_id, role, content FROM text WHERE conversation_key IN "
            "(SELECT conversation_key FROM scores WHERE reply_id IN (SELECT unnest($ids::VARCHAR[]))) "
            "QUALIFY row_number() OVER (PARTITION BY message_id) = 1 ORDER BY conversation_key, turn",
            {"ids": list(wanted)},
        ).fetchall()
    windows: dict[str, Window] = {}
    for (_, conversation_id), rows in groupby(messages, itemgetter(0, 1)):
        *_, ids, roles, contents = zip(*rows, strict=True)
        # Grouped as in an audit, so that a model trained on these labels never retrieves a reply's own conversation.
        conversation = reply_windows(map(Message, roles, contents), exchanges, conversation_id)
        windows |= {ids[index]: window for index, window in conversation if ids[index] in wanted}
    return windows
