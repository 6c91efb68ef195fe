"""A pose model's training, and its summary."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from facetry import weights
from facetry.core.detection.pyramid import Pyramid
from facetry.core.network import Network
from facetry.core.parallel import parallel_map
from facetry.core.pose.data.training_data import PERSON, Tracklet
from facetry.core.pose.footage import Example
from facetry.core.pose.gradient_encoder import GradientEncoder
from facetry.core.pose.neural.encoder import NeuralEncoder
from facetry.core.pose.recogniser import Recogniser
from facetry.core.pose.training.builder import TrainingDataBuilder
from facetry.core.pose.training.descriptions import PoseConfig
from facetry.core.pose.training.exemplars import fit_motion_energy
from facetry.core.pose.training.pseudo_labels import plain_background_tracks
from facetry.core.pose.training.selection import PoseFit, PoseTrainer
from facetry.core.pose.training.validation import ActionPrediction, cross_validate, predict
from facetry.core.types import within
from facetry.datasets import BACKGROUND, Collection, Item
from facetry.datasets.joined import listing
from facetry.errors import InputError
from facetry.kinds.detection import ExamplePhoto, file_hashes, held_out_splits, read_frames
from facetry.kinds.pose.examples import PersonAnnotations, footage_of
from facetry.kinds.pose.exemplars import index_frames, summarise_primitives
from facetry.kinds.pose.schema import PoseSpec, PoseState
from facetry.kinds.scores import Confusion, Warn
from facetry.kinds.spec import Work

_CLEAN_ITEMS = 1000  # So many items of `clean_poses` are read: more than the pose basis needs.
_POORLY_FOUND = 0.6  # A model that finds less than this share of the people in its training frames gets a warning.


def fit_pose(work: Work[PoseSpec]) -> tuple[PoseState, dict[str, Any]]:
    """The model's state and summary."""
    spec = work.spec
    data = work.data.split(spec.split)
    paper = spec.method == "paper"
    annotations = PersonAnnotations(data)
    annotations.warn()
    labels, items = annotations.labels(), annotations.items
    main_share = 1 / (1 + len(annotations.groups())) if spec.cross_validate else 1
    report = within(work.report, 0, main_share)

    def load_network() -> Network | None:
        try:
            return weights.network(within(report, 0, 0.05))
        except weights.WeightsError as error:
            if spec.features.kind:
                raise
            data.warn(f"Only gradients were tried, which miss people who sit or lie. {error}")
            return None

    trainer = PoseTrainer(annotations.examples(), "gradients" if paper else spec.features.kind, load_network)
    clean = _clean_tracklets(work.others["clean_poses"], spec.seed) if "clean_poses" in work.others else []
    config = PoseConfig(labels, paper, int(spec.rank), clean, spec.seed)
    fits = trainer.fit(range(len(items)), config, within(report, 0.05, 0.9))
    fit = fits[0]
    _warn_of_gaps(data.warn, items, trainer, fit)
    encoder = fit.recogniser.encoder
    histograms, primitive_crops = summarise_primitives(fit, labels)
    motion_energy = None
    if fit.kind == "gradients" and fit.recogniser.classifier.motion:
        report(0.9, "learning what the actions move")
        motion_energy = fit_motion_energy(trainer.examples, fit.tracks, config)
    state = PoseState(
        labels=labels,
        encoder=encoder.basis if isinstance(encoder, NeuralEncoder) else cast(GradientEncoder, encoder),
        classifier=fit.recogniser.classifier,
        histograms=histograms,
        descriptors=np.concatenate([each.descriptors for each in fit.tracks]),
        frames=index_frames(data, items, fit.tracks),
        fingerprints=file_hashes(data, (items[at] for at in fit.used)),
        primitive_crops=primitive_crops,
        example=_example_photo(data, items, fit, labels),
        confusions={},
        weights=weights.IDENTITY if fit.kind == "neural" else None,
        motion_energy=motion_energy,
    )
    frames = Counter(each.track.label for each in fit.tracks for _ in range(len(each)))
    report(0.95, "scoring held-out items")
    summary = {
        "labels": {label: {"frames": frames[label]} for label in labels},
        "items": len({each.example for each in fit.tracks}),
        "features": {
            "kind": fit.kind,
            "weights": state.weights,
            "tried": {each.kind: {"people_found": each.found, "accuracy": each.accuracy} for each in fits},
        },
        "threshold": encoder.threshold,
        "primitives": state.primitive_count,
        "held_out": {split: _score_held_out(state, fit.recogniser, others) for split, others in held_out_splits(work)},
    }
    if not spec.cross_validate:
        return state, summary
    predictions = list(cross_validate(trainer, config, within(work.report, main_share, 1)))
    scores = _scores(predictions, data.warn)
    state = replace(state, confusions={name: each["confusion"] for name, each in scores.items()})
    return state, summary | {"cross_validation": scores | _breakdown(predictions, items, data.warn)}


