# A plain implementation of the test of network invariance of van Borkulo and others (2023), with
# the defaults of their package NetworkComparisonTest: EBICglasso on Pearson correlations.
# Arguments: the number of permutations, then CSV files whose column `arm` is 0 or 1.
# It prints the p-value and the CPU seconds of each file.
arguments <- commandArgs(trailingOnly = TRUE)
permutation_count <- as.integer(arguments[1])
invisible(loadNamespace("qgraph"))

estimate_network <- function(rows) {
  suppressMessages(suppressWarnings(qgraph::EBICglasso(cor(rows), nrow(rows), gamma = 0.5)))
}

compute_max_difference <- function(rows, mask) {
  max(abs(estimate_network(rows[mask, ]) - estimate_network(rows[!mask, ])))
}

set.seed(0)
for (path in arguments[-1]) {
  table <- read.csv(path)
  rows <- as.matrix(table[names(table) != "arm"])
  mask <- table$arm == 1
  start_seconds <- proc.time()[["user.self"]]
  observed <- compute_max_difference(rows, mask)
  permuted <- replicate(permutation_count, compute_max_difference(rows, sample(mask)))
  cat(mean(c(observed, permuted) >= observed), proc.time()[["user.self"]] - start_seconds, "\n")
}
