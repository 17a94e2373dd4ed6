# Estimate a network of a CSV table with the package qgraph, from Pearson correlations.
# Usage: Rscript qgraph_networks.R METHOD FILE
# It prints the two column numbers of each edge, counted from 0.
suppressMessages(library(qgraph))
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[2])
network <- suppressWarnings(suppressMessages(switch(arguments[1],
  EBICglasso = EBICglasso(cor(table), nrow(table)),
  ggmModSelect = ggmModSelect(cor(table), nrow(table), stepwise = FALSE, verbose = FALSE)$graph,
  stepwise = ggmModSelect(cor(table), nrow(table), verbose = FALSE)$graph
)))
edges <- which(upper.tri(network) & network != 0, arr.ind = TRUE) - 1
write.table(edges, row.names = FALSE, col.names = FALSE)
