-- What the store knows of itself: its `id`, and a fingerprint of the `keys` that its gateways share.
CREATE TABLE store_facts (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- The books that each `[store] deployment` name leads to.
CREATE TABLE deployment_names (
    name       TEXT PRIMARY KEY,
    deployment TEXT NOT NULL
) STRICT, WITHOUT ROWID;
