"""Models of transformers and diffusers, built from their config alone. A repository's own code is never run."""

import inspect
import json
from functools import partial
from pathlib import Path
from typing import Any

import torch

from convcost.errors import ConvcostError, suggestion
from convcost.files import locate, read_text
from convcost.numbers import formatting
from convcost.readers.pytorch.libraries import require_library
from convcost.readers.pytorch.subject import Subject, named_parameters_of
from convcost.readers.request import Input

_TOKENS = 128
_PROMPT_TOKENS = 77  # CLIP's, which also conditions Stable Diffusion
_AUDIO_SAMPLES = 16_000  # one second
_IMAGE_SIZE = 224
_MOST_BYTES = 20 * 10**6  # a config may list 20,000 labels
# These can name code on the hub, or weights to download. None changes what is multiplied.
_NEVER_OBEYED = ("auto_map", "trust_remote_code", "quantization_config", "use_pretrained_backbone")


def from_hf(name: str, arguments: dict[str, Any], folder: Path) -> Subject:
    config = _read_json(name, "config.json", folder)
    if config is None:
        if pipeline := _read_json(name, "model_index.json", folder):
            parts = [f"hf:{name}/{part}" for part in pipeline if part in ("unet", "transformer", "vae", "text_encoder")]
            raise ConvcostError(f"hf:{name} is a pipeline of several models. Name one: {formatting.listed(parts)}.")
        raise ConvcostError(f"hf:{name} has no config.json.")
    if "_class_name" in config:
        return _from_diffusers(f"hf:{name}", config, arguments)
    if "model_type" not in config:
        advice = f" Try timm:{config['architecture']}." if "architecture" in config else ""
        raise ConvcostError(f"The config of hf:{name} is not one of transformers or diffusers.{advice}")
    return _from_transformers(f"hf:{name}", config, arguments, partial(_read_json, name, folder=folder))


def _read_json(name: str, file: str, folder: Path) -> dict[str, Any] | None:
    local = locate(name, folder)
    if local.is_file():
        path: Path | None = local if file == "config.json" else local.with_name(file)
    elif local.is_dir() or name.startswith((".", "/", "~")):
        path = local / file
    else:
        path = _download(name, file)
    if path is None or not path.is_file():
        return None
    try:
        table = json.loads(read_text(path, _MOST_BYTES))
    except (ValueError, RecursionError) as error:
        raise ConvcostError(f"The {file} of hf:{name} is not valid JSON: {error}.") from None
    if not isinstance(table, dict):
        raise ConvcostError(f"The {file} of hf:{name} must be a JSON object.")
    return table


def _download(name: str, file: str) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    parts = name.split("/")
    try:
        return Path(hf_hub_download("/".join(parts[:2]), "/".join([*parts[2:], file])))
    except Exception as error:
        is_absent = isinstance(error, errors.EntryNotFoundError) and not isinstance(
            error, errors.LocalEntryNotFoundError
        )
        if is_absent or file != "config.json":
            return None
        cause = str(error).strip().partition("\n")[0]
        raise ConvcostError(f"Cannot get the config of hf:{name}, and there is no such folder: {cause}") from None


