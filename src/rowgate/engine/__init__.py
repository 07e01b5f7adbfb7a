"""DuckDB, and the plan of queries that a run sends to it."""
