"""Trains a run's picks on a set of images, each from the best weights there are for it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgenas.clock import Clock
from edgenas.data.image_set import ImageSet
from edgenas.data.splits import Splits, set_digest
from edgenas.errors import UserError
from edgenas.graph.weights import Weights
from edgenas.runs.checkpoints import Checkpoints
from edgenas.runs.folder import RunFolder, StoredNetwork
from edgenas.runs.images import load_images
from edgenas.runs.parents import uncut_network
from edgenas.runs.record import Model, Run
from edgenas.runs.request import Request
from edgenas.runs.session import open_session
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.catalogue import benchmark_space, is_pretrained
from edgenas.spaces.parent import Parent
from edgenas.spaces.staged import StagedSpace
from edgenas.spaces.units import Chain, classifier_block
from edgenas.training.carve import Donor
from edgenas.training.classifier import set_classifier, without_classifier
from edgenas.training.fine_tune import onward_recipe, parent_recipe, student_recipe
from edgenas.training.lesson import Lesson, choose_augmentation, lesson_views, teach
from edgenas.training.module import Network
from edgenas.training.pretrained import load_parents
from edgenas.training.views import Augmentation


def retrain(
    folder: RunFolder,
    run: Run,
    models: Sequence[Model],
    splits: Splits,
    request: Request,
    checkpoints: Checkpoints,
) -> tuple[list[tuple[StoredNetwork, float]], Splits]:
    """Each model's new network, and the epochs that it got; and the splits to test them on."""
    stored = {model.id: folder.read_network(model) for model in models}
    chains = {model.id: _untrained_chain(model) for model in models if not model.trained}
    weights = load_parents({space.parent for space, _ in chains.values()}, request.weights)
    # A teacher only helps on the images that it learnt from; on others its answers may be stale.
    training_set = set_digest(splits.seen_digests)
    teachers = [
        each
        for each in run.stock
        if each.epochs
        and each.data
        and each.data.training_set == training_set
        and each.data.labels == splits.labels
    ]
    images = load_images(splits, checkpoints)
    fitting = images.fitting

    with open_session("Training", checkpoints, images.finishing_s) as session:
        workers = session.workers
        donors = dict(
            zip(
                weights,
                workers.map(lambda parent: _stock_donor(parent, weights[parent], fitting), weights),
                strict=True,
            )
        )

        def start(model: Model) -> Network:
            if model.id in chains:
                space, chain = chains[model.id]
                network = donors[space.parent].transplant(chain)
            elif model.data and model.data.labels == splits.labels:
                return _network(stored[model.id])
            else:
                old = stored[model.id].architecture
                blocks = (*old.blocks[:-1], classifier_block(len(splits.labels)))
                network = without_classifier(replace(old, blocks=blocks), stored[model.id].weights)
            set_classifier(network, fitting)
            return network

        networks = workers.map(
            lambda model: session.network(f"start of {model.id}", lambda: start(model)), models
        )
        augmentation = checkpoints.once(
            "flips",
            Augmentation,
            lambda: workers.map(
                lambda each: choose_augmentation(each, fitting, images.held_out), networks[:1]
            )[0],
        )
        lesson = Lesson(lesson_views(images.both, augmentation, request.seed))
        if teachers:
            lesson = teach(
                {_network(folder.read_network(teachers[-1])): 1},
                lesson.views,
                workers,
                session.stage("teaching", 0.1),
                checkpoints.arrays,
            )

        def train(position: int, clock: Clock) -> tuple[Network, float]:
            recipe = student_recipe(request.seed) if teachers else parent_recipe(request.seed)
            if not is_pretrained(models[position].architecture.parent):
                recipe = onward_recipe(request.seed)
            return session.train(models[position].id, networks[position], lesson, recipe, clock)

        work = [each.architecture.macs**0.5 for each in networks]
        trained = workers.share_time(train, range(len(models)), work, session.clock)
    return [
        (StoredNetwork(each.architecture, each.weights()), epochs) for each, epochs in trained
    ], images.splits


def _network(stored: StoredNetwork) -> Network:
    return Network.on_device(stored.architecture, stored.weights)


def _untrained_chain(model: Model) -> tuple[StagedSpace, Chain]:
    space = benchmark_space(model.architecture.parent)
    genes = np.array(model.architecture.genes or [], np.int64)
    if genes.shape != space.option_counts.shape or not ((genes >= 0) & (genes < space.option_counts)).all():
        raise UserError(f"The genes of {model.id} are not those of a network in {space.name}. Search again.")
    return space, space.chain(genes)


def _stock_donor(parent: Parent, weights: Weights, images: ImageSet) -> Donor:
    # Channels rank much the same at any size, and far sooner at a small one.
    network = uncut_network(parent, 128, weights, images.classes)
    set_classifier(network, images)
    return Donor(CarvedSpace(parent), network, images)
