import pytest
import torch

from model.errors import BoxwrightError
from model.inference.backends.torch_runtime import resolve_torch_device


def test_gpu_without_kernels_is_skipped_by_auto_and_refused_by_name(monkeypatch):
    def launch_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nDetails")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", launch_kernel)
    assert resolve_torch_device("auto").type == "cpu"
    with pytest.raises(BoxwrightError, match=r"cannot run on this GPU: .* on the device$"):
        resolve_torch_device("cuda")
