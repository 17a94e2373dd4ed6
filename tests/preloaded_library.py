"""The imports and source parsing that each run of Snakemake would repeat, for the fork server."""

import pkgutil
from importlib import import_module

import hiddentree
from hiddentree.study.code_hash import hash_module_code
from hiddentree.study.stages import Stage

for module in pkgutil.walk_packages(hiddentree.__path__, "hiddentree."):
    if not module.name.endswith(("__main__", "estimators")):  # No job needs scikit-learn.
        import_module(module.name)
for stage in Stage:
    hash_module_code(stage.module_name)
