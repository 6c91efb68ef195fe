"""From a dataset to a model of its good images, and a threshold."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from facetry.core.anomaly import DEFAULT_RATE, GoodScores, auroc, fit_normal, image_score
from facetry.core.samples import Samples
from facetry.core.types import Floats, Indices, Mask, Report, within
from facetry.datasets import Collection, Grids, Item, Rows
from facetry.datasets.joined import listing
from facetry.errors import InputError
from facetry.features import Features, Layout, Needs
from facetry.figures.images import thumbnail
from facetry.kinds.anomaly.schema import AnomalySpec, AnomalyState, InspectedExample
from facetry.kinds.anomaly.truth import is_defective, named_good, normal_labels, without_masks
from facetry.kinds.items import ItemIndex, file_fingerprints
from facetry.kinds.patches import ENOUGH_IMAGES, images_to_read, patch_bytes, patches_of, seen_box
from facetry.kinds.spec import Work

# Earlier blocks miss defects in textures, and the last two blur small ones into their surroundings.
_BLOCKS = (9, 10)
# About 322×322 pixels. Half as many patches again take half as long again, and rank defects only a little better.
_PATCHES = 23 * 23
# A fit reads about this many patches of good images, and as many of bad ones: 200 images, but never fewer than 16.
_MOST_PATCHES = 200 * _PATCHES
# Under this many held-out groups, the threshold is so uncertain that it is set far above their scores.
_FEW_GROUPS = 8
# Of the good patches, the bad ones, and what k-means takes.
_COPIES = 3
# The good and the bad images that a model keeps a thumbnail of.
_EXAMPLES = 6


@dataclass(frozen=True)
class ReadImage:
    """A still, whose `frame` is -1, or a clip's frame."""

    item: Item
    position: int
    frame: int
    fingerprint: int
    patches: Floats


def resolve(spec: AnomalySpec, data: Collection) -> AnomalySpec:
    data.require("images", by="An `anomaly` model")
    training = _training(spec, data)
    normal = normal_labels(spec.normal, training)
    _require_good(sum(item.frames for item in training if not is_defective(item, normal)))
    return spec.model_copy(update={"normal": normal, "features": layout_of(spec, training).features})


def layout_of(spec: AnomalySpec, data: Collection) -> Layout:
    asked = spec.features or Features()
    if asked.rows not in (None, "patches") or asked.kind == "embeddings":
        raise InputError("features: an `anomaly` model takes patches of the images. Leave `rows` and `kind` out.")
    defaults: dict[str, Any] = {"rows": "patches"}
    if asked.kind in (None, "neural"):
        patches = None if asked.size else asked.patches or _PATCHES
        defaults |= {"blocks": asked.blocks or _BLOCKS, "patches": patches}
    return data.layout(asked.model_copy(update=defaults), Needs(grids=True))


def memory(spec: AnomalySpec, data: Collection) -> int:
    data = _training(spec, data)
    return _COPIES * patch_bytes(data, layout_of(spec, data), _MOST_PATCHES)


def fit(work: Work[AnomalySpec]) -> tuple[AnomalySpec, AnomalyState, dict[str, Any]]:
    """The spec with the fit's choices, the state, and the summary."""
    spec, report = work.spec, work.report
    data, learned, defective = _divide(spec, work.data)
    layout = layout_of(spec, _training(spec, work.data))
    layout.extractor.prepare(within(report, 0, 0.1))
    good = _read(data, learned, layout, "good images", within(report, 0.1, 0.6))
    _require_good(len(good))
    groups = _groups(good)
    rank = None if spec.rank == "auto" else spec.rank
    patches = [image.patches for image in good]
    normal, heat = fit_normal(patches, groups, rank, spec.background_weight, spec.seed, within(report, 0.6, 0.8))

    others = _read(data, ~learned, layout, "images for the threshold", within(report, 0.8, 1))
    heat += [normal.heat(image.patches) for image in others]
    images = good + others
    scores = np.array([image_score(each) for each in heat])
    is_good = ~defective[[image.position for image in images]]
    if not scores[is_good].any():
        raise InputError("The good images are all alike, so they do not show how much may vary. Add other ones.")
    good_scores, bad_scores = GoodScores.of(scores[is_good]), scores[~is_good]
    rate = spec.false_alarm_rate or (good_scores.best_rate(bad_scores) if len(bad_scores) else DEFAULT_RATE)
    threshold = good_scores.threshold(rate)

    if (count := int(groups.max()) + 1) < _FEW_GROUPS:
        data.warn(f"From {count} good images or groups the threshold is cautious, and may miss defects. Send about 16.")
    items = _index(data, images)
    if len(odd := np.flatnonzero(is_good & (scores > good_scores.outlier_bound))):
        data.warn(
            f"Some good images are far from the others: {listing([items.caption(row) for row in odd.tolist()])}. "
            "If they show defects, remove or relabel them, or the model takes such defects as normal."
        )
    ranked = np.argsort(-scores)
    shown = [*ranked[is_good[ranked]][:_EXAMPLES], *ranked[~is_good[ranked]][-_EXAMPLES:]]
    examples = [_example(data, layout, int(row), images[row], heat[row]) for row in shown]
    state = AnomalyState(layout, normal, threshold, items, scores, is_good, examples)
    spec = spec.model_copy(update={"rank": max(len(normal.centers), 2), "false_alarm_rate": rate})
    return spec, state, _summary(state, len(good))


