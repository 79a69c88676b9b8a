"""The official YOLOv3 architectures."""

from model.network.layers import (
    BOX_FIELD_COUNT,
    Conv,
    Head,
    Layer,
    Layers,
    MaxPool,
    Route,
    Shortcut,
    Upsample,
)

Anchors = tuple[tuple[float, float], ...]

_ANCHORS = ((10, 13), (16, 30), (33, 23), (30, 61), (62, 45), (59, 119), (116, 90), (156, 198), (373, 326))
_TINY_ANCHORS = ((10, 14), (23, 27), (37, 58), (81, 82), (135, 169), (344, 319))

COCO_CLASSES = tuple(
    name.replace("_", " ")
    for name in """
    person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant stop_sign
    parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe backpack umbrella handbag tie
    suitcase frisbee skis snowboard sports_ball kite baseball_bat baseball_glove skateboard surfboard
    tennis_racket bottle wine_glass cup fork knife spoon bowl banana apple sandwich orange broccoli carrot
    hot_dog pizza donut cake chair couch potted_plant bed dining_table toilet tv laptop mouse remote keyboard
    cell_phone microwave oven toaster sink refrigerator book clock vase scissors teddy_bear hair_drier
    toothbrush
    """.split()  # noqa: SIM905
)


def build_yolov3(class_count: int = 80, spp: bool = False) -> Layers:
    """Build Darknet-53 with heads at strides 32, 16 and 8. `spp` adds spatial pyramid pooling."""
    layers: list[Layer] = [Conv(32, 3)]
    stage_outputs = {}
    for channels, block_count in ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)):
        layers.append(Conv(channels, 3, stride=2))
        for _ in range(block_count):
            layers += [Conv(channels // 2, 1), Conv(channels, 3), Shortcut(len(layers) - 1)]
        stage_outputs[channels] = len(layers) - 1
    for channels, anchors in ((1024, _ANCHORS[6:]), (512, _ANCHORS[3:6]), (256, _ANCHORS[:3])):
        reduction = Conv(channels // 2, 1)
        expansion = Conv(channels, 3)
        if channels < 1024:
            layers += _build_fpn_top_down_path(len(layers), channels // 2, stage_outputs[channels])
        layers += [reduction, expansion, reduction]
        if spp and channels == 1024:
            layers += [*_build_spatial_pyramid_pooling(len(layers) - 1), reduction]
        layers += [expansion, reduction, expansion, *build_head_layers(anchors, class_count)]
    return tuple(layers)


def build_yolov3_tiny(class_count: int = 80) -> Layers:
    """Build YOLOv3-tiny, with heads at strides 32 and 16."""
    layers: list[Layer] = []
    for channels in (16, 32, 64, 128, 256, 512):
        layers += [Conv(channels, 3), _build_max_pool(2, 2 if channels < 512 else 1)]
    layers += [Conv(1024, 3), Conv(256, 1), Conv(512, 3), *build_head_layers(_TINY_ANCHORS[3:], class_count)]
    layers += [*_build_fpn_top_down_path(len(layers), 128, 8), Conv(256, 3)]
    # The official weights were trained with anchors 1 to 3 here, although the upstream cfg says 0 to 2.
    layers += build_head_layers(_TINY_ANCHORS[1:4], class_count)
    return tuple(layers)


def build_head_layers(anchors: Anchors, class_count: int) -> list[Layer]:
    """Build a 1 × 1 prediction convolution and its `Head`."""
    filters = len(anchors) * (BOX_FIELD_COUNT + class_count)
    return [Conv(filters, 1, batch_norm=False, activation="linear"), Head(anchors, class_count)]


def _build_max_pool(kernel_size: int, stride: int) -> MaxPool:
    return MaxPool(kernel_size, stride, ((kernel_size - 1) // 2, kernel_size // 2))


def _build_spatial_pyramid_pooling(source: int) -> list[Layer]:
    return [
        _build_max_pool(5, 1),
        Route((source,)),
        _build_max_pool(9, 1),
        Route((source,)),
        _build_max_pool(13, 1),
        Route((source + 5, source + 3, source + 1, source)),
    ]


def _build_fpn_top_down_path(start_index: int, channels: int, lateral_index: int) -> list[Layer]:
    """Build the FPN step that upsamples the last head's features and concatenates layer `lateral_index`."""
    return [Route((start_index - 4,)), Conv(channels, 1), Upsample(), Route((start_index + 2, lateral_index))]


OFFICIAL_ARCHITECTURES = {
    "yolov3-tiny": (build_yolov3_tiny(), 416),
    "yolov3": (build_yolov3(), 608),
    "yolov3-spp": (build_yolov3(spp=True), 608),
}
"""(layers, input size) by catalog name."""
