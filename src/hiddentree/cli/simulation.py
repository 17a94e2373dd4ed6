"""The commands ``hiddentree plan`` and ``hiddentree simulate``, which start from a known tree."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
lazy import pandas as pd

from hiddentree.cli.flags import add_option_flags
from hiddentree.cli.streams import print_message, write_stdout
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
lazy from hiddentree.cli.output_directory import OutputDirectory
lazy from hiddentree.csv_export import to_escaped_csv
lazy from hiddentree.loading import load
lazy from hiddentree.result import Result
lazy from hiddentree.simulation import planner
lazy from hiddentree.simulation.api import simulate
lazy from hiddentree.simulation.edge_lists import read_edge_rows, read_edges
lazy from hiddentree.simulation.plans import PlanOptions, StudyPlan, build_study_plan
lazy from hiddentree.simulation.shapes import build_tree_from_edges, shape
lazy from hiddentree.simulation.sources import SimulationDesign, create_trial_source

_DEFAULT_SHAPE_NAME = "random"
_DEFAULT_NODE_COUNT = 10
_CURVE_BAR_WIDTH = 40  # In characters, at a probability of 1.
_SHAPE_FLAG_NAMES = ("shape", "nodes", "correlation", "signs")
_DESIGN_OPTION_NAMES = ("noise", "epsilon", "seed")
_OUTPUT_FILE_NAMES = ("samples.csv", "true_edges.csv")

_TREE_PARAMETERS = (
    click.argument("tree_path", metavar="[TREE]", required=False, type=click.Path(dir_okay=False)),
    click.option(
        "--shape",
        type=click.Choice(["chain", "star", "random", "authors", "hard"]),
        help=f"A standard tree, instead of TREE.  [default: {_DEFAULT_SHAPE_NAME}]",
    ),
    click.option(
        "--nodes",
        type=int,
        help=f"The number of nodes of the shape.  [default: {_DEFAULT_NODE_COUNT}]",
    ),
    click.option(
        "--correlation",
        type=float,
        multiple=True,
        help="The correlation of the shape's edges; give it twice for weak and strong edges.  "
        "[default: 0.8]",
    ),
    click.option(
        "--signs",
        type=click.Choice(["positive", "mixed"]),
        help="The signs of the shape's correlations.",
    ),
    click.option(
        "--model",
        type=click.Choice(["ising", "gaussian"]),
        help="The model family.  [default: ising]",
    ),
    click.option(
        "--levels", type=int, help="The number of categories of each discrete node.  [default: 2]"
    ),
)


def _add_tree_parameters(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate ``command`` with the argument and the flags that specify a tree and its model."""
    for add_parameter in reversed(_TREE_PARAMETERS):
        command = add_parameter(command)
    return command


