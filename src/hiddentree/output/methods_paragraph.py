"""The methods paragraph of a fit: what was done for this result, and the works to cite for it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hiddentree.diagnostics import NoteCode
from hiddentree.errors import format_count, format_names
from hiddentree.fit_record import FitRecord
from hiddentree.models.graph.model import GraphModel
from hiddentree.models.hidden_states import HiddenStateModel
from hiddentree.output.option_syntax import PYTHON_SYNTAX, select_python_arguments
from hiddentree.output.references import Reference

_MAX_LISTED_COVARIATE_COUNT = 20
_TRANSFORM_DESCRIPTIONS = frozendict(
    returns="log returns", difference="first differences", trend="the signs of their changes"
)
_FAMILY_SENTENCES = frozendict(
    ising="The variables were modelled as binary.",
    gaussian="The variables were modelled as jointly normal.",
    categorical="The variables were modelled as unordered categories.",
    mixed="The variables ({kinds}) were modelled by their kinds, with only the ranks of numbers.",
)
_TREE_DESCRIPTIONS = frozendict(
    {
        "chow-liu": "the maximum spanning tree of the pairwise mutual information "
        f"({Reference.CHOW_LIU.citation})",
        "correlation": "the maximum spanning tree of the absolute correlations "
        f"({Reference.CHOW_LIU.citation}; {Reference.NOISY_TREES.citation})",
        "refined": "a tree by a local search from the Chow-Liu tree "
        f"({Reference.CHOW_LIU.citation}), which maximizes the "
        "Gaussian likelihood of the noisy correlations",
        "latent": "a latent tree by a local search from the Chow-Liu tree "
        f"({Reference.CHOW_LIU.citation}), which maximizes a penalized Gaussian likelihood and "
        "keeps a hidden node only if a tetrad test is significant",
    }
)


class MethodsParagraph(NamedTuple):
    """The ``text`` of a methods paragraph, and its ``references`` in alphabetical order."""

    text: str
    references: list[str]


def describe_methods(
    fit_record: FitRecord, analysis_sentences: Sequence[str] = ()
) -> MethodsParagraph:
    """Describe the data, model, tests and options of ``fit_record``, as far as it records them.

    ``analysis_sentences``, on further analyses of the same data, come last, and may cite works too.
    """
    version = (fit_record.provenance or {}).get("version")
    software = f"hiddentree {version}" if version else "an earlier release of hiddentree"
    is_directed = fit_record.graph.is_directed
    iter_sentences = _iter_directed_sentences if is_directed else _iter_undirected_sentences
    sentences = [
        f"We analysed {_describe_data(fit_record)} with {software}.",
        *iter_sentences(fit_record),
    ]
    cited_text = " ".join([*sentences, *analysis_sentences])
    arguments = {
        name: value
        for name, value in select_python_arguments(fit_record, {}).items()
        if name not in ("columns", "names")  # They describe the data, and may be long.
    }
    if version and arguments:
        sentences.append(f"The non-default options were {PYTHON_SYNTAX.format_options(arguments)}.")
    references = [reference.entry for reference in Reference if reference.citation in cited_text]
    references.sort()
    references.append(
        f"The hiddentree authors. {software.removeprefix('an earlier release of ')}: Recover the "
        "tree of dependencies behind noisy or partly hidden data. Software."
    )
    return MethodsParagraph(" ".join([*sentences, *analysis_sentences]), references)


def _describe_data(fit_record: FitRecord) -> str:
    """Return a noun phrase with the numbers of rows and columns that were fitted."""
    sample = fit_record.sample
    if not fit_record.graph.is_directed:
        text = format_count(fit_record.variable_count, "variable")
        return f"{format_count(sample.row_count, 'row')} of {text}" if sample else text
    text = f"{fit_record.variable_count:,} time series"
    if sample is None:
        return text
    text = f"{sample.row_count:,} time steps of {text}"
    if sample.cluster_count:
        text += f", from {sample.cluster_count:,} units or trials,"
    return text


def _iter_transform_sentences(fit_record: FitRecord) -> Iterator[str]:
    """Yield the sentences on how the values were converted before the fit."""
    preprocessing = fit_record.preprocessing
    if preprocessing.weekly:
        yield "Only the last value of each week was used."
    if description := _TRANSFORM_DESCRIPTIONS.get(preprocessing.transform):
        yield f"The series had been converted to {description}."


def _iter_undirected_sentences(fit_record: FitRecord) -> Iterator[str]:
    """Yield the sentences on the model, the tests and the resamples of an undirected fit."""
    yield from _iter_transform_sentences(fit_record)
    model = fit_record.get_model()
    family = model.column_family if isinstance(model, GraphModel) else model.base_model.family
    kind_counts = Counter(model.base_model.node_kinds[: fit_record.graph.observed_count])
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in kind_counts.most_common())
    yield _FAMILY_SENTENCES[family].format(kinds=kinds)
    yield from _iter_noise_sentences(fit_record)
    if fit_record.options.get("structure") == "auto":
        yield "The class of model was selected from the data, as the simplest that explains them."
    yield from _iter_structure_sentences(fit_record)
    if isinstance(model, HiddenStateModel) and model.hidden_state_count is not None:
        yield (
            f"Each variable was given a hidden node with {model.hidden_state_count} states, fitted "
            f"by EM ({Reference.HIDDEN_STATES.citation})."
        )
    yield from _iter_design_sentences(fit_record)
    if resample_count := fit_record.options.get("bootstrap"):
        unit = "rows"
        if (sample := fit_record.sample) and sample.block_length > 1:
            unit = f"blocks of {sample.block_length:,} consecutive rows"
        elif sample and sample.cluster_count:
            unit = "clusters"
        yield (
            f"Each edge's support is the proportion of {resample_count:,} subsamples of {unit}, "
            f"drawn without replacement with the seed {fit_record.options['seed']}, whose fit has "
            "that edge."
        )
    if (fit_check := fit_record.fit_check) is not None:
        outcome = "rejected the model" if not fit_check.passed else "did not reject the model"
        if not fit_check.is_conclusive:
            outcome = "was inconclusive"
        p_value = fit_check.p_value
        p_value_text = "< 0.001" if p_value < 0.001 else f"= {p_value:.2g}"
        yield (
            "A goodness-of-fit test of each pair's observed against its implied dependence "
            f"{outcome} (Bonferroni-adjusted p {p_value_text})."
        )


def _iter_noise_sentences(fit_record: FitRecord) -> Iterator[str]:
    """Yield a sentence on any measurement noise that was given or estimated."""
    noise_rates = fit_record.get_model().base_model.noise_rates
    citation = Reference.NOISY_TREES.citation
    if fit_record.noise_interval is not None:
        lower, upper = fit_record.noise_interval
        yield (
            f"Measurement noise ({citation}) was estimated at {noise_rates.max():.2g} (95% "
            f"interval {lower:.2g} to {upper:.2g}), and the strengths were corrected for it."
        )
    elif fit_record.options.get("noise") == "estimate":
        yield "Measurement noise could not be estimated."
    elif noise_rates.any():
        yield f"The strengths were corrected for known measurement noise ({citation})."


def _iter_structure_sentences(fit_record: FitRecord) -> Iterator[str]:
    """Yield the sentences on how the edges of an undirected fit were found and tested."""
    options = fit_record.options
    level_text = _format_percent(fit_record.level)
    false_discovery_text = (
        f"a nominal false discovery rate of {level_text} "
        f"({Reference.FALSE_DISCOVERY_RATE.citation})"
    )
    if names := fit_record.covariate_names:
        yield f"They were conditioned on {format_names(names, _MAX_LISTED_COVARIATE_COUNT)}."
    if factor_count := len(fit_record.factor_names):
        rotation = f", rotated by varimax ({Reference.VARIMAX.citation})" * (factor_count > 1)
        count_text = ", a number selected from the data" * (options.get("factor_count") == "auto")
        yield (
            f"We fitted {format_count(factor_count, 'hidden factor')}{count_text}{rotation}; the "
            "edges describe the dependence that remains."
        )
    if fit_record.structure == "graph":
        yield (
            "We selected a graph of conditional dependence by stepwise regression of each variable "
            f"on the others, a form of neighbourhood selection "
            f"({Reference.NEIGHBORHOOD_SELECTION.citation}), at {false_discovery_text}. Its "
            "partial correlations were estimated by maximum likelihood "
            f"({Reference.COVARIANCE_SELECTION.citation})."
        )
        return
    method = fit_record.method
    yield f"We learned {_TREE_DESCRIPTIONS.get(method, f'a tree with the function {method}')}."
    if not options.get("prune", True):
        yield "No edge was pruned."
    elif not fit_record.get_model().requires_forest:
        yield f"Edges were kept if they were significant at {false_discovery_text}."
    elif options:
        scope = " between observed variables" if fit_record.graph.hidden_nodes else ""
        yield (
            f"Edges{scope} were kept if they were significant at a familywise "
            f"level of {level_text}, with Bonferroni's correction for all pairs."
        )


def _iter_design_sentences(fit_record: FitRecord) -> Iterator[str]:
    """Yield the sentences on the weights, the dependence and the missing values of the rows."""
    sample = fit_record.sample
    if sample is None:
        return
    has_weights = fit_record.options.get("weights") is not None
    if fit_record.options.get("counts") is not None:
        total_text = "" if has_weights else f", for {sample.effective_size:,.0f} observations"
        yield f"Each row counted as many times as its frequency{total_text}."
    if has_weights:
        yield (
            "The rows were weighted, with an effective sample size of "
            f"{sample.effective_size:,.0f} ({Reference.EFFECTIVE_SAMPLE_SIZE.citation})."
        )
    corrections = []
    if sample.cluster_count:
        citation = Reference.CLUSTER_VARIANCE.citation
        corrections.append(f"the rows' {sample.cluster_count:,} clusters ({citation})")
    if sample.is_autocorrelated:
        corrections.append(f"autocorrelation ({Reference.SERIAL_VARIANCE.citation})")
    if corrections:
        yield f"Tests and 95% intervals allow for {' and for '.join(corrections)}."
    else:
        yield "Tests and 95% intervals treat the rows as independent."
    if sample.missing_value_method == "em":
        yield "Correlations were estimated from all observed values by EM."
    elif sample.missing_value_method == "pairwise":
        yield "Missing values were handled by pairwise deletion."


def _iter_directed_sentences(fit_record: FitRecord) -> Iterator[str]:
    """Yield the sentences on the preprocessing, the model and the resamples of a directed fit."""
    graph = fit_record.graph
    options = fit_record.options
    sample = fit_record.sample
    paper = Reference.LATENT_DIRECTED_TREES.citation
    if width := options.get("bin"):
        yield f"They are counts of events, in bins of width {width:g}."
    if texts := [note.text for note in graph.notes if note.code is NoteCode.PREPROCESSING]:
        clauses = (text[0].lower() + text[1:].removesuffix(".") for text in texts)
        yield f"The preprocessing was as follows: {'; '.join(clauses)}."
    if fit_record.method == "discrepancy":
        yield f"We recovered a latent directed tree from the estimated discrepancies ({paper})."
        return
    level_text = _format_percent(fit_record.level)
    graph_text = "the directed information graph"
    tree_text = f"a minimal latent directed tree ({paper})"
    structure = options.get("structure", fit_record.structure)
    if not options.get("hidden", True):
        yield "We fitted a directed tree of the observed series, by maximum likelihood."
    elif structure == "tree":
        yield f"We fitted {tree_text} to the spectral coherences."
    elif structure == "graph" or options.get("bin"):
        yield f"We estimated {graph_text}."
    else:
        yield (
            f"The model was selected from the data, between {graph_text} and {tree_text}; the "
            f"result is a {fit_record.structure}."
        )
    if hidden_count := len(graph.hidden_nodes):
        yield f"It has {format_count(hidden_count, 'hidden node')}."
    lag_text = f", at lags up to {sample.max_lag}" if sample and sample.max_lag else ""
    yield (
        "A lagged edge means that the past of its source improves the prediction of its target "
        f"({Reference.GRANGER_CAUSALITY.citation}){lag_text}, and its strength is the directed "
        f"information ({Reference.LINEAR_FEEDBACK.citation}). It is called oriented only if the "
        "data exclude the reverse direction."
    )
    if "structure" not in options:  # It is from `directed_graph`, or an earlier release.
        yield from [f"The familywise significance level was {level_text}."] if options else []
    elif fit_record.structure == "graph":
        yield (
            f"Edges were selected at a nominal false discovery rate of {level_text} "
            f"({Reference.FALSE_DISCOVERY_RATE.citation})."
        )
    else:
        yield f"The significance level was {level_text}."
    if resample_count := options.get("bootstrap"):
        scheme = "" if sample and sample.cluster_count else "block "
        citation = f" ({Reference.BLOCK_BOOTSTRAP.citation})" if scheme else ""
        yield (
            f"Each edge's support is the proportion of {resample_count:,} {scheme}bootstrap "
            f"samples{citation}, drawn with the seed {options['seed']}, whose fit has that edge."
        )


def _format_percent(proportion: float) -> str:
    """Format ``proportion`` as a percentage, without trailing zeros."""
    return f"{100 * proportion:g}%"
