"""The ledger's tables. A released migration is never edited: append another."""

MIGRATIONS: list[str] = [
    """
    CREATE TABLE entries (
        number INTEGER PRIMARY KEY,
        at TEXT NOT NULL,
        series TEXT NOT NULL,
        run TEXT,
        action TEXT NOT NULL,
        actor TEXT NOT NULL,
        reason TEXT NOT NULL,
        details TEXT NOT NULL,
        hash TEXT NOT NULL
    );
    CREATE INDEX entries_by_series ON entries (series, at);
    CREATE INDEX entries_by_run ON entries (run) WHERE run IS NOT NULL;

    -- The chain goes on from here and not from the last row, so that removing the last rows leaves a gap.
    CREATE TABLE head (number INTEGER NOT NULL, hash TEXT NOT NULL, at TEXT NOT NULL, sealed INTEGER NOT NULL);
    INSERT INTO head VALUES (0, '', '', 0);

    -- Each run as its latest entry has it.
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        series TEXT NOT NULL,
        status TEXT NOT NULL,
        slot TEXT,
        entry INTEGER NOT NULL,
        record TEXT NOT NULL
    );
    CREATE INDEX runs_by_series ON runs (series);
    CREATE INDEX runs_by_status ON runs (status, series);
    CREATE INDEX paused_runs ON runs (slot) WHERE status = 'paused';

    CREATE TABLE definitions (fingerprint TEXT PRIMARY KEY, text TEXT NOT NULL);
    CREATE TABLE latest_definitions (series TEXT PRIMARY KEY, fingerprint TEXT NOT NULL) WITHOUT ROWID;

    CREATE TABLE history (
        pipeline TEXT NOT NULL,
        number INTEGER NOT NULL,
        run TEXT NOT NULL,
        published TEXT NOT NULL,
        past TEXT NOT NULL,
        PRIMARY KEY (pipeline, number)
    );

    -- Runs that were cleared to publish and whose destinations may not all have committed.
    CREATE TABLE deliveries (number INTEGER PRIMARY KEY, run TEXT NOT NULL UNIQUE);

    -- The run that last replaced each destination.
    CREATE TABLE writers (target TEXT PRIMARY KEY, run TEXT NOT NULL, started TEXT NOT NULL) WITHOUT ROWID;

    CREATE TABLE outbox (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        series TEXT NOT NULL,
        run TEXT NOT NULL,
        recipient TEXT NOT NULL,
        title TEXT NOT NULL,
        body TEXT NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0,
        due REAL NOT NULL DEFAULT 0
    );
    CREATE INDEX outbox_by_series ON outbox (series, due);
    """,
]
