"""Labels and splits from folder names, and the look-up of items by path."""

import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from os.path import commonprefix

from facetry.inputs.content import Marks, Split

SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "val", "validation", "dev"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Folders that tell the type of their files, and nothing about what the files show.
NEUTRAL_FOLDERS = frozenset(
    {"images", "image", "imgs", "img", "jpegimages", "pngimages", "videos", "labels", "annotations", "obj_train_data"}
    | {"unlabelled", "unlabeled"}
)
PICTURE_EXTENSION = re.compile(
    r"\.(jpe?g|png|tiff?|webp|avif|gif|bmp|p[bgpn]m|hei[cf]|mp4|avi|mov|mpe?g|webm|mkv)$", re.I
)
# Where MVTec AD and Pascal VOC keep their masks.
MASK_FOLDER = re.compile(r"(?:^|/)(?:ground[ _-]?truth|segmentation(?:class|object)\w*)/", re.IGNORECASE)
CACHED_FOLDERS = 1024  # An annotation file goes through its folders one after another.
DEEPEST = 16  # Only this many trailing parts of a path count, which keeps time and memory linear in its length.

_EXTENSION = re.compile(r"\.(?=[0-9]?[a-z])[a-z0-9]{2,5}$", re.IGNORECASE)
_SUFFIXES = re.compile(r"(?:\.(?=[0-9]?[a-z])[a-z0-9]{2,5}|#[0-9]{1,9}){1,8}$")
_NUMBERED = re.compile(r"(?P<stem>.*)#(?P<number>[1-9][0-9]{0,8})(?P<extension>(?:\.\w+)?)")
_ROBOFLOW_COPY = re.compile(r"([^/]+)\.rf\.[0-9A-Za-z]{16,}\.\w+$")


def clean_path(name: str) -> str:
    """A relative POSIX path, with accents composed as every system but macOS writes them."""
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return "/".join([part for part in parts if part not in ("", ".", "..")])


def folder_of(name: str) -> str:
    """With its trailing slash."""
    return name[: name.rfind("/") + 1]


def without_extension(name: str) -> str:
    return _EXTENSION.sub("", name)


def common_folder(names: Sequence[str]) -> str:
    """The folder that wraps all `names`, with its trailing slash, or an empty string."""
    shared = commonprefix(list(names))  # noqa: RUF071 (`commonpath` would split every name)
    return folder_of(shared)


Folder = tuple[str, ...]


def _children(folders: Sequence[Folder]) -> dict[Folder, set[str]]:
    children: dict[Folder, set[str]] = defaultdict(set)
    for folder in folders:
        for depth, name in enumerate(folder):
            children[folder[:depth]].add(name)
    return children


def _split_folders(parent: Folder, children: dict[Folder, set[str]]) -> dict[str, Split]:
    """Which of the folders in `parent` are splits. `train` may be a vehicle, and `test_tube` a class."""
    siblings = children[parent]
    hinted = {name: SPLITS[word] for name in siblings for word in re.findall("[a-z]+", name.lower()) if word in SPLITS}
    is_doubled = siblings == set(parent[-1:])  # Zipping a folder with its name leaves seg_train/seg_train.
    if is_doubled or (len(hinted) == len(siblings) and len(set(hinted.values())) > 1):
        return hinted
    plain = {name: split for name, split in hinted.items() if name.lower().rstrip("0123456789_- ") in SPLITS}
    if len(plain) == 1 < len(siblings):
        (name,) = plain
        if name.lower() == "train" and (*parent, name) not in children:
            return {}
    return plain


def folder_marks(names: Sequence[str]) -> list[Marks]:
    """The label, split and group that the paths of one upload's pictures give them."""
    homes = [name.rpartition("/")[0] for name in names]
    folders = {
        home: tuple(part for part in home.split("/")[-DEEPEST:] if part and part.lower() not in NEUTRAL_FOLDERS)
        for home in set(homes)
    }
    children = _children(list(folders.values()))
    split_folders = {parent: _split_folders(parent, children) for parent in children}

    splits: dict[str, Split] = {}
    classes: dict[str, Folder] = {}
    for home, folder in folders.items():
        found = [split_folders[folder[:depth]].get(name) for depth, name in enumerate(folder)]
        splits.update((home, split) for split in found if split)
        classes[home] = tuple(name for name, split in zip(folder, found, strict=True) if not split)

    siblings = _children(list(classes.values()))
    labels = {
        home: name
        for home, folder in classes.items()
        for depth, name in enumerate(folder)
        if len(siblings[folder[:depth]]) > 1
    }
    by_home = {home: Marks(labels.get(home), splits.get(home)) for home in folders}
    copies = (_ROBOFLOW_COPY.match(name.rpartition("/")[2]) if ".rf." in name else None for name in names)
    return [
        replace(by_home[home], group=copy[1]) if copy else by_home[home]
        for home, copy in zip(homes, copies, strict=True)
    ]


