"""Models of torchvision and timm, with no weights downloaded, and the input that each usually takes."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from convcost.dims import Shape
from convcost.errors import ConvcostError, suggestion

Found = tuple[Callable[[], Any], Callable[[Any], list[Shape]]]

# The sizes at which torchvision publishes each family's operation counts.
_FAMILY_SHAPES: dict[str, list[Shape]] = {
    "detection": [(1, 3, 800, 800)],
    "segmentation": [(1, 3, 520, 520)],
    "optical_flow": [(1, 3, 520, 960)] * 2,
}
_CLIP_FRAMES = 16


def _known(name: str, names: Iterable[str], library: str) -> str:
    by_folded = {each.lower(): each for each in names}
    folded = name.lower().replace("-", "_")
    if folded not in by_folded:
        raise ConvcostError(f"{library} has no model '{name}'.{suggestion(name, by_folded.values())}")
    return by_folded[folded]


def from_torchvision(name: str, arguments: dict[str, Any]) -> Found:
    from torchvision import models

    name = _known(name, models.list_models(), "torchvision")
    builder = models.get_model_builder(name)
    defaults: dict[str, Any] = {}
    if "weights_backbone" in inspect.signature(builder).parameters:
        defaults["weights_backbone"] = None  # its default downloads them
    if name.endswith(("googlenet", "inception_v3")):
        defaults["init_weights"] = False

    def usual_shapes(model: Any) -> list[Shape]:
        family = builder.__module__.split(".")[2]
        if fixed := getattr(getattr(model, "transform", None), "fixed_size", None):
            return [(1, 3, *fixed)]
        if family in _FAMILY_SHAPES:
            return _FAMILY_SHAPES[family]
        size = getattr(model, "image_size", None) or models.get_model_weights(name).DEFAULT.transforms().crop_size[0]
        return [(1, 3, *[_CLIP_FRAMES] * (family == "video"), size, size)]

    return partial(builder, **defaults | arguments), usual_shapes


def from_timm(name: str, arguments: dict[str, Any]) -> Found:
    import timm

    if not timm.is_model(name):
        name = _known(name, timm.list_models(), "timm")

    def usual_shapes(model: Any) -> list[Shape]:
        channels, *size = model.pretrained_cfg["input_size"]
        given = arguments.get("img_size", size)
        return [(1, arguments.get("in_chans", channels), *((given, given) if isinstance(given, int) else given))]

    return partial(timm.create_model, name, **{"pretrained": False} | arguments), usual_shapes
