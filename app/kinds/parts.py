"""The `parts` kind."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from PIL import Image
from pydantic import Field
from typing_extensions import TypedDict

from app.collection import Collection, Rows
from app.core.census import Moments
from app.core.parts import MOST_PARTS, Body, Partition, PartModels, Request, column_parts, image_parts, joint_parts
from app.core.parts.affinity import unit
from app.core.parts.linear import learn, usual_fit
from app.core.samples import Samples
from app.core.types import Array, Floats, within
from app.errors import InputError
from app.features import Features, Layout
from app.figures import parts as draw
from app.figures.charts import profiles
from app.figures.images import span_of, to_image
from app.kinds.base import Kind, Spec, State, Work, answers, figure, pictures, scores
from app.kinds.dimension import Finite, require_rows, some_rows
from app.kinds.queries import ENCODE, RECONSTRUCT, Encoding, Options, Reconstruction, Result

_MOST_ROWS = 20_000
# Frames may be out of line by a pixel, or by this share of their side, before the mask shows it.
_ALIGNED = 0.015
_BATCH_VALUES, _BATCH_ROWS = 2**22, 2048


class PartsSpec(Spec):
    """Parts that vary independently: a mask of aligned images, or groups of joints or columns, each with a model."""

    kind: Literal["parts"] = "parts"
    rank: Annotated[int, Field(ge=1, le=MOST_PARTS, strict=True)] | Literal["auto"] = Field(
        "auto", description="How many parts. The summary says how `auto` counted them."
    )
    modes: Annotated[int, Field(ge=1, le=64, strict=True)] | Literal["auto"] = Field(
        "auto", description="The size of each part's linear model. `auto` takes what it needs, up to 8."
    )
    features: Features | None = Field(None, description="How an image becomes a row. Default: its pixels.")


class PartsState(State):
    layout: Layout
    modes: list[Annotated[int, Field(ge=1)]]
    span: tuple[float, float]
    """The values that figures show as black and as white."""


class PartFit(TypedDict):
    """Part 0 is the background. `oddness` is the residual over the part's 99th percentile in training."""

    part: int
    residual: float
    oddness: float


class PartsEncoding(Encoding):
    parts: list[PartFit]
    oddest: int


class PartsReconstruction(Reconstruction):
    parts: list[PartFit]
    oddest: int


