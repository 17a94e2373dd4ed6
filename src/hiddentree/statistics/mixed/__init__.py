"""The mixed family: ordered columns through their ranks, and nominal columns through tables."""
