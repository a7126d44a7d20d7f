"""A checkpoint's description of itself. Reading one needs no torch."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from care_model.errors import CareError
from care_model.rubric import Rubric

FORMAT_VERSION = 1
STARTER = Path(__file__).with_name("starter")
CONFIG_FILE, WEIGHTS_FILE, BANK_FILE = "config.json", "weights.safetensors", "bank.json"
CHECKPOINT_FILES = (CONFIG_FILE, WEIGHTS_FILE, BANK_FILE)
MINILM = "sentence-transformers/all-MiniLM-L6-v2"

Precision = Literal["auto", "fp32", "bf16", "int8"]


@dataclass(frozen=True)
class ModelConfig:
    backbone: str = MINILM
    """A Hugging Face model name or folder: an encoder or a decoder."""
    retriever: str = MINILM
    """A Sentence Transformer. Where it is also the backbone, the backbone's pass gives the retrieval query."""
    rubric: Rubric = field(default_factory=Rubric.default)
    exchanges: int = 2
    """The paper's k: exchanges of context before the client turn."""
    neighbours: int = 3
    """Exemplars retrieved from each pool."""
    width: int = 192
    attention_heads: int = 4
    use_context: bool = True
    use_rationales: bool = True
    label_exclusive: bool = True
    """Retrieve positive and negative exemplars from separate pools."""
    frozen_layers: int = 0
    """Lowest backbone layers that keep their pretrained weights."""
    lora_rank: int = 0
    """Above 0, the backbone is tuned through LoRA adapters of this rank."""
    lora_alpha: int = 32
    lora_targets: tuple[str, ...] = ("q_proj", "k_proj", "v_proj", "o_proj")
    risk_threshold: float | None = None
    """Risk at or above this raises an alert. `None` means that the risk head was never trained."""
    reads_live_rationales: bool = True
    """False for a model that never met one in training."""
    notice: str = ""
    """One line on the model's standing, shown with every audit."""

    def __post_init__(self) -> None:
        if self.exchanges < 0 or self.neighbours < 1 or self.width % self.attention_heads:
            raise CareError(
                "A model needs exchanges of 0 or more, neighbours of 1 or more, "
                "and a width that attention_heads divides."
            )

    def require_live_route(self) -> None:
        if not self.use_rationales:
            raise CareError("This model was trained without rationales. Leave out --teacher.")
        if not self.reads_live_rationales:
            raise CareError(
                "This model never met a teacher's rationale in training, so one would only disturb its scores. "
                "Leave out --teacher, or train the model with it."
            )

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        typed: dict[str, Any] = {
            "rubric": Rubric.from_dict(fields["rubric"]),
            "lora_targets": tuple(fields["lora_targets"]),
        }
        return cls(**fields | typed)

    @classmethod
    def read(cls, folder: Path) -> Self:
        missing = [name for name in CHECKPOINT_FILES if not (folder / name).is_file()]
        if missing:
            raise CareError(f"{folder} is not a CARE model: it lacks {missing[0]}. Give a folder made by `care train`.")
        try:
            fields = json.loads((folder / CONFIG_FILE).read_bytes())
            version = fields.pop("format_version")
            if version <= FORMAT_VERSION:
                return cls.from_dict(fields)
        except (ValueError, KeyError, TypeError) as error:
            raise CareError(f"{folder / CONFIG_FILE} is damaged ({error}). Copy the model again.") from None
        raise CareError(f"{folder} has model format {version}; this CARE reads up to {FORMAT_VERSION}. Upgrade CARE.")

    def write(self, folder: Path) -> None:
        fields = {"format_version": FORMAT_VERSION, **asdict(self)}
        (folder / CONFIG_FILE).write_text(json.dumps(fields, indent=1) + "\n", encoding="utf-8")
