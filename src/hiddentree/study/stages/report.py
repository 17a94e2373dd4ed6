"""The stage that writes the index page, with a summary of a run's results and its figures."""

import json
from pathlib import Path

import pandas as pd

from hiddentree.atomic_files import write_text
from hiddentree.fit_record import FitRecord
from hiddentree.models.graph.model import GraphModel
from hiddentree.output.fit_summary import FitSummary
from hiddentree.output.option_syntax import ConfigSyntax
from hiddentree.output.plots.index_page import render_index_page
from hiddentree.output.serialization import read_fit_record
from hiddentree.study import claims
from hiddentree.study.claim_figures import link_claim_to_figures
from hiddentree.study.dataset_findings import (
    ResultTables,
    describe_results,
    read_result_table,
    select_figures,
    summarize_dataset,
)
from hiddentree.study.graph_findings import describe_factors, describe_strongest_edges
from hiddentree.study.stages import StageSettings


def report_index(
    settings: StageSettings, page_path: Path, provenance_path: Path, *input_paths: Path
) -> None:
    """Write the index page to ``page_path``, with links that are relative to it.

    Each of ``settings["sections"]`` refers to its tables by their indices in ``input_paths``.
    ``provenance_path`` is the output of `record_provenance`.
    """
    sections = {section["name"]: section for section in settings["sections"]}
    tables_by_entry = {
        name: {
            kind: read_result_table(input_paths[index])
            for kind, index in section["tables"].items()
            if kind != "tree"
        }
        for name, section in sections.items()
    }

    def select_tables(kind: str) -> dict[str, pd.DataFrame]:
        """Return the result table ``kind`` of each config entry that has such a table."""
        return {name: tables[kind] for name, tables in tables_by_entry.items() if kind in tables}

    dataset_findings = []
    for name, section in sections.items():
        if section["page"]:  # Only a dataset has one.
            fit_record = read_fit_record(input_paths[section["tables"]["tree"]])
            tables = tables_by_entry[name]
            syntax = ConfigSyntax(name, section["simulation_keys"], section["swept_options"])
            summary = _build_dataset_finding(fit_record, tables, syntax)
            dataset_findings.append((section["title"], section["page"], summary))
            section["figures"] = select_figures(section["figures"], fit_record, tables)

    hard_entry_names = [name for name, section in sections.items() if section["shape"] == "hard"]
    claim_results = [
        *claims.evaluate_simulation_claims(select_tables("needed"), hard_entry_names),
        *claims.evaluate_noisy_copy_claim(select_tables("copies")),
        *claims.evaluate_directed_claims(select_tables("recovery")),
    ]
    provenance = json.loads(provenance_path.read_bytes())
    simulation_tables = select_tables("needed") | select_tables("recovery")
    claim_findings = [
        link_claim_to_figures(result, sections, simulation_tables, settings["captions"], provenance)
        for result in claim_results
    ]
    page = render_index_page(
        dataset_findings, claim_findings, settings["sections"], settings["formats"], provenance
    )
    write_text(page_path, page)


def _build_dataset_finding(
    fit_record: FitRecord, tables: ResultTables, syntax: ConfigSyntax
) -> FitSummary:
    """Return `summarize_dataset`, with further reasons on any factors, and on ``tables``."""
    summary = summarize_dataset(fit_record, tables, syntax)
    model = fit_record.model
    if isinstance(model, GraphModel):
        names = list(map(str, fit_record.graph.nodes))
        loadings = pd.DataFrame(model.summarize_loadings(), names, model.factor_names)
        summary.reasons.extend(describe_factors(loadings))
        summary.reasons.extend(describe_strongest_edges(fit_record.graph))
    sentence_lists = describe_results(fit_record, tables).values()
    summary.reasons.extend(" ".join(sentences) for sentences in sentence_lists if sentences)
    return summary
