"""The replies of a shard, each with what the model sees of it."""

from collections.abc import Iterable
from dataclasses import dataclass

from care.readers.records import Conversation
from care_model.records import Message, Window
from care_model.windows import reply_windows


@dataclass(frozen=True, slots=True)
class Reply:
    conversation: Conversation
    turn: int
    window: Window | None
    """`None` for a reply with no text."""

    @property
    def id(self) -> str:
        return self.conversation.message_id(self.turn)


def find_replies(conversations: Iterable[Conversation], exchanges: int) -> list[Reply]:
    replies = []
    for conversation in conversations:
        dialogue = (Message(message.role, message.content) for message in conversation.messages)
        windows = dict(reply_windows(dialogue, exchanges, group=conversation.id))
        replies += [
            Reply(conversation, turn, windows.get(turn))
            for turn, message in enumerate(conversation.messages)
            if message.role == "assistant" and message.audited
        ]
    return replies
