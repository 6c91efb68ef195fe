"""The detector on objects that no rigid template fits, and as labels, photos and pixels grow."""

import io
import json
import statistics
import time
from functools import partial

import numpy as np
from PIL import Image

from benchmarks import drawn_objects
from benchmarks import labelled_sets as sets
from benchmarks.detector import at_default_threshold, found_by
from benchmarks.harness import Row, comparison, timed
from benchmarks.photos import peer, written
from facetry import weights
from facetry.core.detection.boxes import as_boxes
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.training import train_detector
from facetry.core.parallel import single_threaded_blas

# DETR trains for this many times our CPU seconds.
PEER_BUDGET = 10
TIMED_PHOTOS = 5
TWELVE_MEGAPIXELS = (4000, 3000)


def boxed_sets(bench):
    for folder in sorted((bench.data / "boxes").iterdir()):
        if bench.wants(folder.name):
            yield folder.name, *sets.tabled(folder)


def labels_of(photos):
    return sorted({label for photo in photos for label in photo.labels})


def resized(photo, size):
    Image.fromarray(photo.pixels).resize(size).save(file := io.BytesIO(), "JPEG", quality=90)
    scale = np.tile(np.divide(size, photo.scene.size), 2)
    return sets.LabelledPhoto(file.getvalue(), photo.boxes * scale, photo.labels)


def trained(bench, train, test, **spec):
    """The seconds of one job, the job, and its AP."""
    seconds, (job,) = bench.fit((0,), kind="detector", dataset=bench.dataset(*sets.files(train)), **spec)
    return seconds, job, sets.mean_ap(test, found_by(bench, job["model"], test), job["spec"]["labels"])


def detect_seconds(bench, job, photos):
    """The median time of a whole request."""
    post = partial(bench.client.request, "POST", f"/v1/models/{job['model']}/detect")
    calls = (partial(post, content=photo.file, headers={"Content-Type": "image/jpeg"}) for photo in photos)
    return statistics.median(timed(call)[0] for call in calls)


def choices(job):
    return ", ".join(sorted({each["features"] for each in job["summary"]["labels"].values()}))


@comparison("detector-varied")
def varied(bench):
    """Each set in `boxes`, from its 20 training photos, with default settings."""
    for name, train, test in boxed_sets(bench):
        seconds, job, ap = trained(bench, train, test)
        note = f"{choices(job)}; {at_default_threshold(bench, job['model'], test)}"
        yield Row(f"{name}, training", seconds, our_loss=ap, measure="AP", note=note)
        frames = [resized(photo, (640, 480)) for photo in test[:TIMED_PHOTOS]]
        yield Row(f"{name}, 640×480 over HTTP", detect_seconds(bench, job, frames))


@comparison("detector-photos")
def more_photos(bench):
    """From 5 and 20 training photos, and from those and every other test photo. All are scored on the rest."""
    for name, train, test in boxed_sets(bench):
        for photos in (train[:: len(train) // 5], train, train + test[1::2]):
            seconds, job, ap = trained(bench, photos, test[::2])
            yield Row(f"{name}, {len(photos)} photos", seconds, our_loss=ap, measure="AP", note=choices(job))


@comparison("detector-large")
def large_photos(bench):
    """The sets in `boxes`, enlarged to 12 megapixels, and scored on every third test photo."""
    for name, train, test in boxed_sets(bench):
        train, test = ([resized(photo, TWELVE_MEGAPIXELS) for photo in split] for split in (train, test[::3]))
        seconds, job, ap = trained(bench, train, test)
        yield Row(f"{name}, training", seconds, our_loss=ap, measure="AP", note=choices(job))
        yield Row(f"{name}, detection over HTTP", detect_seconds(bench, job, test[:TIMED_PHOTOS]))


@comparison("detector-labels")
def many_labels(bench):
    """50 drawn objects, each about seven times in 60 photos. The second time is for five of them in the same photos."""
    photos = [sets.LabelledPhoto(*each) for each in drawn_objects.catalogue(0, 50, 85)]
    train, test = photos[:60], photos[60:]
    labels = labels_of(train)
    for kind in filter(bench.wants, ("gradients", "neural")):
        runs = [trained(bench, train, test, labels=some, features={"kind": kind}) for some in (labels, labels[:5])]
        seconds, jobs, aps = zip(*runs, strict=True)
        yield Row(f"{kind}, training", *seconds, *aps, "AP")
        yield Row(f"{kind}, 640×480 over HTTP", *(detect_seconds(bench, job, test[:TIMED_PHOTOS]) for job in jobs))


@comparison("detector-detr")
def against_detr(bench):
    """DETR with a ResNet-50, fine-tuned from COCO for ten times our training's CPU seconds, which are the times."""
    network = weights.network()
    for name, train, test in boxed_sets(bench):
        labels = labels_of(train)
        with single_threaded_blas:
            start = time.process_time()
            detector = train_detector([photo.scene for photo in train], labels, network=weights.network).detector
            seconds = time.process_time() - start
            found = [detector.detect(Pyramid(np.atleast_3d(photo.pixels)), 0, network=network) for photo in test]
        theirs, epochs = detr_ap(train, test, PEER_BUDGET * seconds)
        ours = sets.mean_ap(test, found, labels)
        yield Row(name, seconds, PEER_BUDGET * seconds, ours, theirs, "AP", f"{epochs:.0f} epochs")


def detr_ap(train, test, cpu_seconds):
    """Its AP, and the epochs that it had time for."""
    files = {f"{number}.jpg": photo.file for number, photo in enumerate(train + test)}
    names = list(files)
    task = {
        "labels": labels_of(train),
        "cpu_seconds": cpu_seconds,
        "train": [
            {"name": name, "boxes": photo.boxes.tolist(), "labels": photo.labels}
            for name, photo in zip(names, train, strict=False)
        ],
        "test": names[len(train) :],
    }
    with written(files | {"task.json": json.dumps(task).encode()}) as folder:
        answer = peer("detr", folder)
    found = [(as_boxes(boxes), np.array(scores), labels) for boxes, scores, labels in answer["found"]]
    return sets.mean_ap(test, found, task["labels"]), answer["epochs"]
