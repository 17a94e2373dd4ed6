"""A study's config: loading, merging and validation."""
