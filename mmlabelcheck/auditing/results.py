"""What a model shows: its scores, the labels that it doubts, and what spoils its scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, Mapping, NamedTuple, Sequence

import numpy as np

from mmlabelcheck.core.review import ReviewRow, SuspectKind, round_corners
from mmlabelcheck.core.sources import Split
from mmlabelcheck.core.words import printable


@dataclass(frozen=True)
class Suspect:
    """A label that may be wrong."""

    image: str
    split: Split
    position: int  # This is the image's place in its split.
    kind: SuspectKind
    score: float  # It lies between 0 and 1, and only orders the suspects. It is no probability.
    box: Sequence[float]  # It has x1, y1, x2 and y2, in the pixels of the image.
    given: str | None
    suggested: str | None
    reason: str
    suggested_box: Sequence[float] | None = None
    likely: bool = False  # Most suspects as strong as this one are real errors.
    fingerprint: str = ''  # Only a region of a mask has one.

    def to_row(self) -> ReviewRow:
        return ReviewRow(
            printable(self.image),
            self.split,
            self.kind,
            str(self.score),
            printable(self.given or ''),
            printable(self.suggested or ''),
            round_corners(self.box),
            printable(self.reason),
            new_box=round_corners(self.suggested_box or ()),
            fingerprint=self.fingerprint,
        )

    def to_dict(self) -> dict[str, Any]:
        names = ('image', 'split', 'kind', 'score', 'likely', 'given', 'suggested', 'reason')
        return {
            **{name: getattr(self, name) for name in names},
            'box': list(self.box),
            'suggested_box': list(self.suggested_box) if self.suggested_box else None,
        }


class SizeScore(NamedTuple):
    """How many of the labelled objects of one range of sizes the model finds."""

    least: int  # This is the root of the area, in the pixels of the network's input.
    below: int | None
    objects: int
    found: int


@dataclass(frozen=True, eq=False)
class SplitScores:
    """How well a model predicts one split. The arrays have an entry for each class."""

    split: Split
    unit: Literal['pixels', 'boxes']
    names: Sequence[str]
    samples: int
    # The rows are the labels, and the columns the predictions. The last of each means "nothing".
    confusion: np.ndarray
    scores: np.ndarray  # Each is an IoU or an AP50 from 0 to 1, or NaN for a class without labels.
    images: np.ndarray  # So many images have a label of the class.
    widths: np.ndarray  # This is the usual width of its objects at the network's input, or NaN.
    by_size: Sequence[SizeScore] = ()
    of_masks: bool = False  # The objects were compared by their masks.
    threshold: float | None = None  # The matrix and the sizes count the detections from this score.

    @property
    def metric(self) -> str:
        return 'mIoU' if self.unit == 'pixels' else self.class_metric

    @property
    def class_metric(self) -> str:
        return 'IoU' if self.unit == 'pixels' else 'mask AP50' if self.of_masks else 'AP50'

    @property
    def labelled(self) -> np.ndarray:
        return self.confusion[:-1].sum(1)

    @property
    def predicted(self) -> np.ndarray:
        return self.confusion[:, :-1].sum(0)

    @property
    def mean(self) -> float:
        """Over the classes that have labels."""
        present = self.labelled > 0
        return float(self.scores[present].mean()) if present.any() else 0.0

    @property
    def background(self) -> int | None:
        """The class that covers most of all pixels, if there is one."""
        largest = int(self.labelled.argmax())
        covers_most = 2 * self.labelled[largest] > self.labelled.sum()
        return largest if self.unit == 'pixels' and covers_most and len(self.names) > 1 else None

    def summarise(self) -> dict[str, Any]:
        return {'metric': self.metric, 'samples': self.samples, 'mean': round(100 * self.mean, 2)}

    def to_dict(self) -> dict[str, Any]:
        return {
            'unit': self.unit,
            **self.summarise(),
            'classes': list(self.names),
            'by_class': [None if np.isnan(s) else round(100 * s, 2) for s in self.scores.tolist()],
            'by_size': [row._asdict() for row in self.by_size],
            'confusion': self.confusion.tolist(),
            'threshold': self.threshold,
        }


class FolderScores(NamedTuple):
    """The scores of each folder of one split."""

    split: Split
    folders: Mapping[str, SplitScores]
    peers: SplitScores | None  # These images were predicted only to show what is usual.


class ClassMeans(NamedTuple):
    """How each class looks to a frozen backbone, in each image of one split."""

    split: Split
    names: Sequence[str]
    images: Mapping[str, Mapping[int, np.ndarray]]  # Each path has a vector for each label.


class Gain(NamedTuple):
    """The score of some images before and after a change, from 0 to 1."""

    split: Split
    metric: str
    samples: int
    before: float
    after: float


class PipelineChange(NamedTuple):
    """One way in which the val pipeline was made more like the training pipeline."""

    action: Literal['remove', 'replace', 'add', 'resize', 'restore']
    val_key: str  # This names a step, or the whole pipeline where a step is added.
    train_key: str = ''
    saved: object = None  # The checkpoint was trained with this value of the key.
    factor: float = 1  # Training shows the images so many times as large as val does.


class OtherPreparation(NamedTuple):
    """The model scores far better once the val pipeline is changed."""

    changes: Sequence[PipelineChange]
    gains: Sequence[Gain]


class StaleStatistics(NamedTuple):
    """The model scores far better with other statistics in its BatchNorm layers."""

    per_image: bool  # Each image's own were used. Otherwise they were estimated again.
    gains: Sequence[Gain]