def _clean_tracklets(data: Collection, seed: int) -> list[Tracklet]:
    data.require("images", by="`clean_poses`")
    items = [data[int(at)] for at in np.sort(np.random.default_rng(seed).permutation(len(data))[:_CLEAN_ITEMS])]
    unboxed = [Example(footage_of(data, item), PERSON, None, item.group) for item in items if not item.is_background]
    found = zip(unboxed, parallel_map(plain_background_tracks, unboxed), strict=True)
    examples = [replace(example, tracks=tracks) for example, tracks in found if tracks]
    if not examples:
        raise InputError("clean_poses: no image shows a figure that stands out from a plain background. Leave it out.")
    return TrainingDataBuilder(examples, seed).build(range(len(examples))).tracklets


def _warn_of_gaps(warn: Warn, items: Sequence[Item], trainer: PoseTrainer, fit: PoseFit) -> None:
    if len(fit.used) < len(items):
        warn(f"A random {len(fit.used):,} of the {len(items):,} training items were used, evenly by label.")
    found = {each.example for each in fit.tracks}
    if lost := [items[at].name for at in fit.used if at not in found and not trainer.examples[at].is_background]:
        warn(f"Nobody was found in these items, so they were not used: {listing(lost)}. Add boxes for them.")
    if fit.found is not None and fit.found < _POORLY_FOUND:
        warn(
            f"The model finds only {fit.found:.0%} of the people in its training frames, so its answers are not to be "
            "trusted. Look at the figure `primitives`. Add boxes, or images in which people are larger."
        )
    if fit.kind == "neural":
        return
    if trainer.network_saw_nobody:
        warn(
            "The network sees no person in most training items, so the model may have learned something else. "
            "Look at the figure `primitives`, and add boxes if it shows no people."
        )
    if trainer.builder and trainer.builder.boxes_are_guessed:
        warn("Nobody crosses the scene in any clip, so boxes follow what moves and may be loose. Add some boxes.")
    crops = (item for item, example in zip(items, trainer.examples, strict=True) if example.is_crop)
    if wide := [item.name for item in crops if item.size[0] > item.size[1]]:
        warn(f"Stills without boxes were taken as crops that one person fills, even wide ones: {listing(wide)}.")


def _example_photo(data: Collection, items: Sequence[Item], fit: PoseFit, labels: Sequence[str]) -> ExamplePhoto:
    """An early frame of the training items, and who is found in it, scored by their action."""
    first = min(fit.tracks, key=lambda each: each.track.frames[0])
    item = items[first.example]
    pixels = next(read_frames(data, item, start=int(first.track.frames[len(first) // 2])))
    people = fit.recogniser.people(Pyramid(pixels))
    return ExamplePhoto.of(
        pixels, item.size, people.detections(labels)._replace(scores=people.probabilities.max(axis=1))
    )


def _score_held_out(state: PoseState, recogniser: Recogniser, data: Collection) -> dict[str, Any]:
    annotations = PersonAnnotations(data)
    examples = annotations.examples()
    scored = [at for at, each in enumerate(examples) if not each.is_background]
    trained_on = set(np.flatnonzero(np.isin(file_hashes(data, annotations.items), state.fingerprints)).tolist())
    return _scores(predict(recogniser, state.labels, examples, scored), data.warn, trained_on)


def _scores(predictions: Sequence[ActionPrediction], warn: Warn, trained_on: Container[int] = ()) -> dict[str, Any]:
    """For clips and for stills. Where nobody was found, the answer is `background`, and wrong."""
    scores = {}
    for name, is_clip in (("clips", True), ("stills", False)):
        if chosen := [each for each in predictions if each.is_clip == is_clip]:
            pairs = ((each.true, each.predicted or BACKGROUND) for each in chosen)
            scores[name] = Confusion.of(pairs, sum(each.example in trained_on for each in chosen)).summary(warn)
    return scores


def _breakdown(predictions: Sequence[ActionPrediction], items: Sequence[Item], warn: Warn) -> dict[str, Any]:
    """Each group's counts, and the clips that were mistaken."""
    groups = {}
    for group in sorted({str(items[each.example].group) for each in predictions}):
        scores = _scores([each for each in predictions if items[each.example].group == group], warn)
        groups[group] = {name: {key: each[key] for key in ("scored", "correct")} for name, each in scores.items()}
    wrong = ((items[each.example], each) for each in predictions if each.is_clip and each.predicted != each.true)
    mistakes = [
        {"index": item.index, "name": item.name, "label": each.true, "given": each.predicted or BACKGROUND}
        for item, each in wrong
    ]
    return {"groups": groups, "mistaken_clips": mistakes}