def _obeyed(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    kept = [key for key in config if key not in _NEVER_OBEYED and "_implementation" not in key]
    return {key: _obeyed(config[key]) for key in kept}


def _check_arguments(arguments: dict[str, Any], known: Any, name: str) -> None:
    for argument in arguments.keys() - set(known):
        raise ConvcostError(f"The config of {name} has no '{argument}'.{suggestion(argument, known)}")


def _own_code(name: str, kind: Any, library: Any) -> ConvcostError:
    return ConvcostError(
        f"{name} is a '{kind}', which {library.__name__} {library.__version__} does not have, and a repository's own "
        f"code is never run. Upgrade {library.__name__}, or write a factory and count factory.py:make."
    )


def _from_transformers(name: str, table: dict[str, Any], arguments: dict[str, Any], read: Any) -> Subject:
    require_library("transformers", name)
    import transformers

    if not isinstance(table["model_type"], str) or table["model_type"] not in transformers.CONFIG_MAPPING:
        raise _own_code(name, table["model_type"], transformers)
    config_class = transformers.CONFIG_MAPPING[table["model_type"]]
    named = (getattr(transformers, str(each), None) for each in table.get("architectures") or ())
    kind = next((each for each in named if _is_subclass(each, transformers.PreTrainedModel)), None)
    if kind is None and "auto_map" in table:
        raise _own_code(name, formatting.listed(table.get("architectures") or ()), transformers)

    def known_arguments() -> list[str]:
        return [*config_class.from_dict(_obeyed(table)).to_dict(), *config_class.attribute_map, "num_labels"]

    def make() -> Any:
        _check_arguments(arguments, known_arguments(), name)
        config = config_class.from_dict(_obeyed(table | arguments))
        config.update(arguments)
        return kind(config) if kind else transformers.AutoModel.from_config(config, trust_remote_code=False)

    return Subject(name, make, usual_inputs=lambda model: _transformers_inputs(model, read), arguments=known_arguments)


def _is_subclass(kind: Any, base: type) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


def _transformers_inputs(model: Any, read: Any) -> list[Input]:
    config, accepted = model.config, inspect.signature(model.forward).parameters
    main = model.main_input_name
    names = [main] if isinstance(main, str) else list(main)
    if hasattr(config, "text_config") and hasattr(model, "logit_scale"):  # two towers, as in CLIP
        names = ["pixel_values", "input_ids"]
    if config.is_encoder_decoder and "decoder_input_ids" in accepted:
        names.append("decoder_input_ids")
    text = getattr(config, "text_config", None)
    longest = getattr(text or config, "max_position_embeddings", None) or _TOKENS
    usual = []
    for name in names:
        match name:
            case "pixel_values":
                usual.append(Input((1, *_image_shape(config, read)), name=name))
            case "input_ids" | "decoder_input_ids":
                tokens = torch.ones(1, min(_TOKENS, longest), dtype=torch.int64)
                if config.is_encoder_decoder and isinstance(getattr(config, "eos_token_id", None), int):
                    tokens[0, -1] = config.eos_token_id  # a classifier reads its answer there
                usual.append(Input(tuple(tokens.shape), "int64", name, tokens))
            case "input_values" if not hasattr(config, "num_mel_bins"):
                usual.append(Input((1, _AUDIO_SAMPLES), name=name))
            case "input_values":  # a spectrogram
                usual.append(Input((1, config.max_length, config.num_mel_bins), name=name))
            case "input_features" if hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions"):
                usual.append(Input((1, config.num_mel_bins, 2 * config.max_source_positions), name=name))
            case _:
                return []
    return usual


def _image_shape(config: Any, read: Any) -> tuple[int, ...]:
    """The size that the model's preprocessor gives, or else the one that it was built for."""
    vision = getattr(config, "vision_config", None) or getattr(config, "encoder", None) or config
    processor = read("preprocessor_config.json") or {}
    size = processor.get("crop_size") if processor.get("do_center_crop", True) else None
    size = size or processor.get("size") or getattr(vision, "image_size", None) or _IMAGE_SIZE
    if isinstance(size, dict):
        size = (size["height"], size["width"]) if "height" in size else size.get("shortest_edge") or _IMAGE_SIZE
    shape = (getattr(vision, "num_channels", 3), *_per_axis(size, 2))
    return (vision.num_frames, *shape) if hasattr(vision, "num_frames") else shape


def _per_axis(size: Any, rank: int) -> tuple[int, ...]:
    return (size,) * rank if isinstance(size, int) else tuple(size)


def _from_diffusers(name: str, table: dict[str, Any], arguments: dict[str, Any]) -> Subject:
    require_library("diffusers", name)
    import diffusers

    kind: Any = getattr(diffusers, str(table["_class_name"]), None)
    if not _is_subclass(kind, diffusers.ModelMixin):
        raise _own_code(name, table["_class_name"], diffusers)
    known = named_parameters_of(kind)
    _check_arguments(arguments, known, name)
    make = partial(kind.from_config, _obeyed(table | arguments))
    return Subject(name, make, usual_inputs=_diffusers_inputs, arguments=lambda: known)


def _diffusers_inputs(model: Any) -> list[Input]:
    """One denoising step, or one pass of an autoencoder."""
    config, accepted = model.config, inspect.signature(model.forward).parameters
    if not (config.get("sample_size") and config.get("in_channels")):
        return []
    rank = 1 if "1D" in type(model).__name__ else 2
    usual = [Input((1, config["in_channels"], *_per_axis(config["sample_size"], rank)), name=next(iter(accepted)))]
    if "timestep" in accepted:
        usual.append(Input((1,), "int64", "timestep"))
    width = config.get("caption_channels") or config.get("encoder_hid_dim") or config.get("cross_attention_dim")
    if "encoder_hidden_states" in accepted and isinstance(width, int):
        usual.append(Input((1, _PROMPT_TOKENS, width), name="encoder_hidden_states"))
    if "class_labels" in accepted and (config.get("num_class_embeds") or config.get("num_embeds_ada_norm")):
        usual.append(Input((1,), "int64", "class_labels"))
    if config.get("addition_embed_type") == "text_time":  # SDXL: a pooled prompt, and six numbers for size and crop
        pooled = config["projection_class_embeddings_input_dim"] - 6 * config["addition_time_embed_dim"]
        extra = {"text_embeds": torch.empty(1, pooled, device="meta"), "time_ids": torch.empty(1, 6, device="meta")}
        usual.append(Input((), None, "added_cond_kwargs", extra, is_shape=False))
    return usual
