"""Run the backbone in the fastest precision that the hardware really has. The layers above it stay in fp32."""

import torch
from torch import Tensor, nn

from care_model.config import Precision
from care_model.encoder import Encoder
from care_model.errors import CareError


def choose_precision(wanted: Precision, device: torch.device) -> Precision:
    if wanted not in ("auto", "fp32", "bf16", "int8"):
        raise CareError(f"Unknown precision '{wanted}'. Use auto, fp32, bf16 or int8.")
    if wanted == "int8" and (device.type != "cpu" or not _cpu_has("avx2")):
        raise CareError("int8 needs an x86 CPU with AVX2. Use the precision 'auto'.")
    if wanted != "auto":
        return wanted
    if device.type == "cpu" and _cpu_has("avx2"):
        return "int8"
    return "bf16" if has_bf16(device) else "fp32"


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 runs natively. Emulated, it is several times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and (_cpu_has("avx512_bf16") or _cpu_has("amx_bf16"))


def apply_precision(encoder: Encoder, precision: Precision) -> None:
    """Convert the backbone for inference. It cannot be trained or saved afterwards."""
    for module in list(encoder.backbone.modules()):
        for name, child in list(module.named_children()):
            if hasattr(child, "lora_A"):
                child.merge()
                child = child.get_base_layer()
            if precision == "int8" and type(child) is nn.Linear:
                child = Int8Linear(child)
            setattr(module, name, child)
    if precision == "bf16":
        # Parameters only: rotary frequencies are buffers, and too coarse in bf16.
        for parameter in encoder.backbone.parameters():
            parameter.data = parameter.data.bfloat16()


def quantize_rows(matrix: Tensor, steps: int = 127) -> tuple[Tensor, Tensor]:
    """Whole numbers in int8, and each row's step size."""
    step_size = matrix.abs().amax(1, keepdim=True).clamp_min_(1e-12) / steps
    return (matrix / step_size).round_().to(torch.int8), step_size


class Int8Linear(nn.Module):
    """Scales each token by itself. One scale for a batch would make a reply's score depend on its neighbours."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.has_vnni = _cpu_has("avx512_vnni")
        # Without VNNI, pairs of products are summed in 16 bits, which full-range weights would overflow.
        weight, step_size = quantize_rows(linear.weight.detach(), 127 if self.has_vnni else 63)
        self.step_size = step_size[:, 0]
        self.offset = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach()
        self.steps = weight.T if self.has_vnni else torch.ops.onednn.qlinear_prepack(weight, None)
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)

    def forward(self, inputs: Tensor) -> Tensor:
        steps, step_size = quantize_rows(inputs.flatten(0, -2))
        if self.has_vnni:
            product = torch._int_mm(steps, self.steps).float().mul_(self.step_size)
        else:
            # There `_int_mm` is a plain loop, and oneDNN is fast only for unsigned input.
            unsigned = steps.view(torch.uint8) ^ 128
            product = torch.ops.onednn.qlinear_pointwise(
                unsigned,
                1.0,
                128,
                self.steps,
                self.step_size,
                self.zero_points,
                None,
                1.0,
                0,
                torch.float32,
                "none",
                [],
                "",
            )
        return torch.addcmul(self.offset, product, step_size, out=product).unflatten(0, inputs.shape[:-1])


def _cpu_has(feature: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(feature))
