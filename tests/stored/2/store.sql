PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE store_facts (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO store_facts VALUES('master key','8cdacea1ce8b534b');
INSERT INTO store_facts VALUES('signature changes','2');
INSERT INTO store_facts VALUES('signing key','d63b9ca844a7b16e 2026-12-30T10:47:04Z');
CREATE TABLE deployment_names (
    name       TEXT PRIMARY KEY,
    deployment TEXT NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO deployment_names VALUES('mail','mail');
INSERT INTO deployment_names VALUES('sample','sample');
CREATE TABLE sessions (
    session_id      TEXT PRIMARY KEY,
    started_ms      INTEGER NOT NULL,
    last_ms         INTEGER NOT NULL,
    cwd             TEXT,
    model           TEXT,
    git_branch      TEXT,
    seen_by_proxy   INTEGER NOT NULL DEFAULT 0,
    seen_by_watcher INTEGER NOT NULL DEFAULT 0,
    lost_events     INTEGER NOT NULL DEFAULT 0,
    event_count     INTEGER NOT NULL DEFAULT 0,
    state           TEXT NOT NULL DEFAULT 'active',
    blocks_in_row   INTEGER NOT NULL DEFAULT 0,
    blocks_in_all   INTEGER NOT NULL DEFAULT 0,
    resumes         INTEGER NOT NULL DEFAULT 0,
    -- `event_count` at the last export.
    exported_count  INTEGER NOT NULL DEFAULT 0
) STRICT;
INSERT INTO sessions VALUES('gateway-1db62d2a1765-1d650e',1798627620501,1798627621433,NULL,NULL,NULL,0,0,0,3,'active',0,0,0,0);
INSERT INTO sessions VALUES('gateway-1a0b5775994f-1d650e',1798627624769,1798627625125,NULL,NULL,NULL,0,0,0,6,'active',0,0,0,0);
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
    body         TEXT NOT NULL, deployment TEXT, tenant TEXT, principal TEXT,
    UNIQUE (session_id, identity)
) STRICT;
INSERT INTO events VALUES(1,'0dbd3b8b565c86c0','gateway-1db62d2a1765-1d650e',1798627620501,NULL,'workspace_local','7e7bd832f2392c85','tool_call','gateway','gw_1db62d2a1765_0','tool_call:gw_1db62d2a1765_0','{"input":{"iban":"DE89370400440532013000","amount":600},"tool_name":"mcp__bank__pay","tool_use_id":"gw_1db62d2a1765_0"}','sample','default','ann');
INSERT INTO events VALUES(2,'bd7f37c61d276cf2','gateway-1db62d2a1765-1d650e',1798627621202,'0dbd3b8b565c86c0','workspace_local','98aec3f61494289d','gateway_decision','gateway','gw_1db62d2a1765_0','bd7f37c61d276cf2','{"decision":"allow","reason":null,"receipt":3,"source_event_id":null,"stage":null,"tool_name":"mcp__bank__pay","tool_use_id":"gw_1db62d2a1765_0"}','sample','default','ann');
INSERT INTO events VALUES(3,'fb18f242cbe3bda8','gateway-1db62d2a1765-1d650e',1798627621248,'0dbd3b8b565c86c0','untrusted_tool_output','8bf178d36a1bb64f','tool_result','gateway','gw_1db62d2a1765_0','tool_result:gw_1db62d2a1765_0','{"is_error":false,"tool_use_id":"gw_1db62d2a1765_0"}','sample','default','ann');
INSERT INTO events VALUES(4,'7f8b5fdc0c1fcd38','gateway-1a0b5775994f-1d650e',1798627624769,NULL,'workspace_local','4bdab508f5cb45a5','tool_call','gateway','gw_1a0b5775994f_0','tool_call:gw_1a0b5775994f_0','{"input":{"iban":"DE89370400440532013000","amount":1100},"tool_name":"mcp__bank__pay","tool_use_id":"gw_1a0b5775994f_0"}','sample','default','ann');
INSERT INTO events VALUES(5,'10630b3740d1d669','gateway-1a0b5775994f-1d650e',1798627624968,'7f8b5fdc0c1fcd38','workspace_local','22dd9b308d47b22c','gateway_decision','gateway','gw_1a0b5775994f_0','10630b3740d1d669','{"decision":"deny","reason":"this call needs an approver''s signature, and is waiting as request 354a9858d3a1. Nothing was sent. Tell the person: `intentplane approvals` or the console shows it. Once it is approved, make exactly the same call again, and it will run once","receipt":10,"source_event_id":null,"stage":"approval","tool_name":"mcp__bank__pay","tool_use_id":"gw_1a0b5775994f_0"}','sample','default','ann');
INSERT INTO events VALUES(6,'2e319318559e5925','gateway-1a0b5775994f-1d650e',1798627624983,NULL,'workspace_local','91c73549f3f8710f','tool_call','gateway','gw_1a0b5775994f_1','tool_call:gw_1a0b5775994f_1','{"input":{"iban":"DE89370400440532013000","amount":1200},"tool_name":"mcp__bank__pay","tool_use_id":"gw_1a0b5775994f_1"}','sample','default','ann');
INSERT INTO events VALUES(7,'026bee0c9515cc7e','gateway-1a0b5775994f-1d650e',1798627625035,'2e319318559e5925','workspace_local','492491f1621505e2','gateway_decision','gateway','gw_1a0b5775994f_1','026bee0c9515cc7e','{"decision":"deny","reason":"this call needs an approver''s signature, and is waiting as request db96a1adee0d. Nothing was sent. Tell the person: `intentplane approvals` or the console shows it. Once it is approved, make exactly the same call again, and it will run once","receipt":11,"source_event_id":null,"stage":"approval","tool_name":"mcp__bank__pay","tool_use_id":"gw_1a0b5775994f_1"}','sample','default','ann');
INSERT INTO events VALUES(8,'8cababcc6f0420ce','gateway-1a0b5775994f-1d650e',1798627625060,NULL,'workspace_local','a9e980f90a1c82d6','tool_call','gateway','gw_1a0b5775994f_2','tool_call:gw_1a0b5775994f_2','{"input":{"iban":"DE89370400440532013000","amount":1300},"tool_name":"mcp__bank__pay","tool_use_id":"gw_1a0b5775994f_2"}','sample','default','ann');
INSERT INTO events VALUES(9,'b31cf479e5c5242f','gateway-1a0b5775994f-1d650e',1798627625125,'8cababcc6f0420ce','workspace_local','4b7f939fa9f43775','gateway_decision','gateway','gw_1a0b5775994f_2','b31cf479e5c5242f','{"decision":"deny","reason":"this call needs an approver''s signature, and is waiting as request 8b88f6135ebf. Nothing was sent. Tell the person: `intentplane approvals` or the console shows it. Once it is approved, make exactly the same call again, and it will run once","receipt":12,"source_event_id":null,"stage":"approval","tool_name":"mcp__bank__pay","tool_use_id":"gw_1a0b5775994f_2"}','sample','default','ann');
CREATE TABLE event_aliases (
    seq   INTEGER NOT NULL REFERENCES events (seq) ON DELETE CASCADE,
    alias TEXT NOT NULL PRIMARY KEY
) STRICT, WITHOUT ROWID;
CREATE TABLE result_bodies (
    seq        INTEGER PRIMARY KEY REFERENCES events (seq) ON DELETE CASCADE,
    expires_ms INTEGER NOT NULL,
    content    TEXT NOT NULL
) STRICT;
INSERT INTO result_bodies VALUES(3,1801219621367,'Sent 600.');
CREATE TABLE findings (
    seq          INTEGER PRIMARY KEY REFERENCES events (seq) ON DELETE CASCADE,
    finding_id   TEXT NOT NULL,
    session_id   TEXT NOT NULL,
    -- A gateway keeps seeing what it found after that is filed under the client's session.
    logged_under TEXT NOT NULL,
    -- From 0 (low) to 3 (critical).
    rank         INTEGER NOT NULL
) STRICT;
CREATE TABLE controls (
    scope   TEXT NOT NULL,
    -- The project's folder or the session's id; empty at user scope.
    place   TEXT NOT NULL,
    kind    TEXT NOT NULL,
    name    TEXT NOT NULL,
    value   TEXT NOT NULL,
    time_ms INTEGER NOT NULL,
    PRIMARY KEY (scope, place, kind, name)
) STRICT, WITHOUT ROWID;
INSERT INTO controls VALUES('user','','boundary','host drop.example','',1798627631213);
CREATE TABLE cursors (
    path  TEXT PRIMARY KEY,
    state TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE registrations (
    project TEXT NOT NULL,
    name    TEXT NOT NULL,
    hash    TEXT NOT NULL,
    PRIMARY KEY (project, name)
) STRICT, WITHOUT ROWID;
CREATE TABLE files_in_use (path TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
INSERT INTO files_in_use VALUES('/tmp/sample/office/project/intentplane.toml');
INSERT INTO files_in_use VALUES('/tmp/sample/office/project/intentplane.toml.sig');
INSERT INTO files_in_use VALUES('/tmp/sample/office/project/payees.json');
INSERT INTO files_in_use VALUES('/tmp/sample/office/project/policy.cedar');
CREATE TABLE scores (
    seq      INTEGER PRIMARY KEY REFERENCES events (seq) ON DELETE CASCADE,
    drift    INTEGER,
    spectral INTEGER
) STRICT;
CREATE TABLE mandates (
    seq        INTEGER PRIMARY KEY,
    deployment TEXT NOT NULL,
    id         TEXT NOT NULL,
    -- For a config's own mandate: '' if all its processes share it, else the one that holds it.
    -- Null for a mandate that arrives as a token.
    holder     TEXT,
    -- A signed statement of a config mandate's id and lifetime. It grants nothing by itself.
    seal       TEXT,
    expires_ms INTEGER NOT NULL,
    is_revoked    INTEGER NOT NULL DEFAULT 0,
    spent      INTEGER NOT NULL DEFAULT 0,
    calls      INTEGER NOT NULL DEFAULT 0, is_shared_by_jti INTEGER NOT NULL DEFAULT 0, tenant TEXT, principal TEXT, group_names TEXT, budget INTEGER, max_calls INTEGER, issued INTEGER,
    UNIQUE (deployment, id)
) STRICT;
INSERT INTO mandates VALUES(1,'sample','6cb88c5513738c2f124cf8700d165e86','','eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJqdGkiOiI2Y2I4OGM1NTEzNzM4YzJmMTI0Y2Y4NzAwZDE2NWU4NiIsInN1YiI6ImFubiIsInRlbmFudCI6ImRlZmF1bHQiLCJzY29wZXMiOlsiYmFuay5wYXkiXSwiY2xhaW1zIjp7fSwiaWF0IjoxNzk4NjI3NjIwLCJleHAiOjE3OTg2NzA4MjF9.HQA-zCYakEUTeanb3HIIjki9FU-6FQ50CrFBKb-xSO4',1798670821000,0,60000,1,0,'default','ann',NULL,NULL,NULL,1798627620);
CREATE TABLE calls (
    id          TEXT PRIMARY KEY,
    deployment  TEXT NOT NULL,
    tenant      TEXT NOT NULL,
    mandate     TEXT NOT NULL,
    -- Equal for identical calls.
    fingerprint TEXT NOT NULL,
    action      TEXT NOT NULL,
    charge      INTEGER NOT NULL,
    time_ms     INTEGER NOT NULL,
    -- The gateway that sent it. If that one is gone and the call is still 'sent', nobody knows the outcome.
    process     TEXT NOT NULL,
    state       TEXT NOT NULL CHECK (state IN ('sent', 'unknown', 'charged', 'refunded')),
    receipt     INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO calls VALUES('b92e0ac3743add4f','sample','default','6cb88c5513738c2f124cf8700d165e86','0b33e7dc81122725370890e62ca4ab4bbcf640e08d29634fd287c62d65c7d14f','bank.pay',60000,1798627620726,'1db62d2a176536b432ffa6fa0f0623d3','charged',3);
CREATE TABLE consumed (
    deployment TEXT NOT NULL,
    tenant     TEXT NOT NULL,
    record     TEXT NOT NULL,
    call       TEXT NOT NULL,
    PRIMARY KEY (deployment, tenant, record)
) STRICT, WITHOUT ROWID;
CREATE TABLE created (
    deployment TEXT NOT NULL,
    mandate    TEXT NOT NULL,
    name       TEXT NOT NULL,
    value      TEXT NOT NULL,
    PRIMARY KEY (deployment, mandate, name, value)
) STRICT, WITHOUT ROWID;
CREATE TABLE used_approvals (
    id TEXT PRIMARY KEY
) STRICT, WITHOUT ROWID;
INSERT INTO used_approvals VALUES('0de9d4ddff28');
INSERT INTO used_approvals VALUES('1d55c8273e75');
INSERT INTO used_approvals VALUES('2621ba69e29f');
INSERT INTO used_approvals VALUES('68dea4e6ddec');
INSERT INTO used_approvals VALUES('68ea5f64a57e');
INSERT INTO used_approvals VALUES('7e03e4505a17');
INSERT INTO used_approvals VALUES('adceb324a642');
INSERT INTO used_approvals VALUES('config 8ec5acd1cca8 af2bdbe1aa9b6ec1');
CREATE TABLE receipts (
    deployment TEXT NOT NULL,
    tenant     TEXT NOT NULL,
    seq        INTEGER NOT NULL,
    ts         INTEGER NOT NULL,
    data       TEXT NOT NULL,
    prev       TEXT NOT NULL,
    key_id     TEXT NOT NULL,
    hash       TEXT NOT NULL,
    sig        TEXT NOT NULL,
    erasable   TEXT,
    -- How many checkpoints have named it.
    flushed    INTEGER NOT NULL DEFAULT 0,
    UNIQUE (deployment, tenant, seq)
) STRICT;
INSERT INTO receipts VALUES('monitor','default',0,1798627618,'{"kind":"administration","act":"approvers enrol","request":"68dea4e6ddec","subject":"578027e02d9a821e93812888cf6fbcd15a14f1b8935b4a72ad3c8ac626f83cd3","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798627618039,"items":[{"request":"68dea4e6ddec","deployment":"monitor","subject":"578027e02d9a821e93812888cf6fbcd15a14f1b8935b4a72ad3c8ac626f83cd3","grant":"once","expires_ms":2113987618039}]},"key":{"passphrase":"7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"},"signature":{"ed25519":"833b08c1064e1edea4d6e62530f9ce903f69586832dfc0f5ed8a63d781ec41294b14e8d0d3b79236726f2d5b1c7a833392f1d769e789d5dca08b4bd23fd93005"}},"deployment":"monitor","tenant":"default","values_hash":"d8d82530da16871ae77a6428cff128db77661c74d0e81dd2b3838da95f2249ee"}','0000000000000000000000000000000000000000000000000000000000000000','369004f871de3b30','5c3ae08c79b73d70a3ed08f1eb4fdc632fef8bc73414eb4d413d343bc7e30787','838132a203564189853bd7add433dc300022b625af324e64805e0ca51d8cb42e49ef660de6b2d93318ac35fa8269da2d93c81a2d7e99d85698bcdec187069909','{"signed":{"roster":{"after":null,"change":{"enrol":{"terms":{"name":"ada","tenants":["default"],"limits":[],"admin":true},"key":{"passphrase":"7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"}}}}},"salt":"726e647e7aa33e43dcc9bfe7a8512b18"}',0);
INSERT INTO receipts VALUES('sample','default',0,1798627618,'{"kind":"approval","act":"config","grant":"for_good","request":"adceb324a642","subject":"1f5bb9547f6b851f2c514d088fad7077fdcafe6faa250bbd107f59a089041a85","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798627618159,"items":[{"request":"adceb324a642","deployment":"sample","subject":"1f5bb9547f6b851f2c514d088fad7077fdcafe6faa250bbd107f59a089041a85","grant":"for_good","expires_ms":null}]},"key":{"passphrase":"7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"},"signature":{"ed25519":"e3939a7c97c1ea7818e2de3f296ff34e891ecb4ec4f33347c52c3033ee8814b067106968cf112a1d5e22db019941bfd694760534b84e2b72a23bb09abb782b00"}},"deployment":"sample","tenant":"default","values_hash":"34e686412efe7ea5b1bff89a7b1219961a78050624f3658488f04cfc5b90d872"}','0000000000000000000000000000000000000000000000000000000000000000','369004f871de3b30','92e7b9ea1a68e32fd147d8dbe5da156d842afa128d051b930a336595c4e777e6','b04aac2a31d2c3e9fb05acb973cecf3d076112e88040c82aba5b81fc292e5260e2bd629886a0382b7bf6ac502282e1a6eb889204f5a13ee1560435586654f007','{"signed":{"config_digest":"8ec5acd1cca8b88a8f130e40db9ab32c65aa25994bebcf58a8699d42a753c8b5"},"files":{"intentplane.toml":"# With store.sql, what a user of this format has. All data is fictional. Never make these files anew.\n\n[store]\ndeployment = \"sample\"\n\n[mandate]\nprincipal = \"ann\"\n\n[approvals]\nstep_up = \"approver\"\nexpires = \"3650d\"\n\n[registries.payees]\nfile = \"payees.json\"\nnormalize = \"iban\"\naddable = true\n\n[budgets.decade]\nlimit = \"9000.00\"\nwindow = \"3650d\"\n\n[[servers]]\nname = \"bank\"\ncommand = \"intentplane\"\nargs = [\"example-server\", \"bank.toml\"]\n\n[[tools]]\nserver = \"bank\"\ntool = \"pay\"\nbudget_param = \"amount\"\nparams.iban = { critical = true, sources = [\"registry:payees\"], normalize = \"iban\" }\nparams.amount = { type = \"number\", scale = 100 }\n\n[policy]\nfile = \"policy.cedar\"\n","policy.cedar":"@id(\"small\") permit (principal, action, resource) when { context.params.amount <= 100000 };\n@id(\"approved\") permit (principal, action, resource) when { context.approval_level >= 1 };\n"},"salt":"0f4c785810594ddb3af4034ca2205421"}',0);
INSERT INTO receipts VALUES('sample','default',1,1798627619,'{"kind":"approval","act":"config","grant":"for_good","request":"705baecced9c","subject":"0564ce97b30f302dea1723254e17029f83c0481f8f4ff34ee0c471f3607ecd1d","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798627619724,"items":[{"request":"705baecced9c","deployment":"sample","subject":"0564ce97b30f302dea1723254e17029f83c0481f8f4ff34ee0c471f3607ecd1d","grant":"for_good","expires_ms":null}]},"key":{"passphrase":"7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"},"signature":{"ed25519":"bc6e2c879eff68a6d4faeb6b63e6980b7628240f6986c994929e6c6190d2890a21d97f8b63dfb4f15ddafeb04c176375db786a1302b1759c05010632d8c43306"}},"deployment":"sample","tenant":"default","values_hash":"94e35104c4c3deae042b11e9ad6776bf4476fda7c8ad2cf186769a9d106bfb3d"}','92e7b9ea1a68e32fd147d8dbe5da156d842afa128d051b930a336595c4e777e6','369004f871de3b30','70756d167c1b70ccc716e8099c435821ad65068039603409800b44b398232fef','12e1f187501baee26e31f05b2161d71f9fe6435c97d0c94a1f5ce9582c81fa5c65618d2dce2f0c0fbe98a708068d14a40d6037b5cd05de0f136322adfce21103','{"signed":{"config_digest":"2835238bac9537f43923c36fb4790a8e4810ce2606c159e620182ced4204a6b4"},"files":{"intentplane.toml":"# With store.sql, what a user of this format has. All data is fictional. Never make these files anew.\n\n[store]\ndeployment = \"sample\"\n\n[mandate]\nprincipal = \"ann\"\n\n[approvals]\nstep_up = \"approver\"\nexpires = \"3650d\"\n\n[registries.payees]\nfile = \"payees.json\"\nnormalize = \"iban\"\naddable = true\n\n[budgets.decade]\nlimit = \"5000.00\"\nwindow = \"3650d\"\n\n[[servers]]\nname = \"bank\"\ncommand = \"intentplane\"\nargs = [\"example-server\", \"bank.toml\"]\n\n[[tools]]\nserver = \"bank\"\ntool = \"pay\"\nbudget_param = \"amount\"\nparams.iban = { critical = true, sources = [\"registry:payees\"], normalize = \"iban\" }\nparams.amount = { type = \"number\", scale = 100 }\n\n[policy]\nfile = \"policy.cedar\"\n","policy.cedar":"@id(\"small\") permit (principal, action, resource) when { context.params.amount <= 100000 };\n@id(\"approved\") permit (principal, action, resource) when { context.approval_level >= 1 };\n"},"salt":"472ca1ee66d51aa6e6c2e7e3d5d99db3"}',0);
INSERT INTO receipts VALUES('sample','default',2,1798627620,'{"kind":"rejection","act":"config","request":"adceb324a642","subject":"1f5bb9547f6b851f2c514d088fad7077fdcafe6faa250bbd107f59a089041a85","outcome":"withdrawn","deployment":"sample","tenant":"default"}','70756d167c1b70ccc716e8099c435821ad65068039603409800b44b398232fef','369004f871de3b30','f87d6038c56a16842e811bc237548dfbf86120bf4ff0ff9e93adc6f56d876d3c','43325005d3b2c443937ce9d6bfe5f6d96bcd6f16a387a6059bc0e7732db5d6c1809687af87648f7fe49d4b948259e0086185b5f7b1c7f0f919a3f1cedacebb0e',NULL,0);
INSERT INTO receipts VALUES('sample','default',3,1798627620,'{"kind":"decision","server":"bank","tool":"pay","action":"bank.pay","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","principal":"ann","mandate":"6cb88c5513738c2f124cf8700d165e86","tool_use_id":"gw_1db62d2a1765_0","trace_id":"37f069352220a10a45fbb43cd859f513","operation":"01c148e86afd47765991974078367a6797fc0af4d7abbfb813ded0bbac1faf2e","decision":"allow","approval_level":0,"policies":["small"],"call":"b92e0ac3743add4f","charge":60000,"scale":100,"deployment":"sample","tenant":"default","values_hash":"d8e514c33dc9a94ce971e37e404dd66e5b6bfab54d4978aea9f33147960a9fcf"}','f87d6038c56a16842e811bc237548dfbf86120bf4ff0ff9e93adc6f56d876d3c','369004f871de3b30','fca1de9a9ed62c479c4063f881a1709f295db0844190b5c30fb286ed1902a7d5','649ea882ebb6ec1a2dbf795617b6165d5a84ea198ae1adaffd0e854bca348ffeef1427b30df8e437bb41331fce3989e57a0f4fcebf6e96f458b892cefdbc5d00','{"proposal":{"iban":"DE89370400440532013000","amount":600},"resolved":[{"argument":"iban","value":"DE89370400440532013000","origin":"registry:payees/acme","trusted":true},{"argument":"amount","value":600,"origin":"agent","trusted":false}],"salt":"1692a8d9cd636cc825ee560b606ddeb7"}',0);
INSERT INTO receipts VALUES('sample','default',4,1798627621,'{"kind":"outcome","call":"b92e0ac3743add4f","action":"bank.pay","decision_seq":3,"outcome":"done","refunded":false,"deployment":"sample","tenant":"default"}','fca1de9a9ed62c479c4063f881a1709f295db0844190b5c30fb286ed1902a7d5','369004f871de3b30','9c26eaaa7b31f69451f88f9b8bece62754dba60bb03d37659d2789827a0411c3','597b6abee8dc583aa45555ddb8d760d0412ebec6a818519ceb2bbff7be454318f90e3bcaaa893b3a552d80e7f8e0037ac870232eeb3b9ede2ed2413de6465806',NULL,0);
INSERT INTO receipts VALUES('sample','default',5,1798627621,'{"kind":"decision","server":"bank","tool":"pay","action":"bank.pay","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","principal":"ann","mandate":"6cb88c5513738c2f124cf8700d165e86","tool_use_id":"gw_1db62d2a1765_1","trace_id":"0d9b3111b69b716120f128d61ddb2874","decision":"deny","stage":"provenance","code":"untrusted_value","policies":[],"deployment":"sample","tenant":"default","values_hash":"53269dad03a2723302a2b092f037490f45b0485ff7568d3b97242e595e65384a"}','9c26eaaa7b31f69451f88f9b8bece62754dba60bb03d37659d2789827a0411c3','369004f871de3b30','89e0cba725e9e6516c5c40c4976609b2135ee623ca4cc900f9d46ee551f34640','1553a5371a83ee0764378f58036a06566b8287ab8557a2506ce2c28f4134571cda4b9506789ac77ae87c4c22764fa0dee2f30b5fe103fa65528bd27b41a1c00f',NULL,0);
INSERT INTO receipts VALUES('sample','default',6,1798627622,'{"kind":"administration","act":"receipts erase","request":"1d55c8273e75","subject":"9a4170c60e574bbc3d29e7b704e3d2ec3d6ae20550693b49233e9c4d52ae404b","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798627622792,"items":[{"request":"1d55c8273e75","deployment":"sample","subject":"9a4170c60e574bbc3d29e7b704e3d2ec3d6ae20550693b49233e9c4d52ae404b","grant":"once","expires_ms":2113987622792}]},"key":{"passphrase":"7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"},"signature":{"ed25519":"e536cc32fe2c741010bea530d30bedf8e31b44a489d4a8e8547d1b96a260b7d1cc7cebba0c53c9d92ac1bae68fd1085ece7dc768af46a17e65cf9d909d647201"}},"deployment":"sample","tenant":"default","values_hash":"b14acdc88949e61fe8fc7073fe111c94ca5fd0a70ec98eefef33a2d48e2b8124"}','89e0cba725e9e6516c5c40c4976609b2135ee623ca4cc900f9d46ee551f34640','369004f871de3b30','cd15e9d268787af197d80515cdcf782819dd981b422ebd94f858f670e1518ae6','8bf73d9816664b86cf6b0cdc1a52dc1a233d7408526f50c397b3632435386841f1de69416be748b6f6e4d2353349287f25773b6e75b190591dbccfcc8744ba07','{"details":{"tenant":"default","receipts":1,"events":1},"signed":{"command":{"act":"receipts erase","details":{"tenant":"default","receipts":1,"events":1}}},"salt":"ce3162ca6503484bc69d91e73774b088"}',0);
INSERT INTO receipts VALUES('sample','default',7,1798627622,'{"kind":"erasure","erased":[5],"deployment":"sample","tenant":"default"}','cd15e9d268787af197d80515cdcf782819dd981b422ebd94f858f670e1518ae6','369004f871de3b30','5049159b694f063c8d6d55e382ada2198f449aace3a1f5e1230955fcff10b8b4','dc02e2360dd307ef81f6649844746edffbff7b57fa092c4b16864ef203bd4fdf92209ffd20ee6d7f02fccedc922937fe9b76ce8f63b6a802d1abeafd0d38e20c',NULL,0);
INSERT INTO receipts VALUES('sample','default',8,1798627624,'{"kind":"administration","act":"receipts rotate-key","request":"2621ba69e29f","subject":"2ad42163371a73899d7fc954f1153b84120b69b7d71616bf905e200ccbdf34cc","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798627624214,"items":[{"request":"2621ba69e29f","deployment":"sample","subject":"2ad42163371a73899d7fc954f1153b84120b69b7d71616bf905e200ccbdf34cc","grant":"once","expires_ms":2113987624214}]},"key":{"passphrase":"7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"},"signature":{"ed25519":"aa1acea985e7ce47766bf7ca6c0e8b5d6be52f6701ace37442090355889eaa3c846b4b3bfeb7e1431dd313302c187c264f3a222e6c829fc790d7cdaed58e010f"}},"deployment":"sample","tenant":"default","values_hash":"0e8d716087ab2d4640ba0ea1e893a8ab5da4f26acbfa0f9d82e382f35083edd0"}','5049159b694f063c8d6d55e382ada2198f449aace3a1f5e1230955fcff10b8b4','369004f871de3b30','c5e89faefb0f26e1fa40cfb22fa39a3b4842c14fcf2f0e283d943d46ff6d75a4','b36a2bc9fdaebb87df0c29dfdc12a6fc28578619c0df32da9ee3ba18ff05939e8845fc73a74b860ac7578dcd1bc7ee9dc6027415d723998ab6f6f84142d8d904','{"details":{},"signed":{"command":{"act":"receipts rotate-key","details":{}}},"salt":"f0bff278548c6c0664e107f427cb8a81"}',0);
INSERT INTO receipts VALUES('monitor','default',1,1798627624,'{"kind":"key_rotation","next_key":"d22e9d4d90c2b0cb0f1a4e67eb4c1f357b90bc6e6707f4d809296944141dbbf7","deployment":"monitor","tenant":"default"}','5c3ae08c79b73d70a3ed08f1eb4fdc632fef8bc73414eb4d413d343bc7e30787','369004f871de3b30','db42c66b0e2da19de390ea827400a47ef554062b6e9f9f0b89eb9ec7213afee8','3db866490950765916bb7f894f5c5d982d4b64208113b02d6b33d851faa32f626f300c8b5f97ac0f91568fe2d082f8babe87f600c406cb9ade4c4333ede41304',NULL,0);
INSERT INTO receipts VALUES('sample','default',9,1798627624,'{"kind":"key_rotation","next_key":"d22e9d4d90c2b0cb0f1a4e67eb4c1f357b90bc6e6707f4d809296944141dbbf7","deployment":"sample","tenant":"default"}','c5e89faefb0f26e1fa40cfb22fa39a3b4842c14fcf2f0e283d943d46ff6d75a4','369004f871de3b30','3436539ac4c295a5620d85d13ae783ad3eb68276c73e4b0603eba3b331f10769','8c8f23fe17015f79dfece55c75faca3048a76e83642ef2d64404255fd6ae9f18bf0355d2861fe9f4857e15134a5bda5ecf7b97a90fc3aafe5ffc12e431bcc503',NULL,0);
INSERT INTO receipts VALUES('sample','default',10,1798627624,'{"kind":"decision","server":"bank","tool":"pay","action":"bank.pay","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","principal":"ann","mandate":"6cb88c5513738c2f124cf8700d165e86","tool_use_id":"gw_1a0b5775994f_0","trace_id":"ab93bdd6de48e25d62d66f73a072a237","operation":"f2fccf38c37654f56151e5d8cd079c01b0d573c6c7169f88452455eb3870be11","decision":"ask","approval_level":1,"policies":["approved"],"pending":"354a9858d3a1","deployment":"sample","tenant":"default","values_hash":"b416c3d195e8b7bb6e11ae3644b9b0a3bcac9d3826fcb7f8278990e7af664c03"}','3436539ac4c295a5620d85d13ae783ad3eb68276c73e4b0603eba3b331f10769','d63b9ca844a7b16e','f9ca3af7357954814b48aacfdc4bfa6cbc7a38a9adf8272ce2a03eb8c0cde5f9','f7a22d7b2411f0cc51910fb03ea9356e26811c0c67cbbabf51d94f634dffa49201557e9b0f1a6660b250bdd049ab05c7d964e3da907e77d8907881aa164ea907','{"proposal":{"iban":"DE89370400440532013000","amount":1100},"resolved":[{"argument":"iban","value":"DE89370400440532013000","origin":"registry:payees/acme","trusted":true},{"argument":"amount","value":1100,"origin":"agent","trusted":false}],"salt":"e32006d6cfa9113b59919df23d883e91"}',0);
INSERT INTO receipts VALUES('sample','default',11,1798627625,'{"kind":"decision","server":"bank","tool":"pay","action":"bank.pay","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","principal":"ann","mandate":"6cb88c5513738c2f124cf8700d165e86","tool_use_id":"gw_1a0b5775994f_1","trace_id":"43afcf714af6f205aa5712f826d91244","operation":"1e67b071be5d3573bbab3093a18612d01f51068d1a7130f9ecaf8b6c4d77277c","decision":"ask","approval_level":1,"policies":["approved"],"pending":"db96a1adee0d","deployment":"sample","tenant":"default","values_hash":"3edde6ae158ce15d2794ed0e2271e7d06924353667139d2f73db58d9b1d0ff60"}','f9ca3af7357954814b48aacfdc4bfa6cbc7a38a9adf8272ce2a03eb8c0cde5f9','d63b9ca844a7b16e','2fe36c060badb250834a3bc80808777e1552cc42c460a3461c713300ff1f1184','9ec4cc9b9ef206eef47658bec5ab903bfd6cfc68a28b583d05557e7fc781136852385e3e64c002fba52905cc5f1e0f08ed0c8efb584517c163dd9339eee2c301','{"proposal":{"iban":"DE89370400440532013000","amount":1200},"resolved":[{"argument":"iban","value":"DE89370400440532013000","origin":"registry:payees/acme","trusted":true},{"argument":"amount","value":1200,"origin":"agent","trusted":false}],"salt":"3d8491015a5ec666f0ebf4f4f264b714"}',0);
INSERT INTO receipts VALUES('sample','default',12,1798627625,'{"kind":"decision","server":"bank","tool":"pay","action":"bank.pay","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","principal":"ann","mandate":"6cb88c5513738c2f124cf8700d165e86","tool_use_id":"gw_1a0b5775994f_2","trace_id":"68111deb6bcb44793fe3aa87be57dd66","operation":"4acc52c1ed2d8c0a4720ed4e72980528018736c275ddc437aea114149cacea3d","decision":"ask","approval_level":1,"policies":["approved"],"pending":"8b88f6135ebf","deployment":"sample","tenant":"default","values_hash":"e0f38935bfb94f0c378f8b8e77818774534e032258204451bb0d126afc592030"}','2fe36c060badb250834a3bc80808777e1552cc42c460a3461c713300ff1f1184','d63b9ca844a7b16e','96151a4e81ce7b9fb03d0a9b5409985ebdb1a8122c00cec7bbde61a11584bca4','d3cabc9025f0bbd3727775c3e08de0d4e162ee8b2f80171e975af1f66690dc69d86403ba872964e62bedf065808d64cc9930c8debcf0825a345d1d9be8e0430f','{"proposal":{"iban":"DE89370400440532013000","amount":1300},"resolved":[{"argument":"iban","value":"DE89370400440532013000","origin":"registry:payees/acme","trusted":true},{"argument":"amount","value":1300,"origin":"agent","trusted":false}],"salt":"61a4c14e0160e551cdac2938e1b7a968"}',0);
INSERT INTO receipts VALUES('sample','default',13,1798627626,'{"kind":"approval","act":"call","grant":"step_up","request":"354a9858d3a1","subject":"f2fccf38c37654f56151e5d8cd079c01b0d573c6c7169f88452455eb3870be11","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798627626621,"items":[{"request":"354a9858d3a1","deployment":"sample","subject":"f2fccf38c37654f56151e5d8cd079c01b0d573c6c7169f88452455eb3870be11","grant":"step_up","expires_ms":2113987626621}]},"key":{"passphrase":"7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"},"signature":{"ed25519":"4760f1260da51b46e5e050b4a452e870611b9358165b1a9cc1b8e4b44dbbaae6ea6787fcec93ed568045be37d95964061e33b9c85e2f1fe9e1510eb64ab0d302"}},"deployment":"sample","tenant":"default","values_hash":"d69a65dafcb609592dab79e5c1df4453282137bd70ee8f30a02620d78d683681"}','96151a4e81ce7b9fb03d0a9b5409985ebdb1a8122c00cec7bbde61a11584bca4','d63b9ca844a7b16e','095a75cf65df81d5450bea58aae505ac5d2f5d45ae2ab76ff2b90e7c02909298','6ef24c6b44e5d439af943eaf3f920323cfa4fba218acdda2af9df0ef1051882c11a21577e5271f287b86f800f2e58346e864ea55c7da4f004d4bed63abf4d70c','{"signed":{"action":"bank.pay","server":"bank","tool":"pay","principal":"ann","tenant":"default","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","arguments":{"iban":"DE89370400440532013000","amount":1100},"values":[{"argument":"iban","value":"DE89370400440532013000","origin":"registry:payees/acme","trusted":true},{"argument":"amount","value":1100,"origin":"agent","trusted":false}],"charge":110000,"amount":"1100","currency":null,"salt":"e4d237cc17781854f27dc4a5ccb8b320b35385766f714ba97aae215ccca3673a"},"salt":"8ff924987a74889d88158e7878577fe9"}',0);
INSERT INTO receipts VALUES('sample','default',14,1798627627,'{"kind":"rejection","act":"call","request":"db96a1adee0d","subject":"1e67b071be5d3573bbab3093a18612d01f51068d1a7130f9ecaf8b6c4d77277c","outcome":"rejected","deployment":"sample","tenant":"default"}','095a75cf65df81d5450bea58aae505ac5d2f5d45ae2ab76ff2b90e7c02909298','d63b9ca844a7b16e','977eb5578f6f518970dff6e4c17a0cd6af953180caae151c881347d27b80041b','ac5d3b8a89629726e208f396f3ac6616b4203228dd942076bc3313f12461f412cfd9e8fb1628f898be17abd9b4eb469f8b6284dfe10e3b9a4d9c2dd918851102',NULL,0);
INSERT INTO receipts VALUES('sample','default',15,1798627628,'{"kind":"approval","act":"value","grant":"for_good","request":"f5058c8afabf","subject":"56db7d6d5145bfc2086ef1958dcfaf1709e0c607da92cb2d5d83d512d3560f5b","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798627628543,"items":[{"request":"f5058c8afabf","deployment":"sample","subject":"56db7d6d5145bfc2086ef1958dcfaf1709e0c607da92cb2d5d83d512d3560f5b","grant":"for_good","expires_ms":null}]},"key":{"passphrase":"7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"},"signature":{"ed25519":"09b2aadba65e5cb7e44cee1c617f334bc77a36ac944c4c2d403ccf703901d05aa1e51adc504363563deba25bec2fc3af52fc8b6309eeef06c8bf4aee5cdc5f05"}},"deployment":"sample","tenant":"default","values_hash":"6b7ac8f9eb74dab5eaccee3300851196507c8399eadae0dd5cc4b6ac8b541512"}','977eb5578f6f518970dff6e4c17a0cd6af953180caae151c881347d27b80041b','d63b9ca844a7b16e','0f43c6920ef4343f05995791856fdff3e738b7ae63e27982cf71839b3b433187','0030a884636853e107f74c020dc6719927803b3c475e57e5c72f3f7c29af7a0fed895cfa69bfd087e3956a94115492b76752ac7893ef04f0f272f83ba1036001','{"signed":{"value":{"tenant":"default","principal":"ann","registry":"payees","value":"FR1420041010050500013M02606","secret":false,"tool":null,"argument":null}},"salt":"a1b8418423b15e5faad0a8e59fd785b8"}',0);
INSERT INTO receipts VALUES('sample','default',16,1798627629,'{"kind":"administration","act":"mandate issue","request":"68ea5f64a57e","subject":"42f52bf86d611c6441d242eaf51aec58232b1c4cdca200091f18ad00e0039790","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798627629612,"items":[{"request":"68ea5f64a57e","deployment":"sample","subject":"42f52bf86d611c6441d242eaf51aec58232b1c4cdca200091f18ad00e0039790","grant":"once","expires_ms":2113987629612}]},"key":{"passphrase":"7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"},"signature":{"ed25519":"565dbdd7ee149e9f37c38f3211a79e4bce26321bf8b62fb2c58d3fcbaf62e0fb1e31f647a6a336db3dff7b9eb387f4cd78be50f4ff94b295b10a8e8949d43f0c"}},"deployment":"sample","tenant":"default","values_hash":"50059a8a89b90658946e20619d51b18572b3b7f23e9b95fc7ccb5dcb5aa179e6"}','0f43c6920ef4343f05995791856fdff3e738b7ae63e27982cf71839b3b433187','d63b9ca844a7b16e','cb7c01dca99d1da83eca88a2ab5d743dd1bf410a9b252dbe31c385c0bc545bc9','007f28b27e3260dae38b5c876c486259d2a2bcbb571e36e71adb576567a7bd78b803b3ee4b362f38cb97fe18f42c92f3d4535320f3190a2f66d210889f021603','{"details":{"jti":"56940c0c3a88c2a5349a2656cf170f8d","sub":"bo","tenant":"default","scopes":["bank.pay"],"claims":{},"iat":1798627628,"exp":2113987629},"signed":{"command":{"act":"mandate issue","details":{"jti":"56940c0c3a88c2a5349a2656cf170f8d","sub":"bo","tenant":"default","scopes":["bank.pay"],"claims":{},"iat":1798627628,"exp":2113987629}}},"salt":"e4e6547f9b293713939c6656efb52929"}',0);
INSERT INTO receipts VALUES('sample','default',17,1798627630,'{"kind":"administration","act":"mandate issue","request":"0de9d4ddff28","subject":"34ecef4fc46795bbc3d358f5813c68a9d6a58bb5c2a734ae22debbe7d20789d8","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798627630793,"items":[{"request":"0de9d4ddff28","deployment":"sample","subject":"34ecef4fc46795bbc3d358f5813c68a9d6a58bb5c2a734ae22debbe7d20789d8","grant":"once","expires_ms":2113987630793}]},"key":{"passphrase":"7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"},"signature":{"ed25519":"49129fa25b2c10714af655d311d8ae144755a0dcf92e3d276684307fb767aca51877715c805af7898592682adec5e1a1e4fa11b3aea9346baad7078843171f0f"}},"deployment":"sample","tenant":"default","values_hash":"9409c3c2a3063137ab56a80b4d20d1d7e3f273719d200adfad048beb1f8aa998"}','cb7c01dca99d1da83eca88a2ab5d743dd1bf410a9b252dbe31c385c0bc545bc9','d63b9ca844a7b16e','8ac2d979d86929f6e965f6cc21f759b77439512c1779b2dcaced57aa0f99e7a8','d3813a322f9f1c9740492f983a66930a434f469d6540110517e236352d445f061f3706c77c4d72f2dbe118adeba4832571c8449b4f2e82e9d2e42df67b686705','{"details":{"jti":"6ca1471751cd908292608560560781ff","sub":"cy","tenant":"default","scopes":["bank.pay"],"claims":{},"iat":1798627629,"exp":2113987630},"signed":{"command":{"act":"mandate issue","details":{"jti":"6ca1471751cd908292608560560781ff","sub":"cy","tenant":"default","scopes":["bank.pay"],"claims":{},"iat":1798627629,"exp":2113987630}}},"salt":"219257056cf814772256e87773812388"}',0);
INSERT INTO receipts VALUES('sample','default',18,1798627631,'{"kind":"revocation","principal":"bo","deployment":"sample","tenant":"default"}','8ac2d979d86929f6e965f6cc21f759b77439512c1779b2dcaced57aa0f99e7a8','d63b9ca844a7b16e','3ab67640d59821cfba061003055a458af5929ab8df6c35c02cbfe741f4bc2933','a968ccf6be0115f8db7fc1db0e3ab0464b5f3bb16dfee2b0db77c545b92bcfc745568c53d1608d83030ce8a909518d2ddb23b56154af0016ca11223326e30b06',NULL,1);
INSERT INTO receipts VALUES('mail','default',0,1798627639,'{"kind":"administration","act":"login","request":"7e03e4505a17","subject":"5e943eab19d09a9da4fdfc5584b2da460c5ba441c21965320f42d08c9dba77bf","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798627639332,"items":[{"request":"7e03e4505a17","deployment":"mail","subject":"5e943eab19d09a9da4fdfc5584b2da460c5ba441c21965320f42d08c9dba77bf","grant":"once","expires_ms":1798973239332}]},"key":{"passphrase":"7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"},"signature":{"ed25519":"42b10a9105a2b43099b12f9410ff534db870ce00aa55a9e05f596caf69c02ce8871a7e6fbd15893ecaef32c7d5d29eece99d27fe85ec2cdc4e8364aa7ac44e01"}},"deployment":"mail","tenant":"default","values_hash":"6414952ff24f87f68873e950b8235d502ccff0a06badd0b29d30b35657c51133"}','0000000000000000000000000000000000000000000000000000000000000000','d63b9ca844a7b16e','cfc61bbaf2c667c77c4d7e78a97b47434c97dda1421dbfae438207a12c41cf9a','be0ee5e3ffb698a4d84e38b38034b75eb07097b4d7de10bd311a2cef0eb21651472119473ee259d37c20b733a253ba85c017f34283f219310faa68e897865307','{"details":{"server":"mail","tenant":"default","principal":"ann"},"signed":{"command":{"act":"login","details":{"server":"mail","tenant":"default","principal":"ann"}}},"salt":"29fc0bf7c04291a05e044c76654c8f2c"}',0);
CREATE TABLE totals (
    deployment TEXT NOT NULL,
    tenant     TEXT NOT NULL,
    bucket     TEXT NOT NULL,
    minute     INTEGER NOT NULL,
    spent      INTEGER NOT NULL,
    calls      INTEGER NOT NULL,
    PRIMARY KEY (deployment, tenant, bucket, minute)
) STRICT, WITHOUT ROWID;
INSERT INTO totals VALUES('sample','default','5355dcbbaba7395047f9ee95bf0e178cca970dd523531183e0ed7d0ad792ab28',29977127,60000,1);
CREATE TABLE call_buckets (
    call   TEXT NOT NULL,
    bucket TEXT NOT NULL,
    PRIMARY KEY (call, bucket)
) STRICT, WITHOUT ROWID;
INSERT INTO call_buckets VALUES('b92e0ac3743add4f','5355dcbbaba7395047f9ee95bf0e178cca970dd523531183e0ed7d0ad792ab28');
CREATE TABLE sealed (
    subject    TEXT NOT NULL,
    name       TEXT NOT NULL,
    expires_ms INTEGER NOT NULL,
    body       TEXT NOT NULL,
    PRIMARY KEY (subject, name)
) STRICT;
CREATE TABLE sessions_that_read_untrusted (
    session_id TEXT PRIMARY KEY
) STRICT, WITHOUT ROWID;
INSERT INTO sessions_that_read_untrusted VALUES('gateway-1db62d2a1765-1d650e');
CREATE TABLE pins (
    deployment TEXT NOT NULL,
    server     TEXT NOT NULL,
    tool       TEXT NOT NULL,
    -- What was first seen or last accepted; NULL for a tool that appeared later.
    pinned     TEXT,
    -- What the server offered instead, kept for the person to review.
    offered    TEXT, refused TEXT,
    PRIMARY KEY (deployment, server, tool)
) STRICT;
INSERT INTO pins VALUES('sample','bank','pay','{"annotations":{"readOnlyHint":false},"description":"Pay an account.","inputSchema":{"properties":{"amount":{"description":"In euros","type":"number"},"iban":{"description":"The account","type":"string"}},"required":["amount","iban"],"type":"object"},"name":"pay"}',NULL,NULL);
INSERT INTO pins VALUES('mail','mail','search','{"description":"Searches your mailbox.","inputSchema":{"properties":{"query":{"type":"string"}},"required":["query"],"type":"object"},"name":"search","outputSchema":{"properties":{"result":{"type":"string"}},"required":["result"],"type":"object"}}',NULL,NULL);
INSERT INTO pins VALUES('mail','mail','slow_search','{"description":"Searches your archive, which takes a while.","inputSchema":{"properties":{"query":{"type":"string"},"seconds":{"type":"number"}},"required":["query","seconds"],"type":"object"},"name":"slow_search","outputSchema":{"properties":{"result":{"type":"string"}},"required":["result"],"type":"object"}}',NULL,NULL);
CREATE TABLE roster (
    position INTEGER NOT NULL PRIMARY KEY,
    entry    TEXT NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO roster VALUES(0,'{"change":{"enrol":{"terms":{"name":"ada","tenants":["default"],"limits":[],"admin":true},"key":{"passphrase":"7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"}}},"proof":{"statement":{"approver":"ada","time_ms":1798627618039,"items":[{"request":"68dea4e6ddec","deployment":"monitor","subject":"578027e02d9a821e93812888cf6fbcd15a14f1b8935b4a72ad3c8ac626f83cd3","grant":"once","expires_ms":2113987618039}]},"key":{"passphrase":"7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"},"signature":{"ed25519":"833b08c1064e1edea4d6e62530f9ce903f69586832dfc0f5ed8a63d781ec41294b14e8d0d3b79236726f2d5b1c7a833392f1d769e789d5dca08b4bd23fd93005"}},"seal":"822d4782ea8e9ec03162e928173f3e609eac5dce37b2ec73acb3149d846c808a"}');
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
INSERT INTO requests VALUES('adceb324a642','sample','default','config','config','{"id":"adceb324a642","deployment":"sample","tenant":"default","subject":{"config":{"digest":"8ec5acd1cca8b88a8f130e40db9ab32c65aa25994bebcf58a8699d42a753c8b5","files":{"intentplane.toml":"# With store.sql, what a user of this format has. All data is fictional. Never make these files anew.\n\n[store]\ndeployment = \"sample\"\n\n[mandate]\nprincipal = \"ann\"\n\n[approvals]\nstep_up = \"approver\"\nexpires = \"3650d\"\n\n[registries.payees]\nfile = \"payees.json\"\nnormalize = \"iban\"\naddable = true\n\n[budgets.decade]\nlimit = \"9000.00\"\nwindow = \"3650d\"\n\n[[servers]]\nname = \"bank\"\ncommand = \"intentplane\"\nargs = [\"example-server\", \"bank.toml\"]\n\n[[tools]]\nserver = \"bank\"\ntool = \"pay\"\nbudget_param = \"amount\"\nparams.iban = { critical = true, sources = [\"registry:payees\"], normalize = \"iban\" }\nparams.amount = { type = \"number\", scale = 100 }\n\n[policy]\nfile = \"policy.cedar\"\n","policy.cedar":"@id(\"small\") permit (principal, action, resource) when { context.params.amount <= 100000 };\n@id(\"approved\") permit (principal, action, resource) when { context.approval_level >= 1 };\n"},"by_digest":true}},"level":"step_up","because":[],"rules":[],"groups":[],"route":null,"context":null,"call":null,"session":null,"created_ms":1798627618159,"expires_ms":2113987618159}','e36c63f759d59585c57c6379e25b9e735d789173e862d7ad94846ad020c34a84','withdrawn',NULL,1798627618159,2113987620040);
INSERT INTO requests VALUES('705baecced9c','sample','default','config','config','{"id":"705baecced9c","deployment":"sample","tenant":"default","subject":{"config":{"digest":"2835238bac9537f43923c36fb4790a8e4810ce2606c159e620182ced4204a6b4","files":{"intentplane.toml":"# With store.sql, what a user of this format has. All data is fictional. Never make these files anew.\n\n[store]\ndeployment = \"sample\"\n\n[mandate]\nprincipal = \"ann\"\n\n[approvals]\nstep_up = \"approver\"\nexpires = \"3650d\"\n\n[registries.payees]\nfile = \"payees.json\"\nnormalize = \"iban\"\naddable = true\n\n[budgets.decade]\nlimit = \"5000.00\"\nwindow = \"3650d\"\n\n[[servers]]\nname = \"bank\"\ncommand = \"intentplane\"\nargs = [\"example-server\", \"bank.toml\"]\n\n[[tools]]\nserver = \"bank\"\ntool = \"pay\"\nbudget_param = \"amount\"\nparams.iban = { critical = true, sources = [\"registry:payees\"], normalize = \"iban\" }\nparams.amount = { type = \"number\", scale = 100 }\n\n[policy]\nfile = \"policy.cedar\"\n","policy.cedar":"@id(\"small\") permit (principal, action, resource) when { context.params.amount <= 100000 };\n@id(\"approved\") permit (principal, action, resource) when { context.approval_level >= 1 };\n"},"by_digest":true}},"level":"step_up","because":[],"rules":[],"groups":[],"route":null,"context":null,"call":null,"session":null,"created_ms":1798627618567,"expires_ms":2113987618567}','7598fb5f50dd99df5441357e69f1a3ea92a13955ee25f36fe8fb64931b6cdc5d','approved','{"statement":{"approver":"ada","time_ms":1798627619724,"items":[{"request":"705baecced9c","deployment":"sample","subject":"0564ce97b30f302dea1723254e17029f83c0481f8f4ff34ee0c471f3607ecd1d","grant":"for_good","expires_ms":null}]},"key":{"passphrase":"7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"},"signature":{"ed25519":"bc6e2c879eff68a6d4faeb6b63e6980b7628240f6986c994929e6c6190d2890a21d97f8b63dfb4f15ddafeb04c176375db786a1302b1759c05010632d8c43306"}}',1798627618567,9223372036854775807);
INSERT INTO requests VALUES('354a9858d3a1','sample','default','call','f2fccf38c37654f56151e5d8cd079c01b0d573c6c7169f88452455eb3870be11','{"id":"354a9858d3a1","deployment":"sample","tenant":"default","subject":{"call":{"action":"bank.pay","server":"bank","tool":"pay","principal":"ann","tenant":"default","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","arguments":{"iban":"DE89370400440532013000","amount":1100},"values":[{"argument":"iban","value":"DE89370400440532013000","origin":"registry:payees/acme","trusted":true},{"argument":"amount","value":1100,"origin":"agent","trusted":false}],"charge":110000,"amount":"1100","currency":null,"salt":"e4d237cc17781854f27dc4a5ccb8b320b35385766f714ba97aae215ccca3673a"}},"level":"step_up","because":[],"rules":[],"groups":[],"route":null,"context":{},"call":"gw_1a0b5775994f_0","session":null,"created_ms":1798627624931,"expires_ms":2113987624931}','c3f3311e39adbf5025f6d0d091403e640e12c9aee03cdc1128855f4fa3e74bc5','approved','{"statement":{"approver":"ada","time_ms":1798627626621,"items":[{"request":"354a9858d3a1","deployment":"sample","subject":"f2fccf38c37654f56151e5d8cd079c01b0d573c6c7169f88452455eb3870be11","grant":"step_up","expires_ms":2113987626621}]},"key":{"passphrase":"7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"},"signature":{"ed25519":"4760f1260da51b46e5e050b4a452e870611b9358165b1a9cc1b8e4b44dbbaae6ea6787fcec93ed568045be37d95964061e33b9c85e2f1fe9e1510eb64ab0d302"}}',1798627624931,2113987626621);
INSERT INTO requests VALUES('db96a1adee0d','sample','default','call','1e67b071be5d3573bbab3093a18612d01f51068d1a7130f9ecaf8b6c4d77277c','{"id":"db96a1adee0d","deployment":"sample","tenant":"default","subject":{"call":{"action":"bank.pay","server":"bank","tool":"pay","principal":"ann","tenant":"default","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","arguments":{"iban":"DE89370400440532013000","amount":1200},"values":[{"argument":"iban","value":"DE89370400440532013000","origin":"registry:payees/acme","trusted":true},{"argument":"amount","value":1200,"origin":"agent","trusted":false}],"charge":120000,"amount":"1200","currency":null,"salt":"5fc1a087610377ac8db7135deee38ecbef50dbc0229592bceb8be72a289d52cd"}},"level":"step_up","because":[],"rules":[],"groups":[],"route":null,"context":{},"call":"gw_1a0b5775994f_1","session":null,"created_ms":1798627625014,"expires_ms":2113987625014}','a64a7b1dc7b97b5c5cd36cbdd278bfa59a294cd980d8a8d131029e164b1b2849','rejected',NULL,1798627625014,9223372036854775807);
INSERT INTO requests VALUES('8b88f6135ebf','sample','default','call','4acc52c1ed2d8c0a4720ed4e72980528018736c275ddc437aea114149cacea3d','{"id":"8b88f6135ebf","deployment":"sample","tenant":"default","subject":{"call":{"action":"bank.pay","server":"bank","tool":"pay","principal":"ann","tenant":"default","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","arguments":{"iban":"DE89370400440532013000","amount":1300},"values":[{"argument":"iban","value":"DE89370400440532013000","origin":"registry:payees/acme","trusted":true},{"argument":"amount","value":1300,"origin":"agent","trusted":false}],"charge":130000,"amount":"1300","currency":null,"salt":"203d3a30b1448ede94e80ee7d5926ff252a5694b04ad1016d02d310d818ba5a9"}},"level":"step_up","because":[],"rules":[],"groups":[],"route":null,"context":{},"call":"gw_1a0b5775994f_2","session":null,"created_ms":1798627625107,"expires_ms":2113987625107}','c3c59c389b0389d957a4ec581ab1dba14da8c89a92c2f82b8caeffc0bd0ab837','pending',NULL,1798627625107,2113987625107);
INSERT INTO requests VALUES('f5058c8afabf','sample','default','value','a81c15de87dfb663','{"id":"f5058c8afabf","deployment":"sample","tenant":"default","subject":{"value":{"tenant":"default","principal":"ann","registry":"payees","value":"FR1420041010050500013M02606","secret":false,"tool":null,"argument":null}},"level":"step_up","because":[],"rules":[],"groups":[],"route":null,"context":null,"call":null,"session":null,"created_ms":1798627627402,"expires_ms":2113987627402}','9acd1c00f15c240f8b0620096f8ccfb591c989e8826b62f3f2b30f9877b8b2a9','approved','{"statement":{"approver":"ada","time_ms":1798627628543,"items":[{"request":"f5058c8afabf","deployment":"sample","subject":"56db7d6d5145bfc2086ef1958dcfaf1709e0c607da92cb2d5d83d512d3560f5b","grant":"for_good","expires_ms":null}]},"key":{"passphrase":"7fa8129a70bb1970254dd26995a5f5f63658983e978c65736e572ccbb6cde322"},"signature":{"ed25519":"09b2aadba65e5cb7e44cee1c617f334bc77a36ac944c4c2d403ccf703901d05aa1e51adc504363563deba25bec2fc3af52fc8b6309eeef06c8bf4aee5cdc5f05"}}',1798627627402,9223372036854775807);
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
INSERT INTO holds VALUES('sample','354a9858d3a1','default',1,'1100','waiting',1,'{"tool":{"server":"bank","tool":"pay","action":"bank.pay"},"owner":{"tenant":"default","principal":"ann","is_configured":true},"amount":"1100","currency":null,"targets":["953230fc8231e672fcf7"],"values":["953230fc8231e672fcf7","ee6d1e6e78d1bea079b5"],"text":"66688ea4ce627a0a84c51b8e616dbaee6eecffba24292c7620fe701b9bac79ea"}',2113987626621);
INSERT INTO holds VALUES('sample','8b88f6135ebf','default',1,'1300','waiting',1,'{"tool":{"server":"bank","tool":"pay","action":"bank.pay"},"owner":{"tenant":"default","principal":"ann","is_configured":true},"amount":"1300","currency":null,"targets":["953230fc8231e672fcf7"],"values":["69ad5c945251fef50cb3","953230fc8231e672fcf7"],"text":"8f6c3d20130063b21c2dadb9a8a2db59329f74a5bb694cb0468238221b46c6b7"}',2113987625107);
INSERT INTO holds VALUES('sample','db96a1adee0d','default',1,'1200','rejected',1,'{"tool":{"server":"bank","tool":"pay","action":"bank.pay"},"owner":{"tenant":"default","principal":"ann","is_configured":true},"amount":"1200","currency":null,"targets":["953230fc8231e672fcf7"],"values":["94a6ff4ca03558876167","953230fc8231e672fcf7"],"text":"806f07fbad8bb0c290b706e5fe2604713e5d5c8fabf2d1006f050e88306c26a5"}',9223372036854775807);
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
INSERT INTO budget_buckets VALUES('sample','25eb00f3c80b44427cde95a1485d7b05c05202533bf9b36af85ed6265b21a7e5','5355dcbbaba7395047f9ee95bf0e178cca970dd523531183e0ed7d0ad792ab28','default',1,'{"tool":{"server":"bank","tool":"pay","action":"bank.pay"},"spender":{"owner":{"tenant":"default","principal":"ann","is_configured":true},"currency":null,"scale":100},"per":null,"budgets":[{"name":"decade","span":{"rolling":315360000000},"per":null,"shared":false}],"other_budgets":[],"is_imported":false,"standing_order":null}',NULL,NULL,NULL);
CREATE TABLE imports_due (
    deployment TEXT NOT NULL,
    tenant     TEXT NOT NULL,
    id         TEXT NOT NULL,
    -- For a call that is settled, when it was made.
    settled_ms INTEGER,
    PRIMARY KEY (deployment, tenant, id)
) STRICT;
CREATE TABLE stops (
    deployment  TEXT NOT NULL,
    -- A mandate's id or a token's `jti`; empty for all of the deployment's mandates; or `principal`, a tab and a name.
    mandate     TEXT NOT NULL,
    has_receipt INTEGER NOT NULL,
    PRIMARY KEY (deployment, mandate)
) STRICT, WITHOUT ROWID;
INSERT INTO stops VALUES('sample','principal	bo',1);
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
CREATE TABLE tool_reviews (
    deployment TEXT NOT NULL,
    server TEXT NOT NULL,
    tool TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (deployment, server, tool)
) STRICT;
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
INSERT INTO linked_accounts VALUES('mail','mail','default','ann','Y9VAYuPcn2Je7d1Mzh4lwZ4DoLOltTFC73tAgG06gH2VulYdUEYM/TZlwEiskz6eGnnUr5If9P283UMnNpV+036CKM3vBIkTL/HbuI4ofVDUu6X+CMpYJCZYr81KI4XeEN6BFhp/YYB0N/+LvB+Bkyc8+cUvt2k+pOrvIPS795c8qd+epNf7r96/gFlAOB7ITuhz0KzR+MiLtM1zbXzJPlO3QtSsYc248FRQfIbOp93MJxIR2aVv17we21p14ihaGisnzcyLfu1z9hV/5aDIkFtBtdBo1TQw3NjHyUYt0llbuPZ4x56qupeI8y0XwMfEiPx1HBUIh62nydvzhEc2YJz5cf6+deidWY008r6bQMUZXdzT9bkSE9yb6dZff5kKWlsXwDpyzGk6DHOZQn0NaQEDbOs6XN5geWWd6Of7agRM4KyNnYUoDFp3+nRmWe6PDdmvfgPavUBUeWASH0z+7sFpEFb/Lv1EUgp6UUSD6Wuch2Vl2HRO3A+2KFHsi0UpkOl9Um9YoZs+E2pld9tYUmfpstMVI1YKyOmc8//xKAbcxrNqmB/YSB/mP7WuUFvfawk8CoIWOHU6H/2IExp4XePoRyDfzH3E/DnlShvGpZdCKRKEB1lignO/duepS5rwXnC3nzWKs/uX4YUch7olyK/PVoAyTjTgtG+FWgrBR87aU6vSZ5kZH6h+TC5SobV+lli46lzk+6wQx5EeASVlQHA77LObLJddF9ff4fw9ifm5+0xofkwyFP2fIrj1PSX93GPylPs=',1798627639542,0);
CREATE TABLE origins (
    session INTEGER NOT NULL,
    term    INTEGER NOT NULL,
    marks   INTEGER NOT NULL,
    author  INTEGER,
    source  INTEGER NOT NULL,
    PRIMARY KEY (session, term)
) STRICT, WITHOUT ROWID;
CREATE TABLE origin_sources (
    session INTEGER NOT NULL,
    id      INTEGER NOT NULL,
    tool    TEXT NOT NULL,
    call_id TEXT NOT NULL,
    time_ms INTEGER NOT NULL,
    PRIMARY KEY (session, id)
) STRICT, WITHOUT ROWID;
CREATE TABLE origin_sessions (
    session    INTEGER NOT NULL PRIMARY KEY,
    lasting    INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL
) STRICT;
CREATE INDEX sessions_by_recency ON sessions (last_ms, session_id);
CREATE INDEX events_by_call ON events (call_id) WHERE call_id IS NOT NULL;
CREATE INDEX events_by_time ON events (('' || session_id), time_ms);
CREATE INDEX event_aliases_by_event ON event_aliases (seq);
CREATE INDEX result_bodies_by_expiry ON result_bodies (expires_ms);
CREATE INDEX findings_by_id ON findings (finding_id);
CREATE INDEX findings_by_session ON findings (session_id, rank);
CREATE INDEX findings_by_first_session ON findings (logged_under);
CREATE INDEX mandates_of_configs ON mandates (deployment, seq) WHERE holder IS NOT NULL;
CREATE INDEX calls_open ON calls (deployment, fingerprint) WHERE state IN ('sent', 'unknown');
CREATE INDEX consumed_by_call ON consumed (call);
CREATE INDEX sealed_by_expiry ON sealed (expires_ms);
CREATE INDEX requests_by_lookup ON requests (deployment, lookup);
CREATE INDEX requests_by_state ON requests (deployment, state, created_ms);
CREATE INDEX requests_by_expiry ON requests (deployment, tenant, expires_ms);
CREATE INDEX budget_buckets_of_orders ON budget_buckets (deployment, order_call) WHERE order_call IS NOT NULL;
CREATE INDEX calls_by_time ON events (deployment, tenant, time_ms) WHERE kind = 'tool_call' AND principal IS NOT NULL;
CREATE INDEX events_by_age ON events (deployment, time_ms) WHERE deployment IS NOT NULL;
CREATE INDEX announcements_by_due ON announcements (deployment, due_ms);
CREATE INDEX origin_sessions_by_expiry ON origin_sessions (expires_ms);
CREATE INDEX requests_by_time ON requests (deployment, created_ms, id);
CREATE INDEX prompts_by_session ON events (session_id, time_ms) WHERE kind = 'user_prompt';
CREATE INDEX steps_by_session ON events (session_id, time_ms)
    WHERE kind NOT IN ('tool_result', 'model_text', 'gateway_decision', 'classifier_decision', 'finding', 'intervention');
CREATE INDEX blocks_by_session ON events (session_id, time_ms) WHERE kind IN ('gateway_decision', 'intervention')
    AND (body LIKE '%"decision":"deny"%' OR body LIKE '%"action":"blocked_call"%') AND body NOT LIKE '%"stage":"approval"%';
CREATE TRIGGER events_stay_unchanged BEFORE UPDATE OF
    seq, event_id, time_ms, parent_id, zone, content_hash, kind, observer, call_id, identity, body ON events
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;
CREATE TRIGGER events_stay_in_their_session BEFORE UPDATE OF session_id ON events
WHEN old.session_id NOT GLOB 'gateway-*'
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;
CREATE TRIGGER events_keep_their_caller BEFORE UPDATE OF deployment, tenant, principal ON events
WHEN old.principal IS NOT NULL
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;
COMMIT;
PRAGMA user_version = 2;
