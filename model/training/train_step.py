"""One step of end-to-end training: loss, optimizer update and exponential moving average (EMA) of weights."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from model.network.layers import Conv
from model.network.torch_module import Network
from model.network.weights import Weights, compute_weight_shapes, fuse_conv_batch_norm, get_layer_index
from model.training.data.loader import Batch
from model.training.device import TrainingDevice
from model.training.distributed import ProcessGroup
from model.training.loss.assignment import assign_targets, build_anchor_grid
from model.training.loss.config import LOSS_CONFIGS
from model.training.loss.yolo_loss import YoloLoss
from model.training.optimizers import create_optimizers
from model.training.setup.hyperparameters import Hyperparameters
from model.training.setup.weight_tying import find_tied_layers
from model.training.transformer.augmented_features import AugmentedFeatures

_PRIOR_LOSS_WEIGHT = 0.01
_PRIOR_LOSS_IMAGE_COUNT = 12_800
_WARMUP_STEP_COUNT = 8
_EMA_WINDOW_FRACTION = 0.1
"""The EMA's time constant, as a fraction of the steps taken so far."""
_MAX_GRADIENT_NORM = 1
_STATE_FIELDS = {"Adam": ("step", "exp_avg", "exp_avg_sq"), "Muon": ("momentum",)}


