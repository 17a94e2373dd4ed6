"""The stage that writes a dataset's page, from the saved fit, tables and figures of its run."""

from pathlib import Path
from tempfile import TemporaryDirectory

from hiddentree.atomic_files import write_text
from hiddentree.loading import wrap_fit_record
from hiddentree.output.option_syntax import ConfigSyntax
from hiddentree.output.plots.rendering import use_default_style
from hiddentree.output.plots.templating import format_data_uri
from hiddentree.output.serialization import read_fit_record
from hiddentree.study.dataset_findings import read_result_table, select_figures, summarize_dataset
from hiddentree.study.dataset_fit import build_figure_and_page
from hiddentree.study.dataset_methods import iter_analysis_sentences
from hiddentree.study.dataset_sections import iter_page_sections
from hiddentree.study.ground_truth import read_node_labels
from hiddentree.study.stages import StageSettings
lazy from hiddentree.study.stages.figures import chart_dataset


@use_default_style()
def report_dataset(
    settings: StageSettings, page_path: Path, tree_path: Path, *input_paths: Path
) -> None:
    """Write the page of the fit in ``tree_path`` to ``page_path``, as one file.

    ``settings`` refer to its tables, images and any file of labels by their indices in
    ``input_paths``. Nothing is fitted.
    """
    fit_record = read_fit_record(tree_path)
    result = wrap_fit_record(fit_record)
    table_paths = {kind: input_paths[index] for kind, index in settings["tables"].items()}
    tables = {kind: read_result_table(path) for kind, path in table_paths.items()}
    figures = {}
    for figure in select_figures(settings["figures"], fit_record, tables):
        figure_paths = [input_paths[index] for index in figure["input_indices"]]
        figure["image"] = _embed_figure(figure.get("chart_settings"), figure_paths)
        figures[figure["kind"]] = figure
    labels_path = input_paths[settings["labels_index"]] if "labels_index" in settings else None
    syntax = ConfigSyntax(settings["name"], settings["simulation_keys"], settings["swept_options"])
    path_texts = {kind: path.as_posix() for kind, path in table_paths.items()}
    _, page = build_figure_and_page(
        result,
        settings["title"],
        settings,
        read_node_labels(labels_path or settings.get("labels"), result.nodes),
        template_name="dataset.html",
        syntax=syntax,
        dataset_summary=summarize_dataset(fit_record, tables, syntax),
        entry_name=settings["name"],
        caption=settings["caption"],
        file_descriptions=settings["file_descriptions"],
        analysis_sentences=list(iter_analysis_sentences(settings["analyses"], tables)),
        result_sections=list(iter_page_sections(fit_record, tables, path_texts, figures)),
    )
    write_text(page_path, page)


def _embed_figure(chart_settings: StageSettings | None, input_paths: list[Path]) -> str:
    """Return the data URI of the image in ``input_paths``.

    With ``chart_settings``, the paths are instead the tables from which `chart_dataset` plots it.
    """
    if chart_settings is None:
        (image_path,) = input_paths
        return format_data_uri(image_path.read_bytes(), image_path.suffix[1:])
    with TemporaryDirectory() as directory:
        image_path = Path(directory, "chart.png")
        chart_dataset(chart_settings, [image_path], image_path.with_suffix(".csv"), *input_paths)
        return _embed_figure(None, [image_path])
