"""What the real pipeline, model and evaluator were seen to do."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Iterable, Literal, Mapping, NamedTuple, Sequence, TypeVar, Union

from mmlabelcheck.core.contents import BoxMisfit, LeakSearch, MaskFits
from mmlabelcheck.core.debugging import bug_text
from mmlabelcheck.core.misfits import Cure
from mmlabelcheck.core.sources import Split


class EdgeCase(NamedTuple):
    """A sample that is worth trying, because it is unlike the others."""

    source_key: str
    position: int  # in its own dataset
    why: str  # as in "the largest image"


HIGHEST_LABEL = 'an image with the last class'  # One reason for an EdgeCase.


class SeenSample(NamedTuple):
    """A sample, as the pipeline gave it."""

    path: str
    mask_path: str = ''
    shape: tuple[int, ...] = ()  # channels, height and width
    why: str = ''


class Stage(Enum):
    """The parts of a run, by their names in a message."""

    IMPORT = 'loading the config and its modules'
    LABELS = 'reading the files'
    IMAGES = 'decoding the images'
    USER_RULES = 'your own rules'
    DATASET = 'building the dataset'
    SAMPLER = 'the data loader'
    PIPELINE = 'the pipeline'
    BATCH = 'forming a batch'
    MODEL = 'building the model'
    SETUP = 'setting up the job'
    HOOK = 'a hook'
    TRAINING = 'a training step'
    UPDATE = 'the update of the weights'
    PREDICTION = 'a validation step'
    METRIC = 'the metric'


@dataclass(frozen=True)
class Crash:
    """An error that the real code raised, and that is not this machine's."""

    stage: Stage
    split: Split
    error: str
    samples: Sequence[SeenSample] = ()
    keys: Sequence[str] = ()  # of the config's parts that were running, the outermost first
    own_code: str = ''  # the user's class or function that was running, if any
    certain: bool = False  # own code cannot be excused: it took other samples, or ran in the job
    part_input: tuple[int, ...] = ()  # the shape of the tensor that the innermost part was given
    channels: tuple[int, int] | None = None  # those that a convolution takes, and those it got
    mixes_samples: bool = False  # the step that failed needs further samples
    in_a_job: bool = False  # the trial had the job's own number of ranks
    killed: bool = False  # it was a signal, and not an exception
    label: int | None = None  # it fails once this label of the dataset is put into a sound batch
    detail: str = ''  # It is a sentence about what the failing part was given.
    uneven: str = ''  # An earlier step, the one in `keys`, has left these unequal counts.
    code: str = ''  # These are the source lines that were running.
    suspects: Sequence[str] = ()  # These are the keys whose values the failing statements used.
    bad_result: bool = False  # Nothing has raised, but a loss or a prediction is of no use.
    after_hook: str = ''  # It fails only once the hook with this key has changed the job.
    without_model: bool = False  # A metric has failed on the perfect model's predictions.
    cure: Cure | None = None

    @property
    def is_of_an_unbuilt_step(self) -> bool:
        return self.stage is Stage.DATASET and any('.pipeline.' in key for key in self.keys)

    @property
    def needs_model(self) -> bool:
        is_of_the_data = self.stage in (Stage.DATASET, Stage.SAMPLER, Stage.PIPELINE, Stage.BATCH)
        return bool(self.after_hook) or not (is_of_the_data or self.without_model)


class Harm(Enum):
    """What a step can do to labels without an error."""

    MOVES_APART = auto()
    BLENDS = auto()
    PADS = auto()


LabelKind = Literal['mask', 'boxes', 'instance masks']


@dataclass(frozen=True)
class StepHarm:
    """What the tracer sample showed about one step."""

    harm: Harm
    source_key: str
    step: str  # its key
    labels: LabelKind = 'mask'
    own_code: bool = False
    loader: str = ''  # the key of LoadAnnotations, if the step runs before it
    shows_at: str = ''  # the later step that cuts the two apart, if this one only changes a size
    fill: int = 0


@dataclass(frozen=True)
class BestScore:
    """What the true labels score, once they have gone through the post-processing."""

    split: Split
    metric: str
    value: float  # from 0 to 100
    samples: int
    in_place: float = 100  # what they would score if nothing displaced them
    displacement: float = 0  # between prediction and truth, as a share of the image's side
    moves_image: Sequence[str] = ()  # the keys of steps that nothing undoes
    moves_truth: Sequence[str] = ()  # of those that also change the labels that are scored
    by_chance: bool = False  # one of these steps is random, and was forced to happen
    removed_by: Sequence[str] = ()  # the keys of test_cfg that remove true objects
    by_class: Sequence[tuple[str, float]] = ()  # the IoU of each class that the samples show
    own_code: str = ''  # the user's post-processing, which was not run

    def to_dict(self) -> dict[str, object]:
        return {
            'split': self.split,
            'metric': self.metric,
            'value': self.value,
            'samples': self.samples,
        }


