"""What a build's calls will cost: from a preview's measurements, from stored replies, or from guesses."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, NamedTuple, get_args

from ocsod.core.cache import DiskCache
from ocsod.core.workspace import Workspace
from ocsod.prompts import EXAMPLES, Prompts
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.models import ModelConfig
from ocsod.schemas.config.sources import MASK_FILE_KINDS
from ocsod.schemas.hashing import digest
from ocsod.schemas.records import Record, Scene
from ocsod.schemas.summary import TEXT_PLANTS, Usage
from ocsod.tasks.annotation.plants import plant_counts
from ocsod.tasks.annotation.targets import targets_to_write
from ocsod.vlm.context import likely_prompt_tokens

Step = Literal["list_objects", "categorize", "generate", "read", "search", "verify"]
"""The kinds of call, in the order in which a photo needs them. Each but `generate` is a prompt's name."""
STEPS: tuple[Step, ...] = get_args(Step)

_REPLY_TOKENS = dict(zip(STEPS, (500, 250, 350, 400, 80, 1500), strict=True))
"""These lengths are assumed until they are measured. The verifier's includes its thinking."""
_WHAT_SETS_THE_COST = {"sources", "filter", "annotation", "modes", "language", "until"}


def step_of(prompt: str) -> Step:
    """Each mode has a prompt of its own name."""
    return next((step for step in STEPS if step == prompt), "generate")


class CallCost(NamedTuple):
    prompt_tokens: float
    completion_tokens: float


class Measurements(Record, frozen=True):
    """What a preview found."""

    photos: int
    calls_per_photo: dict[Step, float]
    costs: dict[Step, CallCost]
    seconds: dict[Step, float]
    """The mean time that one call took."""
    in_flight: float
    """The mean number of calls that ran at once."""


def stored_measurements(config: BuildConfig) -> Measurements | None:
    with _measurement_cache(config) as cache:
        return cache.get(_measurement_key(config))


def store_measurements(config: BuildConfig, measurements: Measurements) -> None:
    with _measurement_cache(config) as cache:
        cache[_measurement_key(config)] = measurements


def _measurement_cache(config: BuildConfig) -> DiskCache[Measurements]:
    return DiskCache(Workspace(config.workspace).cache / "measurements.sqlite", Measurements)


def _measurement_key(config: BuildConfig) -> str:
    roles = [(role.name, role.backend, role.image_side) for role in (config.writer, config.verifier)]
    return digest(config.model_dump(mode="json", include=_WHAT_SETS_THE_COST), roles, length=32)


def mean_costs(usage: Mapping[str, Usage]) -> dict[Step, CallCost]:
    """A step is left out if its server reported no tokens."""
    used: defaultdict[Step, list[Usage]] = defaultdict(list)
    for prompt, each in usage.items():
        used[step_of(prompt)] += [each] if each.prompt_tokens else []
    return {
        step: CallCost(
            sum(each.prompt_tokens for each in own) / replies,
            sum(each.completion_tokens for each in own) / replies,
        )
        for step, own in used.items()
        if (replies := sum(each.replies for each in own))
    }


class CallCosts:
    """The tokens of one call of each step."""

    def __init__(self, config: BuildConfig, scenes: Sequence[Scene]) -> None:
        self._config = config
        self._prompts = Prompts.of(config.writer, config), Prompts.of(config.verifier, config)
        self._guesses = {step: self._guess(step, scenes) for step in STEPS}

    def given(self, measured: Mapping[Step, CallCost]) -> dict[Step, CallCost]:
        """A step that is not measured is taken to differ from its guess as the measured ones do."""
        ratios = [
            (cost.prompt_tokens / guess.prompt_tokens, cost.completion_tokens / guess.completion_tokens)
            for step, cost in measured.items()
            for guess in [self._guesses[step]]
        ]
        prompt, reply = map(fmean, zip(*ratios, strict=True)) if ratios else (1, 1)
        costs = {
            step: CallCost(prompt * guess.prompt_tokens, reply * guess.completion_tokens)
            for step, guess in self._guesses.items()
        }
        if self._config.verifier.name != self._config.writer.name:  # Short texts say nothing of its thinking.
            costs["verify"] = costs["verify"]._replace(
                completion_tokens=max(1, reply) * _REPLY_TOKENS["verify"]
            )
        return costs | dict(measured)

    def _guess(self, step: Step, scenes: Sequence[Scene]) -> CallCost:
        role, template = _role(self._config, step), "intent" if step == "generate" else step
        prompt = self._prompts[step == "verify"].render(template, **EXAMPLES[template])
        sizes = [(scene.photo.width, scene.photo.height) for scene in scenes]
        tokens = fmean([likely_prompt_tokens(role, prompt.instructions, size) for size in sizes] or [1])
        return CallCost(tokens, _REPLY_TOKENS[step])


def _role(config: BuildConfig, step: Step) -> ModelConfig:
    return config.verifier if step == "verify" else config.writer


def reads_blind(config: BuildConfig) -> bool:
    """A model that needs the compact prompts cannot give boxes."""
    return config.annotation.blind_check and config.writer.prompt_set == "full"


