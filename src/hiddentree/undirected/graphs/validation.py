"""The options that cannot be combined with further edges, covariates or factors."""

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.options import FitOptions


def validate_graph_options(options: FitOptions) -> None:
    """Raise `InputError`, naming both options, if the fit would ignore one of ``options``."""
    if options.structure != "tree":
        setting = f"structure={options.structure!r}"
    elif options.factor_count:
        setting = f"factor_count={options.factor_count!r}"
    else:
        setting = "given"
    if options.states is not None:
        conflicting_setting = f"states={options.states!r}"
    elif isinstance(options.noise, str):
        conflicting_setting = f"noise={options.noise!r}"
    elif options.method != "auto" and (options.method, options.structure) != ("chow-liu", "tree"):
        conflicting_setting = f"method={getattr(options.method, '__name__', options.method)!r}"
    elif options.structure == "graph" and not options.prune:
        conflicting_setting = "prune=False"
    else:
        return
    raise InputError(
        f"{setting} cannot be combined with {conflicting_setting}: omit one of them",
        ErrorCode.CONFLICTING_OPTIONS,
    )
