"""The forward pass of `VisionTransformer`, generic over each backend's tensor type."""

from typing import Literal, Protocol

from model.network.layers import TRANSFORMER_STRIDE, TRANSFORMER_WIDTH, VisionTransformer

type ResizeMode = Literal["linear", "cubic"]

PATCH_SIZE = 14
HEAD_COUNT = 6
HEAD_WIDTH = TRANSFORMER_WIDTH // HEAD_COUNT
LAYER_NORM_EPSILON = 1e-6
POSITION_GRID_SIZE = 37
_HIDDEN_WIDTH = 4 * TRANSFORMER_WIDTH
_LINEAR_SHAPES = {
    "qkv": (3 * TRANSFORMER_WIDTH, TRANSFORMER_WIDTH),
    "projection": (TRANSFORMER_WIDTH, TRANSFORMER_WIDTH),
    "expansion": (_HIDDEN_WIDTH, TRANSFORMER_WIDTH),
    "contraction": (TRANSFORMER_WIDTH, _HIDDEN_WIDTH),
}


class TransformerOps[T, Grid](Protocol):
    """The operations on (N, C, H, W) maps and (N, tokens, C) tokens. A `Grid` holds (rows, columns)."""

    def get_parameter_value(self, name: str) -> T: ...

    def compute_grid(self, images: T, stride: int, max_size: int | None) -> Grid:
        """Return the size of `images` divided by `stride`, or scaled to `max_size` if less, rounded up."""

    def resize(self, maps: T, grid: Grid, factor: int, mode: ResizeMode) -> T:
        """Resample to `grid` × `factor`, with half-pixel centers and no antialiasing."""

    def embed_patches(self, images: T, kernel: T, bias: T) -> T:
        """Convolve with a stride of `PATCH_SIZE` and no padding."""

    def flatten(self, maps: T, class_token: T) -> T:
        """Return the (1, 1, C) `class_token` followed by the cells of `maps`."""

    def unflatten(self, tokens: T, grid: Grid) -> T:
        """Invert `flatten`."""

    def attend(self, qkv: T) -> T:
        """Apply multi-head attention to concatenated queries, keys and values."""

    def apply_linear(self, tokens: T, name: str) -> T:
        """Apply the parameters `{name}_weight`, of shape (outputs, inputs), and `{name}_bias`."""

    def normalize(self, tokens: T) -> T:
        """Apply layer normalization without a gain or a bias."""

    def apply_gelu(self, tokens: T) -> T: ...
    def add(self, first: T, second: T) -> T: ...
    def multiply(self, first: T, second: T) -> T: ...
    def concatenate(self, parts: list[T]) -> T: ...


def compute_parameter_shapes(layer: VisionTransformer) -> dict[str, tuple[int, ...]]:
    """Return the shape of each parameter. The blocks' gains and layer scales are folded into the matrices."""
    shapes: dict[str, tuple[int, ...]] = {
        "patch_weight": (TRANSFORMER_WIDTH, 3, PATCH_SIZE, PATCH_SIZE),
        "patch_bias": (TRANSFORMER_WIDTH,),
        "class_token": (1, 1, TRANSFORMER_WIDTH),
        "positions": (1, TRANSFORMER_WIDTH, POSITION_GRID_SIZE, POSITION_GRID_SIZE),
        "output_gain": (TRANSFORMER_WIDTH,),
        "output_bias": (TRANSFORMER_WIDTH,),
    }
    for block in range(max(layer.output_blocks) + 1):
        for name, shape in _LINEAR_SHAPES.items():
            shapes[f"{name}{block}_weight"] = shape
            shapes[f"{name}{block}_bias"] = shape[:1]
    return shapes


def run_transformer[T, Grid](images: T, layer: VisionTransformer, ops: TransformerOps[T, Grid]) -> T:
    """Map (N, 3, H, W) RGB / 255 to (N, channels, H / 16, W / 16) features."""
    patch_grid = ops.compute_grid(images, TRANSFORMER_STRIDE, layer.max_grid_size)
    features = encode_patches(images, layer, patch_grid, ops)
    return ops.resize(features, ops.compute_grid(images, TRANSFORMER_STRIDE, None), 1, "linear")


def encode_patches[T, Grid](
    images: T, layer: VisionTransformer, grid: Grid, ops: TransformerOps[T, Grid]
) -> T:
    """Divide (N, 3, H, W) RGB / 255 into `grid` patches, and return (N, channels, rows, columns) features."""
    get_value = ops.get_parameter_value
    resized = ops.resize(images, grid, PATCH_SIZE, "linear")
    patches = ops.embed_patches(resized, get_value("patch_weight"), get_value("patch_bias"))
    positions = ops.resize(get_value("positions"), grid, 1, "cubic")
    tokens = ops.flatten(ops.add(patches, positions), get_value("class_token"))
    block_outputs = []
    for block in range(max(layer.output_blocks) + 1):
        attended = ops.attend(ops.apply_linear(ops.normalize(tokens), f"qkv{block}"))
        tokens = ops.add(tokens, ops.apply_linear(attended, f"projection{block}"))
        hidden = ops.apply_gelu(ops.apply_linear(ops.normalize(tokens), f"expansion{block}"))
        tokens = ops.add(tokens, ops.apply_linear(hidden, f"contraction{block}"))
        block_outputs.append(tokens)
    outputs = []
    for block in layer.output_blocks:
        scaled = ops.multiply(ops.normalize(block_outputs[block]), get_value("output_gain"))
        outputs.append(ops.unflatten(ops.add(scaled, get_value("output_bias")), grid))
    return ops.concatenate(outputs)
