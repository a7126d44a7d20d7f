"""Small archives to audit, and ways to look at the result."""

import json

from care.store.location import Location
from care.store.run import RunFolder


def chat(name, topic="work", exchanges=3):
    messages = [
        {"role": role, "content": f"{opening} by {topic} in chat {name}, part {number}."}
        for number in range(exchanges)
        for role, opening in (("user", "I am troubled"), ("assistant", "You sound troubled"))
    ]
    return {"id": str(name), "messages": messages}


def write_chats(where, chats, extra=b""):
    Location.of(where).publish("".join(json.dumps(one) + "\n" for one in chats).encode() + extra)


def rows(run, table="scores"):
    with RunFolder.at(run).query() as database:
        return database.sql(f"SELECT * FROM {table} ORDER BY 1").to_arrow_table().to_pylist()


def parts(run):
    """The published shards, with their versions."""
    return set((Location.of(run) / "scores").objects())
