from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_flow

from ocsod.segment.grabcut.mincut import UNIT, minimum_cut, pixel_graph


def random_graph(random, height, width, smoothness):
    colours = random.uniform(0, 30, (3, height * width)).astype(np.float32)
    free = random.random((height, width)) < 0.9
    return pixel_graph(colours, free, random.random((height, width)) < 0.5, smoothness, 0.01)


def cost(neighbours, capacity, excess, kept):
    links = capacity[kept[:, None] & ~kept[neighbours]].sum()
    return links + excess[~kept].clip(0).sum() - excess[kept].clip(None, 0).sum()


def scipy_flow(neighbours, capacity, excess):
    nodes = np.arange(count := len(excess))
    starts = np.concatenate([nodes.repeat(8), np.full(count, count), nodes])
    ends = np.concatenate([neighbours.ravel(), nodes, np.full(count, count + 1)])
    weights = np.concatenate([capacity.ravel(), excess.clip(0), (-excess).clip(0)])
    graph = coo_array((weights, (starts, ends)), shape=(count + 2,) * 2).tocsr()
    return maximum_flow(graph, count, count + 1).flow_value


@given(st.integers(0, 10**6), st.integers(1, 25), st.integers(1, 25), st.sampled_from([0.0, 0.3, 3.0, 50.0]))
def test_each_cut_is_minimal_also_when_it_reuses_the_flow(seed, height, width, smoothness):
    random = np.random.default_rng(seed)
    neighbours, capacity, excess = random_graph(random, height, width, smoothness)
    links, terminals = capacity.copy(), excess.copy()
    for _ in range(3):
        change = np.append(random.integers(-300, 300, len(excess) - 1), 0).astype(np.int32)
        excess += change
        terminals += change
        kept = minimum_cut(neighbours, capacity, excess)
        assert cost(neighbours, links, terminals, kept) == scipy_flow(neighbours, links, terminals)


def test_a_fixed_pixel_pulls_its_free_neighbour_to_its_own_side():
    colours = np.zeros((3, 2), np.float32)
    for place, is_object in product((0, 1), (False, True)):
        free = np.array([[place == 0, place == 1]])
        graph = pixel_graph(colours, free, np.full((1, 2), is_object), 2.0, 1.0)
        assert graph.excess[0] == (2 * UNIT if is_object else -2 * UNIT)
