"""The files of an export, and what their paths say."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from functools import cached_property
from typing import Iterable, Mapping, Sequence
from urllib.parse import unquote

from mmlabelcheck.core.errors import CannotRun
from mmlabelcheck.core.exports import Answers, Omission
from mmlabelcheck.core.reading import AS_IMAGE
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import listed, plural
from mmlabelcheck.formats.common.base import Job
from mmlabelcheck.formats.common.folders import IMAGE_SUFFIXES, files_under
from mmlabelcheck.formats.images.header import read_image

SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(('train', 'training'), 'train'),
    **dict.fromkeys(('val', 'valid', 'validation'), 'val'),
    **dict.fromkeys(('test', 'testing'), 'test'),
}
# Tools write such pictures beside the images and the masks.
PREVIEW = re.compile(r'(?i)visuali[sz]|_viz|overlay|preview')
_FEW = 8
MASK_WORDS = re.compile(r'mask|label|annot|^anns?$|^gt|truth|^seg|^targets?$')
PHOTO_WORDS = re.compile(r'^(jpeg)?images?$|^imgs?$|^photos?$|^frames?$')


def words_in(text: str) -> list[str]:
    return [word.lower() for word in re.findall(r'[A-Z]+(?![a-z])|[A-Z]?[a-z]+', text)]


def stem_of(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def name_own_image(label_file: str) -> list[str]:
    """Return the names that its image may have. Both a.txt and a.jpg.txt belong to a.jpg."""
    stem = stem_of(label_file)
    return [f'{stem}.jpg', stem] if stem.lower().endswith(IMAGE_SUFFIXES) else [f'{stem}.jpg']


def _says_a_role(folder_name: str) -> bool:
    words = words_in(folder_name)
    return any(w in SPLIT_WORDS or MASK_WORDS.search(w) or PHOTO_WORDS.search(w) for w in words)


class Namesakes:
    """Images of one name. There can be thousands, if the frames of each video count from 0."""

    def __init__(self) -> None:
        self.paths: list[str] = []

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        holders = defaultdict(list)
        for path in self.paths:
            for name in set(path.split(os.sep)[:-1]):
                holders[name].append(path)
        return holders

    def narrow(self, folders: Iterable[str]) -> list[str]:
        """Of many, only those under the most telling of these folders are worth comparing."""
        if len(self.paths) <= _FEW:
            return self.paths
        under = (self._by_folder[name] for name in folders if name in self._by_folder)
        return min(under, key=len, default=self.paths)


class ExportFolder:
    """The images and the label files under one folder."""

    def __init__(
        self, root: str, answers: Answers | None = None, files: Mapping[str, str] | None = None
    ) -> None:
        """``files`` take the place of the folder's own. Each has the path that it stands for."""
        if not os.path.isdir(root):
            raise CannotRun(f'{root} is not a folder')
        self.root, self.answers, self._places = root, answers or Answers(), files or {}
        self.files = [path for path in files or files_under(root) if '__MACOSX' not in path]
        self.images = [path for path in self.files if path.lower().endswith(IMAGE_SUFFIXES)]
        self._by_stem: dict[str, Namesakes] = defaultdict(Namesakes)
        for path in self.images:
            self._by_stem[stem_of(path)].paths.append(path)
        # These are the names of the folders that set some photos apart, such as one for each video.
        self._groups = {
            name
            for parent in {os.path.dirname(self._places.get(path, path)) for path in self.images}
            if not self.is_in_a_mask_folder(path := os.path.join(parent, 'image'))
            for name in self.folders_of(path)
            if not _says_a_role(name)
        }

    def relative(self, path: str) -> str:
        return self._places.get(path, path)[len(self.root) :].lstrip(os.sep)

    def folders_of(self, path: str) -> list[str]:
        return self.relative(path).split(os.sep)[:-1]

    def labels(self, *suffixes: str) -> list[str]:
        chosen = (path for path in self.files if self.answers.labels in self.relative(path))
        return [path for path in chosen if path.lower().endswith(suffixes)]

    def named(self, *names: str) -> list[str]:
        """Those nearest to the root come first."""
        found = [path for path in self.files if os.path.basename(path).lower() in names]
        return sorted(found, key=lambda path: path.count(os.sep))

    def split_of(self, path: str, with_name: bool = False) -> Split | None:
        parts = [*self.folders_of(path), stem_of(path) if with_name else '']
        words = (word for part in parts for word in words_in(part))
        return next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), None)

    def is_in_a_mask_folder(self, path: str) -> bool | None:
        """By the innermost folder whose name says so, or says the opposite."""
        for words in map(words_in, reversed(self.folders_of(path))):
            if any(map(MASK_WORDS.search, words)):
                return True
            if any(map(PHOTO_WORDS.search, words)):
                return False
        return None

    def has_image(self, stem: str) -> bool:
        return stem in self._by_stem

    def image_for(self, name: str, label_file: str) -> str | None:
        """Tools record paths of other machines, URLs, and endings that were changed since."""
        for text in (name, unquote(name)):
            parts = re.split(r'[/\\]', text)
            if found := self._by_stem.get(stem_of(parts[-1])):
                return self.nearest(found, label_file, parts)
        return None

    def find_image(self, names: Iterable[str], label_file: str) -> str | None:
        """Return the image that has the first of these names which the folder holds."""
        return next(filter(None, (self.image_for(name, label_file) for name in names)), None)

    def image_of(self, label_file: str) -> str | None:
        return self.find_image(name_own_image(label_file), label_file)

    def nearest(
        self, namesakes: Namesakes, label_file: str, recorded: Sequence[str] = ()
    ) -> str | None:
        """None if the label file lies in the folder of one video, and the images in others."""
        images = namesakes.narrow([*self.folders_of(label_file), *recorded[:-1]])
        if len(recorded) < 2 and (groups := self._groups.intersection(self.folders_of(label_file))):
            images = [path for path in images if groups.issubset(self.folders_of(path))]
        if len(images) < 2:
            return next(iter(images), None)
        split, folders = self.split_of(label_file, with_name=True), self.folders_of(label_file)

        def closeness(path: str) -> tuple[int, ...]:
            parts = path.split(os.sep)
            return (
                not self.is_in_a_mask_folder(path)
                or os.path.dirname(path) == os.path.dirname(label_file),
                len(os.path.commonprefix([parts[::-1], [*reversed(recorded)]])),
                len(os.path.commonprefix([parts[-2::-1], [*reversed(recorded[:-1])]])),
                self.split_of(path) == split,
                len(set(self.folders_of(path)) & set(folders)),
            )

        best, second = sorted(images, key=closeness, reverse=True)[:2]
        if closeness(best) == closeness(second):
            raise CannotRun(f'{label_file} may belong to {best} or to {second}')
        return best


def size_of(image: str) -> tuple[int, int]:
    """As the trainer loads it, which is after its EXIF rotation."""
    header = read_image(Job(AS_IMAGE, image))
    if header.error:
        raise CannotRun(f'cannot read {image}: {header.error}')
    return header.size('exif')


def left_out(what: str, why: str, examples: Sequence[str], asks: bool = False) -> list[str]:
    """Return a note, if there is anything to say. With ``asks``, the user has to agree to it."""
    if not examples:
        return []
    note = Omission(
        f'left out {plural(len(examples), what)} {why}: {listed(dict.fromkeys(examples), 3)}'
    )
    note.files = len(examples) if what in ('image', 'mask', 'label file') else 0
    note.needs_consent = asks
    return [note]
