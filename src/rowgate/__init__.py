"""Rowgate catches bad data before it reaches anyone."""

__version__ = "0.1.0"
