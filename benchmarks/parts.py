"""Parts and intrinsic dimension, against known answers. The dimension's peer needs scikit-dimension and pandas."""

import itertools
import statistics

import av
import numpy as np

from benchmarks.drawn_parts import KINDS, stack
from benchmarks.harness import SEEDS, Row, comparison, median_of, npy, timed

# Far from the seeds that the constants were chosen on.
FRESH = 7000
PLANTED_SETS = 18
MODES = 3
# The eyes and the mouth as (x, y) in each clip's crop, model-labelled from its mean image.
FACES = {
    "bbaf2n": [(25, 54), (73, 54), (55, 113)],
    "id2_vcd_swwp2s": [(33, 55), (79, 55), (57, 112)],
    "lbax4n": [(33, 40), (89, 39), (68, 101)],
    "lbbc2a": [(27, 70), (87, 68), (61, 127)],
    "pwij3p": [(33, 51), (81, 53), (57, 110)],
    "sbia1a": [(32, 51), (80, 51), (55, 109)],
    "sbwe5n": [(29, 50), (77, 53), (53, 105)],
}
# A left arm and a right leg, then a right arm and a left leg.
LIMBS = {
    "16_15_straight.csv": ("l_elbow l_wrist r_knee r_ankle", "r_elbow r_wrist l_knee l_ankle"),
    "16_15_straight.bvh": ("lradius lwrist rtibia rfoot", "rradius rwrist ltibia lfoot"),
    "02_01.bvh": ("LeftForeArm LeftHand RightLeg RightFoot", "RightForeArm RightHand LeftLeg LeftFoot"),
}


def rand_index(first, second):
    from sklearn.metrics import adjusted_rand_score

    return adjusted_rand_score(first.ravel(), second.ravel())


def mask_of(bench, dataset, **spec):
    """(seconds, mask, summary)"""
    seconds, job = timed(lambda: bench.client.run(kind="parts", dataset=dataset, **spec))
    return seconds, bench.array(job["model"], "mask"), job["summary"]


def planted_sets(bench, count):
    """For each kind that is wanted, its name and its (parts, frames, truth): 3 to 8 parts, 48 to 96 pixels a side."""

    def sets(options, first):
        for number in range(count):
            parts, size = 3 + number % 6, (48, 64, 96, 56, 80)[(number + first) % 5]
            yield parts, *stack(parts, size, FRESH + 100 * first + number, **options)

    kinds = enumerate(KINDS.items())
    return ((name, sets(options, first)) for first, (name, options) in kinds if bench.wants(f"[{name}]"))


def largest_component(frames, parts):
    from sklearn.decomposition import NMF

    rows = frames.reshape(len(frames), -1).astype(np.float32) / 255
    return NMF(parts, random_state=0).fit(rows).components_.argmax(axis=0).reshape(frames.shape[1:])


@comparison("parts-planted")
def planted(bench):
    """Planted parts and Swimmer: the adjusted Rand index over the parts' own pixels with the count given, against the
    largest component of scikit-learn's NMF. The count is that of a second fit with nothing set."""
    for name, sets in planted_sets(bench, PLANTED_SETS):
        measures = []
        for parts, frames, truth in sets:
            dataset, inside = bench.dataset(npy(frames)), truth > 0
            ours, mask, _ = mask_of(bench, dataset, rank=parts)
            peer, theirs = timed(lambda frames=frames, parts=parts: largest_component(frames, parts))
            scores = [rand_index(truth[inside], each[inside]) for each in (mask, theirs)]
            counted = mask_of(bench, dataset)[2]["rank"] == parts
            measures.append([ours, peer, *scores, rand_index(truth, mask), np.mean(mask[~inside] == 0), counted])
        *means, whole, background, counted = np.mean(measures, axis=0)
        note = f"whole frame {whole:.3f}; background {background:.1%}; exact count {counted:.0%} of {PLANTED_SETS}"
        yield Row(f"[{name}]", *means, "Rand index", note)
    if bench.wants("swimmer"):
        swimmer = np.load(bench.data / "swimmer.npz")
        frames, truth = swimmer["images"], swimmer["limbs5"] % 5
        ours, mask, summary = mask_of(bench, bench.dataset(npy(frames)))
        peer, theirs = timed(lambda: largest_component(frames, 4))
        scores = [rand_index(truth[truth > 0], each[truth > 0]) for each in (mask, theirs)]
        note = f"whole frame {rand_index(truth, mask):.3f}; {summary['rank']} parts by {summary['rank_chosen_by']}"
        yield Row("swimmer", ours, peer, *scores, "Rand index", note)


