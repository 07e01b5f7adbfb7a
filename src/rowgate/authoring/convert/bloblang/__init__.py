"""Bloblang, run on symbols instead of messages, so that each value comes out as the SQL that computes it."""
