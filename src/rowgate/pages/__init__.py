"""A run as HTML and SVG: what the web app and the report have in common."""
