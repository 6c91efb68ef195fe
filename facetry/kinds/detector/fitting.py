"""A detector's fit: training, its summary and warnings, the held-out scores, and what its figures are drawn from."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from facetry import weights
from facetry.core.detection.boxes import box_iou
from facetry.core.detection.detector import Detector
from facetry.core.detection.evaluation import PrecisionRecall
from facetry.core.detection.gradients.geometry import are_patches
from facetry.core.detection.missing_boxes import MIN_SCENES, check_empty_scenes
from facetry.core.detection.neural.tokens import MIN_SPAN
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.scene import Scene, downscaled_size
from facetry.core.detection.training import DetectorFit, train_detector
from facetry.core.network import Network
from facetry.core.types import Floats, within
from facetry.datasets import BACKGROUND, Item
from facetry.datasets.joined import listing
from facetry.errors import InputError
from facetry.figures.images import THUMBNAIL_SIDE
from facetry.kinds.detection import DetectOptions, ExamplePhoto, file_hashes, held_out_splits
from facetry.kinds.detector import queries
from facetry.kinds.detector.data import DetectorData
from facetry.kinds.detector.schema import DetectorSpec, DetectorState
from facetry.kinds.scores import Warn
from facetry.kinds.spec import Work

# Below this cross-validated AP, most detections are wrong or most objects are missed, at any threshold.
USABLE_AP = 0.3
# Boxes are in one place if most have this IoU with their median.
SAME_PLACE_IOU = 0.8
# Patches are cut small. Where they are larger than this, as the square root of their area, they are likely photos.
PHOTO_SIZE = 160
# Enough for a smooth precision-recall figure.
CURVE_POINTS = 200
# Training's share of a fit's progress.
_TRAINING_SHARE = 0.9


def fit(work: Work[DetectorSpec]) -> tuple[DetectorState, dict[str, Any]]:
    """The model's state and summary."""
    data = DetectorData(work.data.split(work.spec.split))
    labels = data.labels(work.spec.labels)
    data.warn_of_unused()
    items, scenes = zip(*_without_unboxed(work, data.scenes(labels), labels), strict=True)
    trained = train_detector(
        scenes, labels, work.spec.config(), within(work.report, 0, _TRAINING_SHARE), weights.network
    )
    _warn_of_weaknesses(trained, scenes, data.is_patches, work.data.warn)

    detector = trained.detector
    example, responses = _example(detector, scenes, weights.network() if detector.neural else None)
    state = DetectorState(
        detector=detector,
        curves={label: _curve_points(trained.out_of_fold(label).curve, detector) for label in labels},
        curves_from="training images, held out in turn",
        example=example,
        responses=responses,
        other_labels=sorted(data.all_labels - set(labels)),
        fingerprints=file_hashes(work.data, {item.index: item for item in items}.values()),
        weights=weights.IDENTITY if detector.neural else None,
    )
    work.report(_TRAINING_SHARE, "scoring held-out images")
    state, held_out = _score_held_out(work, state, data.is_patches)
    return state, {
        "threshold": detector.threshold,
        "images": trained.scenes_used,
        "labels": {label: _summarise(trained, label, data.box_counts[label]) for label in labels},
        "held_out": held_out,
    }


def _without_unboxed(
    work: Work[DetectorSpec], examples: Sequence[tuple[Item, Scene]], labels: Sequence[str]
) -> Sequence[tuple[Item, Scene]]:
    """Leave out the images with an empty annotation that show an object. The label `background` is believed."""
    items, scenes = zip(*examples, strict=True)
    empty = [at for at, item in enumerate(items) if item.boxes == [] and item.label != BACKGROUND]
    if len(empty) < MIN_SCENES:
        return examples
    work.report(0, "checking images with empty annotations")
    try:
        probe = train_detector(
            [scenes[at] for at in np.setdiff1d(range(len(scenes)), empty)],
            labels,
            work.spec.config(),
            within(work.report, 0, 0),
            weights.network,
        )
    except InputError:  # They are the only background.
        return examples
    network = weights.network() if probe.detector.neural else None
    unboxed, look_alikes = check_empty_scenes(probe.detector, scenes, empty, network)

    def names(indices: Sequence[int]) -> str:
        return listing(list(dict.fromkeys(items[at].name for at in indices)))

    if unboxed:
        work.data.warn(
            f"Images with an empty annotation show objects that have no box, so {len(unboxed):,} of those "
            f"{len(empty):,} were not used: {names(unboxed)}. Box the objects, or label true background `background`."
        )
    if look_alikes:
        work.data.warn(
            f"Images with an empty annotation show things that resemble the objects, and were learned as background: "
            f"{names(look_alikes)}. If those are objects, box them."
        )
    return [examples[at] for at in np.setdiff1d(range(len(examples)), unboxed)]


def _summarise(trained: DetectorFit, label: str, examples: int) -> dict[str, Any]:
    detector = trained.detector
    tried, cross_validated = trained.label_fits[label]
    precisions = {kind: each.curve.average_precision if cross_validated else None for kind, each in tried.items()}
    summary = {
        "examples": examples,
        "features": detector.features(label),
        "cross_validated_average_precision": precisions[detector.features(label)],
        "average_precision_by_features": precisions,
    }
    if detector.neural and label in detector.neural.features:
        scale = detector.neural.scale
        return summary | {
            "patches": round(scale.patches),
            "min_size": round(MIN_SPAN * scale.patch_pixels, 1),
            "stages": 2,
        }
    fit = trained.class_fits[label]
    window = fit.detector.geometry.window
    return summary | {
        "window": [cells * window.channels.cell for cells in window.inner],
        "min_size": round(fit.detector.geometry.min_size, 1),
        "mirrored": fit.mirrored,
        "rank": len(fit.detector.template.factors[0]),
        "stages": 2 if fit.detector.second_stage else 1,
    }


