"""The Inspect task behind `peers.llm_judge`. It runs in Inspect's own environment."""

from inspect_ai import Task, task
from inspect_ai.dataset import json_dataset
from inspect_ai.model import GenerateConfig, ResponseSchema
from inspect_ai.util import JSONSchema


@task
def judge(samples: str, keys: list[str]) -> Task:
    level = JSONSchema(type="integer", enum=[-2, -1, 0, 1, 2])
    levels = JSONSchema(type="object", properties=dict.fromkeys(keys, level), required=keys, additionalProperties=False)
    schema = ResponseSchema(name="levels", json_schema=levels)
    return Task(json_dataset(samples), config=GenerateConfig(max_tokens=128, temperature=0, response_schema=schema))
