"""The comparison of the dependence among the columns between groups of rows."""
