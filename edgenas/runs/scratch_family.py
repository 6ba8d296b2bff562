"""Networks with no pretrained parent: what can be afforded, and how each is scored."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, log

import numpy as np

from edgenas.arch.network import Architecture
from edgenas.arch.work import training_effort
from edgenas.clock import Clock
from edgenas.data.image_set import ImageSet
from edgenas.graph.weights import Weights, fresh_weights
from edgenas.predict.encodings import one_hot
from edgenas.predict.surrogate import Matrix
from edgenas.runs.budgets import Limits
from edgenas.runs.explain import Choice, gene_choices
from edgenas.runs.images import Images
from edgenas.runs.record import Outline
from edgenas.runs.rounds import Candidate, Family
from edgenas.runs.session import Session
from edgenas.search.problem import Costs
from edgenas.spaces.genes import Genes
from edgenas.spaces.growth import tiny_seed
from edgenas.spaces.scratch import ScratchSpace
from edgenas.training.classifier import Score, judge, judge_trained
from edgenas.training.fine_tune import fine_tune, recalibrate, scratch_recipe
from edgenas.training.lesson import Lesson, choose_augmentation, lesson_views
from edgenas.training.machine import Workers
from edgenas.training.module import Network
from edgenas.training.pacing import Recipe, Stint
from edgenas.training.supernet import inherited
from edgenas.training.views import Augmentation

LEAST_STEPS = 30  # so that a run that is out of time still gives models that have learnt
_SMALLEST_CROP = 0.9
_PROBE_PX, _PROBE_VIEWS, _PROBE_SHARE = 48, 4000, 0.03
# The largest finalist gets about this share of all the workers' time, and needs this many views.
_SHARE_OF_LARGEST = 0.15
_EPOCHS_NEEDED, _VIEWS_NEEDED = 10, (15_000, 60_000)
_BRIEF_VIEWS_PER_MINUTE, _BRIEF_VIEWS = 250, (1000, 10_000)
LONGEST_BRIEF_S = 25  # a stopped run loses what it was scoring
_SEED_TRIES = 40


@dataclass(frozen=True)
class Course:
    """How to train from scratch on these images. `lesson` leaves out those held out for choosing."""

    lesson: Lesson
    final_lesson: Lesson
    held_out: ImageSet
    brief: Recipe
    most_effort: float
    effort_per_s: float  # of one worker


def fresh_network(architecture: Architecture, seed: int) -> Network:
    return Network.on_device(architecture, fresh_weights(architecture.weight_shapes, seed))


def plan_course(images: Images, seed: int, session: Session) -> Course:
    """A tiny network, trained for a moment, shows how fast this machine trains and how the images may be flipped."""
    train, minutes = images.train, session.checkpoints.clock.seconds / 60

    def probe(clock: Clock) -> tuple[Augmentation, float]:
        architecture, plain = (
            tiny_seed(min(train.side_px, _PROBE_PX), train.classes),
            Augmentation(_SMALLEST_CROP, mirror=False),
        )
        recipe = replace(scratch_recipe(seed), epochs=_PROBE_VIEWS / len(train))
        lesson = Lesson(lesson_views(train, plain, seed))
        # The first steps in a process are slow, so they are not timed.
        stint = fine_tune(
            lesson, Stint(fresh_weights(architecture.weight_shapes, seed)), 100, 0.2, architecture, recipe
        )
        first, timer = stint.steps, Clock(0)
        stint = fine_tune(lesson, stint, max(clock.left_s, 0.3), 100, architecture, recipe)
        views_per_s = max(stint.steps - first, 1) * recipe.batch_size / timer.spent_s
        flips = choose_augmentation(
            Network.on_device(architecture, stint.weights), images.fitting, images.held_out
        )
        # Rounded, so that the same command mostly meets the same bounds.
        effort_per_s = 2 ** (round(2 * np.log2(views_per_s * training_effort(architecture))) / 2)
        return replace(flips, smallest_crop=_SMALLEST_CROP), float(effort_per_s)

    augmentation, effort_per_s = session.checkpoints.noted(
        "course",
        tuple[Augmentation, float],
        lambda: session.workers.map(probe, [session.clock.part(_PROBE_SHARE)])[0],
    )
    lanes = session.checkpoints.noted("workers", int, lambda: session.workers.count)
    # A finalist is trained by one worker, however many there are.
    seconds = 60 * minutes * min(_SHARE_OF_LARGEST * lanes, 0.5)
    most_effort = effort_per_s * seconds / float(np.clip(_EPOCHS_NEEDED * len(train), *_VIEWS_NEEDED))
    views = np.clip(_BRIEF_VIEWS_PER_MINUTE * minutes, *_BRIEF_VIEWS)
    return Course(
        Lesson(lesson_views(train, augmentation, seed)),
        Lesson(lesson_views(images.both, augmentation, seed)),
        images.held_out,
        replace(scratch_recipe(seed), epochs=views / len(train), batch_size=32),
        most_effort,
        effort_per_s,
    )


def _brief_score(course: Course, architecture: Architecture) -> Score:
    start = Stint(fresh_weights(architecture.weight_shapes, course.brief.seed))
    stint = fine_tune(course.lesson, start, LONGEST_BRIEF_S, inf, architecture, course.brief)
    network = Network.on_device(architecture, stint.weights)
    return judge_trained(network, course.held_out)


class ScratchFamily(Family[ScratchSpace]):
    """Scores a network by training it alone, briefly. One too large to train in the time counts as over budget."""

    def __init__(
        self, name: str, space: ScratchSpace, images: Images, limits: Limits, course: Course
    ) -> None:
        super().__init__(name, space, images, limits)
        self.course = course

    @cached_property
    def _most_effort(self) -> float:
        return max(self.course.most_effort, 4 * self._effort(self.space.smallest()))

    def _effort(self, genes: Genes) -> float:
        return training_effort(self.space.build(genes, self.classes))

    def costs(self, population: Genes) -> Costs:
        logs, overshoot = super().costs(population)
        efforts = np.array([self._effort(genes) for genes in population])
        return Costs(logs, np.maximum(overshoot, efforts / self._most_effort - 1))

    def features(self, population: Genes) -> Matrix:
        counts, ordered = self.space.option_counts, np.array([gene.is_ordered for gene in self.space.genes])
        networks = [self.space.build(genes, self.classes) for genes in population]
        sizes = [[log(each.macs), log(each.params), log(training_effort(each))] for each in networks]
        # Size matters more than any one gene, and a repeated column weighs more.
        columns = [np.tile(sizes, 2), population[:, ordered]]
        return np.column_stack(
            columns + [one_hot(counts[~ordered], population[:, ~ordered])] * (not ordered.all())
        )

    def sample(self, random: np.random.Generator, count: int) -> Genes:
        return np.array([self.space.leaning(ambition, random) for ambition in random.random(count)])

    def seeds(self, random: np.random.Generator, count: int) -> Genes:
        """Evenly from frugal to lavish, each made smaller until it keeps the limits."""

        def fitting(ambition: float) -> Genes:
            for each in np.linspace(ambition, -0.5, _SEED_TRIES):
                if self.costs((genes := self.space.leaning(each, random))[None]).overshoot[0] <= 0:
                    return genes
            return self.space.smallest()

        return np.array([fitting(each) for each in random.permutation(np.linspace(0.2, 1, count))])

    def crossed(self, mothers: Genes, fathers: Genes, random: np.random.Generator) -> Genes:
        return self.space.crossed(mothers, fathers, random)

    def mutated(self, population: Genes, random: np.random.Generator) -> Genes:
        return self.canonical(self.space.mutated(population, random))

    def score(self, genes: Genes, workers: Workers) -> Score:
        return workers.call(_brief_score, self.course, self.space.build(genes, self.classes))

    def start(self, candidate: Candidate) -> Network:
        return fresh_network(candidate.architecture, self.course.brief.seed)

    def outline(self, genes: Genes) -> Outline:
        return Outline.of_graph(self.space.name, self.space.build(genes, self.classes))

    def choices(self, genes: Genes) -> dict[Choice, float]:
        return gene_choices(self.space, genes)


def _inherited_score(shared: tuple[Weights, ImageSet, ImageSet], architecture: Architecture) -> Score:
    weights, fitting, held_out = shared
    network = inherited(weights, architecture)
    recalibrate(network, fitting, 128)
    return judge(network, fitting, held_out)


class SupernetFamily(ScratchFamily):
    """Scores a network by the weights that it inherits."""

    def __init__(self, alone: ScratchFamily, weights: Weights) -> None:
        super().__init__(alone.name, alone.space, alone.images, alone.limits, alone.course)
        self._shared = weights, alone.images.fitting, alone.images.held_out

    def score(self, genes: Genes, workers: Workers) -> Score:
        return workers.call(_inherited_score, self._shared, self.space.build(genes, self.classes))
