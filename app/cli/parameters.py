"""`facetry kinds`, and the parameters that `--set` gives."""

import json
import re
from collections.abc import Sequence
from typing import Any

import typer

from app.cli.backend import open_backend
from app.cli.terminal import output
from facetry.errors import InputError
from facetry.keywords import without_none
from facetry.parameters import Json


def describe(kind: str | None, url: str | None, as_json: bool) -> None:
    with open_backend(url) as backend:
        if kind:
            rows = [{"parameter": name, **each} for name, each in backend.describe(kind)["parameters"].items()]
        else:
            rows = [{"kind": name, "description": each["description"]} for name, each in backend.kinds().items()]
    output(rows, as_json, map(without_none, rows))


def assignments(settings: Sequence[str], reserved: Sequence[str]) -> dict[str, str]:
    """`reserved` are the names of the library call's own arguments."""
    for setting in settings:
        if "=" not in setting[1:]:
            raise typer.BadParameter(f"{setting!r} is not NAME=VALUE, such as rank=16.", param_hint="--set")
        if (name := setting.partition("=")[0].strip()) in (*reserved, "self", "data", "progress"):
            raise InputError(f"{name}: is not a known field.")
    return {name.strip(): text for name, _, text in (setting.partition("=") for setting in settings)}


def as_spec(texts: dict[str, str], parameters: dict[str, Json]) -> Json:
    """Dotted names nest, and each text becomes what its parameter takes."""
    spec: Json = {}
    for name, text in texts.items():
        *groups, last = name.split(".")
        place = spec
        for group in groups:
            place = place.setdefault(group, {})
            if not isinstance(place, dict):
                raise typer.BadParameter(f"{group} is given both as a value and as a group.", param_hint="--set")
        place[last] = _value(text, parameters.get(name, {}).get("takes", []))
    return spec


def _value(text: str, takes: list[Any]) -> Any:
    if text in takes or takes in (["string"], ["dataset"], ["model"]):
        return text
    if "strings" in takes and not text.startswith("["):
        return [part.strip() for part in text.split(",")]
    if "numbers" in takes and not text.startswith("["):
        return [_value(part, []) for part in re.split("[,x]", text)]
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text
