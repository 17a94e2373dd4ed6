"""Random autoregressive processes on a rooted tree, some of them hidden."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hiddentree._native.kernels import compile_kernel
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, require_choice, require_count
from hiddentree.graph import FloatArray, Graph, IndexArray, root_forest

# The design of the test systems. For a binary one, the two are probabilities that sum to below 1.
AR_COEFFICIENT_RANGES = {"linear": (0.1, 0.5), "binary": (0.1, 0.3)}
COUPLING_RANGES = {"linear": (0.6, 0.9), "binary": (0.5, 0.65)}
MAX_SIMULATED_VALUE_COUNT = 500_000_000  # 2 GB in float32.
_MAX_OBSERVED_COUNT = 100_000
# A transient decays by at least half at each step. Along a path, each edge adds its delay and a few
# steps, an empirical allowance.
_MIN_BURN_IN_STEP_COUNT = 100
_BURN_IN_STEPS_PER_EDGE = 3


@dataclass(frozen=True)
class TreeProcessModel:
    """Processes on a rooted tree, of which the first ``observed_count`` are observed.

    With a node's entries a of ``ar_coefficients``, b of ``couplings`` and d of ``delays``, a
    "linear" process is ``x[t] = a x[t - 1] + b parent[t - d] + N(0, 1)``. A "binary" process
    repeats its last value with probability a, copies its parent's (negated if b < 0) with
    probability |b|, and is otherwise uniform. The root's entry of ``parents`` is -1.
    """

    kind: str
    observed_count: int
    parents: list[int]
    ar_coefficients: list[float]
    couplings: list[float]
    delays: list[int]

    @property
    def tree(self) -> Graph:
        """The true tree, with the edge attributes ``coupling`` and ``delay``."""
        children = [child for child, parent in enumerate(self.parents) if parent >= 0]
        return Graph.from_edges(
            range(self.observed_count),
            [(self.parents[child], child) for child in children],
            is_directed=True,
            oriented=np.ones(len(children), dtype=bool),
            coupling=np.take(self.couplings, children),
            delay=np.take(self.delays, children),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the model as a JSON-serializable dictionary."""
        return {
            "kind": self.kind,
            "observed": self.observed_count,
            "parent": self.parents,
            "memory": self.ar_coefficients,
            "coupling": self.couplings,
            "delay": self.delays,
        }

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> Self:
        """Rebuild a model from the ``document`` of `to_dict`."""
        return cls(
            kind=document["kind"],
            observed_count=document["observed"],
            parents=document["parent"],
            ar_coefficients=document["memory"],
            couplings=document["coupling"],
            delays=document["delay"],
        )

    def simulate_trials(
        self, trial_count: int, step_count: int, rng: np.random.Generator
    ) -> NDArray[np.float32]:
        """Simulate trials from independent initial values: shape (trials, steps, observed).

        The first trials do not depend on ``trial_count``, nor a single trial's first steps on
        ``step_count``.
        """
        node_count = len(self.parents)
        require_count("the number of trials", trial_count, 1)
        require_count("the number of steps", step_count, 1)
        value_count = trial_count * step_count * node_count
        require_count("the number of simulated values", value_count, 1, MAX_SIMULATED_VALUE_COUNT)
        is_binary = self.kind == "binary"
        draw_noise = rng.random if is_binary else rng.standard_normal
        values = draw_noise((trial_count, step_count, node_count), dtype=np.float32)
        _simulate_processes_inplace(
            values,
            np.array(self.parents),
            np.array(self.ar_coefficients, float),
            np.array(self.couplings, float),
            np.array(self.delays),
            is_binary,
        )
        observed_values = values[:, :, : self.observed_count]
        return (observed_values > 0).astype(np.float32) if is_binary else observed_values.copy()

    def simulate_stationary_series(
        self, step_count: int, rng: np.random.Generator
    ) -> NDArray[np.float32]:
        """Simulate one trial after a burn-in: shape (steps, observed)."""
        require_count("the number of steps", step_count, 1)
        preorder, _, _ = root_forest(len(self.parents), self.tree.edges, self.parents.index(-1))
        transient_lengths = np.zeros(len(preorder) + 1, dtype=np.int64)  # Entry -1 stays 0.
        for node in preorder:
            edge_length = self.delays[node] + _BURN_IN_STEPS_PER_EDGE
            transient_lengths[node] = transient_lengths[self.parents[node]] + edge_length
        burn_in_length = _MIN_BURN_IN_STEP_COUNT + int(transient_lengths.max())
        return self.simulate_trials(1, burn_in_length + step_count, rng)[0, burn_in_length:]


