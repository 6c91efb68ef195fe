"""The job kinds. Each is found by its module alone; `kind` says what one declares."""

import gc
import importlib
import pkgutil
from functools import cache
from typing import IO, Any, get_args

from pydantic import ValidationError

from facetry.errors import InputError, explain
from facetry.export import SavedModel, read_export
from facetry.kernels import load_kernels
from facetry.kinds.kind import Kind
from facetry.kinds.queries import Query

AnyKind = Kind[Any, Any]
_MODULES = [module.name for module in pkgutil.iter_modules(__path__)]


@cache
def _kinds_in(module: str) -> dict[str, type[AnyKind]]:
    """Every class there that names a `spec_type` of its own, by that spec's `kind`."""
    members = vars(importlib.import_module(f"{__name__}.{module}")).values()
    found = (
        each for each in members if isinstance(each, type) and issubclass(each, Kind) and "spec_type" in vars(each)
    )
    return {get_args(kind.spec_type.model_fields["kind"].annotation)[0]: kind for kind in found}


@cache
def kinds() -> dict[str, type[AnyKind]]:
    return dict(sorted({name: kind for module in _MODULES for name, kind in _kinds_in(module).items()}.items()))


@cache
def queries() -> dict[str, Query]:
    """Every query that some kind answers."""
    return {each.query.name: each.query for kind in kinds().values() for each in kind.handlers}


def warm_up(order: slice = slice(None)) -> None:
    """Pay every first-call cost now. What is loaded by then is kept out of the garbage collector's rounds."""
    found = kinds()
    importlib.import_module("facetry.inputs.scanner")  # Its reader loads it late.
    load_kernels(order)
    for kind in found.values():
        kind.warm_up()
    gc.freeze()


def kind_named(name: str) -> type[AnyKind]:
    """It is first looked for in the module of its name, so that one job does not wait for all the others' imports."""
    if not (kind := (name in _MODULES and _kinds_in(name).get(name)) or kinds().get(name)):
        raise InputError(f"This release has no kind {name!r}. It has {', '.join(kinds())}.")
    return kind


def load(saved: SavedModel) -> AnyKind:
    return kind_named(saved.header.kind).load(saved)


def load_export(file_name: str, file: IO[bytes], max_bytes: int, name: str | None = None) -> AnyKind:
    """An exported model under a new `name`, checked as anything from outside must be."""
    exported = read_export(file_name, file, max_bytes)
    exported.header.spec["name"] = name
    try:
        model = load(exported)
        model.check()
    except ValidationError as error:
        raise InputError(f"{file_name}: is not a valid model. {explain(error.errors())}") from error
    except InputError as error:
        raise InputError(f"{file_name}: {error}") from error
    return model
