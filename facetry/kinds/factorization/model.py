"""A factorization: a solver's factors and an index of the training items, with the shared queries and figures."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, cast

import numpy as np

from facetry.core.classifier import Classifier
from facetry.core.cost import Cost
from facetry.core.neighbours import Index
from facetry.core.novelty import Novelty, held_out_residuals, neighbour_distances
from facetry.core.samples import Samples
from facetry.core.solution import Solution, Solver, SolverOptions
from facetry.core.trials import DependsOn
from facetry.core.types import Array, Floats, Indices
from facetry.datasets import Collection, read_upload
from facetry.errors import InputError
from facetry.export import SavedModel
from facetry.features import Layout, Needs
from facetry.kinds.answers import iter_records
from facetry.kinds.factorization import fitting, sizing
from facetry.kinds.factorization.conditions import Conditions
from facetry.kinds.factorization.curator import Curator
from facetry.kinds.factorization.figures import DRAWINGS
from facetry.kinds.factorization.maps import figures as map_figures
from facetry.kinds.factorization.queries import HANDLERS
from facetry.kinds.factorization.rankings import highest, ranked_items
from facetry.kinds.factorization.state import FactorizationState, Factors, FactorsT, state_from_format_1
from facetry.kinds.factorization.task import FitResult, FitTask, SpecT
from facetry.kinds.kind import Drawing, Handler, Kind
from facetry.kinds.lists import DuplicateGroup, Positions, RankedItem, Ranking, Window
from facetry.kinds.rows import RowCheck
from facetry.kinds.spec import Work

# The bounds for `unfamiliar` come from about this many training rows.
_NOVELTY_ROWS = 20_000
# A residual under this share of the rows' length is rounding, however exact the fit was.
_ROUNDING = 1e-4


class Factorization(Kind[SpecT, FactorizationState[FactorsT]], Generic[SpecT, FactorsT]):
    """A kind names its `solver`, writes `result` and `encode`, and overrides the methods after those at need."""

    state_type: ClassVar[Any] = FactorizationState[Factors]
    handlers: ClassVar[Sequence[Handler]] = HANDLERS
    drawings: ClassVar[Sequence[Drawing]] = (*DRAWINGS, map_figures.MAPS)
    noun: ClassVar[str] = "component"
    """What figures call one row of `components`."""
    strength_name: ClassVar[str] = "coefficient"
    components_are_rows: ClassVar[bool] = False
    """Whether a component is a point among the data, and not a direction."""
    solver: ClassVar[Solver[Any]]
    error_depends_on: ClassVar[DependsOn] = "values"
    masks_by_gaps: ClassVar[bool] = False
    """Whether the solver must see masked columns as missing, because it would fit the outline of their zeros."""

    @classmethod
    @abstractmethod
    def result(cls, task: FitTask[SpecT], solution: Solution[Any]) -> FitResult: ...

    @abstractmethod
    def encode(self, samples: Samples) -> tuple[Floats, Floats]:
        """The coefficients (m, k) and residuals (m,) of a batch of rows. Keep what it prepares in a cached property."""

    def decode(self, coefficients: Floats) -> Floats:
        """The rows (m, d) that these coefficients stand for."""
        return coefficients @ self.components

    @classmethod
    def max_rank(cls, rows: int, layout: Layout) -> int:
        return rows if cls.components_are_rows else min(rows, layout.width)

    @classmethod
    def needs(cls, spec: SpecT) -> Needs:
        return Needs(content=True, grids=True, conditions=True)

    @classmethod
    def validate_layout(cls, spec: SpecT, layout: Layout) -> None:
        """Refuse a spec that does not suit these features."""

    @classmethod
    def row_check(cls, spec: SpecT) -> RowCheck:
        return RowCheck(spec.kind, {})

    @classmethod
    def solver_memory(cls, spec: SpecT, rows: int, width: int, rank: int) -> int:
        """About how many bytes the solver needs."""
        return (16 * rows + 64 * width) * (rank + 16)

    @classmethod
    def solver_options(cls, spec: SpecT, layout: Layout) -> SolverOptions:
        return SolverOptions(**spec.solver_fields())

    @classmethod
    def trials_depend_on(cls, spec: SpecT) -> DependsOn:
        return cls.error_depends_on

    @classmethod
    def bind_options(cls, options: Any, work: Work[SpecT], layout: Layout, conditions: Conditions) -> tuple[Any, int]:
        """The solver's options with what the spec's other datasets add to them, and the count of known components."""
        return options, 0

    @classmethod
    def weighted(cls, options: Any, directions: Samples, lengths: Floats, rank: int) -> Any:
        """The solver's options for rows that were normalized, from `lengths` (n,)."""
        return options

    def held_out_residuals(self, rows: slice) -> Floats:
        """About what these training rows would leave if the fit had not seen them."""
        return held_out_residuals(self.coefficients[rows], self.residuals[rows], self.components)

    def typical(self, component: int, count: int) -> Indices:
        """The training rows that have most of a component, highest first."""
        return highest(self.coefficients[:, component], count)

    def strength(self, rows: Indices, component: int) -> Floats:
        """How typical of a component these rows are, by the measure `strength_name`."""
        return np.asarray(self.coefficients[rows, component])

    def label_scores(self, coefficients: Floats) -> Floats:
        """Each label's share (m, labels) of the evidence."""
        return self._classifier.scores(self.points(coefficients))

    # What all of them share.

    @classmethod
    def resolve(cls, spec: SpecT, data: Collection) -> SpecT:
        data = data.split(spec.split)
        layout = data.layout(spec.features, cls.needs(spec))
        cls.validate_layout(spec, layout)
        cls.row_check(spec).catalogue(data, layout)
        cls.validate_rank(spec, sizing.solver_rows(data, layout), layout)
        return spec.model_copy(update={"features": layout.features})

    @classmethod
    def validate_rank(cls, spec: SpecT, rows: int, layout: Layout, known: int | None = None) -> None:
        """`known` counts the known components, once they have been read."""
        if spec.rank != "auto" and spec.rank > (most := cls.max_rank(rows, layout)):
            raise InputError(
                f"rank: {spec.rank} is more than `{spec.kind}` can find in a matrix of {rows:,}×{layout.width:,}. "
                f'Give at most {most}, or "auto".'
            )

    @classmethod
    def memory(cls, spec: SpecT, data: Collection) -> int:
        return sizing.memory(cls, spec, data)

    @classmethod
    def fit(cls, work: Work[SpecT]) -> Self:
        return fitting.fit(cls, work)

    @classmethod
    def warm_up(cls) -> None:
        data = read_upload(fitting.warm_up_files())
        spec = cast(SpecT, cls.spec_type.model_validate({"dataset": "", "rank": 2}))
        model = cls.fit(Work(cls.resolve(spec, data), data))
        for name, handler in model.queries.items():
            list(iter_records(model.answer(name, data, handler.query.options())))

    @classmethod
    def from_format_1(cls, saved: SavedModel) -> Any:
        return state_from_format_1(saved, {name: name for name in saved.arrays if name[0] != "_"})

    def without_pictures(self) -> Self:
        state = replace(self.state, items=self.state.items.without_names(), thumbnails=None, examples=None)
        state = replace(state, curation=state.curation and state.curation.without_pictures())
        state = replace(state, maps=state.maps and replace(state.maps, previews=[], whole=None))
        return type(self)(self.spec, state, self.summary)

    def check(self) -> None:
        super().check()
        spec, state = self.spec, self.state
        if spec.rank != self.rank or spec.features != state.layout.features:
            raise InputError("The model's spec does not fit its arrays.")
        if not state.maps:
            self.validate_rank(spec, state.rows, state.layout)
        self.validate_layout(spec, state.layout)

    def cost(self, query: str) -> Cost:
        """Rows of whole images are prepared apart from this."""
        if self.layout.extractor.gives_maps:
            return super().cost(query)
        return Cost(per_row=2e-5 + 1e-9 * (self.components.size + self.state.rows * (query == "similar")))

    def validate_data(self, data: Collection) -> None:
        if self.state.conditions.unused is None:
            self.row_check(self.spec).catalogue(data, self.layout_for(data))

    @cached_property
    def query_check(self) -> RowCheck:
        maps = self.state.maps
        longest = max(float(self.residuals.max()), maps.row_residual if maps else 0)
        return replace(self.row_check(self.spec), longest_residual=longest)

    def layout_for(self, data: Collection) -> Layout:
        """A model of a cube's pixels takes a table of spectra too."""
        is_table = self.layout.extractor.is_cube and data.form == "matrix"
        return self.layout.as_table() if is_table else self.layout

    def conditioned(self, samples: Samples) -> Samples:
        return self.state.conditions.apply(samples, self.layout)[0]

    @cached_property
    def figures(self) -> dict[str, Drawing]:
        drawings = map_figures.DRAWINGS if self.state.maps else self.drawings
        return {each.name: each for each in drawings if each.when(self)}

    @property
    def arrays(self) -> dict[str, Array]:
        factors: Any = self.state.factors
        members = {field.name: getattr(factors, field.name) for field in fields(factors)}
        return {name: member for name, member in members.items() if isinstance(member, np.ndarray)} | self.map_arrays

    @cached_property
    def map_arrays(self) -> dict[str, Array]:
        maps, bands, drift = self.state.maps, self.layout.bands, self.state.conditions.drift
        found = {
            "maps": maps and maps.whole,
            "bands": bands and np.array(bands.values),
            "shifts": drift and drift.shifts,
        }
        return {name: array for name, array in found.items() if isinstance(array, np.ndarray)}

    def column_names(self, array: str) -> list[str] | None:
        if array == "shifts":
            return ["x", "y"]
        bands = self.layout.as_table().bands
        columns = [f"{value:.7g}" for value in bands.values] if bands else self.layout.columns
        return list(columns) if columns and array in ("components", "mean") else None

    @property
    def ranks_items(self) -> bool:
        """A model of one image's pixels or patches has no other to compare it with."""
        return not self.state.maps or self.state.rows > 1

    @property
    def rankings(self) -> Sequence[str]:
        if not self.ranks_items:
            return ()
        return "component", "residual", *(["label"] if self.state.items.labels else []), "coverage"

    def items(self, by: Ranking | int, page: slice) -> list[RankedItem]:
        return ranked_items(self, by, page)

    def duplicates(self, page: slice) -> list[DuplicateGroup]:
        if self.state.maps:
            raise InputError('A model of pixels or patches lists no duplicates. Fit one with `features.rows` "images".')
        return self.curator.duplicates(page)

    def positions(self, window: Window, limit: int) -> Positions:
        return self.curator.positions(window, limit)

    def require_component(self, field: str, component: int) -> None:
        if not 0 <= component < self.rank:
            raise InputError(f"{field}: the model has no {self.noun} {component}. Give 0 to {self.rank - 1}.")

    @property
    def components(self) -> Floats:
        return self.state.factors.components

    @property
    def coefficients(self) -> Floats:
        return self.state.factors.coefficients

    @property
    def residuals(self) -> Floats:
        return self.state.residuals

    @property
    def rank(self) -> int:
        return self.state.rank

    @property
    def layout(self) -> Layout:
        return self.state.layout

    def points(self, coefficients: Floats) -> Floats:
        """Points that lie as far apart as the reconstructions of these coefficients."""
        if self.state.maps and self.components_are_rows:  # They are an image's histogram: Hellinger's distance.
            return np.sqrt(coefficients, dtype=float)
        return coefficients @ self._metric

    @cached_property
    def is_signed(self) -> bool:
        return bool(self.components.min() < 0)

    @cached_property
    def curator(self) -> Curator:
        return Curator(self)

    @cached_property
    def neighbours(self) -> Index:
        return Index(self.points(self.coefficients), np.arange(self.state.rows, dtype=np.uint64))

    @cached_property
    def novelty(self) -> Novelty:
        rows = slice(None, None, 1 + self.state.rows // _NOVELTY_ROWS)
        if maps := self.state.maps:
            return maps.novelty(self.coefficients[rows], self.residuals[rows])
        coefficients, residuals = self.coefficients[rows], self.held_out_residuals(rows)
        if self.rank >= self.layout.width:  # Only constraints then leave a residual, and the formula has none.
            residuals = np.maximum(residuals, neighbour_distances(self.points(coefficients)))
        length = np.linalg.norm(self.decode(coefficients[:16]).astype(np.float64), axis=1).max()
        return Novelty.fit(coefficients, np.maximum(residuals, _ROUNDING * length))

    @cached_property
    def _metric(self) -> Floats:
        return np.asarray(np.linalg.qr(self.components.astype(np.float64).T, "r")).T

    @cached_property
    def _classifier(self) -> Classifier:
        index = self.state.items
        return Classifier(self.points(self.coefficients), index.label_codes, index.label_count)


AnyFactorization = Factorization[Any, Any]
