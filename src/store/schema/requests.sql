-- What was charged to each named budget, by the minute, so that a total costs the same however many calls made it.
CREATE TABLE totals (
    deployment TEXT NOT NULL,
    tenant     TEXT NOT NULL,
    bucket     TEXT NOT NULL,
    minute     INTEGER NOT NULL,
    spent      INTEGER NOT NULL,
    calls      INTEGER NOT NULL,
    PRIMARY KEY (deployment, tenant, bucket, minute)
) STRICT, WITHOUT ROWID;

-- Which totals a call added to, for its refund. One bucket stands for all calls that are identical to it.
CREATE TABLE call_buckets (
    call   TEXT NOT NULL,
    bucket TEXT NOT NULL,
    PRIMARY KEY (call, bucket)
) STRICT, WITHOUT ROWID;

-- Short-lived and encrypted: the request behind a call, and values that were read from a private source.
CREATE TABLE sealed (
    subject    TEXT NOT NULL,
    name       TEXT NOT NULL,
    expires_ms INTEGER NOT NULL,
    body       TEXT NOT NULL,
    PRIMARY KEY (subject, name)
) STRICT;
CREATE INDEX sealed_by_expiry ON sealed (expires_ms);

CREATE TABLE sessions_that_read_untrusted (
    session_id TEXT PRIMARY KEY
) STRICT, WITHOUT ROWID;
