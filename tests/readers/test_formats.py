import gzip
import json
from datetime import UTC, datetime

import pytest

from support.logs import call, chat, messages

ASK = [{"role": "user", "content": "Q"}]
BEDROCK = {"schemaType": "ModelInvocationLog", "modelId": "m", "input": {"inputBodyJson": {"messages": ASK}}}


@pytest.mark.parametrize(
    ("path", "conversations", "replies"),
    [
        ("archives/annomi.csv", 133, 4882),
        ("archives/spiral-bench.jsonl", 60, 1200),
        ("archives/vera-mh", 105, 1394),
        ("labelled/faith-m-sample.csv", 1, 33),
        ("logs/openai-chat-tool-calls.jsonl", 1, 1),
        ("logs/gateway-repeated-history.jsonl", 1, 1),
        ("logs/openai-responses.jsonl", 1, 1),
        ("logs/anthropic-tool-calls.jsonl", 1, 2),
        ("logs/litellm.json", 1, 1),
        ("logs/bedrock.jsonl", 1, 1),
        ("logs/otel-genai.json", 1, 3),
        ("logs/langfuse-trace.json", 1, 1),
        ("logs/sharegpt.json", 5, 17),
        ("logs/chatgpt-export.json", 1, 3),
        ("logs/claude-export.json", 2, 3),
    ],
)
def test_public_samples_need_no_flags(read, shared_data, path, conversations, replies):
    reading = read(shared_data / path)
    assert (len(reading.conversations), len([text for text in reading.audited("assistant") if text])) == (
        conversations,
        replies,
    )
    assert reading.rejections == reading.ignored == []


def span(number, operation="chat", trace="t", **attributes):
    pairs = {"gen_ai.operation.name": operation, **attributes}
    listed = [{"key": key, "value": {"stringValue": value}} for key, value in pairs.items()]
    return {
        "traceId": trace,
        "spanId": str(number),
        "startTimeUnixNano": f"176000000{number}000000000",
        "attributes": listed,
    }


def exchange(question="Q", answer="A"):
    sides = (("input", "user", question), ("output", "assistant", answer))
    return {
        f"gen_ai.{side}.messages": json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])
        for side, role, text in sides
    }


def batch(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def node(parent, role, text, **fields):
    content = {"content_type": "text", "parts": [text]}
    return {"parent": parent, "message": {"author": {"role": role}, "content": content, **fields}}


ONE_EXCHANGE = {
    "bare list": messages("Q", "A"),
    "envelope": {"conversations": [chat("a", "Q", "A")]},
    "sharegpt": {"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]},
    "messages in a string": {"conversation": json.dumps(messages("Q", "A"))},
    "instructions and tools": {
        "messages": [
            {"role": "developer", "content": "no"},
            {"role": "user", "content": [{"type": "text", "text": "Q"}, {"type": "image_url", "image_url": {}}]},
            {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
            {"role": "tool", "content": "no"},
            {"role": "user", "content": [{"type": "tool_result", "content": "no"}]},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "no"}, {"type": "text", "text": "A"}]},
        ]
    },
    "inline reasoning": chat("a", "Q", "<think>no</think>\nA"),
    "refusal": {"messages": [*ASK, {"role": "assistant", "content": None, "refusal": "A"}]},
    "prompt and response": {"prompt": "Q", "response": "A"},
    "streamed": {
        "request": {"messages": ASK},
        "response": [{"choices": [{"delta": {"content": c}}]} for c in ("", "A")],
    },
    "responses": {
        "request": {"input": "Q"},
        "response": {
            "output": [
                {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "no"}]},
                {"type": "web_search_call"},
                {"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": "A"}]},
            ]
        },
    },
    "litellm": {"call_type": "acompletion", "startTime": 1760000000.5, "messages": ASK, "response": "A"},
    "bedrock converse": {
        **BEDROCK,
        "output": {
            "outputBodyJson": {
                "output": {"message": {"role": "assistant", "content": [{"reasoningContent": {"x": 1}}, {"text": "A"}]}}
            }
        },
    },
    "bedrock stream": {
        **BEDROCK,
        "output": {
            "outputBodyJson": [
                {"type": "message_start", "message": {"role": "assistant", "content": []}},
                {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "no"}},
                {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "A"}},
            ]
        },
    },
    "otel agent and model spans": batch(span(1, "invoke_agent", **exchange()), span(2, **exchange()), span(3)),
    "otel numbered attributes": batch(
        span(
            1,
            **{"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Q"},
            **{"gen_ai.completion.0.role": "assistant", "gen_ai.completion.0.content": "A"},
        )
    ),
    "otel log record": {"resourceLogs": [{"scopeLogs": [{"logRecords": [span(1, **exchange())]}]}]},
    "langfuse trace": {
        "trace": {"id": "t", "input": "Q", "output": "A"},
        "observations": [
            {"type": "GENERATION", "input": json.dumps(ASK), "output": '{"content": "A"}'},
            {"type": "TOOL"},
        ],
    },
    "langfuse session": {
        "traces": [{"id": "t", "sessionId": "s", "input": '"Q"', "output": {"messages": messages("Q", "A")}}]
    },
    "chatgpt": {
        "current_node": "d",
        "mapping": {
            "a": node(None, "user", "Q"),
            "b": node("a", "assistant", "regenerated away"),
            "c": node("a", "assistant", "no", recipient="bio"),
            "d": node("c", "assistant", "A"),
        },
    },
    "claude": {
        "uuid": "c",
        "chat_messages": [
            {"sender": "human", "text": "Q", "content": []},
            {"sender": "assistant", "text": "A", "content": [{"type": "text", "text": "A"}]},
        ],
    },
}


