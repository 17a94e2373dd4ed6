"""Structure learning: algorithms that map pairwise statistics to the edges of a tree."""
