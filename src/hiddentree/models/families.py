"""The model class of each family, by name. Importing this module loads no compiled code."""

from hiddentree.errors import require_choice
from hiddentree.models.base import TreeModel
from hiddentree.models.discrete import CategoricalModel, IsingModel
from hiddentree.models.gaussian import GaussianModel
from hiddentree.models.mixed import MixedModel
from hiddentree.noise.channels import BINARY_SYMMETRIC_CHANNEL

MODEL_CLASS_BY_FAMILY: dict[str, type[TreeModel]] = {
    "ising": IsingModel,
    "gaussian": GaussianModel,
    "categorical": CategoricalModel,
    "mixed": MixedModel,
}


def equivalent_noise(flip: float, model: str = "gaussian") -> float:
    """Return the noise that attenuates correlations as much as a given flip probability does.

    Flipping two balanced binary columns with probability q multiplies their correlation by
    ``(1 - 2q)²``. Adding Gaussian noise of relative variance σ² to two continuous columns
    multiplies it by ``1 / (1 + σ²)``. Equating the two makes Ising and Gaussian trees comparable
    [1]_.

    Parameters
    ----------
    flip : float
        The flip probability q, at least 0 and below 0.5.
    model : {"gaussian", "mixed", "ising"}, default "gaussian"
        The model whose ``noise`` to return.

    Returns
    -------
    float
        The ratio σ² of the noise variance to the signal variance, ``1 / (1 - 2q)² - 1``; or
        ``flip`` itself for ``model="ising"``.

    Raises
    ------
    InputError
        If ``flip`` is out of range, or ``model`` is not one of those listed.

    References
    ----------
    .. [1] Nikolakakis, Kalogerias and Sarwate (2019). Learning tree structures from noisy data.
       Proceedings of AISTATS, PMLR 89, 1771-1782.

    Examples
    --------
    >>> equivalent_noise(0.25)
    3.0
    """
    require_choice("model", model, MODEL_CLASS_BY_FAMILY)
    flip_probability = BINARY_SYMMETRIC_CHANNEL.validate_noise(flip)
    channel = MODEL_CLASS_BY_FAMILY[model].channel
    return channel.compute_equivalent_noise(flip_probability, BINARY_SYMMETRIC_CHANNEL)