class Parts(Kind[PartsSpec, PartsState]):
    spec_type = PartsSpec
    state_type = PartsState

    @classmethod
    def resolve(cls, spec: PartsSpec, data: Collection) -> PartsSpec:
        data, asked = data.split(spec.split), spec.features or Features()
        if asked.kind == "gradients":
            raise InputError('features.kind: a mask is made of pixels, not of gradients. Give "pixels".')
        if data.form == "images" and not asked.kind:
            asked = asked.model_copy(update={"kind": "pixels"})
        layout = data.layout(asked)
        require_rows(spec, data, layout)
        if spec.rank != "auto" and spec.rank > (most := int(np.prod(_mask_shape(layout)))):
            raise InputError(f'rank: {most} {_noun(layout)} make no {spec.rank} parts. Give at most {most}, or "auto".')
        return spec.model_copy(update={"features": layout.features})

    @classmethod
    def memory(cls, spec: PartsSpec, data: Collection) -> int:
        data = data.split(spec.split)
        width, parts = data.layout(spec.features).width, 16 if spec.rank == "auto" else spec.rank
        return 12 * min(data.row_count * width, max(2**26, 200 * width)) + 16 * parts * width

    @classmethod
    def fit(cls, work: Work[PartsSpec]) -> Self:
        spec, data = work.spec, work.data.split(work.spec.split)
        layout = data.layout(spec.features)
        rows = some_rows(data, layout, _MOST_ROWS)
        samples, moments = rows.samples, Finite.inspect(spec, rows).moments
        asked = None if spec.rank == "auto" else spec.rank
        request = Request(asked, spec.method == "paper", spec.seed, within(work.report, 0, 0.8))
        arrays: dict[str, Array] = {}
        mean = moments.mean
        if layout.form == "motion":
            poses = samples.take(dtype=np.float64).reshape(-1, *layout.shape)
            body = Body.of(poses, rows.owners, data.parents)
            held = body.hold(poses)[0]
            found = joint_parts(held, rows.owners, body, request)
            samples, mean = Samples.of(held.reshape(samples.shape)), held.mean(axis=0).ravel()
            arrays = {"_pose": body.pose, "_bones": body.bones, "_trunk": body.trunk}
        elif layout.kind == "pixels":
            found = _image_parts(samples, layout, moments, request)
        else:
            found = column_parts(samples, request)
        if found is None:
            raise InputError(
                f"dataset: nothing but noise varies in it, so it has no parts. Send {_REMEDY[layout.form]}."
            )

        work.report(0.8, "modelling parts")
        each = layout.width // found.mask.size
        models = learn(samples, found.mask.repeat(each), mean, None if spec.modes == "auto" else spec.modes)
        usual, explained = usual_fit(models, samples)
        arrays |= {"mask": found.mask, "components": unit(found.bases.reshape(len(found.bases), -1).repeat(each, 1))}
        arrays |= {"mean": models.mean, "modes": models.modes, "_usual": usual}
        is_bytes = all(part.stored.dtype == np.uint8 for part in samples.parts)
        state = PartsState(layout=layout, modes=list(models.counts), span=(0, 1) if is_bytes else span_of(mean))
        summary = _summary(found, models, explained, layout, data) | {"rows": len(samples)}
        return cls(spec.model_copy(update={"rank": summary["rank"]}), state, arrays, summary)

    def check(self) -> None:
        layout, modes = self.layout, self.state.modes
        if self.spec.rank != len(modes) or self.spec.features != layout.features or layout.kind not in _SHAPES:
            raise InputError("The model's spec does not fit its arrays.")
        self.expect("components", np.floating, len(modes), layout.width)
        self.expect("modes", np.floating, max(modes), layout.width)
        sound = self.expect("mean", np.floating, layout.width).itemsize in (4, 8)
        sound &= self.expect("mask", np.uint8, *_mask_shape(layout)).max() == len(modes)
        sound &= self.expect("_usual", np.floating, len(modes) + 1).min() > 0
        sound &= len(layout.shape) == _SHAPES[layout.kind]
        if layout.form == "motion":
            joints = len(self.expect("_pose", np.floating, *layout.shape))
            sound &= layout.shape[-1] == 3 and self.expect("_trunk", np.bool_, joints).any()
            sound &= np.isin(self.expect("_bones", np.int64, None, 2), np.arange(joints)).all()
        if not sound:
            raise InputError("The model's mask does not fit its other arrays. Export it again.")

    def admit(self, data: Collection) -> None:
        data.suit(self.layout)
        Finite.screen(self.spec, data, self.layout)

    def column_names(self, array: str) -> list[str] | None:
        return list(self.layout.columns) if self.layout.columns and array != "mask" else None

    @property
    def layout(self) -> Layout:
        return self.state.layout

    @property
    def mask(self) -> Array:
        return self.arrays["mask"]

    @answers(ENCODE, PartsEncoding)
    def answer_encode(self, data: Collection, options: Options) -> Iterator[Result]:
        return self._results(data, "coefficients")

    @answers(RECONSTRUCT, PartsReconstruction)
    def answer_reconstruct(self, data: Collection, options: Options) -> Iterator[Result]:
        return self._results(data, "values")

    @scores(ENCODE)
    def score_encode(self, data: Collection, results: Iterable[Result]) -> dict[str, Any]:
        """The mean residual, and how many rows each part finds odder than 99% of its training rows."""
        odd: Counter[int] = Counter()
        total, count = 0.0, 0
        for result in results:
            total, count = total + result["residual"], count + 1
            odd.update({fit["part"]: int(fit["oddness"] > 1) for fit in result["parts"]})
        return {"mean_residual": total / count, "odd_by_part": {str(part): rows for part, rows in odd.items()}}

    @scores(RECONSTRUCT)
    def score_reconstruct(self, data: Collection, results: Iterable[Result]) -> dict[str, Any]:
        return self.score_encode(data, results)

    @pictures(RECONSTRUCT)
    def picture_reconstruct(self, data: Collection, options: Options) -> Image.Image:
        result = next(self._results(data, "values"))
        if self.layout.kind == "pixels":
            return to_image(result["values"].reshape(self.layout.shape), self.state.span)
        series = {"original": data.rows(self.layout).samples.take(dtype=np.float64), "model": result["values"][None]}
        return profiles(series, [result["name"]], self.layout.columns, "Reconstruction")

    @figure(when=lambda model: model.layout.kind == "pixels")
    def draw_overlay(self) -> Image.Image:
        """The parts over the mean image."""
        return draw.overlay(self.mask, to_image(self.arrays["mean"].reshape(self.layout.shape), self.state.span))

    @figure(when=lambda model: model.layout.form == "motion")
    def draw_skeleton(self) -> Image.Image:
        """The mean pose, coloured by part."""
        return draw.skeleton(self._body.pose, self._body.bones, self.mask)

    @figure()
    def draw_components(self) -> Image.Image:
        """Each part's non-negative basis."""
        bases = self.arrays["components"][:, :: self.layout.width // self.mask.size]
        if self.layout.kind == "pixels":
            return draw.bases(bases.reshape(-1, *self.mask.shape))
        return draw.weights(bases, _member_names(self.layout))

    @figure()
    def draw_mask(self) -> Image.Image:
        """The mask as an indexed PNG, in which a pixel's index is its part."""
        return draw.indexed(np.atleast_2d(self.mask))

    def _results(self, data: Collection, field: Literal["coefficients", "values"]) -> Iterator[Result]:
        rows, models = data.rows(self.layout), self._models
        data.warn_of_scaling(self.layout)
        tags, parts = rows.tags(), np.unique(self.mask)
        for some in rows.samples.blocks(min(_BATCH_ROWS, 1 + _BATCH_VALUES // self.layout.width)):
            batch = Rows(rows.samples.select(np.r_[some]), data, rows.owners[some], rows.frames[some])
            Finite.inspect(self.spec, batch)
            block = batch.samples.take(dtype=models.mean.dtype)
            if self.layout.form == "motion":
                held, rotations, places = self._body.hold(block.reshape(-1, *self.layout.shape))
                block = held.reshape(block.shape)
            found, residuals = models.encode(block)
            if field == "values":
                found = models.decode(found)
                if self.layout.form == "motion":
                    found = (found.reshape(held.shape) @ rotations + places).reshape(block.shape)
            for row, fit in zip(found, self._fits(parts, residuals), strict=True):
                yield next(tags) | {field: row} | fit

    def _fits(self, parts: Array, residuals: Floats) -> Iterator[dict[str, Any]]:
        whole, oddness = np.linalg.norm(residuals, axis=1), (residuals / self.arrays["_usual"])[:, parts]
        numbers, oddest = parts.tolist(), parts[oddness.argmax(axis=1)]
        columns = (each.tolist() for each in (whole, oddest, residuals[:, parts], oddness))
        for residual, part, *by_part in zip(*columns, strict=True):
            fits = [{"part": j, "residual": r, "oddness": o} for j, r, o in zip(numbers, *by_part, strict=True)]
            yield {"residual": residual, "oddest": part, "parts": fits}

    @cached_property
    def _models(self) -> PartModels:
        owners = self.mask.repeat(self.layout.width // self.mask.size)
        return PartModels(owners, self.state.modes, self.arrays["mean"], self.arrays["modes"])

    @cached_property
    def _body(self) -> Body:
        return Body(self.arrays["_pose"], self.arrays["_bones"], self.arrays["_trunk"])


_SHAPES = {"pixels": 3, "motion": 2, "matrix": 1, "embeddings": 1}
_REMEDY = {
    "images": "frames in which something changes",
    "motion": "a take in which the joints move against each other",
    "matrix": "rows that differ",
}


def _mask_shape(layout: Layout) -> tuple[int, ...]:
    return layout.shape[:-1] or layout.shape


def _noun(layout: Layout) -> str:
    return {"pixels": "pixels", "motion": "joints"}.get(layout.kind, "columns")


def _member_names(layout: Layout) -> list[str] | None:
    if layout.columns and layout.form == "motion":
        return [column.removesuffix("_x") for column in layout.columns[::3]]
    return list(layout.columns) if layout.columns else None


def _image_parts(samples: Samples, layout: Layout, moments: Moments, request: Request) -> Partition | None:
    scale = 1 / (moments.deviation or 1)
    step = min(part.unit if part.stored.dtype == np.uint8 else 0 for part in samples.parts)
    scaled = samples.standardized(np.full(layout.width, moments.mean.mean()), scale)
    return image_parts(scaled, layout.shape, step * scale, request)


def _summary(
    found: Partition, models: PartModels, explained: Floats, layout: Layout, data: Collection
) -> dict[str, Any]:
    """It also warns of what the summary shows to be doubtful."""
    count, rank, sizes = found.count, len(found.bases), np.bincount(found.mask.ravel()).tolist()
    summary: dict[str, Any] = {
        "rank": rank,
        "rank_chosen_by": count.by,
        "stability": found.stability,
        "dimension": count.dimension,
        "eigengap": count.gap,
        "eigengap_rank": count.clearest,
        "variance_explained": float(explained[0]),
        "parts": {
            str(part): {_noun(layout): sizes[part], "modes": modes, "variance_explained": float(explained[part])}
            for part, modes in enumerate(models.counts, 1)
        },
    }
    if names := _member_names(layout):
        summary["joints" if layout.form == "motion" else "column_parts"] = dict(
            zip(names, found.mask.tolist(), strict=True)
        )
    if rank < count.value:
        data.warn(f"Only {rank} {_noun(layout)} vary, so there are {rank} parts and not {count.value}.")
    elif found.halved:
        data.warn(f"Only {rank - found.halved} parts differ. The largest were cut in half to make {rank}.")
    if found.drift is not None:
        aligned = bool(found.drift <= max(1.5, _ALIGNED * np.sqrt(found.mask.size)))
        summary |= {"background": sizes[0] / found.mask.size, "drift": found.drift, "aligned": aligned}
        if not aligned:
            data.warn(
                f"The frames are poorly aligned: a quarter lie {found.drift:.1f} pixels or more from the mean image, "
                "so the mask may follow that movement and not the parts. Register or stabilise them first."
            )
    return summary
