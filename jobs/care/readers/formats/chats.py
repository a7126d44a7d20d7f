"""Records that hold a whole conversation: chat messages, ShareGPT, and the ChatGPT and Claude exports."""

from collections.abc import Iterator
from typing import Any

from care.readers.containers.json_values import unpack
from care.readers.formats.fields import Fields, first_label, label
from care.readers.formats.messages import read_messages
from care.readers.formats.parsed import Place, whole_conversation
from care.readers.problems import BadRecord
from care.readers.records import Conversation

_CHATGPT_VISIBLE = ("text", "multimodal_text")


def read_chat(fields: Fields, place: Place) -> Iterator[Conversation]:
    return _conversation(fields, fields.get("messages"), place)


def read_chatgpt(fields: Fields, place: Place) -> Iterator[Conversation]:
    """The branch that the person last saw. Edits and regenerations leave others in the tree."""
    nodes = fields.within("mapping").values
    node_id = label(fields.at("current_node")) or _newest_node(nodes, fields)
    if nodes and node_id not in nodes:
        raise BadRecord("current_node is not in the conversation's mapping")
    branch: dict[str, Fields] = {}
    while node_id in nodes:
        if node_id in branch:
            raise BadRecord("the conversation's mapping has a cycle")
        node = Fields(nodes[node_id], fields.settings)
        branch[node_id] = node.within("message")
        node_id = label(node.at("parent"))
    return _conversation(fields, [message.values for message in reversed(branch.values()) if _is_shown(message)], place)


def _newest_node(nodes: dict[str, Any], fields: Fields) -> str | None:
    leaves = (key for key in reversed(nodes) if not Fields(nodes[key], fields.settings).at("children"))
    return next(leaves, None)


def _is_shown(message: Fields) -> bool:
    return (
        message.at("content.content_type") in _CHATGPT_VISIBLE
        and message.at("recipient") in (None, "all")
        and not message.at("metadata.is_visually_hidden_from_conversation")
    )


def _conversation(fields: Fields, values: Any, place: Place) -> Iterator[Conversation]:
    sources = [fields, *fields.metadata()]
    if messages := read_messages(values, fields.settings, fields.time(), fields.tags()):
        yield whole_conversation(_own_id(fields, sources) or place.as_id, messages, first_label("user", sources))


def _own_id(fields: Fields, sources: list[Fields]) -> str | None:
    # A key such as `conversation` may hold the messages, even as a string of JSON.
    candidates = (unpack(fields.get("conversation")), fields.at("id"), fields.at("uuid"))
    return next(filter(None, map(label, candidates)), None) or first_label("conversation", sources[1:])
