"""What the commands' shared options ask for, checked once."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

from convcost.commands.training.options import TrainingOptions, make_recipe
from convcost.errors import ConvcostError, suggestion
from convcost.passes.precision import DTYPES, SPELLINGS
from convcost.passes.recipe import Recipe
from convcost.readers import Model, find_model
from convcost.readers.request import Request, make_request

if TYPE_CHECKING:
    from convcost.runtimes.profiles import Profile


class Options(NamedTuple):
    request: Request
    until: str | None = None
    dtype: str | None = None
    profile: "Profile | None" = None
    symbolic: tuple[str, ...] = ()
    recipe: Recipe | None = None  # None: no training step is asked for
    is_for_micro: bool = False  # the device is TFLite Micro, which has no profile

    def with_variables(self, variables: Mapping[str, Any]) -> "Options":
        return self._replace(request=self.request._replace(variables=variables))

    def settled_for(self, model: Model) -> "Options":
        """With what was given as MODEL@name=value."""
        return self._replace(request=model.settle(self.request))


def make_options(
    inputs: Any = None,
    batch: int | None = None,
    variables: Mapping[str, Any] | None = None,
    until: str | None = None,
    dtype: Any = None,
    device: str | PathLike[str] | None = None,
    symbolic: str | Sequence[str] = (),
    training: TrainingOptions | None = None,
) -> Options:
    symbols = (symbolic,) if isinstance(symbolic, str) else tuple(dict.fromkeys(symbolic))
    profile = None
    if device is not None and symbols:
        raise ConvcostError("A device needs numbers: --device cannot be combined with --symbolic.")
    if device is not None and not is_micro(device):
        from convcost.runtimes.profiles import load_profile

        profile = load_profile(device)
    return Options(
        make_request(inputs, batch, variables),
        until,
        _dtype(dtype),
        profile,
        symbols,
        make_recipe(training or {}),
        is_micro(device),
    )


def is_micro(device: object) -> bool:
    return str(device).lower().replace("_", "-") in ("tflite-micro", "tflm", "litert-micro")


def _dtype(given: Any) -> str | None:
    if given is None:
        return None
    name = str(given).lower().removeprefix("torch.")
    if name not in (*DTYPES, *SPELLINGS):
        raise ConvcostError(f"Unknown dtype '{name}'.{suggestion(name, DTYPES, 'Use ' + ', '.join(DTYPES) + '.')}")
    return SPELLINGS.get(name, name)


def share_options(models: Sequence[Any], options: Options) -> list[tuple[Model, Options]]:
    """Each model with the variables that it has. One that none of them has is left for the reader to refuse."""
    found = [find_model(model) for model in models]
    variables = options.request.variables
    unknown = {name for name in (*variables, *options.symbolic) if not any(m.may_have(name) for m in found)}

    def own(model: Model) -> Options:
        kept = {name: value for name, value in variables.items() if name in unknown or model.may_have(name)}
        # A value given with the model wins over a symbol that is meant for the others.
        symbols = [s for s in options.symbolic if s in unknown or (model.may_have(s) and s not in model.settings)]
        return options.with_variables(kept)._replace(symbolic=tuple(symbols)).settled_for(model)

    return [(model, own(model)) for model in found]
