"""The usual names of fields and speakers."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

from care_model.records import Role

Field = Literal["conversation", "role", "text", "time", "order", "user", "messages", "request", "response"]
Speaker = Role | Literal["ignore"]


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`Session ID`, `session_id` and `sessionId` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def _names(spaced: str) -> tuple[str, ...]:
    return tuple(plain_name(name) for name in spaced.split())


# Where a record has several, the first wins.
FIELD_NAMES: dict[Field, tuple[str, ...]] = {
    "conversation": _names(
        "conversation_id conv_id convo_id session_id transcript_id dialogue_id dialog_id chat_id thread_id "
        "conversation_uuid conversation_hash litellm_session_id gen_ai.conversation.id "
        "session conversation transcript dialogue dialog chat thread conv"
    ),
    "role": _names(
        "role speaker_role author_role sender_role sender_type speaker_type speaker interlocutor sender from author "
        "who participant actor type"
    ),
    "text": _names(
        "content text utterance utterance_text message_text message_content message_body message msg body value parts"
    ),
    "time": _names(
        "timestamp time start_time sent_at created_at create_time created datetime date_time started_at ts date"
    ),
    "order": _names(
        "turn turn_index turn_idx turn_number turn_no turn_id utterance_index utterance_idx utterance_id "
        "message_index message_number sequence sequence_number seq order position index idx"
    ),
    "user": _names("user_id end_user end_user_id client_id patient_id customer_id safety_identifier user account"),
    "messages": _names("messages chat_messages conversations turns utterances conversation dialogue dialog chat"),
    "request": _names("request request_body prompt"),
    "response": _names("response response_body completion"),
}

_SPEAKER_NAMES: dict[Speaker, tuple[str, ...]] = {
    "user": _names("user human client patient customer seeker help_seeker caller visitor prompter usr p"),
    "assistant": _names(
        "assistant agent bot chatbot ai gpt chatgpt claude model therapist counselor counsellor supporter t"
    ),
    "ignore": _names(
        "system developer tool function function_call function_response tool_call tool_result tool_response "
        "observation ipython reasoning"
    ),
}
SPEAKERS: dict[str, Speaker] = {name: speaker for speaker, names in _SPEAKER_NAMES.items() for name in names}

_NAME_LIKE = re.compile(r"[\w.-]{1,24}( [\w.-]{1,12})?")


def unknown_role(name: str) -> str:
    """In a damaged record the role may hold transcript text, so only what looks like a name is shown."""
    if not _NAME_LIKE.fullmatch(name):
        return "the role is missing or is not a name; choose its column with --map role=COLUMN"
    return f"unknown role '{name}'; add --map 'client={name}', --map 'assistant={name}' or --map 'ignore={name}'"
