"""The state folder and the SQLite ledger in it: what ran, what was decided, and by whom."""
