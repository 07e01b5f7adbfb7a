"""Evidence for an auditor: the export, verifying the chain, and archiving its sealed segments."""
