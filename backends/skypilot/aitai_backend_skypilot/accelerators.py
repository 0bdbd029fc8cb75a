"""SkyPilot's names for a rung's GPU, which differ from one of its clouds to the next."""

import re

# By NVIDIA's name, which Runpod and nvidia-smi use. These follow no rule.
_IRREGULAR = {
    "NVIDIA A100 80GB PCIe": ("A100-80GB",),
    "NVIDIA A100-SXM4-80GB": ("A100-80GB-SXM", "A100-80GB"),
    "NVIDIA H100 80GB HBM3": ("H100-SXM", "H100"),
    "NVIDIA H100 NVL": ("H100-NVL",),
    "NVIDIA H100 PCIe": ("H100",),
    "NVIDIA H200": ("H200-SXM", "H200"),
    "NVIDIA RTX 4000 SFF Ada Generation": ("RTX4000-Ada-SFF",),
    "NVIDIA RTX PRO 4500 Blackwell": ("RTXPRO4500",),
    "NVIDIA RTX PRO 6000 Blackwell Server Edition": ("RTXPRO6000",),
    "NVIDIA RTX PRO 6000 Blackwell Workstation Edition": ("RTXPRO6000-WK",),
}


def names_of(gpu: str) -> tuple[str, ...]:
    """SkyPilot may take any of them. A name that is already its own is kept."""
    if gpu in _IRREGULAR:
        return _IRREGULAR[gpu]
    if workstation := re.fullmatch(r"NVIDIA RTX (A\d+)", gpu):
        return f"RTX{workstation[1]}", workstation[1]
    return (re.sub(r"NVIDIA|GeForce|\s", "", gpu.replace(" Ada Generation", "-Ada")),)
