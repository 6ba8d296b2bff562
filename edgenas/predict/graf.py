"""Neural graph features (GRAF; Kadlecová et al., 2024), read from the graph so that any space has them."""

from collections import Counter
from functools import cache
from itertools import combinations
from math import prod

import numpy as np
from sklearn.feature_extraction import DictVectorizer

from edgenas.arch.network import PlacedBlock
from edgenas.predict.surrogate import Matrix
from edgenas.predict.wiring import OUTPUT, Graph, Wiring, informative, operation_name, paths


def graf(wiring: Wiring) -> Matrix:
    """A row for each network. The columns depend on the networks, so describe all that you compare at once."""
    features = [wiring.totals(block_features(wiring))]
    if wiring.is_chain:
        features.append(macro_features(wiring))
    # The step from none of something to one matters more than any later step.
    return np.log1p(informative(np.hstack(features)))


def block_features(wiring: Wiring) -> Matrix:
    operations = wiring.varying_operations
    vertices = 2 + max(max(edge[:2]) for graph in wiring.graphs for edge in graph)
    # Dead branches cost time but add no accuracy, so they are counted and otherwise left out.
    columns = [_edge_counts(wiring.graphs, operations, vertices).sum((2, 3))]
    edges = _edge_counts(wiring.live_graphs, operations, vertices)
    along_paths = _path_counts(wiring.graphs, operations)
    # Every subset of four operations. Of more, only the smallest and the largest, or there would be thousands.
    for size in sorted({1, 2, len(operations) - 1, len(operations)} - {0}):
        for subset in combinations(range(len(operations)), size):
            columns += [
                walk_features(edges[:, subset].sum(1)),
                _path_features(along_paths[subset, :].sum(0)),
            ]
    return np.hstack(columns)


def _edge_counts(graphs: list[Graph], operations: list[str], vertices: int) -> Matrix:
    counts = np.zeros((len(graphs), len(operations), vertices, vertices))
    layers = {operation: layer for layer, operation in enumerate(operations)}
    places = [
        (number, layers[operation], source, target)
        for number, graph in enumerate(graphs)
        for source, target, operation in graph
        if operation in layers
    ]
    np.add.at(counts, tuple(np.array(places, int).reshape(-1, 4).T), 1)
    return counts


def _path_counts(graphs: list[Graph], operations: list[str]) -> Matrix:
    """By operation, graph and path, how often the path uses it. NaN past a graph's last path."""
    ways = [paths(graph) or [()] for graph in graphs]
    tally = cache(lambda path: [path.count(operation) for operation in operations])
    counts = np.full((len(graphs), max(map(len, ways)), len(operations)), np.nan)
    for row, each in zip(counts, ways, strict=True):
        row[: len(each)] = [tally(path) for path in each]
    return counts.transpose(2, 0, 1)


def _path_features(counts: Matrix) -> Matrix:
    """Beyond the paper: the mean, most and fewest on any path through the block, and the share of paths with one."""
    return np.column_stack(
        [np.nanmean(counts, 1), np.nanmax(counts, 1), np.nanmin(counts, 1), np.nanmean(np.sign(counts), 1)]
    )


def walk_features(adjacency: Matrix) -> Matrix:
    """Edges; the shortest and longest path; paths; degrees of the input, the output and the vertices between."""
    vertices = adjacency.shape[1]
    walks = [adjacency[:, 0]]
    for _ in range(vertices - 2):
        walks.append(np.einsum("gs,gst->gt", walks[-1], adjacency))
    by_length = np.array(walks)[:, :, OUTPUT].T
    lengths = np.arange(1, vertices)
    leaving, arriving = adjacency.sum(2), adjacency.sum(1)
    return np.column_stack(
        [
            leaving.sum(1),
            np.where(by_length, lengths, vertices).min(1),
            np.where(by_length, lengths, 0).max(1),
            by_length.sum(1),
            leaving[:, 0],
            arriving[:, OUTPUT],
            leaving[:, 1:].sum(1),
            arriving[:, :OUTPUT].sum(1),
        ]
    )


def macro_features(wiring: Wiring) -> Matrix:
    """The input's size; and for each stage and in all, blocks, MACs, weights, and each operation's count and width."""

    @cache
    def tally(block: PlacedBlock) -> Counter[str]:
        counts = Counter(blocks=1, weights=sum(map(prod, block.weight_shapes.values())))
        for layer in block.layers:
            counts["macs"] += layer.macs
            if operation := operation_name(layer.op) or getattr(layer.op, "function", None):
                counts.update({operation: 1, f"{operation} channels": layer.output.channels})
        return counts

    blocks = [block for architecture in wiring.architectures for block in architecture.placed]
    tallies = DictVectorizer(sparse=False).fit_transform(map(tally, blocks))
    stages = np.zeros((len(wiring.architectures), wiring.stage_of_block.max() + 1, tallies.shape[1]))
    np.add.at(stages, (wiring.network_of_block, wiring.stage_of_block), tallies)
    sizes_px = [architecture.input_px for architecture in wiring.architectures]
    return np.column_stack([sizes_px, stages.sum(1), stages.reshape(len(stages), -1)])
