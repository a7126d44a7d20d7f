"""A vLLM engine, held by this process."""

import os
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from importlib.util import find_spec
from queue import Empty, SimpleQueue
from typing import Any

from care.teachers.engine import Fault, Generation, Request, Usage
from care.teachers.settings import TeacherSettings
from care_model.errors import CareError

GPU_SHARE = 0.8
"""Of each card's memory. The rest is left for scorers."""

_ENVIRONMENT = {"VLLM_NO_USAGE_STATS": "1", "VLLM_LOGGING_STREAM": "ext://sys.stderr", "VLLM_LOGGING_LEVEL": "WARNING"}
_DEFAULTS = {
    "enable_prefix_caching": True,
    "gpu_memory_utilization": GPU_SHARE,
    "max_model_len": -1,  # The longest that fits in memory.
    "structured_outputs_config": {"backend": "xgrammar", "disable_any_whitespace": True},
}


def require_vllm() -> None:
    if find_spec("vllm") is None:
        raise CareError(
            "This teacher needs vLLM. In CARE's folder, run: pip install -e '.[vllm]' (on a cluster, on the workers)."
        )


class VllmEngine:
    lanes = 1

    def __init__(self, settings: TeacherSettings) -> None:
        require_vllm()
        os.environ.update(_ENVIRONMENT | os.environ)
        self.batch_size = settings.concurrency
        self._settings = settings
        arguments = _DEFAULTS | {"tensor_parallel_size": settings.tensor_parallel} | settings.arguments
        try:
            with redirect_stdout(sys.stderr):
                import vllm

                self._llm = vllm.LLM(settings.source, **arguments)
        except Exception as error:  # vLLM's have no common base. It has seen no transcript yet, so it may be quoted.
            raise CareError(
                f"vLLM could not start '{settings.source}': {str(error).strip()[:400]}\n"
                "Check the model's name, any --teacher-arg, and that a GPU with enough free memory is there."
            ) from None

    def generate(self, requests: Sequence[Request]) -> list[Generation]:
        """Waits in another thread, because vLLM can wait for ever on an engine that froze or was killed."""
        outcome: SimpleQueue[list[Generation] | str] = SimpleQueue()

        def run() -> None:
            try:
                outcome.put(self._generate(requests))
            except Exception as error:
                outcome.put(f"stopped ({type(error).__name__})")

        threading.Thread(target=run, daemon=True).start()
        result = self._await(outcome)
        if isinstance(result, list):
            return result
        self._llm.llm_engine.engine_core.shutdown()
        raise OSError(f"The vLLM engine {result}. Run the same command again to continue.")

    def _await(self, outcome: SimpleQueue[list[Generation] | str]) -> list[Generation] | str:
        """The batch, or what became of the engine."""
        # Only an engine in a process of its own has these.
        resources = getattr(self._llm.llm_engine.engine_core, "resources", None)
        deadline = time.monotonic() + self._settings.timeout
        while time.monotonic() < deadline:
            with suppress(Empty):
                return outcome.get(timeout=1)
            if resources and resources.engine_dead:
                return "stopped"
        return f"did not finish a batch within --teacher-timeout ({self._settings.timeout:g} s)"

    def _generate(self, requests: Sequence[Request]) -> list[Generation]:
        # Counted first, because one prompt that is too long would fail the whole call.
        prompts, limit = [self._tokenize(request) for request in requests], self._llm.model_config.max_model_len
        fitting = [row for row, request in enumerate(requests) if len(prompts[row]) + request.max_tokens <= limit]
        outputs = self._llm.generate(
            [{"prompt_token_ids": prompts[row]} for row in fitting],
            [_sampling(requests[row]) for row in fitting],
            use_tqdm=False,
        )
        generated = dict(zip(fitting, map(_read, outputs), strict=True))
        return [generated.get(row, Generation(fault=Fault.TOO_LONG)) for row in range(len(requests))]

    def _tokenize(self, request: Request) -> list[int]:
        return self._llm.get_tokenizer().apply_chat_template(
            request.messages, add_generation_prompt=True, enable_thinking=False, tokenize=True, return_dict=False
        )


def _sampling(request: Request) -> Any:
    from vllm.sampling_params import SamplingParams, StructuredOutputsParams

    return SamplingParams(
        temperature=request.temperature,
        max_tokens=request.max_tokens,
        structured_outputs=StructuredOutputsParams(json=request.schema),
    )


def _read(output: Any) -> Generation:
    answer = output.outputs[0]
    usage = Usage(1, len(output.prompt_token_ids), len(answer.token_ids), output.num_cached_tokens or 0)
    return Generation(
        answer.text, {"stop": None, "length": Fault.CUT_OFF}.get(answer.finish_reason, Fault.EMPTY), usage
    )