def _build_design(flag_values: Mapping[str, Any]) -> SimulationDesign:
    """Return the model family and the noise that ``flag_values`` specify."""
    design = SimulationDesign(**{name: flag_values[name] for name in SimulationDesign._fields})
    if isinstance(design.noise, float) and isinstance(design.epsilon, float):
        raise InputError(
            "--epsilon cannot be combined with --noise when both apply to all columns; omit one",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    return design


def _load_or_generate_tree(tree_path: str | None, flag_values: Mapping[str, Any]) -> Any:
    """Return the fit or the edge list saved at ``tree_path``.

    If ``tree_path`` is None, return the edges of the standard shape that ``flag_values`` specify.
    """
    shape_options = {
        name: flag_values[name] for name in _SHAPE_FLAG_NAMES if flag_values[name] not in (None, ())
    }
    if tree_path is None:
        shape_name = shape_options.pop("shape", _DEFAULT_SHAPE_NAME)
        node_count = shape_options.pop("nodes", _DEFAULT_NODE_COUNT)
        return shape(shape_name, node_count, seed=flag_values["seed"], **shape_options)
    if shape_options:
        raise InputError(
            f"give either TREE or --{next(iter(shape_options))}, not both",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    return load(tree_path) if _is_json_path(tree_path) else read_edges(tree_path)


def _is_json_path(path: str) -> bool:
    return path.lower().endswith(".json")


def _resolve_tree_path(path: str | None, has_model_and_noise_flags: bool) -> str | None:
    """Return the file to plan from: a fit's tree.json if ``path`` is that fit's edge table.

    A fit's edge table lacks the model and the noise, so the matching tree.json in the directory of
    ``path`` replaces it. If no such file exists, raise `InputError` unless
    ``has_model_and_noise_flags``. Any other ``path`` is returned unchanged.
    """
    if path is None or _is_json_path(path):
        return path
    edge_rows = read_edge_rows(path)
    if not edge_rows or "n" not in edge_rows[0]:  # Only a fit has a sample size for each edge.
        return path
    saved_path = Path(path).with_name("tree.json")
    with suppress(InputError):
        if load(saved_path).edges["strength"].tolist() == [row["strength"] for row in edge_rows]:
            return str(saved_path)
    read_edges(path)  # Raises a more specific error if the strengths are not correlations.
    if not has_model_and_noise_flags:
        raise InputError(
            f"{path} holds the edges of a fit, without its model, noise, marginals or pruned "
            "edges. Give the fit's tree.json, which learn --out writes. To use these edges as the "
            "whole tree, with balanced columns, give --model, and --noise or --epsilon",
            ErrorCode.INSUFFICIENT_DATA,
        )
    return path


def _print_plan(plan: StudyPlan, tolerance: float) -> None:
    """Print the notes, the description, the curve and the edges tied within ``tolerance``."""
    lines = [*plan.notes, plan.description, "", f"{'Rows':>13}  Probability of success"]
    for row_count, success_rate in plan.curve.itertuples(index=False):
        bar = "#" * round(_CURVE_BAR_WIDTH * success_rate)
        lines.append(f"{row_count:>13,}  {success_rate:.3f}  {bar}".rstrip())
    if len(plan.tied_edges):
        lines += ["", f"Tied edges, which the plan does not cover (margin below {tolerance:g}):"]
    for edge in plan.tied_edges.itertuples():
        rival = "zero"
        if not pd.isna(edge.rival_source):
            rival = f"{edge.rival_source} - {edge.rival_target}"
        lines.append(f"  {edge.source} - {edge.target}, with {rival} (margin {edge.margin:.3f})")
    print_message("\n".join([*lines, ""]))


def _compute_theorem_bounds(tree: Any, design: SimulationDesign, delta: float) -> dict[str, float]:
    """Return the paper's sample sizes for ``tree``, taken as true; empty if no theorem applies."""
    with suppress(InputError):  # A pilot's tree can have a strength of ±1, or strengths in nats.
        source = create_trial_source(tree, design, seed=0, is_pilot=True)
        if not source.noise.confusion_matrices:  # The theorems assume symmetric channels.
            return planner.compute_sample_size_bounds(
                source.true_tree, source.family_name, source.noise.noise_rates.max(), delta
            )
    return {}


@add_option_flags([*_DESIGN_OPTION_NAMES, "method", "prune"])
@click.command("plan")
@_add_tree_parameters
@click.option(
    "--delta",
    type=float,
    default=0.05,
    show_default=True,
    help="The acceptable probability that any edge is missed.",
)
@click.option(
    "--tolerance",
    type=float,
    default=0.05,
    show_default=True,
    help="For a pilot, the margin in strength over its rivals from which an edge must be found.",
)
def run_plan_command(
    tree_path: str | None,
    delta: float,
    tolerance: float,
    method: str,
    prune: bool,
    **flag_values: Any,
) -> None:
    """Estimate the sample size that recovers a tree.

    The estimate comes from simulation, and is printed with the paper's bounds. The probability of
    success at other sizes, and any tied edges, go to standard error. TREE is a pilot's tree.json,
    or a CSV file of source, target and strength, which is taken as true.
    """
    design = _build_design(flag_values)
    has_noise = design.noise is not None or design.epsilon is not None
    resolved_path = _resolve_tree_path(
        tree_path, has_model_and_noise_flags=has_noise and design.model is not None
    )
    tree = _load_or_generate_tree(resolved_path, flag_values)
    options = PlanOptions(tolerance, delta, method, prune, flag_values["seed"])
    plan = build_study_plan(tree, design, options)
    if resolved_path != tree_path:
        print_message(f"Planned for {resolved_path}, the tree that these edges came from.")
    elif tree_path is not None and isinstance(tree, list):
        print_message(
            "A list of edges is taken as the whole tree, with balanced columns, and only the "
            "noise and model given here. For a pilot, plan from the tree.json of learn --out."
        )
    _print_plan(plan, tolerance)
    size_by_basis = {"simulation": plan.row_count} | _compute_theorem_bounds(tree, design, delta)
    csv_rows = (f"{basis},{size:.0f}\n" for basis, size in size_by_basis.items())
    write_stdout("basis,samples\n" + "".join(csv_rows))


@add_option_flags(_DESIGN_OPTION_NAMES)
@click.command("simulate")
@_add_tree_parameters
@click.option(
    "--samples",
    "-n",
    "row_count",
    type=int,
    default=1000,
    show_default=True,
    help="The number of rows to draw.",
)
@click.option(
    "--out",
    "output_path",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write samples.csv and true_edges.csv to this directory, instead of printing them.",
)
def run_simulate_command(
    tree_path: str | None, row_count: int, output_path: Path | None, **flag_values: Any
) -> None:
    """Draw a noisy table from a known tree.

    The table is written to standard output, and its true edges to standard error. TREE is as in
    `plan`.
    """
    output_directory = None
    if output_path:
        output_directory = OutputDirectory(output_path, "simulate", _OUTPUT_FILE_NAMES, tree_path)
    design = _build_design(flag_values)
    tree = _load_or_generate_tree(tree_path, flag_values)
    if tree_path is None:  # A header of bare numbers would be read back as data.
        tree = [(f"x{source}", f"x{target}", strength) for source, target, strength in tree]
    table, edges = _draw_table(tree, design, row_count, flag_values["seed"])
    if output_directory is None:
        click.echo(to_escaped_csv(edges), err=True, nl=False)
        write_stdout(to_escaped_csv(table))
    else:
        file_contents = (to_escaped_csv(frame).encode() for frame in (table, edges))
        output_directory.write_files(dict(zip(_OUTPUT_FILE_NAMES, file_contents, strict=True)))
        print_message(
            f"Wrote {row_count:,} rows: {', '.join(_OUTPUT_FILE_NAMES)} in {output_path}."
        )


def _draw_table(
    tree: Any, design: SimulationDesign, row_count: int, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a table of ``row_count`` rows simulated from ``tree``, and the true edge table.

    ``tree`` is a `Result` or an edge list. A `Result` keeps its fitted model, unless ``design``
    sets the model family or the number of categories.
    """
    if isinstance(tree, Result) and design.model is None and design.levels is None:
        assert tree.fit_record.model is not None  # Only a directed result has none.
        noisy_model = design.apply_noise(tree.fit_record.model, tree.graph)
        noisy_result = Result(replace(tree.fit_record, model=noisy_model))
        return noisy_result.sample(row_count, seed), tree.edges
    if isinstance(tree, Result):
        tree.fit_record.require_tree_model("a simulation with another model or levels")
    edges = getattr(tree, "edges", tree)
    build_tree_from_edges(edges)  # Raises if the strengths are not correlations.
    edges = pd.DataFrame(edges, columns=["source", "target", "strength"])
    return simulate(edges, row_count, seed=seed, **design._asdict()), edges