def _training(spec: AnomalySpec, data: Collection) -> Collection:
    return without_masks(data).split(spec.split)


def _divide(spec: AnomalySpec, whole: Collection) -> tuple[Collection, Mask, Mask]:
    """The training items with the labelled validation items; which of them to learn from; and which are defective."""
    training = np.isin(whole.indices, _training(spec, whole).indices)
    valid = (whole.splits == "valid") & (spec.split == "train")
    normal = [*(spec.normal or []), *named_good(set(whole.labels[valid]).difference(whole.labels[training]))]
    truth = np.array([is_defective(item, normal) for item in whole])
    used = training | (valid & np.not_equal(truth, None))  # type: ignore[call-overload]
    defective = truth[used].astype(bool)
    return whole.select(used), training[used] & ~defective, defective


def _require_good(count: int) -> None:
    if count < 2:
        raise InputError(
            f"The training data has {count} distinct good image(s), and the threshold takes at least 2. Send about 16, "
            "or say in `normal` which labels are good."
        )


def _read(data: Collection, wanted: Mask, layout: Layout, noun: str, report: Report) -> list[ReadImage]:
    """The stills and frames of the `wanted` items, or some from all through them. Copies of a file are read once."""
    if not wanted.any():
        return []
    grids, positions = Grids(data.select(wanted), layout, keep=False), np.flatnonzero(wanted)
    counts = grids.counts()
    numbers = images_to_read(counts, _MOST_PATCHES)
    if (count := len(numbers)) < len(counts):
        data.warn(f"Of the {len(counts):,} {noun}, {count:,} from all through them were used.")
    images: dict[int, ReadImage] = {}
    fingerprint_of = file_fingerprints(data)
    for done, grid in enumerate(grids.select(numbers), 1):
        position = int(positions[grid.position])
        fingerprint = fingerprint_of(position, grid.frame)
        images.setdefault(fingerprint, ReadImage(grid.item, position, grid.frame, fingerprint, patches_of(grid)))
        report(done / count, f"reading {noun}")
    return list(images.values())


def _groups(images: list[ReadImage]) -> Indices:
    """What is held out together: a group or a clip. If there is only one, it is cut into consecutive stretches."""
    numbers: dict[str | int, int] = {}
    groups = np.array([numbers.setdefault(image.item.group or image.position, len(numbers)) for image in images])
    return groups if len(numbers) > 1 else np.arange(len(images)) // math.ceil(len(images) / ENOUGH_IMAGES)


def _index(data: Collection, images: list[ReadImage]) -> ItemIndex:
    owners, frames = np.array([(image.position, image.frame) for image in images]).T
    rows = Rows(Samples.of(np.empty((len(images), 0))), data, owners, frames)
    return ItemIndex.of(rows, np.array([image.fingerprint for image in images], np.uint64))


def _example(data: Collection, layout: Layout, row: int, image: ReadImage, heat: Floats) -> InspectedExample:
    x, y, width, height = seen_box(layout, image.item)
    pixels = next(data.frames(image.item, start=max(image.frame, 0)))[y : y + height, x : x + width]
    return InspectedExample(row, np.asarray(thumbnail(pixels, (width, height))), heat)


def _summary(state: AnomalyState, learned: int) -> dict[str, Any]:
    good, bad = state.scores[state.is_good], state.scores[~state.is_good]
    calibration: dict[str, float] = {"good": len(good), "false_alarm_rate": float((good > state.threshold).mean())}
    if len(bad):
        calibration |= {"bad": len(bad), "miss_rate": float((bad <= state.threshold).mean()), "auroc": auroc(good, bad)}
    return {
        "images": learned,
        "threshold": state.threshold,
        "usual_score": state.usual,
        "has_background": state.normal.foreground is not None,
        "calibration": calibration,
    }