def generate_random_system(
    observed_count: int,
    rng: np.random.Generator,
    *,
    kind: str = "linear",
    coupling: tuple[float, float] | None = None,
    delays: tuple[int, int] = (1, 1),
    max_hidden_ratio: float = 0.4,
    parent_window: int = 6,
) -> TreeProcessModel:
    """Sample a minimal tree, each node's parent being among the ``parent_window`` before it.

    Parameters
    ----------
    observed_count
        The number of observed processes. They are in random order.
    kind : {"linear", "binary"}
        See `TreeProcessModel`.
    coupling, delays
        The ranges of an edge's absolute coefficient, whose sign is random, and of its delay.
    max_hidden_ratio
        The maximum ratio of hidden to observed processes. A hidden process has at least two
        children.
    parent_window
        The number of preceding nodes that a parent is drawn from. A small window gives a deep
        tree, along which a linear system's gain accumulates: beyond about 300 processes, its noise
        is below the precision of float32.
    """
    require_choice("kind of process", kind, AR_COEFFICIENT_RANGES)
    require_count("the number of observed processes", observed_count, 2, _MAX_OBSERVED_COUNT)
    require_count("the shortest delay", delays[0], 1)
    require_count("the longest delay", delays[1], delays[0])
    require_count("parent_window", parent_window, 1)
    min_coupling, max_coupling = coupling or COUPLING_RANGES[kind]
    coupling_limit = 1 - AR_COEFFICIENT_RANGES[kind][1] if kind == "binary" else np.inf
    if not 0 < min_coupling <= max_coupling <= coupling_limit:
        raise InputError(
            f"coupling must be a non-decreasing range in (0, {coupling_limit}], got "
            f"{(min_coupling, max_coupling)}",
            ErrorCode.INVALID_OPTION,
        )
    if not 0 <= max_hidden_ratio <= 1:
        raise InputError(
            f"max_hidden_ratio must lie between 0 and 1, got {max_hidden_ratio!r}",
            ErrorCode.INVALID_OPTION,
        )

    children = np.arange(1, observed_count + int(max_hidden_ratio * observed_count))
    parents = np.append(-1, rng.integers(np.maximum(children - parent_window, 0), children))
    while True:  # Drop the last node until enough nodes have two children, and so may be hidden.
        node_count = len(parents)
        branching_nodes = np.flatnonzero(np.bincount(parents[1:], minlength=node_count) >= 2)
        if len(branching_nodes) >= node_count - observed_count:
            break
        parents = parents[:-1]
    hidden_nodes = rng.choice(branching_nodes, node_count - observed_count, replace=False)
    observed_nodes = rng.permutation(np.setdiff1d(np.arange(node_count), hidden_nodes))
    node_order = np.concatenate([observed_nodes, hidden_nodes])
    new_indices = np.append(np.argsort(node_order), -1)
    ar_coefficients = rng.uniform(*AR_COEFFICIENT_RANGES[kind], node_count)
    magnitudes = rng.uniform(min_coupling, max_coupling, node_count)
    signs = rng.choice([-1, 1], node_count)
    return TreeProcessModel(
        kind=kind,
        observed_count=observed_count,
        parents=new_indices[parents[node_order]].tolist(),
        ar_coefficients=ar_coefficients.tolist(),
        couplings=(magnitudes * signs).tolist(),
        delays=rng.integers(delays[0], delays[1] + 1, node_count).tolist(),
    )


@compile_kernel
def _simulate_processes_inplace(
    values: NDArray[np.float32],
    parents: IndexArray,
    ar_coefficients: FloatArray,
    couplings: FloatArray,
    delays: IndexArray,
    is_binary: bool,
) -> None:
    """Overwrite the noise in ``values``, of shape (trials, steps, nodes), with the processes.

    The noise is standard normal or, if ``is_binary``, uniform. Binary values are ±1.
    """
    trial_count, step_count, node_count = values.shape
    for trial in range(trial_count):
        for step in range(step_count):
            for node in range(node_count):
                mean = ar_coefficients[node] * values[trial, step - 1, node] if step else 0.0
                if parents[node] >= 0 and step >= delays[node]:
                    mean += couplings[node] * values[trial, step - delays[node], parents[node]]
                noise = values[trial, step, node]
                if is_binary:
                    values[trial, step, node] = 1.0 if 2 * noise < 1 + mean else -1.0
                else:
                    values[trial, step, node] = mean + noise
