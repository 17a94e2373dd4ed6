"""Settings and fixtures that all tests share."""

import gc
import os
from pathlib import Path

import pytest
from hypothesis import Phase, settings

# The xdist workers inherit this. With several BLAS threads each, they would oversubscribe the CPUs.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# At the default of 2,000 allocations, garbage collection takes a tenth of the tests' time.
gc.set_threshold(200_000)

# Shrinking a failure through complete fits would take many minutes.
_PHASES = Phase.explicit, Phase.generate
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, phases=_PHASES)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_directory():
    """Return the directory of external files with known results; skip the test if it is unset."""
    directory = os.environ.get("HIDDENTREE_REFERENCE")
    if not directory:
        pytest.skip("HIDDENTREE_REFERENCE is not set")
    return Path(directory).resolve()
