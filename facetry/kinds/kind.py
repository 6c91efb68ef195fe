"""The seam between a method and everything that serves it.

A kind is one subclass of `Kind`, in one module of this package. The library's methods, the routes, the OpenAPI schema,
the worker, the command line and the console's form all follow from it. An instance is a fitted model.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar

from PIL import Image

from facetry.core.cost import Cost
from facetry.core.types import Array
from facetry.datasets import Collection
from facetry.errors import InputError, NotFoundError
from facetry.export import EXPORT_FORMAT, Header, SavedModel
from facetry.kinds.answers import Answers
from facetry.kinds.lists import DuplicateGroup, Positions, RankedItem, Ranking, Window
from facetry.kinds.queries import Options, Query
from facetry.kinds.scores import Score
from facetry.kinds.spec import Spec, SpecT, Work
from facetry.kinds.state import check_state, load_state, save_state

StateT = TypeVar("StateT")


def always(model: Any) -> bool:
    return True


@dataclass(frozen=True)
class Handler:
    """How a kind answers one query, for the route, the library and `apply` alike. Each function takes the model first.

    `answer(model, data, options)` yields batches lazily, as `data` may hold a million rows. `score(model, data,
    batches)` scores them in one pass. `picture(model, data, options)` draws the answer for one image.
    """

    query: Query
    answer: Callable[[Any, Collection, Any], Iterable[Answers]]
    score: Callable[[Any, Collection, Iterable[Answers]], Score] | None = None
    picture: Callable[[Any, Collection, Any], Image.Image] | None = None
    result: type | None = None
    """A TypedDict that extends the query's own."""
    when: Callable[[Any], object] = always
    """Whether a given model can answer."""


@dataclass(frozen=True)
class Drawing:
    """A figure, named and described by its function `draw_NAME(model)`. With an `index` it can draw one component."""

    draw: Callable[..., Image.Image]
    when: Callable[[Any], object] = always

    @property
    def name(self) -> str:
        return self.draw.__name__.removeprefix("draw_")


