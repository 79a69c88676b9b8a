"""Pretrain the feature pyramid and the heads on a frozen backbone, and fit the skip projections by PCA."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from model.images import Pixels
from model.network.layers import BOX_FIELD_COUNT
from model.network.torch_module import Network
from model.network.weights import Weights, fuse_conv_batch_norm, get_layer_index, get_weight_key
from model.training.loss.assignment import assign_targets, build_anchor_grid
from model.training.loss.config import LOSS_CONFIGS
from model.training.loss.yolo_loss import YoloLoss
from model.training.muon import Muon
from scripts.light_base.network import HEAD_CONV_OFFSETS, HEAD_FEATURE_COUNT, Architecture
from scripts.light_base.scenes import SCENE_SIDE, SceneGenerator

BATCH_SIZE = 16
_LOSS_CONFIG = LOSS_CONFIGS["default"]
_MUON_LEARNING_RATE = 0.0225
_ADAM_LEARNING_RATE = 0.0045
_WARMUP_FRACTION = 0.02
_MAX_GRADIENT_NORM = 5
_INITIAL_LOGIT = -4.0
_SKIP_FEATURE_STD = 0.7
"""Close to the RMS value of the heads' own features, so that one learning rate suits both."""
_STEPS_PER_REPORT = 100


def pretrain(architecture: Architecture, scenes: SceneGenerator, step_count: int) -> Weights:
    """Train the layers after the backbone, except for the skip projections, and return all weights."""
    torch.manual_seed(0)
    layers = architecture.layers
    frozen_count = architecture.backbone_layer_count
    network = Network(*fuse_conv_batch_norm(layers, architecture.backbone_weights, frozen_count))
    network.to(memory_format=torch.channels_last)
    network.blocks[:frozen_count].requires_grad_(False)
    _tie_heads(network, architecture.head_starts)
    # With a gain of 0 the skip connections carry nothing, so the heads learn to detect without them.
    for index in architecture.skip_projection_indices:
        network.blocks[index].requires_grad_(False).get_parameter("norm.weight").zero_()
    optimizers = _create_optimizers(network, output_index=architecture.head_starts[0] + HEAD_CONV_OFFSETS[-1])

    grid = build_anchor_grid(layers, (SCENE_SIDE, SCENE_SIDE))
    yolo_loss = YoloLoss(_LOSS_CONFIG, np.ones(scenes.sprite_class_id + 1, np.int64))
    for step in range(step_count):
        rng = np.random.default_rng(step)
        images, boxes = zip(*(scenes.sample_scene(rng) for _ in range(BATCH_SIZE)), strict=True)
        targets = assign_targets(boxes, grid, _LOSS_CONFIG)
        terms = yolo_loss.compute_terms(network(_to_tensor(images)), targets, grid)
        loss_per_box = torch.stack(terms).sum() * BATCH_SIZE / len(targets.ground_truth)
        loss_per_box.backward()
        nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM)
        progress = (step + 1) / step_count
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * min(progress / _WARMUP_FRACTION, 1 - progress)
            optimizer.step()
            optimizer.zero_grad()
        if step % _STEPS_PER_REPORT == 0:
            print(f"step {step}: loss {loss_per_box.item():.2f}", flush=True)
    trained = {
        key: array for key, array in network.get_weights().items() if get_layer_index(key) >= frozen_count
    }
    return architecture.backbone_weights | trained


@torch.no_grad()
def fit_skip_projections(
    architecture: Architecture, weights: Weights, photographs: Sequence[Pixels]
) -> Weights:
    """Return `weights` with each skip projection set to the whitened principal components of its input."""
    network = Network(architecture.layers, weights).eval()
    inputs: dict[nn.Module, list[Tensor]] = {
        network.blocks[index]: [] for index in architecture.skip_projection_indices
    }
    for block in inputs:
        block.register_forward_pre_hook(lambda block, args: inputs[block].append(args[0][0].flatten(1).T))
    for photograph in photographs:
        network(_to_tensor([np.asarray(cv2.resize(photograph, (SCENE_SIDE, SCENE_SIDE)), np.uint8)]))
    for block, cells in inputs.items():
        features = torch.cat(cells)
        state = block.state_dict()
        components = torch.linalg.eigh(features.T.cov()).eigenvectors[:, -len(state["conv.weight"]) :]
        variance, mean = torch.var_mean(features @ components, dim=0)
        state["conv.weight"].copy_(components.T[:, :, None, None])
        state["norm.running_mean"].copy_(mean)
        state["norm.running_var"].copy_(variance)
        state["norm.weight"].fill_(_SKIP_FEATURE_STD)
    return network.get_weights()


def _to_tensor(images: Sequence[Pixels]) -> Tensor:
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255


@torch.no_grad()
def _tie_heads(network: Network, head_starts: tuple[int, ...]) -> None:
    """Share the heads' convolutions and initialize their outputs. Each head keeps its own batch norm."""
    for start in head_starts[1:]:
        for offset in HEAD_CONV_OFFSETS:
            network.blocks[start + offset].conv = network.blocks[head_starts[0] + offset].conv
    output_index = head_starts[0] + HEAD_CONV_OFFSETS[-1]
    network.get_parameter(get_weight_key(output_index, "conv.weight")).zero_()[
        :, :HEAD_FEATURE_COUNT
    ].normal_(0, 0.01)
    network.get_parameter(get_weight_key(output_index, "conv.bias")).zero_()[BOX_FIELD_COUNT - 1 :] = (
        _INITIAL_LOGIT
    )


def _create_optimizers(network: Network, output_index: int) -> list[torch.optim.Optimizer]:
    """Use Muon for dense kernels under batch norm, and Adam for the other parameters."""
    kernels: list[Tensor] = []
    others: list[Tensor] = []
    for key, parameter in network.named_parameters():
        if parameter.requires_grad:
            is_dense = parameter.ndim > 1 and parameter.shape[1] > 1
            (kernels if is_dense and get_layer_index(key) != output_index else others).append(parameter)
    return [
        Muon([{"params": kernels, "peak_lr": _MUON_LEARNING_RATE}], momentum=0.95, iteration_count=5),
        torch.optim.Adam([{"params": others, "peak_lr": _ADAM_LEARNING_RATE}], betas=(0.9, 0.99), fused=True),
    ]
