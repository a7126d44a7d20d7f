"""Save and load a model as JSON and safetensors. Only what training changed is stored; the rest is the backbone's."""

import json
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from care_model.config import BANK_FILE, WEIGHTS_FILE, ModelConfig
from care_model.encoder import Encoder
from care_model.errors import CareError
from care_model.model import CareModel
from care_model.precision import quantize_rows
from care_model.records import Exemplar

_BACKBONE = "encoder.backbone."
_SIGNATURE = "backbone_signature"
_STEPS, _STEP_SIZE = ":steps", ":step_size"


def save(model: CareModel, folder: Path, *, compact: bool = False) -> None:
    """`compact` stores matrices in 8 bits: the backbone's as differences from the pretrained weights."""
    tensors = {name: whole(tensor).cpu().contiguous() for name, tensor in _own_tensors(model).items()}
    if compact:
        pretrained = Encoder(model.config).backbone.state_dict(prefix=_BACKBONE)
        for name in [name for name, tensor in tensors.items() if tensor.ndim == 2 and tensor.numel() > 4096]:
            change = tensors.pop(name) - (pretrained[name] if _is_pretrained(name) else 0)
            tensors[name + _STEPS], tensors[name + _STEP_SIZE] = quantize_rows(change)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors | {_SIGNATURE: _signature(model).cpu()}, folder / WEIGHTS_FILE)
    exemplars = ",\n".join(json.dumps(asdict(exemplar)) for exemplar in model.bank.exemplars)
    (folder / BANK_FILE).write_text(f"[\n{exemplars}\n]\n", encoding="utf-8")
    model.config.write(folder)


def load(folder: Path) -> CareModel:
    model = CareModel(ModelConfig.read(folder))
    try:
        tensors = load_file(folder / WEIGHTS_FILE)
        exemplars = [Exemplar(**fields) for fields in json.loads((folder / BANK_FILE).read_bytes())]
    except (SafetensorError, ValueError, TypeError) as error:
        raise CareError(f"The model in {folder} is damaged ({type(error).__name__}). Copy it again.") from None
    signature, expected = _signature(model), tensors.pop(_SIGNATURE)
    if signature.shape != expected.shape or not torch.allclose(signature, expected, atol=1e-3):
        raise CareError(
            f"The copy of '{model.config.backbone}' found here is not the one that {folder} was trained on."
        )

    current = model.state_dict()
    for name in [name.removesuffix(_STEPS) for name in tensors if name.endswith(_STEPS)]:
        change = tensors.pop(name + _STEPS) * tensors.pop(name + _STEP_SIZE)
        tensors[name] = change + (current[name] if _is_pretrained(name) else 0)
    if tensors.keys() != _own_tensors(model).keys():
        raise CareError(f"The weights in {folder} do not fit its config.json. Copy the model again.")
    model.bank.fill(exemplars, tensors["bank.keys_EH"], tensors["bank.rationales_EH"])
    model.load_state_dict(tensors, strict=False)
    return model.eval()


def whole(tensor: Tensor) -> Tensor:
    """Detached, and gathered if FSDP has sharded it, in which case every worker must ask."""
    tensor = tensor.detach()
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def _own_tensors(model: CareModel) -> dict[str, Tensor]:
    tuned = {name for name, parameter in model.named_parameters() if parameter.requires_grad}
    return {name: tensor for name, tensor in model.state_dict().items() if name in tuned or _BACKBONE not in name}


def _is_pretrained(name: str) -> bool:
    return name.startswith(_BACKBONE) and "lora_" not in name


def _signature(model: CareModel) -> Tensor:
    """A few frozen weights, which tell one pretrained model from another of the same name."""
    embeddings = whole(model.encoder.backbone.get_input_embeddings().weight)
    return embeddings[:: max(1, len(embeddings) // 16), :8].float().contiguous()
