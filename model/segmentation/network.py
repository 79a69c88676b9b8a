"""Builds SAM 2.1 with transformers, as an image encoder and a prompt decoder with tensor-only signatures."""

import io
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn

# transformers imports huggingface_hub, which must make no request.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

from transformers import Sam2Config, Sam2Model

_PIXEL_MEAN = (0.485, 0.456, 0.406)
_PIXEL_STD = (0.229, 0.224, 0.225)
_FEATURE_STRIDES = (4, 8, 16)
_FEATURE_CHANNELS = (32, 64, 256)
_ONNX_OPSET = 17


class ImageEncoder(nn.Module):
    """Maps (1, S, S, 3) uint8 RGB pixels to three feature maps, at strides 4, 8 and 16."""

    def __init__(self, model: Sam2Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        normalized = (pixels.float() / 255 - torch.tensor(_PIXEL_MEAN)) / torch.tensor(_PIXEL_STD)
        return tuple(self.model.get_image_embeddings(normalized.permute(0, 3, 1, 2)))


class PromptDecoder(nn.Module):
    """Maps N prompt points and the feature maps to (3, S/4, S/4) mask logits and (3,) predicted IoUs."""

    def __init__(self, model: Sam2Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, points: Tensor, labels: Tensor, *feature_maps: Tensor) -> tuple[Tensor, Tensor]:
        """`points` has shape (N, 2), in input pixels, and `labels` (N,)."""
        output = self.model(
            input_points=points[None, None],
            input_labels=labels[None, None],
            image_embeddings=list(feature_maps),
        )
        return output.pred_masks[0, 0], output.iou_scores[0, 0]


def load_sam(weights_path: Path, input_size: int) -> tuple[ImageEncoder, PromptDecoder]:
    """Load the Hiera-tiny weights for square inputs of `input_size`, which is a multiple of 32."""
    # The defaults describe Hiera-tiny, so that no configuration file is needed.
    config = Sam2Config(
        vision_config={"backbone_feature_sizes": [[input_size // stride] * 2 for stride in _FEATURE_STRIDES]},
        prompt_encoder_config={"image_size": input_size},
    )
    model = Sam2Model(config).eval().requires_grad_(False)
    # The file also holds the video tracker's weights.
    weights = load_file(weights_path)
    model.load_state_dict({name: weights[name] for name in model.state_dict()})
    # It depends only on the input size, and OpenVINO would take about a minute to fold its bicubic resize.
    backbone = model.vision_encoder.backbone
    position_embedding = backbone._get_pos_embed((input_size // _FEATURE_STRIDES[0],) * 2).contiguous()
    backbone._get_pos_embed = lambda _: position_embedding
    return ImageEncoder(model).eval(), PromptDecoder(model).eval()


def run_module(module: nn.Module, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    with torch.inference_mode():
        return [output.numpy() for output in module(*map(torch.from_numpy, inputs))]


def export_onnx(weights_path: Path, input_size: int) -> tuple[bytes, bytes]:
    """Return the encoder and the decoder as ONNX models. The decoder accepts any number of points."""
    encoder, decoder = load_sam(weights_path, input_size)
    pixels = torch.zeros(1, input_size, input_size, 3, dtype=torch.uint8)
    feature_maps = [
        torch.zeros(1, channels, input_size // stride, input_size // stride)
        for channels, stride in zip(_FEATURE_CHANNELS, _FEATURE_STRIDES, strict=True)
    ]
    prompt = (torch.zeros(2, 2), torch.ones(2, dtype=torch.int64))
    return (
        _trace_to_onnx(encoder, (pixels,), dynamic_names=[]),
        _trace_to_onnx(decoder, (*prompt, *feature_maps), dynamic_names=["points", "labels"]),
    )


def _trace_to_onnx(module: nn.Module, inputs: tuple[Tensor, ...], dynamic_names: list[str]) -> bytes:
    """`dynamic_names` names the leading inputs, whose first dimension may vary."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module,
            inputs,
            buffer,  # type: ignore[arg-type]
            input_names=dynamic_names,
            dynamic_axes={name: [0] for name in dynamic_names},
            opset_version=_ONNX_OPSET,
            dynamo=False,
        )
    return buffer.getvalue()
