"""The model families whose trials are defined by edge correlations and noise."""

from hiddentree.simulation.draws import TreeModelSource
from hiddentree.simulation.gaussian import GaussianSource
from hiddentree.simulation.ising import IsingSource

SOURCE_CLASS_BY_FAMILY: dict[str, type[TreeModelSource]] = {
    "ising": IsingSource,
    "gaussian": GaussianSource,
}
