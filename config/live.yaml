# The paper's ten series, downloaded once: snakemake --cores 2 --configfile config/live.yaml
# DD (DuPont) replaces Dow Chemical, which merged with it in 2017; ^DJI is the Dow Jones index.
run: [live]

datasets:
  live:
    caption: Daily up/down trends of the paper's ten series, from Yahoo Finance.
    tickers: [IBM, JNJ, DD, KO, PEP, PG, F, ED, PFE, ^DJI]
    start: 1995-01-01
    end: 2025-01-01
    transform: trend