@comparison("parts-paper")
def paper(bench):
    """`method: "paper"` on planted parts with the count given: the adjusted Rand index over the parts' own pixels."""
    for name, sets in planted_sets(bench, 6):
        measures = []
        for parts, frames, truth in sets:
            seconds, mask, _ = mask_of(bench, bench.dataset(npy(frames)), rank=parts, method="paper")
            measures.append([seconds, rand_index(truth[truth > 0], mask[truth > 0]), rand_index(truth, mask)])
        seconds, score, whole = np.mean(measures, axis=0)
        yield Row(f"[{name}]", seconds, None, score, None, "Rand index", f"whole frame {whole:.3f}")


def grid_residual(train, test, cells):
    """The least held-out squared error of PCA in each cell, over the regular grids of this many cells."""

    def in_cell(seen, unseen):
        mean = seen.mean(axis=0)
        seen, unseen = ((each - mean).reshape(len(each), -1) / 255 for each in (seen, unseen))
        modes = np.linalg.qr(seen.T @ np.linalg.eigh(seen @ seen.T).eigenvectors[:, -MODES:]).Q
        return np.sum(unseen**2) - np.sum((unseen @ modes) ** 2)

    def cut(frames, rows):
        return [cell for band in np.array_split(frames, rows, 1) for cell in np.array_split(band, cells // rows, 2)]

    grids = (rows for rows in range(1, cells + 1) if cells % rows == 0)
    return min(sum(map(in_cell, cut(train, rows), cut(test, rows))) for rows in grids)


def held_out(bench, train, test):
    """Our squared error as a share of the grid's. The mask, too, is learnt without the test frames."""
    job = bench.client.run(kind="parts", dataset=bench.dataset(npy(train)), modes=MODES)
    results = bench.client.query(job["model"], "encode", [npy(test)])["results"]
    return sum(result["residual"] ** 2 for result in results) / grid_residual(train, test, job["summary"]["rank"])


@comparison("parts-faces")
def faces(bench):
    """GRID clips cropped to the face, with nothing else set. The measure is the held-out squared error of three modes
    for each part, as a share of that of the best regular grid of as many cells; every other frame is held out."""
    for name, points in FACES.items():
        if not bench.wants(name):
            continue
        path, x = bench.data / "grid" / f"{name}.mpg", 102 if name == "bbaf2n" else 126
        dataset, features = bench.dataset((path.name, path.read_bytes())), {"crop": [x, 100, 112, 144]}
        runs = [mask_of(bench, dataset, features=features, seed=FRESH + seed) for seed in SEEDS]
        seconds, masks, summaries = zip(*runs, strict=True)
        agreement = min(rand_index(*pair) for pair in itertools.combinations(masks, 2))
        *eyes, mouth = (statistics.mode(masks[0][v - 3 : v + 4, u - 3 : u + 4].ravel().tolist()) for u, v in points)
        with av.open(path) as clip:
            frames = np.stack([each.to_ndarray(format="rgb24")[100:244, x : x + 112] for each in clip.decode(video=0)])
        note = (
            f"{summaries[0]['rank']} parts; eyes {eyes}, mouth {mouth}; seeds agree {agreement:.2f}; "
            f"last third held out {held_out(bench, frames[:50], frames[50:]):.2f}"
        )
        yield Row(name, max(seconds), None, held_out(bench, frames[::2], frames[1::2]), 1, "held-out error", note)


@comparison("parts-walks")
def walks(bench):
    """Straight walks: the share of ten seeds at which two parts are each arm with the opposite leg."""
    for (name, sides), method in itertools.product(LIMBS.items(), ("auto", "paper")):
        dataset = bench.dataset((name, (bench.data / "cmu-walk" / name).read_bytes()))
        seconds, jobs = bench.fit(range(FRESH, FRESH + 10), kind="parts", dataset=dataset, rank=2, method=method)
        found = [[{job["summary"]["joints"][joint] for joint in side.split()} for side in sides] for job in jobs]
        right = np.mean([each in ([{1}, {2}], [{2}, {1}]) for each in found])
        unaided = bench.client.run(kind="parts", dataset=dataset, method=method)["summary"]["rank"]
        yield Row(f"{name}, {method}", seconds, None, right, None, "share right", f"{unaided} parts unaided")


@comparison("parts-large")
def large(bench):
    """A long clip and a large stack of four independent quarters, with nothing set. scikit-learn's NMF is given the
    count."""
    rng = np.random.default_rng(FRESH)
    for count, side in ((100_000, 48), (600, 512)):
        if bench.wants(case := f"{count:,} frames of {side}×{side}"):
            truth = np.kron([[1, 2], [3, 4]], np.ones((side // 2, side // 2), int))
            frames = rng.integers(60, 180, (count, 4), np.uint8)[:, truth - 1]
            frames += rng.integers(0, 16, frames.shape, np.uint8)
            dataset = bench.dataset(npy(frames))
            seconds, mask, summary = mask_of(bench, dataset)
            peer, theirs = timed(lambda frames=frames: largest_component(frames, 4))
            scores = (rand_index(truth, each) for each in (mask, theirs))
            yield Row(case, seconds, peer, *scores, "Rand index", f"{summary['rank']} parts")
            seconds, job = timed(lambda dataset=dataset: bench.client.run(kind="dimension", dataset=dataset))
            yield Row(f"{case}, dimension", seconds, None, job["summary"]["dimension"], None, "dimension", "truly 4")


def smooth_manifolds(rng, count):
    for m in range(2, 6):
        cube, normal = rng.random((count, m)), rng.normal(size=(count, m + 1))
        yield f"cube {m}", m, cube
        yield f"sphere {m}", m, normal / np.linalg.norm(normal, axis=1, keepdims=True)
        yield f"Gaussian {m}", m, normal[:, :m] @ np.linalg.qr(rng.normal(size=(30, m))).Q.T
        yield f"torus {m}", m, np.hstack([np.cos(2 * np.pi * cube), np.sin(2 * np.pi * cube)])
        bent = np.sin(cube @ rng.normal(size=(m, 100)) + rng.uniform(0, 6, 100))
        yield f"bent and noisy {m}", m, bent + 0.02 * rng.normal(size=bent.shape)


@comparison("dimension")
def dimension(bench):
    """Intrinsic dimension against scikit-dimension's MLE, on 2,500 points of smooth manifolds of 2 to 5 dimensions and
    of that package's table of benchmark manifolds, and on rows of many columns."""
    from skdim.datasets import BenchmarkManifolds
    from skdim.id import MLE

    def estimate(points):
        dataset = bench.dataset(npy(points))
        ours, job = timed(lambda: bench.client.run(kind="dimension", dataset=dataset))
        peer, theirs = timed(lambda: MLE().fit(points).dimension_)
        return ours, peer, job["summary"]["dimension"], theirs

    rng, table = np.random.default_rng(FRESH), BenchmarkManifolds(random_state=FRESH)
    known = [(name, table.truth["Intrinsic Dimension"][name], rows) for name, rows in table.generate(n=2500).items()]
    for case, manifolds in (("smooth", list(smooth_manifolds(rng, 2500))), ("table", known)):
        if bench.wants(case):
            names, truths, sets = zip(*manifolds, strict=True)
            ours, peer, *found = np.array([estimate(points) for points in sets]).T
            errors = np.abs(np.array(found) - truths)
            right = (errors < 0.5).sum(axis=1)
            missed = ", ".join(f"{names[each]} {found[0][each]:.1f}" for each in np.flatnonzero(errors[0] >= 0.5))
            note = f"of {len(sets)}, {right[0]} round to the truth against {right[1]}; not: {missed or 'none'}"
            yield Row(case, ours.mean(), peer.mean(), *(errors / truths).mean(axis=1), "mean relative error", note)
    for count, width in ((2000, 4096), (20_000, 100)):
        if bench.wants(case := f"{count:,}×{width:,}"):
            points = np.sin(rng.random((count, 3)) @ rng.normal(size=(3, width))).astype(np.float32)
            ours, jobs = bench.fit(kind="dimension", dataset=bench.dataset(npy(points)))
            peer, theirs = median_of(lambda _, points=points: MLE().fit(points).dimension_, SEEDS[:1])
            yield Row(case, ours, peer, jobs[0]["summary"]["dimension"], theirs[0], "dimension", "truly 3")
