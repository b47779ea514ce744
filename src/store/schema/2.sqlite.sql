-- From format 1 to format 2. Both databases get the same tables and columns.

-- Format 1 gateways read this column for every call. Renaming it stops any that are still running.
ALTER TABLE mandates RENAME COLUMN revoked TO is_revoked;

-- The effect of an earlier call, with which later calls are compared. `id` is a call's, a question's or a request's.
CREATE TABLE holds (
    deployment    TEXT NOT NULL,
    id            TEXT NOT NULL,
    tenant        TEXT NOT NULL,
    -- Whether the config named the call's principal and tenant.
    is_configured INTEGER NOT NULL,
    -- In whole units; '' if the call is not charged.
    amount        TEXT NOT NULL,
    kind          TEXT NOT NULL,
    level         INTEGER NOT NULL,
    effect        TEXT NOT NULL,
    expires_ms    INTEGER NOT NULL,
    PRIMARY KEY (deployment, id)
) STRICT, WITHOUT ROWID;

-- What each bucket of `totals` adds up, so that budgets do not depend on their names.
CREATE TABLE budget_buckets (
    deployment    TEXT NOT NULL,
    -- A keyed hash: of "everything", of one value such as a payee, or of a mandate's id.
    subject       TEXT NOT NULL,
    bucket        TEXT NOT NULL,
    tenant        TEXT NOT NULL,
    is_configured INTEGER NOT NULL,
    terms         TEXT NOT NULL,
    -- For a standing order: the call that set it up, a keyed hash of its id, and its end.
    order_call    TEXT,
    order_key     TEXT,
    ended_ms      INTEGER,
    PRIMARY KEY (deployment, subject, bucket)
) STRICT;
CREATE INDEX budget_buckets_of_orders ON budget_buckets (deployment, order_call) WHERE order_call IS NOT NULL;

-- Calls and requests of format 1 that have no holds or budget buckets yet. Those need the keys and the config.
CREATE TABLE imports_due (
    deployment TEXT NOT NULL,
    tenant     TEXT NOT NULL,
    id         TEXT NOT NULL,
    -- For a call that is settled, when it was made.
    settled_ms INTEGER,
    PRIMARY KEY (deployment, tenant, id)
) STRICT;
INSERT INTO imports_due SELECT deployment, tenant, id, CASE WHEN state = 'charged' THEN time_ms END
    FROM calls WHERE state IN ('sent', 'unknown') OR (state = 'charged' AND charge > 0);
INSERT INTO imports_due SELECT deployment, tenant, id, CAST(NULL AS INTEGER) FROM requests WHERE kind = 'call';

-- Format 1 kept one total for all tokens with one `jti`. It goes on counting for each of them.
ALTER TABLE mandates ADD COLUMN is_shared_by_jti INTEGER NOT NULL DEFAULT 0;
UPDATE mandates SET is_shared_by_jti = 1 WHERE holder IS NULL;

-- A mandate's terms at its last call, for reports. No decision reads them.
ALTER TABLE mandates ADD COLUMN tenant TEXT;
ALTER TABLE mandates ADD COLUMN principal TEXT;
ALTER TABLE mandates ADD COLUMN group_names TEXT;
ALTER TABLE mandates ADD COLUMN budget INTEGER;
ALTER TABLE mandates ADD COLUMN max_calls INTEGER;
ALTER TABLE mandates ADD COLUMN issued INTEGER;

-- Revocations. They are added without the ledger's lock, and get their receipt afterwards.
CREATE TABLE stops (
    deployment  TEXT NOT NULL,
    -- A mandate's id or a token's `jti`; empty for all of the deployment's mandates; or `principal`, a tab and a name.
    mandate     TEXT NOT NULL,
    has_receipt INTEGER NOT NULL,
    PRIMARY KEY (deployment, mandate)
) STRICT, WITHOUT ROWID;

