"""The works that pages cite. Each is in ``docs/bibliography.md``, with the same text."""

from enum import Enum


class Reference(Enum):
    """A published work: its ``authors`` as a sentence names them, its ``year`` and its ``entry``.

    The entry is the text for a list of references.
    """

    NOISY_TREES = (
        "Nikolakakis, Kalogerias and Sarwate",
        2019,
        "Nikolakakis, K. E., Kalogerias, D. S. and Sarwate, A. D. (2019). Learning tree structures "
        "from noisy data. AISTATS, PMLR 89.",
    )
    LATENT_DIRECTED_TREES = (
        "Etesami, Kiyavash and Coleman",
        2012,
        "Etesami, J., Kiyavash, N. and Coleman, T. P. (2012). Learning minimal latent directed "
        "information trees. IEEE International Symposium on Information Theory.",
    )
    CHOW_LIU = (
        "Chow and Liu",
        1968,
        "Chow, C. K. and Liu, C. N. (1968). Approximating discrete probability distributions with "
        "dependence trees. IEEE Transactions on Information Theory 14, 462–467.",
    )
    FALSE_DISCOVERY_RATE = (
        "Benjamini and Hochberg",
        1995,
        "Benjamini, Y. and Hochberg, Y. (1995). Controlling the false discovery rate: a practical "
        "and powerful approach to multiple testing. Journal of the Royal Statistical Society B "
        "57, 289–300.",
    )
    NEIGHBORHOOD_SELECTION = (
        "Meinshausen and Bühlmann",
        2006,
        "Meinshausen, N. and Bühlmann, P. (2006). High-dimensional graphs and variable selection "
        "with the lasso. Annals of Statistics 34, 1436–1462.",
    )
    COVARIANCE_SELECTION = (
        "Dempster",
        1972,
        "Dempster, A. P. (1972). Covariance selection. Biometrics 28, 157–175.",
    )
    VARIMAX = (
        "Kaiser",
        1958,
        "Kaiser, H. F. (1958). The varimax criterion for analytic rotation in factor analysis. "
        "Psychometrika 23, 187–200.",
    )
    HIDDEN_STATES = (
        "Liu and Van den Broeck",
        2021,
        "Liu, A. and Van den Broeck, G. (2021). Tractable regularization of probabilistic "
        "circuits. Advances in Neural Information Processing Systems 34, 3558–3570.",
    )
    EFFECTIVE_SAMPLE_SIZE = (
        "Kish",
        1965,
        "Kish, L. (1965). Survey Sampling. Wiley.",
    )
    CLUSTER_VARIANCE = (
        "Liang and Zeger",
        1986,
        "Liang, K.-Y. and Zeger, S. L. (1986). Longitudinal data analysis using generalized "
        "linear models. Biometrika 73, 13–22.",
    )
    SERIAL_VARIANCE = (
        "Bartlett",
        1935,
        "Bartlett, M. S. (1935). Some aspects of the time-correlation problem in regard to tests "
        "of significance. Journal of the Royal Statistical Society 98, 536–543.",
    )
    GRANGER_CAUSALITY = (
        "Granger",
        1969,
        "Granger, C. W. J. (1969). Investigating causal relations by econometric models and "
        "cross-spectral methods. Econometrica 37, 424–438.",
    )
    LINEAR_FEEDBACK = (
        "Geweke",
        1982,
        "Geweke, J. (1982). Measurement of linear dependence and feedback between multiple time "
        "series. Journal of the American Statistical Association 77, 304–313.",
    )
    BLOCK_BOOTSTRAP = (
        "Künsch",
        1989,
        "Künsch, H. R. (1989). The jackknife and the bootstrap for general stationary "
        "observations. Annals of Statistics 17, 1217–1241.",
    )
    MAXIMUM_STATISTIC = (
        "Westfall and Young",
        1993,
        "Westfall, P. H. and Young, S. S. (1993). Resampling-Based Multiple Testing. Wiley.",
    )
    ROLLING_WINDOWS = (
        "Onnela et al.",
        2003,
        "Onnela, J.-P., Chakraborti, A., Kaski, K., Kertész, J. and Kanto, A. (2003). Dynamics of "
        "market correlations: taxonomy and portfolio analysis. Physical Review E 68, 056110.",
    )
    MULTIPLE_IMPUTATION = (
        "Rubin",
        1987,
        "Rubin, D. B. (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.",
    )

    def __init__(self, authors: str, year: int, entry: str) -> None:
        self.authors = authors
        self.year = year
        self.entry = entry

    @property
    def narrative_citation(self) -> str:
        """The citation as part of a sentence, such as "Chow and Liu (1968)"."""
        return f"{self.authors} ({self.year})"

    @property
    def citation(self) -> str:
        """The citation within parentheses, such as "Chow and Liu 1968"."""
        return f"{self.authors} {self.year}"
