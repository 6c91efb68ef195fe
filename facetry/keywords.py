"""A call's keywords, as the fields that a request would carry."""

import json
from collections.abc import Iterable
from typing import Any, get_args

from facetry.errors import InputError
from facetry.parameters import Json, LabelFormat

READ_FIELDS = ("axes", "header", "variable", "shape")
"""The keywords that say how files are read, and so belong to no spec or query."""


def pop_reading(keywords: Json) -> Json:
    given = {name: keywords.pop(name, None) for name in READ_FIELDS}
    if isinstance(shape := given["shape"], Iterable) and not isinstance(shape, str):
        given["shape"] = ",".join(map(str, shape))  # As a form field has it.
    return without_none(given)


def without_none(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def as_json(fields: Json) -> Json:
    """Tuples and NumPy's values become what a request would carry, so that both backends judge the same fields."""

    def plain(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise InputError(f"A {type(value).__name__} is no parameter's value. Give a number, text, list or dict.")
        return value.tolist()

    converted: Json = json.loads(json.dumps(fields, default=plain))
    return converted


def known_format(format: LabelFormat) -> LabelFormat:
    if format not in get_args(LabelFormat):
        raise InputError(f"format: must be one of {', '.join(get_args(LabelFormat))}.")
    return format
