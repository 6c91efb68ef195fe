"""What Bauckhage's slides claim for separable templates, measured on the detector's own parts."""

from functools import cache, partial

import numpy as np
from scipy.signal import fftconvolve
from threadpoolctl import threadpool_limits

from benchmarks import labelled_sets as sets
from benchmarks.detector import SIGNS, at_default_threshold, found_by
from benchmarks.harness import SEEDS, Row, comparison, median_of
from facetry.core.detection.boxes import as_boxes
from facetry.core.detection.gradients.correlation import correlate
from facetry.core.detection.pyramid import Pyramid
from facetry.core.detection.regression import solve_psd
from facetry.core.detection.template import RIDGE, fit_jointly, fit_term_by_term
from facetry.core.detection.window import Channels, Window

FORMS = {
    "pixels": (Window(Channels(False, pixels=True), 40, 100, 0), partial(fit_term_by_term, rank=6)),
    "gradients": (Window(Channels(False), 10, 25, 0), partial(fit_jointly, rank=12)),
}


@cache
def car_tensors(data, form):
    patches = sets.car_patches(data)
    whole = as_boxes([0, 0, 100, 40])
    tensors = [FORMS[form][0].extract(Pyramid(photo.pixels[..., None]), whole) for photo in patches]
    return np.concatenate(tensors), np.array([bool(photo.labels) for photo in patches])


def fit_dense(tensors, positive, ridge=0.0):
    """One weight for each value, in the dual, which is the quick way with fewer samples than values.

    Without a ridge it is the slides' w = X⁺y.
    """
    rows = tensors.reshape(len(tensors), -1)
    targets = np.where(positive, 1.0, -1.0)
    mean = rows.mean(axis=0)
    centred = rows - mean
    weights = solve_psd(centred @ centred.T + ridge * len(rows) * np.eye(len(rows)), targets - targets.mean()) @ centred
    return lambda new: (new.reshape(len(new), -1) - mean) @ weights + targets.mean()


def accuracy(data, form, fit, each, corrupt=None):
    """The percentage of the other patches that is right, over five draws of `each` patches of both classes."""
    tensors, positive = car_tensors(data, form)
    shares = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        train = np.concatenate([rng.choice(np.flatnonzero(positive == side), each, False) for side in (True, False)])
        test = np.setdiff1d(np.arange(len(tensors)), train)
        shown = corrupt(tensors[train], positive[train], rng) if corrupt else (tensors[train], positive[train])
        shares.append(np.mean((fit(*shown)(tensors[test]) > 0) == positive[test]))
    return 100 * float(np.mean(shares))


def dense_scan(cells, template):
    """The faster of a matrix product for each row of the template, and the Fourier transform."""
    channels, rows, columns = template.shape
    height, width = cells.shape[1] - rows + 1, cells.shape[2] - columns + 1

    def by_products(_):
        flat = cells.reshape(channels, -1)
        total = np.zeros((height, width), np.float32)
        if channels == 1:
            for y in range(height):
                products = template[0].T @ cells[0, y : y + rows]
                skewed = (products.strides[0] + products.itemsize, products.itemsize)
                total[y] = np.lib.stride_tricks.as_strided(products, (columns, width), skewed).sum(axis=0)
        else:
            for y in range(rows):
                products = (template[:, y].T @ flat).reshape(columns, *cells.shape[1:])
                for x in range(columns):
                    total += products[x, y : y + height, x : x + width]

    def by_fourier(_):
        fftconvolve(cells, template[:, ::-1, ::-1], "valid", axes=(1, 2)).sum(axis=0)

    return min(median_of(by_products)[0], median_of(by_fourier)[0])


@comparison("templates-separable")
def separable_against_dense(bench):
    """Ours is the separable template and the peer a dense one, on UIUC's car patches: the published algorithm on
    pixels, and the default on gradients. A scan is of one 640×480 level. Both run on one thread.
    """
    with threadpool_limits(1, "blas"):
        return [*separable_rows(bench)]


def separable_rows(bench):
    for form, (window, fit) in FORMS.items():
        if not bench.wants(form):
            continue
        tensors, positive = car_tensors(bench.data, form)
        ours, (template, *_) = median_of(lambda seed: fit(tensors, positive, seed=seed))  # noqa: B023
        dense = median_of(lambda _: fit_dense(tensors, positive))[0]  # noqa: B023
        yield Row(f"{form}, training on 1,050", ours, dense)
        cell = window.channels.cell
        cells = np.random.default_rng(0).random((window.shape[0], 480 // cell, 640 // cell), np.float32)
        ours = median_of(lambda _: correlate(cells, template))[0]  # noqa: B023
        yield Row(f"{form}, scanning", ours, dense_scan(cells, template.dense()))
        for each in (3, 10, 30, 100, 400):
            ours, plain, ridged = (
                accuracy(bench.data, form, way, each) for way in (fit, fit_dense, partial(fit_dense, ridge=RIDGE))
            )
            note = f"dense with the same ridge: {ridged:.1f}"
            yield Row(f"{form}, {each} of each class", our_loss=ours, peer_loss=plain, measure="% right", note=note)


def mislabelled(tensors, positive, rng):
    return tensors, positive ^ (rng.random(len(positive)) < 0.2)


def overwritten(tensors, positive, rng):
    """A fifth of the samples have a third of their width replaced by noise."""
    width = tensors.shape[-1] // 3
    for index in np.flatnonzero(rng.random(len(tensors)) < 0.2):
        start = rng.integers(2 * width)
        tensors[index, ..., start : start + width] = rng.random((*tensors.shape[1:-1], width))
    return tensors, positive


@comparison("templates-estimators")
def estimators(bench):
    """The three estimators on UIUC's car patches, with a fifth of the training samples corrupted or not."""
    with threadpool_limits(1, "blas"):
        return [*estimator_rows(bench)]


def estimator_rows(bench):
    for form, (_, fit) in FORMS.items():
        for each in (6, 100):
            for flaw, corrupt in {"clean": None, "mislabelled": mislabelled, "overwritten": overwritten}.items():
                if bench.wants(case := f"{form}, {each} of each class, {flaw}"):
                    rls, ols, kls = (
                        accuracy(bench.data, form, partial(fit, estimator=name), each, corrupt)
                        for name in ("rls", "ols", "kls")
                    )
                    yield Row(case, our_loss=rls, peer_loss=ols, measure="% right, RLS and OLS", note=f"KLS: {kls:.1f}")


@comparison("templates-stages")
def stages(bench):
    """Whole detectors, by method, estimator and number of stages."""
    designs = {
        "two stages, RLS": {"stages": 2},
        "one stage, RLS": {"stages": 1},
        "one stage, OLS": {"stages": 1, "estimator": "ols"},
        "two stages, KLS": {"stages": 2, "estimator": "kls"},
        "paper, one stage, OLS": {"method": "paper", "stages": 1, "estimator": "ols"},
        "paper, two stages, KLS": {"method": "paper", "stages": 2, "estimator": "kls"},
    }
    for name, labels in (("signs", SIGNS), ("bccd", ["Platelets", "WBC"])):
        train, test = (sets.voc(bench.data / name / split) for split in ("train", "test"))
        dataset = bench.dataset(*sets.files(train))
        for design, spec in designs.items():
            if bench.wants(case := f"{name}, {design}"):
                seconds, (job,) = bench.fit(SEEDS[:1], kind="detector", dataset=dataset, labels=labels, **spec)
                ap = sets.mean_ap(test, found_by(bench, job["model"], test), labels)
                yield Row(
                    case, seconds, our_loss=ap, measure="AP", note=at_default_threshold(bench, job["model"], test)
                )
