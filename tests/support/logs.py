"""Small logs for the readers' tests."""


def messages(*texts):
    """The client speaks first, and the two take turns."""
    return [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(texts)]


def chat(name, *texts, **fields):
    return {"id": name, "messages": messages(*texts), **fields}


def call(*texts, **fields):
    """An OpenAI chat call whose response is the last text."""
    response = {"choices": [{"message": {"role": "assistant", "content": texts[-1]}}]}
    return {"request": {"messages": messages(*texts[:-1])}, "response": response, **fields}
