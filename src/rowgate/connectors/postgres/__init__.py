"""PostgreSQL, through ADBC."""

from rowgate.connectors.postgres.source import fetch, overlaps
from rowgate.connectors.postgres.table import PostgresTable as destination

__all__ = ["destination", "fetch", "overlaps"]
