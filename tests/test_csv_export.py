"""CSV output that a spreadsheet cannot execute."""

import pandas as pd

from hiddentree.csv_export import to_escaped_csv


def test_to_escaped_csv_with_formulas_escapes_them_and_leaves_the_frame_unchanged():
    frame = pd.DataFrame({"@a": pd.Categorical(["=1+1", "+x", None]), 3: [-1.5, "-b", "\t=c"]})
    assert to_escaped_csv(frame) == "'@a,3\n'=1+1,-1.5\n'+x,'-b\n,'\t=c\n"
    assert frame.iat[0, 0] == "=1+1"
