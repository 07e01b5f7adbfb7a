"""CSV, TSV and the sheets of workbooks."""
