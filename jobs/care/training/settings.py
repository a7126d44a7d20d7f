"""How a model is trained. Each setting is also a key of a recipe's `[train]` table."""

from pydantic import BaseModel, ConfigDict, Field


class TrainSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    epochs: int = Field(4, ge=1)
    batch_size: int = Field(32, ge=1)
    """Labelled replies in one update."""
    learning_rate: float = Field(5e-5, ge=0)
    """For the backbone, or its adapters."""
    head_learning_rate: float = Field(5e-4, ge=0)
    """For everything above the backbone."""
    warmup_share: float = Field(0.06, ge=0, lt=1)
    weight_decay: float = Field(0.01, ge=0)
    mse_share: float = Field(0.5, ge=0, le=1)
    """The loss is this share of squared error, and the rest cross-entropy."""
    risk_weight: float = Field(0.5, ge=0)
    matching_weight: float = Field(0.0, ge=0)
    """Weight of the loss that keeps a reply's state near its own client's."""
    bf16: bool = True
    """Compute in bf16 where the hardware has it."""
    patience: int = Field(2, ge=1)
    """Stop after this many epochs without a lower validation loss."""
    seed: int = 0
