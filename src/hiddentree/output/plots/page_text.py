"""The variables of a page's verdict, heatmap of residuals and methods paragraph."""

from collections.abc import Sequence

from hiddentree.fit_record import FitRecord
from hiddentree.output.fit_summary import summarize_fit
from hiddentree.output.methods_paragraph import describe_methods
from hiddentree.output.option_syntax import OptionSyntax, translate_options
from hiddentree.output.plots.residual_heatmap import build_residual_heatmap
from hiddentree.output.verdict_terms import define_terms


def build_text_context(
    fit_record: FitRecord, syntax: OptionSyntax, analysis_sentences: Sequence[str]
) -> dict[str, object]:
    """Return the variables of ``verdict.html``, ``residuals.html`` and ``methods.html``.

    The page's ``notes`` are among them. All advice is written in ``syntax``. The methods
    paragraph ends with ``analysis_sentences``.
    """
    summary = summarize_fit(fit_record, syntax)
    return {
        "summary": summary,
        "verdict_terms": define_terms(summary.prose),
        "notes": [str(note) for note in translate_options(fit_record, syntax).graph.notes],
        "residual_heatmap": build_residual_heatmap(fit_record),
        "methods": describe_methods(fit_record, analysis_sentences),
    }
