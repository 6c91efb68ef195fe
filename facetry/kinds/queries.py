"""What a query is, and those that several kinds answer. A kind may declare more in its own module."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NotRequired

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from typing_extensions import TypedDict

from facetry.core.types import Array
from facetry.errors import InputError, explain
from facetry.kinds.answers import Answers, to_array


class Options(BaseModel):
    """A query's parameters: the route's query string, and an `apply` job's `options`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Query:
    name: str
    description: str
    result: type
    """A TypedDict, for the OpenAPI schema."""
    options: type[Options] = Options
    array: str | None = None
    """The field of its answers that it gives as .npy."""

    def parse(self, given: Mapping[str, Any], prefix: str = "") -> Options:
        """`prefix` leads the name of a faulty option."""
        try:
            return self.options.model_validate(dict(given))
        except ValidationError as error:
            known = self.options.model_fields
            hint = f" `{self.name}` takes {', '.join(known) or 'none'}." if given.keys() - known.keys() else ""
            raise InputError(prefix + explain(error.errors()) + hint) from error

    def array_bytes(self, answers: Answers) -> int:
        """What these answers add to the array, known before it is made."""
        return self.to_array([answers]).nbytes

    def to_array(self, batches: Iterable[Answers]) -> Array:
        if self.array is None:
            raise InputError(f"The `{self.name}` query has no array. Ask for JSON.")
        return to_array(batches, self.array)


class Tagged(TypedDict):
    """An item, or one frame of it."""

    index: int
    name: str
    frame: NotRequired[int]


class Encoding(Tagged):
    coefficients: list[float]
    residual: float
    unfamiliar: bool


class Reconstruction(Tagged):
    residual: float
    values: list[float]


class Match(Tagged):
    label: str | None
    distance: float


class Matches(Tagged):
    matches: list[Match]


class Classification(Tagged):
    label: str
    scores: dict[str, float]


class SimilarOptions(Options):
    limit: int = Field(10, ge=1, le=1000, description="How many matches to give.")


ENCODE = Query(
    "encode", "Each image's or row's coefficients, and what they leave unexplained.", Encoding, array="coefficients"
)
RECONSTRUCT = Query(
    "reconstruct", "Each image or row as the model sees it, flat, in its features.", Reconstruction, array="values"
)
SIMILAR = Query("similar", "The nearest training items, never the item itself.", Matches, SimilarOptions, "matches")
CLASSIFY = Query(
    "classify", "Each image's or row's label, with a score for every label.", Classification, array="scores"
)
