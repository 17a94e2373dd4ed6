"""The index page of a study: its findings, figures and provenance."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

lazy import yaml

from hiddentree.output.fit_summary import FitSummary
from hiddentree.output.plots.templating import render_template
from hiddentree.output.references import Reference
from hiddentree.output.verdict_terms import define_terms


class ClaimFinding(NamedTuple):
    """A claim's ``statement``, with the ``summary`` of its evaluation.

    ``paper`` makes the claim, and is None for one of our own. ``origin`` says where, or what is
    ours. ``figures`` has the section and the kind of each figure that shows the claim.
    """

    statement: str
    paper: Reference | None
    origin: str
    summary: FitSummary
    figures: Sequence[tuple[Mapping[str, Any], str]]


def render_index_page(
    dataset_findings: Sequence[tuple[str, str, FitSummary]],
    claim_findings: Sequence[ClaimFinding],
    sections: Sequence[Mapping[str, Any]],
    formats: Sequence[str],
    provenance: Mapping[str, Any],
) -> str:
    """Return the index page of a study.

    Parameters
    ----------
    dataset_findings
        The title, link and summary of each dataset.
    claim_findings
        The papers' claims, and our own.
    sections
        For each config entry, its ``name``, ``title``, ``caption``, ``page`` and ``figures``.
    formats
        The suffixes in which each figure was written. The first that is not "pdf" is displayed.
    provenance
        The contents of ``provenance.json``.
    """
    return render_template(
        "index.html",
        title="What this run found",
        dataset_findings=dataset_findings,
        define_terms=define_terms,
        claim_findings=claim_findings,
        papers=list(dict.fromkeys(claim.paper for claim in claim_findings if claim.paper)),
        sections=sections,
        formats=formats,
        image_format=next((suffix for suffix in formats if suffix != "pdf"), None),
        provenance=provenance,
        config_text=yaml.safe_dump(
            provenance["config"], sort_keys=False, allow_unicode=True, default_flow_style=None
        ),
    )
