"""The directed information graph, from a sparse vector autoregression."""
