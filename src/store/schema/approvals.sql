-- Each change to who approves, signed and sealed. They belong to the installation, not to one config.
CREATE TABLE roster (
    position INTEGER NOT NULL PRIMARY KEY,
    entry    TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- What approvers are asked. Only the sealed body and the signed proof are believed; the rest is for finding them.
CREATE TABLE requests (
    id         TEXT PRIMARY KEY,
    deployment TEXT NOT NULL,
    tenant     TEXT NOT NULL,
    kind       TEXT NOT NULL,
    lookup     TEXT NOT NULL,
    body       TEXT NOT NULL,
    seal       TEXT NOT NULL,
    state      TEXT NOT NULL CHECK (state IN ('pending', 'approved', 'rejected', 'withdrawn')),
    proof      TEXT,
    created_ms INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL
) STRICT;
CREATE INDEX requests_by_lookup ON requests (deployment, lookup);
CREATE INDEX requests_by_state ON requests (deployment, state, created_ms);
CREATE INDEX requests_by_expiry ON requests (deployment, tenant, expires_ms);