def _warn_of_weaknesses(trained: DetectorFit, scenes: Sequence[Scene], is_patches: bool, warn: Warn) -> None:
    fits = trained.label_fits
    validated = {label: trained.out_of_fold(label) for label in fits if fits[label].cross_validated}
    precisions = {label: each.curve.average_precision for label, each in validated.items() if each.objects}
    if failing := [f"{label} (AP {ap:.2f})" for label, ap in precisions.items() if ap < USABLE_AP]:
        warn(
            f"This detector will not work for {listing(failing)}: it missed or mistook most held-out objects. "
            "Check that the boxes lie on the objects and that every object has one. Then add photos."
        )
    placed = [label for label, ap in precisions.items() if ap >= USABLE_AP and _is_in_one_place(label, scenes)]
    for label in placed:
        by_gradients = fits[label].out_of_fold.get("gradients")
        if by_gradients and (ap := by_gradients.curve.average_precision) < USABLE_AP:
            warn(
                f"This detector will not work for {label} (AP {ap:.2f} without the network) anywhere else than where "
                "all its boxes lie, as the network learns that place. Check that they lie on the objects, and add "
                "photos with the object elsewhere."
            )
    if whole := [label for label in fits if _is_whole_photos(label, scenes, is_patches)]:
        warn(
            f"Every example of {listing(whole)} is a whole photo. Unless each is cropped tightly to one object, "
            "`detect` will not work: draw boxes around the objects. To label whole photos, use `classify` of a `pca`."
        )
    if unvalidated := [label for label, fit in fits.items() if not fit.cross_validated]:
        warn(
            f"No image of {listing(unvalidated)} could be held out, as all are near duplicates or of one group, "
            "so scores may run high. Add photos of other scenes."
        )
    if trained.scenes_used < len(scenes):
        warn(f"A random {trained.scenes_used:,} of the {len(scenes):,} training images were used.")


def _is_in_one_place(label: str, scenes: Sequence[Scene]) -> bool:
    own = [scene.boxes[np.equal(scene.labels, label)] / (scene.size * 2) for scene in scenes if label in scene.labels]
    boxes = np.concatenate(own)
    return bool(np.median(box_iou(boxes, np.median(boxes, axis=0, keepdims=True))) >= SAME_PLACE_IOU)


def _is_whole_photos(label: str, scenes: Sequence[Scene], is_patches: bool) -> bool:
    """Whether the label's boxes fill their images, and those are not small patches that were given as such."""
    if not are_patches(scenes, label):
        return False
    sizes = [math.sqrt(math.prod(scene.size)) for scene in scenes if label in scene.labels]
    return not is_patches or bool(np.median(sizes) > PHOTO_SIZE)


def _score_held_out(
    work: Work[DetectorSpec], state: DetectorState, is_patches: bool
) -> tuple[DetectorState, dict[str, Any]]:
    """The state with the curves of the last split that has boxes, and each split's scores."""
    summaries = {}
    for split, data in held_out_splits(work):
        if is_patches and not any(item.boxes for item in data):
            summary = queries.score_classify(state, data, queries.classify(state, data)).summary(data.warn)
        else:
            score = queries.score_detect(state, data, queries.detect(state, data, DetectOptions()))
            summary = score.measures(data.warn)
            if present := [label for label in state.labels if label in score.objects]:
                curves = {label: _curve_points(score.curves(label)[0], state.detector) for label in present}
                state = replace(state, curves=curves, curves_from=f"the {split} split")
        if summary:
            summaries[split] = summary
    return state, summaries


def _example(detector: Detector, scenes: Sequence[Scene], network: Network | None) -> tuple[ExamplePhoto, Floats]:
    """The training image with the most labels, and each label's response map over its thumbnail."""
    scene = max(scenes, key=lambda scene: len(set(detector.labels).intersection(scene.labels)))
    thumbnail_size = downscaled_size(scene.size, THUMBNAIL_SIDE / max(scene.size))
    pixels = scene.load(max(detector.decode_size(scene.size), thumbnail_size))
    pyramid = Pyramid(pixels, scene.size)
    example = ExamplePhoto.of(pixels, scene.size, detector.detect(pyramid, network=network))
    height, width, _ = example.pixels.shape
    return example, detector.response_maps(pyramid, network, (width, height))


def _curve_points(curve: PrecisionRecall, detector: Detector) -> Floats:
    """Scores, precision and recall (3, n), down to the threshold and to the last object found."""
    wanted = np.flatnonzero((curve.scores >= detector.threshold) | (np.diff(curve.recall, prepend=0) > 0))
    kept = wanted[np.linspace(0, len(wanted) - 1, min(len(wanted), CURVE_POINTS)).astype(int)]
    return np.array([curve.scores[kept], curve.precision[kept], curve.recall[kept]], np.float32)
