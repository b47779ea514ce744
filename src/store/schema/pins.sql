-- Tools' definitions, as canonical JSON.
CREATE TABLE pins (
    deployment TEXT NOT NULL,
    server     TEXT NOT NULL,
    tool       TEXT NOT NULL,
    -- What was first seen or last accepted; NULL for a tool that appeared later.
    pinned     TEXT,
    -- What the server offered instead, kept for the person to review.
    offered    TEXT,
    PRIMARY KEY (deployment, server, tool)
) STRICT;
