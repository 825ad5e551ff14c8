"""Models of torchvision, timm and Ultralytics, and the input that each usually takes."""

import inspect
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from convcost.errors import ConvcostError, suggestion
from convcost.files import note_read
from convcost.numbers.exact import Shape
from convcost.readers.pytorch.subject import Subject, named_parameters_of
from convcost.readers.request import Input

# The sizes at which torchvision publishes each family's operation counts.
_FAMILY_SHAPES: dict[str, list[Shape]] = {
    "detection": [(1, 3, 800, 800)],
    "segmentation": [(1, 3, 520, 520)],
    "optical_flow": [(1, 3, 520, 960)] * 2,
}
_CLIP_FRAMES = 16


def _known(name: str, names: Iterable[str], library: str) -> str:
    by_folded = {each.lower().replace("-", "_"): each for each in names}
    folded = name.lower().replace("-", "_")
    if folded not in by_folded:
        raise ConvcostError(f"{library} has no model '{name}'.{suggestion(name, by_folded.values())}")
    return by_folded[folded]


def from_torchvision(name: str, arguments: dict[str, Any], folder: Path) -> Subject:
    from torchvision import models

    name = _known(name, models.list_models(), "torchvision")
    builder = models.get_model_builder(name)
    defaults: dict[str, Any] = {}
    if "weights_backbone" in inspect.signature(builder).parameters:
        defaults["weights_backbone"] = None  # its default downloads them
    if name.endswith(("googlenet", "inception_v3")):
        defaults["init_weights"] = False

    def usual_inputs(model: Any) -> list[Input]:
        family = builder.__module__.split(".")[2]
        if fixed := getattr(getattr(model, "transform", None), "fixed_size", None):
            return [Input((1, 3, *fixed))]
        if family in _FAMILY_SHAPES:
            return list(map(Input, _FAMILY_SHAPES[family]))
        size = getattr(model, "image_size", None) or models.get_model_weights(name).DEFAULT.transforms().crop_size[0]
        return [Input((1, 3, _CLIP_FRAMES, size, size) if family == "video" else (1, 3, size, size))]

    make = partial(builder, **defaults | arguments)
    return Subject(f"torchvision:{name}", make, usual_inputs=usual_inputs, arguments=partial(_arguments_of, builder))


def _arguments_of(builder: Any) -> list[str]:
    """A builder hands on what it does not take itself, to the class of its model."""
    made = inspect.signature(builder).return_annotation
    classes = [kind for kind in getattr(made, "__mro__", ()) if kind.__module__.startswith(("torchvision", "timm"))]
    names = [name for function in (builder, *classes) for name in named_parameters_of(function)]
    return names if classes else [*names, "**"]


def from_timm(name: str, arguments: dict[str, Any], folder: Path) -> Subject:
    import timm

    if not timm.is_model(name):
        name = _known(name, timm.list_models(), "timm")

    def usual_inputs(model: Any) -> list[Input]:
        channels, *size = model.pretrained_cfg["input_size"]
        given = arguments.get("img_size", size)
        return [Input((1, arguments.get("in_chans", channels), *((given, given) if isinstance(given, int) else given)))]

    make = partial(timm.create_model, name, **{"pretrained": False} | arguments)
    return Subject(
        f"timm:{name}",
        make,
        usual_inputs=usual_inputs,
        arguments=partial(_arguments_of, timm.models.model_entrypoint(name)),
    )


def from_ultralytics(name: str, arguments: dict[str, Any], folder: Path) -> Subject | None:
    import ultralytics
    from ultralytics.nn import tasks

    if name.partition(".")[0] in ultralytics.__all__:  # ultralytics:YOLO is a class in a package, like any other
        return None
    design = folder / name
    if design.suffix in (".yaml", ".yml") and design.is_file():
        note_read(design)
    else:
        names = _ultralytics_names(Path(ultralytics.__file__).parent / "cfg" / "models")
        design = Path(_known(re.sub(r"\.(pt|yaml)$", "", name), names, "Ultralytics") + ".yaml")
    for argument in arguments.keys() - {"nc", "ch"}:
        raise ConvcostError(f"ultralytics:{name} has no argument '{argument}'. It has nc (classes) and ch (channels).")
    config = tasks.yaml_model_load(design)
    task = tasks.guess_model_task(config)
    head = config["head"][-1][2]
    kinds = {"segment": "Segmentation", "classify": "Classification", "pose": "Pose", "obb": "OBB"}
    kinds_by_head = {"RTDETRDecoder": "RTDETRDetection", "WorldDetect": "World"}
    kind = getattr(tasks, f"{kinds_by_head.get(head) or kinds.get(task, 'Detection')}Model")
    size = 224 if task == "classify" else 640
    usual = [Input((1, arguments.get("ch", 3), size, size))]
    make = partial(kind, str(design), verbose=False, **arguments)
    return Subject(f"ultralytics:{name}", make, usual_inputs=lambda _: usual, arguments=lambda: ("nc", "ch"))


def _ultralytics_names(folder: Path) -> list[str]:
    """yolo11-seg.yaml holds yolo11n-seg, yolo11s-seg and so on: one for each of its scales."""
    names = []
    for path in sorted(folder.rglob("*.yaml")):
        scales = re.findall(r"^  ([nslmx]): \[", path.read_text(encoding="utf-8"), re.MULTILINE)
        scaled = [re.sub(r"^(yoloe?-?v?\d+)(?=$|-)", rf"\g<1>{scale}", path.stem) for scale in scales]
        names += scaled or [path.stem]
    return names