class TrainStep:
    """The trainable network with its loss, optimizers and EMA weights."""

    def __init__(
        self,
        hyperparameters: Hyperparameters,
        initial_weights: Weights,
        loss: YoloLoss,
        device: TrainingDevice,
        transformer_features: AugmentedFeatures | None = None,
    ) -> None:
        self._hyperparameters = hyperparameters
        self._device = device
        self._initial_weights = initial_weights
        self._loss = loss
        self._transformer_features = transformer_features
        layers = hyperparameters.layers
        frozen_layer_count = hyperparameters.frozen_layer_count

        torch.manual_seed(hyperparameters.seed)
        self._network = Network(*fuse_conv_batch_norm(layers, initial_weights, frozen_layer_count))
        self._network.to(device.torch_device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        blocks = self._network.blocks
        blocks[:frozen_layer_count].requires_grad_(False).to(device.dtype)
        for index, source in find_tied_layers(layers, initial_weights).items():
            if source >= frozen_layer_count:
                blocks[index].conv = blocks[source].conv
        self._batch_norms = [
            module for module in self._network.modules() if isinstance(module, torch.nn.BatchNorm2d)
        ]
        self._trainable_parameters = {
            key: parameter for key, parameter in self._network.named_parameters() if parameter.requires_grad
        }
        self._forward: torch.nn.Module = self._network
        self._world_size = 1
        self._optimizers = create_optimizers(self._network, hyperparameters)
        self._grad_scaler = torch.GradScaler(device.torch_device.type, enabled=device.dtype == torch.float16)

        state_dict = self._network.state_dict()
        self._live_weights = {
            key: state_dict[key]
            for key in compute_weight_shapes(layers)
            if (index := get_layer_index(key)) >= frozen_layer_count and isinstance(layers[index], Conv)
        }
        self._ema_weights = {key: tensor.clone() for key, tensor in self._live_weights.items()}

    @torch.no_grad()
    def rebase_batch_norms(self, batch: Batch) -> None:
        """Give each batch norm the statistics of `batch`, preserving its function.

        Training normalizes by batch statistics, so on a new domain its first step would otherwise run a
        different network from the one that the linear probe was fitted to.
        """

        def rebase(batch_norm: Any, inputs: tuple[torch.Tensor, ...]) -> None:
            variance, mean = torch.var_mean(inputs[0].float(), dim=(0, 2, 3))
            gain = batch_norm.weight * (batch_norm.running_var + batch_norm.eps).rsqrt()
            batch_norm.bias += gain * (mean - batch_norm.running_mean)
            batch_norm.weight.copy_(gain * (variance + batch_norm.eps).sqrt())
            batch_norm.running_mean.copy_(mean)
            batch_norm.running_var.copy_(variance)

        hooks = [batch_norm.register_forward_pre_hook(rebase) for batch_norm in self._batch_norms]
        self._run_forward_pass(self._network.eval(), batch)
        self._network.train()
        for hook in hooks:
            hook.remove()

    def distribute(self, group: ProcessGroup) -> None:
        """Average each later step's gradients over `group`. Every process must call this."""
        self._forward = group.wrap_network(self._network)
        self._world_size = group.world_size

    def run_step(self, batch: Batch, step: int, progress: float) -> torch.Tensor:
        """Train on `batch` and return its loss, unsynchronized. `progress` runs from 0 to 1."""
        for batch_norm in self._batch_norms:
            # Running statistics must track the weights early on, and average many batches at the end.
            batch_norm.momentum = 0.05 + 0.1 * (1 - progress)
        loss = self._compute_loss(batch, step)
        # Gradients are averaged over processes, whose shards of the batch can differ in size.
        shard_weight = (
            1
            if self._world_size == 1
            else self._world_size * len(batch.pixels) / self._hyperparameters.batch_size
        )
        self._grad_scaler.scale(loss * shard_weight).backward()
        for optimizer in self._optimizers:
            self._grad_scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(self._trainable_parameters.values(), _MAX_GRADIENT_NORM, foreach=True)
        # Linear warmup, then linear decay to 0.
        learning_rate_factor = min((step + 1) / _WARMUP_STEP_COUNT, 1 - progress)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * learning_rate_factor
            self._grad_scaler.step(optimizer)
            optimizer.zero_grad()
        self._grad_scaler.update()
        self._update_ema(step)
        return loss.detach()

    def get_ema_weights(self) -> Weights:
        """Return a copy of the EMA weights. Frozen layers have their initial weights, with no fusion."""
        ema_weights = {key: tensor.cpu().numpy().copy() for key, tensor in self._ema_weights.items()}
        return self._initial_weights | ema_weights

    def get_optimizer_state(self) -> dict[str, NDArray[Any]]:
        """Return what resuming needs besides the EMA weights, under the keys that .resume files use.

        That is the peak learning rates, the optimizers' state and the weights before averaging.
        """
        state = {"peaks": np.array([group["peak_lr"] for group in self._iter_parameter_groups()])}
        for key, parameter, optimizer in self._iter_parameters():
            for field_name, tensor in optimizer.state[parameter].items():
                state[f"{key}.{field_name}"] = tensor.cpu().numpy()
        for key, tensor in self._live_weights.items():
            state[f"{key}.latest"] = tensor.cpu().numpy()
        return state

    def load_optimizer_state(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Restore a result of `get_optimizer_state`."""
        for key, tensor in self._live_weights.items():
            tensor.copy_(torch.tensor(state[f"{key}.latest"]))
        for group, peak_learning_rate in zip(self._iter_parameter_groups(), state["peaks"], strict=True):
            group["peak_lr"] = float(peak_learning_rate)
        for key, parameter, optimizer in self._iter_parameters():
            field_names = _STATE_FIELDS[type(optimizer).__name__]
            if f"{key}.{field_names[0]}" not in state:
                continue
            for field_name in field_names:
                stored = parameter.new_tensor(state[f"{key}.{field_name}"])
                # Fused optimizers need their state in the parameter's memory format.
                optimizer.state[parameter][field_name] = (
                    torch.empty_like(parameter).copy_(stored) if stored.ndim else stored
                )

    def _iter_parameter_groups(self) -> Iterator[dict[str, Any]]:
        return (group for optimizer in self._optimizers for group in optimizer.param_groups)

    def _iter_parameters(self) -> Iterator[tuple[str, torch.Tensor, torch.optim.Optimizer]]:
        """Yield each trainable parameter with its key and its optimizer."""
        keys = {parameter: key for key, parameter in self._trainable_parameters.items()}
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                for parameter in group["params"]:
                    yield keys[parameter], parameter, optimizer

    def _run_forward_pass(self, network: torch.nn.Module, batch: Batch) -> list[torch.Tensor]:
        features = self._transformer_features and self._transformer_features.get_batch_features(batch)
        with self._device.autocast():
            outputs: list[torch.Tensor] = network(self._device.to_input_tensor(batch.pixels), features)
        return outputs

    def _compute_loss(self, batch: Batch, step: int) -> torch.Tensor:
        _, height, width, _ = batch.pixels.shape
        outputs = self._run_forward_pass(self._forward, batch)
        grid = build_anchor_grid(self._hyperparameters.layers, (width, height))
        has_random_heads = self._hyperparameters.backbone_layer_count > 0
        uses_prior_loss = (
            has_random_heads and step * self._hyperparameters.batch_size < _PRIOR_LOSS_IMAGE_COUNT
        )
        prior_weight = _PRIOR_LOSS_WEIGHT if uses_prior_loss else 0
        targets = assign_targets(batch.boxes, grid, LOSS_CONFIGS[self._hyperparameters.loss_name])
        return torch.stack(self._loss.compute_terms(outputs, targets, grid, prior_weight)).sum()

    def _update_ema(self, step: int) -> None:
        update_weight = min(1 / (_EMA_WINDOW_FRACTION * (step + 1)), 1)
        update_ema = torch.optim.swa_utils.get_ema_multi_avg_fn(decay=1 - update_weight)
        update_ema(list(self._ema_weights.values()), list(self._live_weights.values()), None)
