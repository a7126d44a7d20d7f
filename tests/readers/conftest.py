import json
from dataclasses import dataclass

import pytest

from care.readers import ReadSettings, read_conversations
from care.readers.records import Conversation, IgnoredFile, Rejection


@dataclass
class Reading:
    conversations: list[Conversation]
    rejections: list[Rejection]
    ignored: list[IgnoredFile]

    @property
    def texts(self):
        return [[message.content for message in conversation.messages] for conversation in self.conversations]

    def audited(self, role):
        messages = [message for conversation in self.conversations for message in conversation.messages]
        return [message.content for message in messages if message.audited and message.role == role]


@pytest.fixture(scope="session")
def read():
    def read(*inputs, **options):
        items = list(read_conversations(inputs, ReadSettings.from_options(options)))
        kinds = (Conversation, Rejection, IgnoredFile)
        return Reading(*([item for item in items if isinstance(item, kind)] for kind in kinds))

    return read


@pytest.fixture
def write(tmp_path):
    """Writes bytes, text, or a list of records as JSON Lines."""

    def write(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
