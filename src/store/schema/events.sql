-- What happened, in order of arrival. Rows are never changed.
CREATE TABLE events (
    seq          INTEGER PRIMARY KEY,
    event_id     TEXT NOT NULL,
    session_id   TEXT NOT NULL,
    time_ms      INTEGER NOT NULL,
    parent_id    TEXT,
    zone         TEXT NOT NULL,
    content_hash TEXT NOT NULL,
    kind         TEXT NOT NULL,
    observer     TEXT NOT NULL,
    call_id      TEXT,
    -- Equal for every sighting of one action, so that the second observer adds nothing.
    identity     TEXT NOT NULL,
    body         TEXT NOT NULL,
    UNIQUE (session_id, identity)
) STRICT;
CREATE INDEX events_by_call ON events (call_id) WHERE call_id IS NOT NULL;

CREATE TRIGGER events_stay_unchanged BEFORE UPDATE ON events
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;

-- The text of tool results, apart from their events so that it can expire.
CREATE TABLE result_bodies (
    seq        INTEGER PRIMARY KEY REFERENCES events (seq) ON DELETE CASCADE,
    expires_ms INTEGER NOT NULL,
    content    TEXT NOT NULL
) STRICT;
CREATE INDEX result_bodies_by_expiry ON result_bodies (expires_ms);
