"""The clusters of a table's rows: the option ``cluster_column``, and its recognition."""
