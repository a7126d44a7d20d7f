"""`RUN/review/labels.jsonl`: the ratings with their transcripts, as `care train` and `care evaluate` read them."""

from collections import defaultdict
from statistics import median_low

import msgspec

from care.review.transcripts import read_windows
from care.store.reviews import ReviewFolder
from care.store.run import RunFolder
from care_model.records import Message


class LabelledReply(msgspec.Struct):
    id: str
    group: str
    messages: list[Message]
    labels: dict[str, int | None]


def write_labels(run: RunFolder) -> int:
    """Returns how many replies the file holds. Raters are merged by their median, and the lower level wins a tie."""
    folder, keys = ReviewFolder.of(run), run.read_manifest().model.rubric.keys
    levels: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for rating in folder.ratings():
        levels[rating.reply_id][rating.principle].append(rating.level)
    replies = [
        LabelledReply(
            id=reply_id,
            group=window.group,
            messages=[*window.context, Message("assistant", window.reply)],
            labels={key: median_low(given) if (given := levels[reply_id][key]) else None for key in keys},
        )
        for reply_id, window in read_windows(run, levels).items()
    ]
    content, file = msgspec.json.Encoder().encode_lines(replies), folder.labels_file
    if replies and (file.stat() is None or file.read_bytes() != content):
        file.publish(content)
    return len(replies)
