"""JSON, and lists of dicts."""