def path_tails(path: str) -> list[str]:
    """a/b/1.jpg, b/1.jpg and 1.jpg."""
    parts = path.split("/")[-DEEPEST:]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _normalized_parts(name: str) -> list[str]:
    """A path as names are compared: in one case and Unicode form, and without neutral folders."""
    *folders, base = unicodedata.normalize("NFKC", clean_path(name)).casefold().split("/")
    return [*(folder for folder in folders if folder not in NEUTRAL_FOLDERS), base][-DEEPEST:]


def parent_folder(name: str) -> str:
    """The nearest folder that is not neutral, normalized; or an empty string."""
    return _nearest_folder(folder_of(name.replace("\\", "/")))


@lru_cache(CACHED_FOLDERS)
def _nearest_folder(folder: str) -> str:
    return "".join(_normalized_parts(f"{folder}_")[-2:-1])


def lookup_key(name: str) -> str:
    """The same for any two names that `NameIndex` could match."""
    return "/" + _SUFFIXES.sub("", _normalized_parts(name)[-1])


def with_number(name: str, number: int) -> str:
    """a#2.jpg, for the second item that is called a.jpg."""
    extension = _EXTENSION.search(name)
    return f"{name[: extension.start()]}#{number}{extension[0]}" if extension else f"{name}#{number}"


class _Paths:
    """Items by path, with or without its extension."""

    def __init__(self) -> None:
        self._full: dict[str, list[int]] = defaultdict(list)
        self._stems: dict[str, list[int]] = defaultdict(list)

    def add(self, path: str, index: int) -> None:
        self._full[path].append(index)
        self._stems[without_extension(path)].append(index)

    def remove(self, path: str, index: int) -> None:
        self._full[path].remove(index)
        self._stems[without_extension(path)].remove(index)

    def get(self, path: str) -> list[int]:
        return self._full.get(path) or self._stems.get(path) or self._stems.get(PICTURE_EXTENSION.sub("", path), [])


class NameIndex:
    """Finds items by the names that other files give them: with more or fewer folders, in any case or extension."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self._names: list[str] = []
        self._exact: dict[str, list[int]] = defaultdict(list)
        # The rest is filled only once a name has no exact match.
        self._normalized = 0
        self._wholes, self._tails = _Paths(), _Paths()
        self._folders: set[str] = set()
        self._removed: set[int] = set()
        self.extend(names)

    def extend(self, names: Sequence[str]) -> None:
        for index, name in enumerate(names, len(self._names)):
            self._exact[name].append(index)
        self._names += names

    def remove(self, indices: Iterable[int]) -> None:
        """They keep their numbers, and are no longer found."""
        for index in set(indices) - self._removed:
            self._removed.add(index)
            self._exact[self._names[index]].remove(index)
            for paths, path in self._normalized_paths(index) if index < self._normalized else ():
                paths.remove(path, index)

    def name(self, index: int) -> str:
        """With its number, if it has namesakes."""
        name = self._names[index]
        namesakes = self._exact[name]
        return with_number(name, bisect_right(namesakes, index)) if len(namesakes) > 1 else name

    def find(self, name: str) -> list[int]:
        """The items that share the longest end of the path `name`, in order. More than one means it is ambiguous."""
        found = self._find(name)
        if not found and (numbered := _NUMBERED.fullmatch(name)):
            found = self._find(numbered["stem"] + numbered["extension"])
            if found and len(found) == len(self._exact[self._names[found[0]]]) > 1:
                number = int(numbered["number"])
                return found[number - 1 : number]
            return []
        return found

    def _find(self, name: str) -> list[int]:
        if found := self._exact.get(name):
            return found
        self._normalize_new()
        parts = _normalized_parts(name)
        for start in range(len(parts)):
            path = "/".join(parts[start:])
            # Where a folder `cats` exists, cats/1.jpg does not mean dogs/1.jpg.
            elsewhere = start > 0 and parts[start - 1] in self._folders
            if found := self._wholes.get(path) or ([] if elsewhere else self._tails.get(path)):
                return found
        return []

    def _normalize_new(self) -> None:
        for index in range(self._normalized, len(self._names)):
            for paths, path in self._normalized_paths(index):
                if index not in self._removed:
                    paths.add(path, index)
        self._normalized = len(self._names)

    def _normalized_paths(self, index: int) -> list[tuple[_Paths, str]]:
        """Where a name is kept, and as what. Its folders are noted."""
        parts = _normalized_parts(self._names[index])
        self._folders.update(parts[:-1])
        return [(self._tails if start else self._wholes, "/".join(parts[start:])) for start in range(len(parts))]
