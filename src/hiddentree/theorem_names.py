"""The names of the sample-size bounds in `hiddentree.bounds`, as tables and legends show them.

The column ``basis`` of a table of sample sizes holds one of these names, or a method's name.
"""

ISING_SUFFICIENT_THEOREM = "Theorem 1 (sufficient)"
ISING_NECESSARY_THEOREM = "Theorem 2 (necessary)"
GAUSSIAN_SUFFICIENT_THEOREM = "Theorem 3 (R = 1)"
THEOREM_NAMES = ISING_SUFFICIENT_THEOREM, ISING_NECESSARY_THEOREM, GAUSSIAN_SUFFICIENT_THEOREM
