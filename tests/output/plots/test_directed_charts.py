"""The charts of a directed fit."""

import numpy as np
import pandas as pd

from hiddentree.output.plots.directed_charts import plot_pair_scores


def test_plot_pair_scores_many_processes_keeps_the_highest_with_sources_in_rows():
    pair_scores = pd.DataFrame(np.zeros((70, 70)))
    pair_scores.loc[69, 3] = 20
    axes = plot_pair_scores(pair_scores, [(69, 3)]).axes[0]
    assert axes.get_yticklabels()[-1].get_text() == "69"
    assert axes.images[0].get_array()[59, 3] == 20
    assert axes.lines[0].get_xydata().tolist() == [[3, 59]]
