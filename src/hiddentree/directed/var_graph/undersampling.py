"""The lagged edges that effects within a step may have caused.

If a system is recorded more slowly than it acts, or as averages, a path of several edges takes
effect within one step. That leaves a contemporaneous edge, and the recorded values of the mediator
no longer separate its neighbours. So a process gets lagged edges from its parent's parent and from
its siblings, which no test at the recorded step can tell from direct effects.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.directed.edge_table import DirectedEdge
from hiddentree.graph import BoolArray

UNDERSAMPLING_NOTE = Note(
    "Two sources of one process act on each other within a step, as when a series is recorded more "
    "slowly than it changes. Their edges to it may then be indirect, and such edges are not "
    "oriented. Record at a shorter step to identify them.",
    NoteCode.ORIENTATION,
)


def compute_undersampled_mask(edges: Sequence[DirectedEdge]) -> BoolArray:
    """Return a mask of the lagged ``edges`` that another source of the same target may explain.

    Contemporaneous edges must join the two sources, directly or through one process that is not the
    target. The other source is then a possible mediator if the edge's source drives it, and a
    possible common cause if it drives that source and has the stronger edge to the target.
    """
    neighborhoods = defaultdict[int, set[int]](set)  # At lag 0, with the process itself.
    strengths_by_target = defaultdict[int, dict[int, float]](dict)
    for edge in edges:
        if edge.lag:
            strengths_by_target[edge.target][edge.source] = edge.strength
        else:
            for process in (edge.source, edge.target):
                neighborhoods[process] |= {edge.source, edge.target}

    def may_be_indirect(edge: DirectedEdge) -> bool:
        """Return whether any other source of the target may explain ``edge``."""
        u = edge.source
        return any(
            u in strengths_by_target[w]
            or (w in strengths_by_target[u] and strength > edge.strength)
            for w, strength in strengths_by_target[edge.target].items()
            if (neighborhoods[u] & neighborhoods[w]) - {edge.target}
        )

    return np.array([edge.lag > 0 and may_be_indirect(edge) for edge in edges], bool)