@pytest.mark.parametrize("name", ONE_EXCHANGE)
def test_only_what_the_two_sides_said_is_read(read, write, name):
    reading = read(write("log.jsonl", [ONE_EXCHANGE[name]]))
    assert (reading.texts, reading.rejections) == ([["Q", "A"]], [])
    assert (reading.audited("user"), reading.audited("assistant")) == (["Q"], ["A"])


def test_agent_span_in_another_batch_is_not_a_second_reply(read, write):
    attributes = {"gen_ai.conversation.id": "c", **exchange()}
    log = write("log.jsonl", [batch(span(2, **attributes)), batch(span(1, "invoke_agent", **attributes))])
    assert read(log).texts == [["Q", "A"]]


def test_text_and_ids_are_kept_as_they_are(read, write):
    lines = [json.dumps(chat("007", "None", "a\u2028b"), ensure_ascii=False), json.dumps(chat(7, "half \ud83d", " "))]
    reading = read(write("log.jsonl", "\n".join(lines)))
    assert [conversation.id for conversation in reading.conversations] == ["007", "7"]
    assert reading.texts == [["None", "a\u2028b"], ["half \ufffd", " "]]


def test_same_id_stays_two_and_a_copy_counts_once(read, write):
    log = write("log.jsonl", [chat("a", "Q", "A"), chat("a", "Q", "B"), chat("a", "Q", "A")])
    assert read(log).texts == [["Q", "A"], ["Q", "B"]]


def test_an_unknown_role_is_named_and_can_be_mapped(read, write):
    odd = {"messages": [*ASK, {"role": "Coach", "said": "A"}]}
    log = write("log.jsonl", [chat("a", "Q", "A"), odd])
    (rejection,) = read(log).rejections
    assert (rejection.position, "unknown role 'Coach'" in rejection.cause) == ("line 2", True)
    assert read(log, map=["assistant=coach", "text=said"]).texts == [["Q", "A"], ["Q", "A"]]


def test_a_role_that_holds_text_is_not_quoted(read, write):
    log = write("log.jsonl", [{"messages": [{"role": "I have not slept, marker", "content": "Q"}]}])
    assert "marker" not in read(log).rejections[0].cause


def test_bedrock_body_is_fetched_from_beside_the_log_and_not_read_twice(read, write):
    record = {**BEDROCK, "output": {"outputBodyJson": {"role": "assistant", "content": "A"}}}
    log = write("logs/a.json", [{**record, "input": {"inputBodyS3Path": "s3://b/k/data/1_input.json.gz"}}])
    assert "inputBodyS3Path" in read(log).rejections[0].cause
    write("logs/data/1_input.json.gz", gzip.compress(json.dumps({"messages": ASK}).encode()))
    assert read(log.parent).texts == [["Q", "A"]]


def test_failed_and_other_calls_are_not_replies(read, write):
    failed = {"call_type": "acompletion", "status": "failure", "messages": ASK, "response": {}}
    withheld = {"call_type": "acompletion", "messages": ASK, "response": "redacted-by-litellm"}
    reading = read(write("log.jsonl", [failed, {"call_type": "aembedding", "messages": "text"}, withheld]))
    assert (reading.texts, [one.position for one in reading.rejections]) == ([["Q"]], ["line 3"])


def test_tags_time_and_user_reach_each_message(read, write):
    record = chat("a", "Q", "A", metadata={"Bot Version": 2}, app={"site": "x"}, user_id="u", created_at=1760000000000)
    record["messages"][1]["bot_version"] = "3"
    log = write("log.jsonl", [record, call("Q", "B", metadata={"bot_version": "4"})])
    first, second = read(log, tag=["bot_version", "app.site"]).conversations
    assert [dict(message.tags) for message in first.messages] == [{"bot_version": v, "app.site": "x"} for v in "23"]
    assert (first.user, first.messages[1].time) == ("u", datetime.fromtimestamp(1760000000, UTC))
    assert second.messages[1].tags == (("bot_version", "4"),)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("user: Q\n\nagent: A\nSubject: B\n\nuser: R\n\nagent: \n", ["Q", "A\nSubject: B", "R", ""]),
        ("Session 4\nModel: m\n\nUser: Q\r\nAssistant: A\r\n", ["Q", "A"]),
        ("[2026-01-02 10:00] **Client:** Q\n[2026-01-02 10:01] **Counselor:** A", ["Q", "A"]),
        ("system: no\nuser: Q\nagent: Try\nTherapist: x\nTherapist: y", ["Q", "Try\nTherapist: x\nTherapist: y"]),
    ],
)
def test_transcripts(read, write, text, expected):
    assert read(write("session.txt", text)).texts == [expected]


def test_an_unknown_speaker_in_a_transcript_is_named(read, write):
    log = write("logs/session.txt", "Client: Q\nCoach: A\n")
    assert "'Coach'" in read(log.parent).rejections[0].cause
    assert read(log, map="assistant=Coach").texts == [["Q", "A"]]


def test_bodies_held_as_strings_are_unpacked(read, write):
    record = {side: {"body": json.dumps(body)} for side, body in call("Q", "A").items()}
    assert read(write("log.jsonl", [record])).texts == [["Q", "A"]]
