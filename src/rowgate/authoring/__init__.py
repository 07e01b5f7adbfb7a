"""Tools that help people write and test pipelines."""