def calls_left(scene: Scene, refused: Sequence[str], config: BuildConfig) -> dict[Step, tuple[int, int]]:
    """Return the fewest and the most calls of each step that a photo still needs.

    `refused` has the prompts of the calls that its stored replies lack, and is empty for a new photo.
    The fewest are made if the scene is simple and found blind. Declined targets and second tries come on top.
    """
    blind, annotation = reads_blind(config), config.annotation
    targets = config.filter.targets_per_photo
    if scene.targets:  # Otherwise, its objects are not listed yet.
        targets = min(targets, len(targets_to_write(scene, config)))
    sorts = "free_viewing" in config.mode_weights and {each.kind for each in scene.targets} != {"part"}
    always_judged = not blind or annotation.verify_all or scene.split == "test"
    calls: dict[Step, tuple[int, int]] = {
        "categorize": (sorts, sorts),
        "generate": (0 if sorts else targets, targets),
        "read": (blind, blind),
        "search": (0, blind and annotation.no_target),
        "verify": (0, 0) if config.until else (always_judged, max(1, targets)),
    }
    if not refused:
        return calls
    first = step_of(refused[0])
    known = sum(step_of(prompt) == first for prompt in refused)
    later = {step: each for step, each in calls.items() if STEPS.index(step) > STEPS.index(first)}
    return {first: (known, known), **later}


def plant_calls(photos: float, config: BuildConfig) -> dict[Step, float]:
    """Return the most calls that testing the reader and the verifier takes."""
    counts = {kind: min(count, photos) for kind, count in plant_counts(config.proof).items()}
    if any(source.kind in MASK_FILE_KINDS for source in config.sources):
        counts["background"] = min(config.proof.min_plants, counts["wrong_object"])
    return {
        "read": sum(counts[kind] for kind in ("wrong_object", *TEXT_PLANTS)) if reads_blind(config) else 0,
        "verify": 0 if config.until else sum(counts.values()),
    }


@dataclass
class CallCount:
    """Adds up the calls of many photos."""

    fewest: defaultdict[Step, float] = field(default_factory=lambda: defaultdict(float))
    most: defaultdict[Step, float] = field(default_factory=lambda: defaultdict(float))

    def add(self, step: Step, fewest: float, most: float) -> None:
        self.fewest[step] += fewest
        self.most[step] += most

    def add_photo(self, left: Mapping[Step, tuple[int, int]], measured: Measurements | None) -> None:
        """Where the count is not certain, a preview's mean takes the place of the two bounds."""
        for step, (fewest, most) in left.items():
            if measured and fewest < most:
                self.add(step, mean := measured.calls_per_photo.get(step, 0), mean)
            else:
                self.add(step, fewest, most)


class StepEstimate(NamedTuple):
    step: Step
    fewest_calls: int
    most_calls: int
    prompt_tokens: int
    """The tokens are those of the most calls."""
    completion_tokens: int


@dataclass(frozen=True)
class Estimate:
    steps: list[StepEstimate]
    guessed: list[Step]
    """The steps whose tokens are not measured."""
    previewed: int
    """The number of photos behind the mean counts. It is 0 if the counts are bounds."""
    hours: tuple[float, float] | None
    """With all of `concurrency` in use, and at the preview's own rate."""
    price: float | None


def estimate(
    calls: CallCount,
    config: BuildConfig,
    scenes: Sequence[Scene],
    usage: Mapping[str, Usage],
    measured: Measurements | None,
) -> Estimate:
    """`usage` is that of the stored replies which this config's build uses."""
    known = (measured.costs if measured else {}) | mean_costs(usage)
    costs = CallCosts(config, scenes).given(known)
    steps = [
        StepEstimate(step, round(calls.fewest[step]), most, *(round(most * each) for each in costs[step]))
        for step in STEPS
        if (most := round(calls.most[step]))
    ]
    return Estimate(
        steps,
        [each.step for each in steps if each.step not in known],
        measured.photos if measured else 0,
        _hours(steps, costs, measured, config) if measured and measured.seconds else None,
        _price(steps, config),
    )


def _hours(
    steps: Iterable[StepEstimate], costs: Mapping[Step, CallCost], measured: Measurements, config: BuildConfig
) -> tuple[float, float]:
    """A preview has few calls in flight, so it cannot tell how much faster a full load would be."""
    per_token = fmean(time / max(1, costs[step].completion_tokens) for step, time in measured.seconds.items())
    least = most = 0.0
    for each in steps:
        role = _role(config, each.step)
        one_call = measured.seconds.get(each.step, per_token * costs[each.step].completion_tokens)
        seconds = each.most_calls * one_call / measured.in_flight
        capacity = role.concurrency * max(1, len(role.endpoints))
        by_limits = 60 * max(
            each.most_calls / (role.requests_per_minute or float("inf")),
            (each.prompt_tokens + each.completion_tokens) / (role.tokens_per_minute or float("inf")),
        )
        least += max(by_limits, seconds * min(1, measured.in_flight / capacity))
        most += max(by_limits, seconds)
    return least / 3600, most / 3600


def _price(steps: Iterable[StepEstimate], config: BuildConfig) -> float | None:
    """A model with no prices, such as one on the user's own GPU, costs nothing."""
    priced = [(each, prices) for each in steps if (prices := _role(config, each.step).prices)]
    costs = (each.prompt_tokens * prices[0] + each.completion_tokens * prices[1] for each, prices in priced)
    return sum(costs) / 1e6 if priced else None
