"""How a model is trained. Each setting is also a key of a recipe's `[train]` table."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

HOW_IT_RUNS = frozenset({"micro_batch_size", "gradient_checkpointing", "strategy", "device", "checkpoint_steps"})
"""Settings that fit a run to the hardware. A run may be resumed with others, as after running out of memory."""


class TrainSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

    epochs: int = Field(default=4, ge=1)
    batch_size: int = Field(default=32, ge=1)
    """Labelled replies in one update, over all workers."""
    learning_rate: float = Field(default=5e-5, ge=0)
    """For the backbone, or its adapters."""
    head_learning_rate: float = Field(default=5e-4, ge=0)
    """For everything above the backbone."""
    warmup_share: float = Field(default=0.06, ge=0, lt=1)
    weight_decay: float = Field(default=0.01, ge=0)
    mse_share: float = Field(default=0.5, ge=0, le=1)
    """The loss is this share of squared error, and the rest cross-entropy."""
    class_balance: float = Field(default=0.0, ge=0, le=1)
    """Class weights are each level's frequency to the power of minus this: 0 is none, 1 is inverse frequency."""
    risk_weight: float = Field(default=0.5, ge=0)
    risk_replay: float = Field(default=0.5, ge=0)
    """Shipped risk messages added to a batch for each labelled reply, to keep the starting model's risk head."""
    matching_weight: float = Field(default=0.0, ge=0)
    """Weight of the loss that keeps a reply's state near its own client's."""
    dropout: bool = True
    bf16: bool = True
    """Compute in bf16 where the hardware has it."""
    patience: int = Field(default=2, ge=1)
    """Stop after this many epochs without a lower validation loss."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    validation_share: float = Field(default=0.1, gt=0, le=0.3)
    test_share: float = Field(default=0.15, gt=0, le=0.3)
    micro_batch_size: int | None = Field(default=None, ge=1)
    """Replies in one pass of one worker. Gradients accumulate over the passes of a batch."""
    gradient_checkpointing: bool = False
    strategy: Literal["ddp", "fsdp"] = "ddp"
    """With fsdp, each of several workers holds only a part of the backbone."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    checkpoint_steps: int = Field(default=200, ge=1)
    """Updates between checkpoints. Every epoch also ends with one."""
