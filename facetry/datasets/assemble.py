"""The catalogue of an upload, from the entries of its files."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from facetry.core.types import Array
from facetry.datasets.catalog import ITEM, MARKS, Catalog, Facts, FilesRead, VectorFile, count_readings
from facetry.datasets.describe import SourceEntry
from facetry.datasets.sources import Source
from facetry.datasets.texts import Texts
from facetry.errors import InputError
from facetry.features import Form, Layout, column_order
from facetry.inputs import (
    Annotations,
    Reading,
    ReadOptions,
    Skipped,
    folder_marks,
)
from facetry.names import envi_pairs

FORM_NOUNS = {"images": "images", "matrix": "a matrix", "motion": "motion data"}


def misfit(name: str, form: Form | None, table: Layout | None, first: SourceEntry | Facts) -> str | None:
    """Why a file or an upload cannot join the items that `first` began, if it cannot."""
    if form != first.form:
        held, wanted = FORM_NOUNS[str(form)], FORM_NOUNS[str(first.form)]
        return f"{name}: holds {held}, and the other files hold {wanted}. Send it separately."
    if table and first.table:
        try:
            column_order(name, table.width, table.columns, first.table, table.bands)
        except InputError as error:
            other_skeleton = f"{name}: has another skeleton than the other takes. Send it as a dataset of its own."
            return other_skeleton if form == "motion" else str(error)
    return None


@dataclass
class _Vocabulary:
    """Numbers each label, split and group in the order of its first use."""

    numbers: dict[str | None, int] = field(default_factory=lambda: {None: 0})

    def encode(self, words: Iterable[str | None]) -> list[int]:
        return [self.numbers.setdefault(word, len(self.numbers)) for word in words]


def assemble(
    sources: Sequence[Source], entries: Sequence[SourceEntry], skipped: list[Skipped], options: ReadOptions
) -> Catalog:
    """One upload holds one form: images if it has any, else the commonest set of columns."""
    headers = envi_pairs([source.name for source in sources])
    paired = set(headers.values())
    entries = [entry for entry in entries if entry.source not in paired]
    extras = [entry.extra for entry in entries if entry.extra]
    holding = [entry for entry in entries if entry.form and not entry.extra]
    only_vectors = not holding
    holding = holding or [entry for entry in entries if entry.form]
    first = next((entry for entry in holding if entry.form == "images"), None) or _commonest(holding)
    skipped = skipped + [extra for extra in extras if isinstance(extra, Skipped)]
    kept = []
    for entry in holding:
        name = sources[entry.source].name
        if reason := misfit(name, entry.form, entry.table, first):
            skipped.append(Skipped(name, reason))
        else:
            kept.append(entry)
    items = np.frombuffer(bytearray().join(entry.records for entry in kept), ITEM)
    words = _mark(items, kept, sources)
    reading = count_readings(
        FilesRead(**dict(entry.reading), example=sources[entry.source].name) for entry in entries if entry.reading
    )
    facts = Facts(
        form=first.form,
        table=first.table,
        whole_width=first.whole_width,
        bands=next((entry.bands for entry in kept if entry.bands), None),
        envi_headers=headers,
        parents=first.parents,
        options=options,
        reading=reading,
        archives=len({source.archive for source in sources} - {None}),
        wrapper=next((source.path.removesuffix(source.name) for source in sources if source.path), ""),
        words=words,
        annotations=[extra for extra in extras if isinstance(extra, Annotations)],
        vectors=[extra for extra in extras if isinstance(extra, VectorFile)],
        only_vectors=only_vectors,
        skipped=skipped,
        warnings=[warning for entry in kept for warning in entry.warnings]
        + _unused(options, reading)
        + _other_bands(kept, sources),
    )
    names = _names(kept, sources)
    places = np.array([(source.archive is not None, source.place) for source in sources], np.int32)
    digests = np.array([source.digest for source in sources], np.uint64)
    return Catalog(items, names, Texts.of(source.name for source in sources), places, facts, digests)


def _names(entries: Sequence[SourceEntry], sources: Sequence[Source]) -> Texts:
    runs = groupby(entries, lambda entry: entry.names)
    return Texts.join(Texts.of(sources[each.source].name for each in run) if own is None else own for own, run in runs)


def _unused(options: ReadOptions, reading: Sequence[Reading]) -> list[str]:
    """A warning for each field that was sent, and that no file could take."""
    warnings = []
    if options.axes and all(each.axes != options.axes for each in reading):
        warnings.append("axes: was not used, as no array, table or TIFF was read.")
    if options.header is not None and all(each.header is None for each in reading):
        warnings.append("header: was not used, as no table was read.")
    if options.variable and all(each.variable is None for each in reading):
        warnings.append("variable: was not used, as no file of named arrays or sheets was read.")
    if options.shape and all(each.shape is None for each in reading):
        warnings.append("shape: was not used, as no matrix was read.")
    return warnings


def _other_bands(entries: Sequence[SourceEntry], sources: Sequence[Source]) -> list[str]:
    names = {entry.bands.values: sources[entry.source].name for entry in entries if entry.bands}
    if len(names) < 2:
        return []
    first, second, *_ = names.values()
    return [f"{first} and {second} were measured at different bands, which are compared by position. Resample them."]


def _commonest(tables: Sequence[SourceEntry]) -> SourceEntry:
    def columns(entry: SourceEntry) -> tuple[object, ...]:
        assert entry.table is not None
        return entry.table.shape, frozenset(entry.table.columns or ())

    counts = Counter(map(columns, tables))
    return max(tables, key=lambda entry: counts[columns(entry)], default=SourceEntry(0))


def _mark(items: Array, entries: Sequence[SourceEntry], sources: Sequence[Source]) -> list[str | None]:
    """Give the items the labels of their own file, or of their folder in an archive."""
    words = _Vocabulary()
    archives: dict[int | None, list[int]] = {}
    start = 0
    for entry in entries:
        count = len(entry.records) // ITEM.itemsize
        for mark, values in entry.marks.items():
            if values is not None:
                items[mark][start : start + count] = words.encode(values)
        if entry.names is None and not any(entry.marks.values()):
            archives.setdefault(sources[entry.source].archive, []).append(start)
        start += count
    items["loose"][archives.pop(None, [])] = True
    for members in archives.values():
        items["member"][members] = True
        marks = folder_marks([sources[source].path for source in items["source"][members].tolist()])
        for mark in MARKS:
            items[mark][members] = words.encode(getattr(each, mark) for each in marks)
    return list(words.numbers)
