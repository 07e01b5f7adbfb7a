"""Amazon S3, and any storage that speaks its protocol."""

from rowgate.connectors.s3.objects import destination
from rowgate.connectors.s3.source import fetch, overlaps

__all__ = ["destination", "fetch", "overlaps"]
