CREATE TABLE schema_version (version BIGINT NOT NULL);
INSERT INTO schema_version VALUES (0);

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN RAISE EXCEPTION 'events are append-only'; END $$;

CREATE TRIGGER events_stay_unchanged BEFORE UPDATE OF
    seq, event_id, time_ms, parent_id, zone, content_hash, kind, observer, call_id, identity, body ON events
FOR EACH ROW EXECUTE FUNCTION refuse_change();

-- The one change allowed: what a gateway logged without knowing the session is filed under it later.
CREATE TRIGGER events_stay_in_their_session BEFORE UPDATE OF session_id ON events
FOR EACH ROW WHEN (substr(old.session_id, 1, 8) <> 'gateway-') EXECUTE FUNCTION refuse_change();