class ResizedTruth(NamedTuple):
    """A mask that reaches the metric in another size than its prediction."""

    split: Split
    path: str
    size: tuple[int, int]
    steps: Sequence[str]
    own_code: str = ''


class LostLoss(NamedTuple):
    """The first step of a running job whose loss is not finite."""

    value: float
    step: int
    rate: float | None
    files: Mapping[str, str]  # These are those of the batch, each with the fault of its labels.
    has_judged_labels: bool
    base_rate: str  # This sentence compares the learning rate with that of the base config.


class ScoreNames(NamedTuple):
    """All the scores that a validation gives."""

    names: Sequence[str]


class AnchorMatches(NamedTuple):
    """What the real assigner made of the boxes of some training samples."""

    generator: str  # keys
    assigner: str
    boxes: int
    unmatched_sides: Sequence[float]  # in the network's pixels
    paths: Sequence[str]
    smallest_anchor: float


class LossCall(NamedTuple):
    """A call of cross_entropy or nll_loss whose target is the dataset's labels."""

    key: str  # of the head that made it, or else of the model
    classes: int
    ignore: int
    table: Mapping[int, int] | None = None  # from label to target; None if they arrive as they are


class ScoredLabels(NamedTuple):
    """What the user's model makes of the true labels on their way to the metric."""

    split: Split
    table: Mapping[int, int]


class Holders(NamedTuple):
    """The training samples that have one label."""

    amount: int
    paths: Sequence[str]  # the first few


class BadEpoch(NamedTuple):
    """What the real sampler does in place of one pass over its dataset."""

    split: Split
    fault: Literal['endless', 'hangs', 'empty']
    samples: int


class NetworkScale(NamedTuple):
    """By which factors a pipeline has enlarged some samples on their way to the network."""

    split: Split
    factors: Sequence[float]
    stored_side: float  # It is the median side of those images in their files.
    steps: Sequence[str]  # These are the keys of the steps that resize.
    after_hook: str = ''


class UnusedWeights(NamedTuple):
    """A checkpoint of which no tensor has arrived in the model."""

    key: str
    path: str
    names: Sequence[str]  # These are a few of the names in it.
    prefix: str = ''  # With this prefix, its names would be those of the part.


class LostPrompts(NamedTuple):
    """The classes of a text-prompted detector that get no token."""

    names: Sequence[str]
    tokens: int  # The prompt needs so many.
    limit: int


class Passed(NamedTuple):
    """A stage that has run on real samples, to its end. Only this ticks it off in the plan."""

    stage: Stage
    split: Split


class NotChecked(NamedTuple):
    """Something that was not examined, or could not be decided."""

    what: str  # It completes "not checked: ...".
    why: str = ''  # It completes "since ...".
    split: Split | None = None
    stage: Stage | None = None
    is_gap: bool = False  # It forbids "no problems found", even if the plan has all its ticks.

    @classmethod
    def of_stage(cls, stage: Stage, split: Split, why: str) -> NotChecked:
        return cls(f'{split}: {stage.value}', why, split, stage, is_gap=True)

    @classmethod
    def through_a_bug(cls, what: str, error: Exception) -> NotChecked:
        """Describe what an error in our own code has left out."""
        return cls(what, bug_text(error), is_gap=True)

    @property
    def text(self) -> str:
        return f'{self.what}, since {self.why}' if self.why else self.what


Observation = Union[
    Crash,
    StepHarm,
    BestScore,
    ResizedTruth,
    ScoreNames,
    AnchorMatches,
    LossCall,
    ScoredLabels,
    MaskFits,
    BoxMisfit,
    LeakSearch,
    BadEpoch,
    NetworkScale,
    UnusedWeights,
    LostPrompts,
    Passed,
    NotChecked,
]
TrainingLabels = Mapping[int, Holders]
EdgeCases = Mapping[Split, Sequence[EdgeCase]]
Kind = TypeVar('Kind')


def select_observations(observations: Iterable[object], kind: type[Kind]) -> list[Kind]:
    return [one for one in observations if isinstance(one, kind)]


def has_passed(observations: Sequence[Observation], *stages: Stage) -> bool:
    """Return True if one of these stages has run to its end, and nothing has crashed.

    A trial that could not run proves nothing.
    """
    passed = {one.stage for one in select_observations(observations, Passed)}
    return not select_observations(observations, Crash) and not passed.isdisjoint(stages)
