"""Reading of files, DataFrames and arrays into typed, validated and time-ordered columns."""