-- Who made the call that a gateway's event is about. Null in other observers' events, and in those of format 1.
ALTER TABLE events ADD COLUMN deployment TEXT;
ALTER TABLE events ADD COLUMN tenant TEXT;
ALTER TABLE events ADD COLUMN principal TEXT;
CREATE INDEX calls_by_time ON events (deployment, tenant, time_ms) WHERE kind = 'tool_call' AND principal IS NOT NULL;
CREATE INDEX events_by_age ON events (deployment, time_ms) WHERE deployment IS NOT NULL;
CREATE TRIGGER events_keep_their_caller BEFORE UPDATE OF deployment, tenant, principal ON events
WHEN old.principal IS NOT NULL
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;

-- The events that a webhook has yet to get about a request: that it waits, and then how it ended.
CREATE TABLE announcements (
    request      TEXT NOT NULL PRIMARY KEY,
    deployment   TEXT NOT NULL,
    tenant       TEXT NOT NULL,
    body         TEXT NOT NULL,
    seal         TEXT NOT NULL,
    is_announced INTEGER NOT NULL,
    answer       TEXT,
    attempts     INTEGER NOT NULL,
    due_ms       INTEGER NOT NULL,
    expires_ms   INTEGER NOT NULL
) STRICT;
CREATE INDEX announcements_by_due ON announcements (deployment, due_ms);

-- The hash of each withheld definition as it was last shown to the person.
CREATE TABLE tool_reviews (
    deployment TEXT NOT NULL,
    server TEXT NOT NULL,
    tool TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (deployment, server, tool)
) STRICT;

-- Each person's sign-in at a server. `tokens` is encrypted, and until `lease_ms` one process is renewing them.
CREATE TABLE linked_accounts (
    deployment TEXT NOT NULL,
    server     TEXT NOT NULL,
    tenant     TEXT NOT NULL,
    principal  TEXT NOT NULL,
    tokens     TEXT NOT NULL,
    used_ms    INTEGER NOT NULL,
    lease_ms   INTEGER NOT NULL,
    PRIMARY KEY (deployment, server, tenant, principal)
) STRICT;

-- What each session's results held. `session`, `term` and `author` are keyed hashes, and `marks` is a set of bits.
CREATE TABLE origins (
    session INTEGER NOT NULL,
    term    INTEGER NOT NULL,
    marks   INTEGER NOT NULL,
    author  INTEGER,
    source  INTEGER NOT NULL,
    PRIMARY KEY (session, term)
) STRICT, WITHOUT ROWID;

-- The call in whose result a term first stood.
CREATE TABLE origin_sources (
    session INTEGER NOT NULL,
    id      INTEGER NOT NULL,
    tool    TEXT NOT NULL,
    call_id TEXT NOT NULL,
    time_ms INTEGER NOT NULL,
    PRIMARY KEY (session, id)
) STRICT, WITHOUT ROWID;

-- When a session's origins expire, all but the term `lasting`.
CREATE TABLE origin_sessions (
    session    INTEGER NOT NULL PRIMARY KEY,
    lasting    INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL
) STRICT;
CREATE INDEX origin_sessions_by_expiry ON origin_sessions (expires_ms);

-- The offered definition that the person has refused.
ALTER TABLE pins ADD COLUMN refused TEXT;

CREATE INDEX requests_by_time ON requests (deployment, created_ms, id);

-- For the outline of a session: see `events/outline.rs`.
CREATE INDEX prompts_by_session ON events (session_id, time_ms) WHERE kind = 'user_prompt';
CREATE INDEX steps_by_session ON events (session_id, time_ms)
    WHERE kind NOT IN ('tool_result', 'model_text', 'gateway_decision', 'classifier_decision', 'finding', 'intervention');
CREATE INDEX blocks_by_session ON events (session_id, time_ms) WHERE kind IN ('gateway_decision', 'intervention')
    AND (body LIKE '%"decision":"deny"%' OR body LIKE '%"action":"blocked_call"%') AND body NOT LIKE '%"stage":"approval"%';

-- Where format 1 had one deployment, the gateway's events are that one's, and so fall under its `[retention]`.
UPDATE events SET deployment = (SELECT min(deployment) FROM pins)
    WHERE observer = 'gateway'
    AND (SELECT count(*) FROM (SELECT deployment FROM pins UNION SELECT deployment FROM mandates) AS known) = 1;
