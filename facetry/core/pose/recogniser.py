"""Inference: an encoder finds people and describes their poses, and a classifier names their actions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from facetry.core.detection.boxes import clip_boxes
from facetry.core.detection.detector import Detections
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.tracking import link
from facetry.core.pose.classifier import ActionClassifier, FrameScores
from facetry.core.pose.encoder import HIDDEN_SECONDS, PersonEncoder, Sightings
from facetry.core.pose.familiarity import Exemplars
from facetry.core.pose.footage import Footage
from facetry.core.pose.motion import Trajectory
from facetry.core.pose.motion_energy import energy_novelty
from facetry.core.pose.timeline import action_runs
from facetry.core.types import Floats, Indices, Mask

_MIN_TRACK_SECONDS = 0.5  # A shorter track is a false alarm, or too little of someone to name an action.


class PoseEstimates(NamedTuple):
    """The n people in an image, best first. `scores` (n,) are the encoder's, and `probabilities` are (n, actions)."""

    boxes: Floats
    scores: Floats
    descriptors: Floats
    primitives: Indices
    probabilities: Floats
    unfamiliar: Mask

    def detections(self, labels: Sequence[str]) -> Detections:
        """Each person, labelled with their likeliest action."""
        return Detections(self.boxes, self.scores, np.array(labels, object)[self.probabilities.argmax(axis=1)])


class PersonTrack(NamedTuple):
    """One person in these ascending `frames`."""

    frames: Indices
    primitives: Indices
    scores: FrameScores
    is_main: bool

    def part(self, rows: Mask) -> "PersonTrack":
        scores = FrameScores._make(column[rows] for column in self.scores)
        return PersonTrack(self.frames[rows], self.primitives[rows], scores, self.is_main)


class ActionEstimate(NamedTuple):
    """A clip of `length` frames. The `main` person may leave and come back, and is then several of its `people`."""

    length: int
    main: PersonTrack | None
    people: list[PersonTrack]


@dataclass(frozen=True)
class Recogniser:
    encoder: PersonEncoder
    classifier: ActionClassifier

    def people(
        self,
        pyramid: Pyramid,
        threshold: float | None = None,
        limit: int = 100,
        min_height: float | None = None,
        augment: bool = True,
    ) -> PoseEstimates:
        threshold = self.encoder.threshold if threshold is None else threshold
        anchors, scores, descriptors = self.encoder.find(pyramid, threshold, limit, min_height, augment)
        logits, boxes, novelty = self.classifier.stills(anchors, descriptors)
        return PoseEstimates(
            boxes=clip_boxes(boxes, pyramid.size),
            scores=scores,
            descriptors=descriptors[:, 0],
            primitives=self.classifier.poses.nearest(descriptors[:, 0]),
            probabilities=softmax(logits, axis=1),
            unfamiliar=novelty[np.arange(len(logits)), logits.argmax(axis=1)] > 1,
        )

    def action(self, footage: Footage, motion_energy: Exemplars | None = None) -> ActionEstimate:
        sightings = self.encoder.track(footage)
        if not sightings.is_main.any():
            return ActionEstimate(sightings.length, None, [])
        tracks = link(sightings.frames, sightings.anchors, footage.frames_in(HIDDEN_SECONDS))
        is_main = _main_rows(sightings, tracks)

        def classify(chosen: Mask) -> tuple[Indices, PersonTrack]:
            rows = np.flatnonzero(chosen)[np.argsort(sightings.frames[chosen])]
            frames, descriptors = sightings.frames[rows], sightings.descriptors[rows]
            trajectory = Trajectory(frames / (footage.fps or 1), descriptors, sightings.anchors[rows])
            scores = self.classifier.track(trajectory)
            scores = scores._replace(boxes=clip_boxes(scores.boxes, footage.size))
            return rows, PersonTrack(frames, self.classifier.poses.nearest(descriptors), scores, bool(is_main[rows[0]]))

        classified = [classify(is_main), *(classify(tracks == track) for track in np.unique(tracks[~is_main]))]
        if motion_energy:
            novelty = energy_novelty(motion_energy, footage, sightings, _run_numbers(classified, footage.fps or 1))
            for rows, person in classified:
                np.maximum(person.scores.novelty, novelty[rows], out=person.scores.novelty)
        (main_rows, main), *others = classified
        people = [main.part(tracks[main_rows] == track) for track in np.unique(tracks[is_main])]
        people += [person for _, person in others]
        least = min(footage.frames_in(_MIN_TRACK_SECONDS), max(len(each.frames) for each in people if each.is_main))
        people = [each for each in people if len(each.frames) >= least]
        return ActionEstimate(sightings.length, main, sorted(people, key=lambda each: each.frames[0]))


def _run_numbers(classified: Sequence[tuple[Indices, PersonTrack]], fps: float) -> Indices:
    """For each sighting, a number for its run of one person's action. `classified` has each person's sightings."""
    runs = [rows[run] for rows, each in classified for run in action_runs(each.frames, each.scores.logits, fps)]
    numbers = np.repeat(np.arange(len(runs)), [*map(len, runs)])
    return numbers[np.argsort(np.concatenate(runs))]


def _main_rows(sightings: Sightings, tracks: Indices) -> Mask:
    """The tracks that the best path follows most, but none in view beside another: that would mix two people."""
    followed = np.bincount(tracks[sightings.is_main])
    taken = np.zeros(sightings.length, bool)
    chosen = []
    for track in np.argsort(-followed, kind="stable")[: np.count_nonzero(followed)]:
        frames = sightings.frames[tracks == track]
        if not taken[frames].any():
            taken[frames] = True
            chosen.append(track)
    return np.isin(tracks, chosen)
