"""The pose kind without boxes, on people in rooms and in any posture. Each folder of `actions/` has a labels.csv."""

from collections.abc import Iterator

from benchmarks.harness import Bench, Row, comparison, timed
from benchmarks.pose import clips, labels_of, table


@comparison("postures")
def postures(bench: Bench) -> Iterator[Row]:
    """Two folds: the first half of the groups by name, and the rest. The time is that of training one."""
    for folder in sorted(each.parent for each in bench.data.glob("actions/*/labels.csv")):
        if not bench.wants(folder.name):
            continue
        rows = labels_of(folder, boxes=False)
        groups = sorted({row["group"] for row in rows})
        seconds, right, unfamiliar, kinds = 0, 0, 0, []
        for held_out in (groups[: len(groups) // 2], groups[len(groups) // 2 :]):
            training = [row for row in rows if row["group"] not in held_out]
            dataset = bench.dataset(*clips(folder, training), table(training))
            elapsed, job = timed(lambda dataset=dataset: bench.client.run(kind="pose", dataset=dataset))
            seconds += elapsed / 2
            kinds.append(job["summary"]["features"]["kind"])
            for row in (row for row in rows if row["group"] in held_out):
                (answer,) = bench.client.query(job["model"], "action", clips(folder, [row]))["results"]
                right += answer["label"] == row["label"]
                unfamiliar += answer["unfamiliar"]
        note = f"{right} of {len(rows)}, by {' and '.join(kinds)}; {unfamiliar} unfamiliar"
        yield Row(folder.name, seconds, our_loss=round(100 * right / len(rows), 1), measure="% right", note=note)


@comparison("untaught-actions")
def untaught_actions(bench: Bench) -> Iterator[Row]:
    """Each third of the actions is left out in turn, and every third person is asked about all actions."""
    for folder in (bench.data / "weizmann" / "composite-wall", bench.data / "actions" / "kth"):
        if not bench.wants(folder.name):
            continue
        rows = labels_of(folder, boxes=False)
        labels, groups = (sorted({row[key] for row in rows}) for key in ("label", "group"))
        flags = {"taught": [], "untaught": []}
        for left_out in (labels[first::3] for first in range(3)):
            training = [row for row in labels_of(folder) if row["label"] not in left_out]
            training = [row for row in training if row["group"] not in groups[::3]]
            job = bench.client.run(kind="pose", dataset=bench.dataset(*clips(folder, training), table(training)))
            for row in (row for row in rows if row["group"] in groups[::3]):
                (answer,) = bench.client.query(job["model"], "action", clips(folder, [row]))["results"]
                flags["untaught" if row["label"] in left_out else "taught"].append(answer["unfamiliar"])
        for kind, each in flags.items():
            yield Row(f"{folder.name}, {kind}", our_loss=sum(each), measure="unfamiliar", note=f"of {len(each)}")
