"""What can go wrong for a user. Every message names the file or field, the cause and the remedy."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from http import HTTPStatus
from itertools import takewhile
from traceback import walk_stack
from typing import Any, ClassVar

from pydantic import BaseModel, Field, ValidationError, WrapValidator

UNKNOWN_FIELD = "is not a known field"
_TOO_SHORT = "should be a list of"
_NOT_A_GROUP = "is a group of fields, so give an object of their names and values"
# In place of Pydantic's words, by its type of error.
_CAUSES = {"extra_forbidden": UNKNOWN_FIELD, "model_type": _NOT_A_GROUP, "model_attributes_type": _NOT_A_GROUP}


class Problem(BaseModel):
    """An error, as RFC 9457 has it."""

    type: str = "about:blank"
    title: str = Field(examples=["Unprocessable Entity"])
    status: int = Field(examples=[422])
    detail: str = Field(examples=["rank: 500 is more than 400 rows allow. Give at most 400."])
    fields: list[str] = Field(
        [],
        description="The malformed fields, if the request does not fit its schema.",
        exclude_if=lambda each: not each,
    )

    @classmethod
    def of(cls, status: int, detail: str, fields: Iterable[str] = ()) -> "Problem":
        return cls(title=HTTPStatus(status).phrase, status=status, detail=detail, fields=list(fields))


class FacetryError(Exception):
    """A failure whose message is written for the user, and so may leave the service."""

    status: ClassVar[int] = 500

    def __init__(self, detail: str, problem: Problem | None = None) -> None:
        super().__init__(detail)
        self.problem = problem or Problem.of(self.status, detail)


class InputError(FacetryError):
    """A file, spec or option that cannot be used as it is."""

    status = 422


class LimitError(FacetryError):
    """Input past one of the configured limits. The message names the setting."""

    status = 413


class SizeLimitError(LimitError):
    """Files that unpack or parse to more bytes than a limit allows."""


class AccessError(FacetryError):
    """The service's key is missing or wrong, or does not allow the request."""

    status = 403


class NotFoundError(FacetryError):
    """No model, dataset, job, array or figure has that name."""

    status = 404


class ConflictError(FacetryError):
    """The request does not suit the present state of what it names."""

    status = 409


class UnavailableError(FacetryError):
    """A passing condition: the same request may work later."""

    status = 503


class FullError(FacetryError):
    """Redis or the blob store has no room left."""

    status = 507


class StoredError(FacetryError):
    """A stored problem that stops what depends on it."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.detail, problem)


class FacetryWarning(UserWarning):
    """Something to know about a result that is right, such as a file that was skipped."""


def warn_all(messages: Iterable[str]) -> None:
    """From the line of the caller's own code, however deep in the library this is."""
    for message in messages:
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(inspect.currentframe()))
        inside = list(takewhile(lambda module: module.startswith(("facetry.", "contextlib")), modules))
        warnings.warn(message, FacetryWarning, stacklevel=len(inside) + 1)


_BY_STATUS = {
    each.status: each
    for each in (InputError, LimitError, AccessError, NotFoundError, ConflictError, UnavailableError, FullError)
} | {400: InputError, 401: AccessError}


def error_for(problem: Problem) -> FacetryError:
    """The error that a service's reply stands for, of the class that the library raises for the same cause."""
    return _BY_STATUS.get(problem.status, FacetryError)(problem.detail, problem)


def causes_by_field(errors: Iterable[Mapping[str, Any]]) -> dict[str, list[str]]:
    """Of Pydantic's errors."""
    causes: dict[str, list[str]] = {}
    for error in errors:
        # A union reports each of its members as a further step, in a form that no field's name has.
        steps = [str(step) for step in error["loc"]]
        is_short = error["type"] == "missing" and isinstance(error["loc"][-1] if steps else None, int)
        path = takewhile(
            lambda step: "[" not in step and not step.startswith("constrained-"), steps[: -1 if is_short else None]
        )
        known = causes.setdefault(".".join(path) or "body", [])
        if is_short:  # Each value that a tuple lacks is an error of its own, and the last tells its length.
            known[:] = [each for each in known if not each.startswith(_TOO_SHORT)]
            known.append(f"{_TOO_SHORT} {int(steps[-1]) + 1} values")
        else:
            known.append(_CAUSES.get(error["type"], error["msg"]).removeprefix("Value error, "))
    return causes


def explained(cause: str) -> WrapValidator:
    """For a field's annotation: says `cause` where Pydantic would quote a pattern, or each member of a union."""

    def validate(value: Any, handler: Callable[[Any], Any]) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(cause) from None

    return WrapValidator(validate)


def explain(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's errors as "field: cause"."""
    return " ".join(f"{field}: {', or '.join(causes)}." for field, causes in causes_by_field(errors).items())
