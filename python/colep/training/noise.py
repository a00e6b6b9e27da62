"""The noise of training, and the precision that it allows."""

from pathlib import Path

import torch

NOISE_IN_ROUNDING_STEPS = 2  # the least σ at which inputs may be rounded to bfloat16


def with_noise(inputs: torch.Tensor, sigma: float) -> torch.Tensor:
    # PyTorch fills a tensor in any other memory order several times more slowly.
    return inputs + sigma * torch.randn_like(inputs, memory_format=torch.contiguous_format)


def suits_bfloat16(device: torch.device, sigma: float, largest_input: float) -> bool:
    """Say whether it is quicker here, and its rounding leaves the noise intact."""
    rounding = torch.finfo(torch.bfloat16).eps * largest_input
    return sigma >= NOISE_IN_ROUNDING_STEPS * rounding and has_bfloat16(device)


def has_bfloat16(device: torch.device) -> bool:
    """Say whether the hardware multiplies it. Elsewhere it is emulated, and slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    processors = Path("/proc/cpuinfo")
    return device.type == "cpu" and processors.exists() and b"_bf16" in processors.read_bytes()