@dataclass(eq=False)
class Kind(ABC, Generic[SpecT, StateT]):
    """A model is shared between threads, so it never changes but for its `cached_property` values."""

    spec_type: ClassVar[type[Spec]]
    state_type: ClassVar[Any]
    """What the model needs beside its spec: a dataclass, of the sort that `state.py` describes."""
    handlers: ClassVar[Sequence[Handler]] = ()
    drawings: ClassVar[Sequence[Drawing]] = ()
    keeps_model: ClassVar[bool] = True
    """False for a kind whose whole result is the job's summary."""

    spec: SpecT
    state: StateT
    summary: dict[str, Any]

    # What a kind writes.

    @classmethod
    @abstractmethod
    def resolve(cls, spec: SpecT, data: Collection) -> SpecT:
        """The spec with its defaults filled in, or an `InputError` if the fit is bound to fail.

        It runs at submission, so it reads the catalogue and never the pixels.
        """

    @classmethod
    def memory(cls, spec: SpecT, data: Collection) -> int:
        """About how many bytes the fit of a resolved spec needs, beside mapped files."""
        return 0

    @classmethod
    @abstractmethod
    def fit(cls, work: Work[SpecT]) -> Self:
        """Fit a resolved spec. The model's own spec also shows what the fit chose, such as its rank."""

    @classmethod
    def warm_up(cls) -> None:
        """Run a tiny fit and query as a process starts, where a first call's extra milliseconds would count."""

    @classmethod
    def from_format_1(cls, saved: SavedModel) -> Any:
        """The saved state of today's form, for a kind that format 1 had. An array stands as itself or as its name."""
        return saved.header.state

    @abstractmethod
    def without_pictures(self) -> Self:
        """The model without any training item's picture, values or name."""

    @property
    def arrays(self) -> dict[str, Array]:
        """The arrays that users can download. They may be read-only."""
        return {}

    def column_names(self, array: str) -> list[str] | None:
        """The header of an array's CSV, where its columns have names."""
        return None

    def check(self) -> None:
        """Refuse an imported model whose parts disagree."""
        check_state(self.state)

    def cost(self, query: str) -> Cost:
        """Of answering, which says how finely `apply` is cut. Too much does little harm, and too little slows it."""
        return Cost(per_row=0.05, per_pixel=2e-7)

    def validate_data(self, data: Collection) -> None:
        """Refuse, from the catalogue alone, data that this model cannot answer for. It runs before every query."""

    @property
    def rankings(self) -> Sequence[str]:
        """How `items` can rank the training items."""
        return ()

    def items(self, by: Ranking | int, page: slice) -> list[RankedItem]:
        """A page of the training items: in a named order, or by their membership of the component `by`."""
        raise InputError(f"This {self.spec.kind} model does not rank its training items.")

    def duplicates(self, page: slice) -> list[DuplicateGroup]:
        """A page of the groups of near duplicates in the model's dataset, closest first."""
        raise InputError(f"This {self.spec.kind} model does not list duplicates. Fit `pca` for that.")

    def positions(self, window: Window, limit: int) -> Positions:
        """The training items in a window of their map."""
        raise InputError(f"This {self.spec.kind} model has no map of its training items.")

    # What follows from that.

    @classmethod
    def load(cls, saved: SavedModel) -> Self:
        header = saved.header
        spec: Any = cls.spec_type.model_validate(header.spec)
        try:
            state = cls.from_format_1(saved) if header.format == 1 else header.state
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"The model is damaged ({error}). Export it again.") from error
        return cls(spec, load_state(cls.state_type, state, saved.arrays), header.summary)

    def save(self) -> SavedModel:
        state, arrays = save_state(self.state, self.arrays)
        spec = self.spec.model_dump(mode="json")
        header = Header(format=EXPORT_FORMAT, kind=self.spec.kind, spec=spec, summary=self.summary, state=state)
        return SavedModel(header, arrays)

    @cached_property
    def queries(self) -> dict[str, Handler]:
        return {each.query.name: each for each in self.handlers if each.when(self)}

    @cached_property
    def figures(self) -> dict[str, Drawing]:
        return {each.name: each for each in self.drawings if each.when(self)}

    def listing(self) -> dict[str, list[str]]:
        """What a client can ask of this model."""
        return {group: list(getattr(self, group)) for group in ("arrays", "figures", "queries", "rankings")}

    def array(self, name: str) -> Array:
        if name not in self.arrays:
            raise NotFoundError(f"The model has no array {name!r}. It has: {', '.join(self.arrays)}.")
        return self.arrays[name]

    def figure(self, name: str, index: int | None = None) -> Image.Image:
        if name not in self.figures:
            raise NotFoundError(f"The model has no figure {name!r}. It has: {', '.join(self.figures)}.")
        draw = self.figures[name].draw
        if index is None:
            return draw(self)
        if "index" not in inspect.signature(draw).parameters:
            raise InputError(f"index: the figure {name!r} is drawn only whole.")
        return draw(self, index)

    def handler(self, query: str, data: Collection | None = None) -> Handler:
        """Refuses a query that is bound to fail."""
        if query not in self.queries:
            raise InputError(f"This {self.spec.kind} model has no `{query}` query. It has: {', '.join(self.queries)}.")
        if data is not None:
            self.validate_data(data)
        return self.queries[query]

    def answer(self, query: str, data: Collection, options: Options) -> Iterable[Answers]:
        return self.handler(query, data).answer(self, data, options)

    def score(self, query: str, data: Collection, batches: Iterable[Answers]) -> Score | None:
        """None, with `batches` left unread, for a query that has no score."""
        score = self.handler(query).score
        return score(self, data, batches) if score else None

    def picture(self, query: str, data: Collection, options: Options) -> Image.Image:
        if (picture := self.handler(query, data).picture) is None:
            drawn = [f"`{name}`" for name in self.queries if self.handler(name).picture]
            others = f", or for a picture of {' or '.join(drawn)}" if drawn else ""
            raise InputError(f"This {self.spec.kind} model draws no picture for `{query}`. Ask for JSON{others}.")
        if data.row_count != 1:
            raise InputError(f"A picture answers for one image, and the files hold {data.row_count}. Ask for JSON.")
        return picture(self, data, options)
