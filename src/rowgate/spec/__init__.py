"""The pipeline file as frozen, typed objects that know their line."""
