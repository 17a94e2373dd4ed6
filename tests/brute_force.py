"""Brute-force reference implementations, against which the optimized code is tested."""

from itertools import product

import networkx as nx
import numpy as np


def to_edge_set(edges):
    """Return the undirected edges of a result, an edge table or a list, as a set of frozensets."""
    edges = getattr(edges, "edges", edges)
    if hasattr(edges, "columns"):
        edges = zip(edges["source"], edges["target"], strict=True)
    return {frozenset(edge[:2]) for edge in edges}


def compute_mutual_information(x, y):
    """Return the plug-in mutual information of the discrete vectors ``x`` and ``y``, in nats.

    Rows where either vector is NaN are omitted.
    """
    complete_mask = (x == x) & (y == y)
    x = x[complete_mask]
    y = y[complete_mask]
    information = 0.0
    for x_value, y_value in product(set(x), set(y)):
        if joint_probability := np.mean((x == x_value) & (y == y_value)):
            marginal_product = np.mean(x == x_value) * np.mean(y == y_value)
            information += joint_probability * np.log(joint_probability / marginal_product)
    return information


def compute_maximum_spanning_tree(weights):
    """Return the edges of the maximum spanning tree of the matrix ``weights``, by networkx."""
    graph = nx.complete_graph(len(weights))
    nx.set_edge_attributes(graph, {edge: weights[edge] for edge in graph.edges}, "weight")
    return list(nx.maximum_spanning_tree(graph).edges)


def enumerate_ising_distribution(edges, node_count, flip_probability=0.0):
    """Return all ±1 states of ``node_count`` nodes, and the probability of observing each.

    ``edges`` lists the (u, v, correlation) of an Ising tree. Each node is observed through a
    bit-flip channel with ``flip_probability``, a scalar or a vector by node.
    """
    states = np.array(list(product([-1, 1], repeat=node_count)))
    log_weights = sum(np.arctanh(rho) * states[:, u] * states[:, v] for u, v, rho in edges)
    boltzmann_weights = np.exp(log_weights)
    flip_probability = np.asarray(flip_probability)
    channel = np.where(states[:, None] == states, 1 - flip_probability, flip_probability)
    return states, channel.prod(axis=2) @ boltzmann_weights / boltzmann_weights.sum()


def compute_gaussian_covariance(edges, node_count):
    """Return the covariance of a noise-free Gaussian tree, by inverting its precision matrix.

    ``edges`` lists (u, v, correlation), and each of the ``node_count`` nodes has unit variance.
    """
    precision = np.eye(node_count)
    for u, v, rho in edges:
        precision[[u, v], [u, v]] += rho**2 / (1 - rho**2)
        precision[[u, v], [v, u]] = -rho / (1 - rho**2)
    return np.linalg.inv(precision)


def flip_bits(bits, flip_probability, seed=0):
    """Return a copy of the 0/1 array ``bits``, each entry flipped with ``flip_probability``."""
    return bits ^ (np.random.default_rng(seed).random(bits.shape) < flip_probability)
