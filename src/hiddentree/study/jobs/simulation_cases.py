"""The cases of a simulation: each combination of model, node count, category count and noise."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, TypedDict

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.models.families import MODEL_CLASS_BY_FAMILY, equivalent_noise
from hiddentree.noise.channels import (
    BINARY_SYMMETRIC_CHANNEL,
    SYMMETRIC_CHANNEL,
    randomized_response,
)
from hiddentree.noise.specification import parse_noise_options
from hiddentree.study.config.loading import expand_range, prefix_errors_with_key
from hiddentree.study.config.merging import Config

_NOISE_KEYS = ("noise", "flip", "epsilon", "matrix")


class SimulationCase(TypedDict):
    """One combination of a simulation's parameters, and the first columns of its result tables."""

    model: str  # "ising" or "gaussian".
    nodes: int  # The number of nodes.
    noise: float  # The parameter of the model's own channel.
    flip: float  # The equivalent flip probability.
    epsilon: float  # The privacy level of the equivalent randomized response.
    levels: int  # The number of categories of each node; 2 for a Gaussian tree.


def build_cases(
    entry: Config, entry_key: str, node_counts: Sequence[int]
) -> dict[str, SimulationCase]:
    """Return the cases of the experiment ``entry`` by name, for trees of ``node_counts`` nodes.

    Invalid or conflicting keys raise an `InputError`, whose message has the prefix ``entry_key``.
    """
    default_category_count = len(entry["matrix"]) if "matrix" in entry else 2
    category_counts = expand_range(entry.get("levels", default_category_count))
    with prefix_errors_with_key(f"{entry_key}.levels"):
        _validate_category_counts(entry, category_counts)
    noise_keys = [key for key in _NOISE_KEYS if key in entry] or ["noise"]
    noise_key = noise_keys[-1]
    with prefix_errors_with_key(f"{entry_key}.{noise_key}"):
        if len(noise_keys) > 1:
            raise InputError(
                f"specify either {noise_keys[0]} or {noise_keys[1]}", ErrorCode.CONFLICTING_OPTIONS
            )
        noise_values = (
            [entry["matrix"]] if noise_key == "matrix" else expand_range(entry.get(noise_key, 0))
        )
        cases = [
            _build_case(model, node_count, category_count, noise_key, noise_value)
            for model, node_count, category_count, noise_value in product(
                expand_range(entry["model"]), node_counts, category_counts, noise_values
            )
        ]
    return {_format_case_name(case): case for case in cases}


def get_sampling_family(case: SimulationCase) -> str:
    """Return the model family from which ``case`` is sampled; "categorical" above 2 categories."""
    return "categorical" if case["levels"] > 2 else case["model"]


def get_block_size(case: SimulationCase) -> int:
    """Return the number of rows per node in the product-sum matrix of ``case``.

    A categorical node has a row for each category, and a binary or Gaussian node has one row.
    """
    return case["levels"] if case["levels"] > 2 else 1


def _validate_category_counts(entry: Config, category_counts: list[int]) -> None:
    """Raise `InputError` if ``category_counts`` conflicts with another key of ``entry``."""
    if (category_counts != [2] or "matrix" in entry) and expand_range(entry["model"]) != ["ising"]:
        raise InputError(
            f"levels and matrix apply only to discrete trees: omit model={entry['model']!r}",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    if max(category_counts) > 2 and {"correlation", "latent"} & set(expand_range(entry["methods"])):
        raise InputError(
            f"nominal variables with levels={max(category_counts)} have no correlations: use the "
            "method chow-liu",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    if len(category_counts) > 1 and {"curves", "map"} & set(entry["figures"]):
        raise InputError(
            f"the figures curves and map need a single value of levels, got {category_counts}: "
            "set figures: [privacy]",
            ErrorCode.CONFLICTING_OPTIONS,
        )


def _build_case(
    model: str, node_count: int, category_count: int, noise_key: str, noise_value: Any
) -> SimulationCase:
    """Return the case whose noise is ``noise_value``, the value of the config key ``noise_key``.

    The noise is converted to all three scales: the channel's parameter, the flip probability and
    the privacy level epsilon.
    """
    if category_count > 2 or noise_key == "matrix":
        user_noise = None if noise_key == "epsilon" else noise_value
        user_epsilon = noise_value if noise_key == "epsilon" else None
        noise_specification = parse_noise_options(
            user_noise, user_epsilon, ["each node"], [range(category_count)], SYMMETRIC_CHANNEL
        )
        noise = flip_probability = float(noise_specification.noise_rates[0])
    elif noise_key == "noise":
        channel = MODEL_CLASS_BY_FAMILY[model].channel
        noise = channel.validate_noise(noise_value)
        flip_probability = BINARY_SYMMETRIC_CHANNEL.compute_equivalent_noise(noise, channel)
    else:
        flip_probability = (
            randomized_response(noise_value) if noise_key == "epsilon" else float(noise_value)
        )
        noise = equivalent_noise(flip_probability, model)
    if noise_key == "epsilon":
        epsilon = float(noise_value)
    elif noise_key == "matrix":
        epsilon = _compute_privacy_level(noise_value)
    else:  # The other categories share the flip probability equally.
        epsilon = (
            math.log((category_count - 1) * (1 / flip_probability - 1))
            if flip_probability
            else math.inf
        )
    return SimulationCase(
        model=model,
        nodes=node_count,
        noise=noise,
        flip=flip_probability,
        epsilon=epsilon,
        levels=category_count,
    )


def _compute_privacy_level(confusion_matrix: Sequence[Sequence[float]]) -> float:
    """Return the epsilon of local differential privacy that ``confusion_matrix`` guarantees.

    That is the largest log likelihood ratio of two true categories (rows) for one report (column).
    It is infinite if any probability is 0.
    """
    return max(
        math.log(max(likelihoods) / min(likelihoods)) if min(likelihoods) else math.inf
        for likelihoods in zip(*confusion_matrix, strict=True)
    )


def _format_case_name(case: SimulationCase) -> str:
    """Return the directory name of ``case``, such as ``ising_p100_noise0.1``."""
    family = f"levels{case['levels']}" if case["levels"] > 2 else case["model"]
    return f"{family}_p{case['nodes']}_noise{case['noise']:.10g}"
