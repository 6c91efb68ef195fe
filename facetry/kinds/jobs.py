"""A job's spec, of any kind: one that fits a model, or `apply`."""

import operator
from functools import cache, reduce
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, TypeAdapter, model_validator

from facetry.datasets import Collection
from facetry.errors import InputError
from facetry.inputs import Split
from facetry.kinds import kind_named, kinds, queries
from facetry.kinds.queries import Options
from facetry.kinds.spec import JobSpec, Spec
from facetry.limits import Limits


class ApplySpec(JobSpec):
    """Run a model's query over a whole dataset, and score it where the dataset has labels."""

    kind: Literal["apply"]
    model: str = Field(description="The model's id or name.", max_length=128, json_schema_extra={"format": "model"})
    query: str | None = Field(None, description="Default: the first of the model's `queries`.")
    options: dict[str, Any] = Field({}, description="The query's parameters.")
    split: Split | Literal["all"] = Field("all", description="The items to answer for.")
    indices: list[NonNegativeInt] | None = Field(
        None, min_length=1, description="Only the items with these indices. Default: all of the split."
    )

    @model_validator(mode="after")
    def _known(self) -> Self:
        if self.query is not None and self.query not in queries():
            raise ValueError(f"`query` must be one of {', '.join(queries())}")
        return self

    def select(self, data: Collection) -> Collection:
        """The items to answer for."""
        data = data.split(self.split)
        if self.indices is None:
            return data
        if absent := set(self.indices).difference(data.indices.tolist()):
            raise InputError(f"indices: there is no item {min(absent)} in the dataset, or in its split.")
        return data.select(np.isin(data.indices, self.indices))

    def parsed_options(self) -> Options:
        return queries()[str(self.query)].parse(self.options, "options.")


@cache
def any_spec() -> Any:
    """The type of every job's spec."""
    specs = [*(kind.spec_type for kind in kinds().values()), ApplySpec]
    return Annotated[reduce(operator.or_, specs), Field(discriminator="kind")]


@cache
def spec_reader() -> TypeAdapter[Spec | ApplySpec]:
    return TypeAdapter(any_spec())


def resolve_fit(spec: Spec, data: Collection | None, limits: Limits) -> Spec:
    """The spec with its defaults filled in, as far as can be known. `data` is None while it is being ingested."""
    rank = getattr(spec, "rank", None)
    if isinstance(rank, int) and rank > limits.max_rank:
        raise InputError(f"rank: {rank:,} is more than FACETRY_MAX_RANK allows. Give at most {limits.max_rank:,}.")
    if data is None:
        return spec
    training = data.part(range(len(data))).split(spec.split)  # It is for the kind to warn of what it leaves out.
    if len(training) == len(data) and training.splits[0] not in (None, spec.split):
        for warning in training.warnings:
            data.warn(warning)
        spec = spec.model_copy(update={"split": "all"})  # Nothing is left to be scored as held out.
    resolved: Spec = kind_named(spec.kind).resolve(spec, data)
    return resolved
