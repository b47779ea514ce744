CREATE TRIGGER events_stay_unchanged BEFORE UPDATE OF
    seq, event_id, time_ms, parent_id, zone, content_hash, kind, observer, call_id, identity, body ON events
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;

-- The one change allowed: what a gateway logged without knowing the session is filed under it later.
CREATE TRIGGER events_stay_in_their_session BEFORE UPDATE OF session_id ON events
WHEN old.session_id NOT GLOB 'gateway-*'
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;
