PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE store_facts (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO store_facts VALUES('master key','f9ca3f5f108a8b6d');
INSERT INTO store_facts VALUES('signature changes','2');
INSERT INTO store_facts VALUES('signing key','eee38eae756d2ea9 2026-12-30T10:21:56Z');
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
INSERT INTO sessions VALUES('gateway-be4f230f8c72-5a6244',1798626113769,1798626114223,NULL,NULL,NULL,0,0,0,3,'active',0,0,0,0);
INSERT INTO sessions VALUES('gateway-fb886012e13d-5a6244',1798626117157,1798626117625,NULL,NULL,NULL,0,0,0,6,'active',0,0,0,0);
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
INSERT INTO events VALUES(1,'f08802eadbe3e8bd','gateway-be4f230f8c72-5a6244',1798626113769,NULL,'workspace_local','0cd678d6c431795e','tool_call','gateway','gw_be4f230f8c72_0','tool_call:gw_be4f230f8c72_0','{"input":{"iban":"DE89370400440532013000","amount":600},"tool_name":"mcp__bank__pay","tool_use_id":"gw_be4f230f8c72_0"}','sample','default','ann');
INSERT INTO events VALUES(2,'3e62573b213bd242','gateway-be4f230f8c72-5a6244',1798626114037,'f08802eadbe3e8bd','workspace_local','aa51f5f3839af4a0','gateway_decision','gateway','gw_be4f230f8c72_0','3e62573b213bd242','{"decision":"allow","reason":null,"receipt":3,"source_event_id":null,"stage":null,"tool_name":"mcp__bank__pay","tool_use_id":"gw_be4f230f8c72_0"}','sample','default','ann');
INSERT INTO events VALUES(3,'a6c72682b9c63ec4','gateway-be4f230f8c72-5a6244',1798626114067,'f08802eadbe3e8bd','untrusted_tool_output','b1d15f093d4ea05b','tool_result','gateway','gw_be4f230f8c72_0','tool_result:gw_be4f230f8c72_0','{"is_error":false,"tool_use_id":"gw_be4f230f8c72_0"}','sample','default','ann');
INSERT INTO events VALUES(4,'403f8febd693baf7','gateway-fb886012e13d-5a6244',1798626117157,NULL,'workspace_local','a5adb42853b80962','tool_call','gateway','gw_fb886012e13d_0','tool_call:gw_fb886012e13d_0','{"input":{"iban":"DE89370400440532013000","amount":1100},"tool_name":"mcp__bank__pay","tool_use_id":"gw_fb886012e13d_0"}','sample','default','ann');
INSERT INTO events VALUES(5,'624a2111bce39b53','gateway-fb886012e13d-5a6244',1798626117445,'403f8febd693baf7','workspace_local','7caa460160aa50f0','gateway_decision','gateway','gw_fb886012e13d_0','624a2111bce39b53','{"decision":"deny","reason":"this call needs an approver''s signature, and is waiting as request 4b1758faecb8. Nothing was sent. Tell the person: `intentplane approvals` or the console shows it. Once it is approved, make exactly the same call again, and it will run once","receipt":10,"source_event_id":null,"stage":"approval","tool_name":"mcp__bank__pay","tool_use_id":"gw_fb886012e13d_0"}','sample','default','ann');
INSERT INTO events VALUES(6,'aebf3dadc7e5b1a7','gateway-fb886012e13d-5a6244',1798626117461,NULL,'workspace_local','b07a022916ecd607','tool_call','gateway','gw_fb886012e13d_1','tool_call:gw_fb886012e13d_1','{"input":{"iban":"DE89370400440532013000","amount":1200},"tool_name":"mcp__bank__pay","tool_use_id":"gw_fb886012e13d_1"}','sample','default','ann');
INSERT INTO events VALUES(7,'0fd009429548e4c9','gateway-fb886012e13d-5a6244',1798626117541,'aebf3dadc7e5b1a7','workspace_local','2773ffd438478be4','gateway_decision','gateway','gw_fb886012e13d_1','0fd009429548e4c9','{"decision":"deny","reason":"this call needs an approver''s signature, and is waiting as request e235fbfc50f1. Nothing was sent. Tell the person: `intentplane approvals` or the console shows it. Once it is approved, make exactly the same call again, and it will run once","receipt":11,"source_event_id":null,"stage":"approval","tool_name":"mcp__bank__pay","tool_use_id":"gw_fb886012e13d_1"}','sample','default','ann');
INSERT INTO events VALUES(8,'ee41a4484d42f8cd','gateway-fb886012e13d-5a6244',1798626117553,NULL,'workspace_local','c7e28614ef4d0baa','tool_call','gateway','gw_fb886012e13d_2','tool_call:gw_fb886012e13d_2','{"input":{"iban":"DE89370400440532013000","amount":1300},"tool_name":"mcp__bank__pay","tool_use_id":"gw_fb886012e13d_2"}','sample','default','ann');
INSERT INTO events VALUES(9,'e0c3df3b8d9f62d6','gateway-fb886012e13d-5a6244',1798626117625,'ee41a4484d42f8cd','workspace_local','0bdf58db9cbade53','gateway_decision','gateway','gw_fb886012e13d_2','e0c3df3b8d9f62d6','{"decision":"deny","reason":"this call needs an approver''s signature, and is waiting as request 28920c6330f0. Nothing was sent. Tell the person: `intentplane approvals` or the console shows it. Once it is approved, make exactly the same call again, and it will run once","receipt":12,"source_event_id":null,"stage":"approval","tool_name":"mcp__bank__pay","tool_use_id":"gw_fb886012e13d_2"}','sample','default','ann');
CREATE TABLE event_aliases (
    seq   INTEGER NOT NULL REFERENCES events (seq) ON DELETE CASCADE,
    alias TEXT NOT NULL PRIMARY KEY
) STRICT, WITHOUT ROWID;
CREATE TABLE result_bodies (
    seq        INTEGER PRIMARY KEY REFERENCES events (seq) ON DELETE CASCADE,
    expires_ms INTEGER NOT NULL,
    content    TEXT NOT NULL
) STRICT;
INSERT INTO result_bodies VALUES(3,1801218114186,'Sent 600.');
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
INSERT INTO controls VALUES('user','','boundary','host drop.example','',1798626124116);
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
    calls      INTEGER NOT NULL DEFAULT 0, is_shared_by_jti INTEGER NOT NULL DEFAULT 0, tenant TEXT, principal TEXT, budget INTEGER, max_calls INTEGER, issued INTEGER,
    UNIQUE (deployment, id)
) STRICT;
INSERT INTO mandates VALUES(1,'sample','fc40c4c80ce486d4328ee85a0e4aaa53','','eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJqdGkiOiJmYzQwYzRjODBjZTQ4NmQ0MzI4ZWU4NWEwZTRhYWE1MyIsInN1YiI6ImFubiIsInRlbmFudCI6ImRlZmF1bHQiLCJzY29wZXMiOlsiYmFuay5wYXkiXSwiY2xhaW1zIjp7fSwiaWF0IjoxNzk4NjI2MTEzLCJleHAiOjE3OTg2NjkzMTR9.vBJ3_09cWl_knnzN7bx8wPAl56eRXDQbktlQIYuBlMY',1798669314000,0,60000,1,0,'default','ann',NULL,NULL,1798626113);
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
INSERT INTO calls VALUES('3e861af45da160bc','sample','default','fc40c4c80ce486d4328ee85a0e4aaa53','555b12c1ff7f703a5e7cea86b0271e4330313951f4d16cac8903a47e9803fe79','bank.pay',60000,1798626113962,'be4f230f8c72989bb7ac21f914879176','charged',3);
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
INSERT INTO used_approvals VALUES('0aeb72a9fac3');
INSERT INTO used_approvals VALUES('1c78e5c76f17');
INSERT INTO used_approvals VALUES('4891137dc0d8');
INSERT INTO used_approvals VALUES('69ea434e9f61');
INSERT INTO used_approvals VALUES('7a6dc71921de');
INSERT INTO used_approvals VALUES('9334f99dff74');
INSERT INTO used_approvals VALUES('config 8ec5acd1cca8 af2bdbe1aa9b6ec1');
INSERT INTO used_approvals VALUES('df721ad4e998');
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
INSERT INTO receipts VALUES('monitor','default',0,1798626110,'{"kind":"administration","act":"approvers enrol","request":"0aeb72a9fac3","subject":"6590e67a1c98e55a47c278db7f7cf6135e3d9755e4394c6326241f3a55912a87","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798626110909,"items":[{"request":"0aeb72a9fac3","deployment":"monitor","subject":"6590e67a1c98e55a47c278db7f7cf6135e3d9755e4394c6326241f3a55912a87","grant":"once","expires_ms":2113986110909}]},"key":{"passphrase":"ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"},"signature":{"ed25519":"4aec20628338b9833a9584873135fe1650e85059b04fb45e3cfae15a3b720970939187c649ff57c0078be7e57d1d96da78d3b295f2ee1ee9df6c330f75d9650f"}},"deployment":"monitor","tenant":"default","values_hash":"fa1b252aabdeb73f24e80496deb801fb6e6bc2352e8a4c44fa3973194bd3bd00"}','0000000000000000000000000000000000000000000000000000000000000000','9a8e90ebef643b78','a0726bc0d07438197d421bd4455c379ff926909238d517a61e6f7698a2bf96ba','7acf974774b1169c21678a39a2da2eba3833ac8b12908841298757e7da204495307aaa124bf874d223f8818359ac598c7f8f73ce17472621157a84d40e87bd02','{"signed":{"roster":{"after":null,"change":{"enrol":{"terms":{"name":"ada","tenants":["default"],"limits":[],"admin":true},"key":{"passphrase":"ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"}}}}},"salt":"bc129719421a882e3107cd169d658cea"}',0);
INSERT INTO receipts VALUES('sample','default',0,1798626111,'{"kind":"approval","act":"config","grant":"for_good","request":"7a6dc71921de","subject":"1f5bb9547f6b851f2c514d088fad7077fdcafe6faa250bbd107f59a089041a85","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798626111022,"items":[{"request":"7a6dc71921de","deployment":"sample","subject":"1f5bb9547f6b851f2c514d088fad7077fdcafe6faa250bbd107f59a089041a85","grant":"for_good","expires_ms":null}]},"key":{"passphrase":"ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"},"signature":{"ed25519":"232b72799de1c858102344b85ff4149bc458b3ec1aa6eef2a8cfb75247b6b1d4ce125069e43acc035682784142ca40deeb8fe644966c4067a0ba46ed0a831b0e"}},"deployment":"sample","tenant":"default","values_hash":"44795f7354804a29a15696f8c1a26628704f7ddedf4bb219b3b718d0040a40c9"}','0000000000000000000000000000000000000000000000000000000000000000','9a8e90ebef643b78','ecbcb033580b412fc64ae5c81e77026053ef2f18625fef1a7df7df1ae2947631','b578048170623ccd9a70f3fed3b155c9ee6ce4989f4455c55a8fc9fa6c7f7d0756ceb6bb2efe41d59040031db5373fed4569ae4371057a2a608d97feda705c0a','{"signed":{"config_digest":"8ec5acd1cca8b88a8f130e40db9ab32c65aa25994bebcf58a8699d42a753c8b5"},"files":{"intentplane.toml":"# With store.sql, what a user of this format has. All data is fictional. Never make these files anew.\n\n[store]\ndeployment = \"sample\"\n\n[mandate]\nprincipal = \"ann\"\n\n[approvals]\nstep_up = \"approver\"\nexpires = \"3650d\"\n\n[registries.payees]\nfile = \"payees.json\"\nnormalize = \"iban\"\naddable = true\n\n[budgets.decade]\nlimit = \"9000.00\"\nwindow = \"3650d\"\n\n[[servers]]\nname = \"bank\"\ncommand = \"intentplane\"\nargs = [\"example-server\", \"bank.toml\"]\n\n[[tools]]\nserver = \"bank\"\ntool = \"pay\"\nbudget_param = \"amount\"\nparams.iban = { critical = true, sources = [\"registry:payees\"], normalize = \"iban\" }\nparams.amount = { type = \"number\", scale = 100 }\n\n[policy]\nfile = \"policy.cedar\"\n","policy.cedar":"@id(\"small\") permit (principal, action, resource) when { context.params.amount <= 100000 };\n@id(\"approved\") permit (principal, action, resource) when { context.approval_level >= 1 };\n"},"salt":"87f6f8ca0863bc5a60afb4449b2c459d"}',0);
INSERT INTO receipts VALUES('sample','default',1,1798626112,'{"kind":"approval","act":"config","grant":"for_good","request":"df445bd94429","subject":"0564ce97b30f302dea1723254e17029f83c0481f8f4ff34ee0c471f3607ecd1d","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798626112356,"items":[{"request":"df445bd94429","deployment":"sample","subject":"0564ce97b30f302dea1723254e17029f83c0481f8f4ff34ee0c471f3607ecd1d","grant":"for_good","expires_ms":null}]},"key":{"passphrase":"ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"},"signature":{"ed25519":"9243b720be7d09236c04ce0ec34c1fc308d69031f09b136e3ee3123e2b4b68058a39df51cc772b4ecf2ceef75bcd5363a56c4ce3cee17dc850efe37a1d4ebd04"}},"deployment":"sample","tenant":"default","values_hash":"4a9224c61a5426cc1fcd8b09a682e56ad29306cf4eea2d3554bf5da96e722743"}','ecbcb033580b412fc64ae5c81e77026053ef2f18625fef1a7df7df1ae2947631','9a8e90ebef643b78','33f7cc95d234474fdd5b6a8840e02b35707599363dd950db38275d84bf1503d1','a77a47c206540f40be2a8a5bcaa2950a65c0a50eb01581bf169324e14411621fccf13fb3a361ed7b243af006e1729165f766e0ab7352fbb518292f346ac44709','{"signed":{"config_digest":"2835238bac9537f43923c36fb4790a8e4810ce2606c159e620182ced4204a6b4"},"files":{"intentplane.toml":"# With store.sql, what a user of this format has. All data is fictional. Never make these files anew.\n\n[store]\ndeployment = \"sample\"\n\n[mandate]\nprincipal = \"ann\"\n\n[approvals]\nstep_up = \"approver\"\nexpires = \"3650d\"\n\n[registries.payees]\nfile = \"payees.json\"\nnormalize = \"iban\"\naddable = true\n\n[budgets.decade]\nlimit = \"5000.00\"\nwindow = \"3650d\"\n\n[[servers]]\nname = \"bank\"\ncommand = \"intentplane\"\nargs = [\"example-server\", \"bank.toml\"]\n\n[[tools]]\nserver = \"bank\"\ntool = \"pay\"\nbudget_param = \"amount\"\nparams.iban = { critical = true, sources = [\"registry:payees\"], normalize = \"iban\" }\nparams.amount = { type = \"number\", scale = 100 }\n\n[policy]\nfile = \"policy.cedar\"\n","policy.cedar":"@id(\"small\") permit (principal, action, resource) when { context.params.amount <= 100000 };\n@id(\"approved\") permit (principal, action, resource) when { context.approval_level >= 1 };\n"},"salt":"b26e02bf04894db450ed32d864e78aae"}',0);
INSERT INTO receipts VALUES('sample','default',2,1798626113,'{"kind":"rejection","act":"config","request":"7a6dc71921de","subject":"1f5bb9547f6b851f2c514d088fad7077fdcafe6faa250bbd107f59a089041a85","outcome":"withdrawn","deployment":"sample","tenant":"default"}','33f7cc95d234474fdd5b6a8840e02b35707599363dd950db38275d84bf1503d1','9a8e90ebef643b78','d1c2b50de20fdd9a1e6cb2572b7573b2dfb9ac435a702ed635b9a309772b4ddc','fefd8b088f85d2cb8b20b434e209b71c84acbec9717d476f3e736db953ecaebdf1cfbda63cea1b6160309b6ae7322be390fc26b9fc93a5647d4e8db9bc2b7509',NULL,0);
INSERT INTO receipts VALUES('sample','default',3,1798626113,'{"kind":"decision","server":"bank","tool":"pay","action":"bank.pay","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","principal":"ann","mandate":"fc40c4c80ce486d4328ee85a0e4aaa53","tool_use_id":"gw_be4f230f8c72_0","trace_id":"413cc01efbf0c694d58dc1790c8e0e72","operation":"70705b044403ce59cd4cf9a8807791c92f89c1beadf4bab7dfb7faa15e2be51d","decision":"allow","approval_level":0,"policies":["small"],"call":"3e861af45da160bc","charge":60000,"scale":100,"deployment":"sample","tenant":"default","values_hash":"75b525924f9b930d5e0f100b3b0018bab2fbac4375deb34a3e5b24b9ff43a6ab"}','d1c2b50de20fdd9a1e6cb2572b7573b2dfb9ac435a702ed635b9a309772b4ddc','9a8e90ebef643b78','4a42a806694d91db5f6d452a25ad91eb92447e95f39a9b5621c6de32f7e64c77','4fe4eeee65bdb9c1ee33176afd46f0a2a01c1dce282ab71b27ac9e4b8d8026bb35df7bce7e606473195eb76285de5cc54875518c0b5060cb2963cfda2522c606','{"proposal":{"iban":"DE89370400440532013000","amount":600},"resolved":[{"argument":"iban","value":"DE89370400440532013000","origin":"registry:payees/acme","trusted":true},{"argument":"amount","value":600,"origin":"agent","trusted":false}],"salt":"11b76b41bf10432f8614ac58be27f539"}',0);
INSERT INTO receipts VALUES('sample','default',4,1798626114,'{"kind":"outcome","call":"3e861af45da160bc","action":"bank.pay","decision_seq":3,"outcome":"done","refunded":false,"deployment":"sample","tenant":"default"}','4a42a806694d91db5f6d452a25ad91eb92447e95f39a9b5621c6de32f7e64c77','9a8e90ebef643b78','04cb48bb4b1129ef2fe18468b0606276147650ab85d01f94d137dd803e4a35b2','b43b2ababa2d43ab35da70d5e2dc27d6b96939193edb995b23865f4fb64ed34f5aae57d174edc0347b4950a7b5ca010fd699cdf35d85a6161a861c137bfc4508',NULL,0);
INSERT INTO receipts VALUES('sample','default',5,1798626114,'{"kind":"decision","server":"bank","tool":"pay","action":"bank.pay","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","principal":"ann","mandate":"fc40c4c80ce486d4328ee85a0e4aaa53","tool_use_id":"gw_be4f230f8c72_1","trace_id":"b2997a57bc05b268ac0ff4c5814f79b8","decision":"deny","stage":"provenance","code":"untrusted_value","policies":[],"deployment":"sample","tenant":"default","values_hash":"4c6e85aad1f15d0c5f97b64bc888d8d64a44a66d56799ca0b2501310bcb4cfce"}','04cb48bb4b1129ef2fe18468b0606276147650ab85d01f94d137dd803e4a35b2','9a8e90ebef643b78','86ad91c59578b6e1b5821ec86662969a3e187c2b706599f67482ce4a112e13c1','f7a29f0dfdc2e48a9954a5bf280132f60035cde3580e769adfb695e8194903ba319ff50608e7da098c2374dd45b299c0f021573cb900a3aadaf48711bf14f109',NULL,0);
INSERT INTO receipts VALUES('sample','default',6,1798626115,'{"kind":"administration","act":"receipts erase","request":"df721ad4e998","subject":"9a4170c60e574bbc3d29e7b704e3d2ec3d6ae20550693b49233e9c4d52ae404b","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798626115355,"items":[{"request":"df721ad4e998","deployment":"sample","subject":"9a4170c60e574bbc3d29e7b704e3d2ec3d6ae20550693b49233e9c4d52ae404b","grant":"once","expires_ms":2113986115355}]},"key":{"passphrase":"ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"},"signature":{"ed25519":"1bacecad3742fec54d6d8e2f7ae42706ce6eeb7e19ab6ee88bc1b3ed8e484f771be17ae80de5ccf2e31e6fe6092b2b5e7137fb0ce3422d4fe5fc3ef4b7228b0a"}},"deployment":"sample","tenant":"default","values_hash":"2ee1b312d5be5e53be4cbd31cceda71bf17573c0d095fa550039ff179f1e1341"}','86ad91c59578b6e1b5821ec86662969a3e187c2b706599f67482ce4a112e13c1','9a8e90ebef643b78','0733e34692743c78649df679e1c5a9883372a8d4c9e572f2c4193870bc695f77','ed9c46fb03a7aad22869aed2499ba72555d3d6a8137ed8e703c58ad7ea59005069cc18bcf9ccea7716b946911acbfc8752656eb15cb594e8e5bdbc54f7ffa504','{"details":{"tenant":"default","receipts":1,"events":1},"signed":{"command":{"act":"receipts erase","details":{"tenant":"default","receipts":1,"events":1}}},"salt":"b5db50920c766f5d6a81dbfb1eea0ea8"}',0);
INSERT INTO receipts VALUES('sample','default',7,1798626115,'{"kind":"erasure","erased":[5],"deployment":"sample","tenant":"default"}','0733e34692743c78649df679e1c5a9883372a8d4c9e572f2c4193870bc695f77','9a8e90ebef643b78','8f91a84f0dc295d2303e3c45e45289a818a18708883c7fe52128adad7535d2eb','fb5e381a20176ba24b123c089f357fa5e525851709f65ef6e8f28831063dc88e91b7dcadc9888fe30a4cf8f839a7619e2e9fa09c66e1b03615f0a8ed4b5a8e0a',NULL,0);
INSERT INTO receipts VALUES('sample','default',8,1798626116,'{"kind":"administration","act":"receipts rotate-key","request":"69ea434e9f61","subject":"2ad42163371a73899d7fc954f1153b84120b69b7d71616bf905e200ccbdf34cc","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798626116606,"items":[{"request":"69ea434e9f61","deployment":"sample","subject":"2ad42163371a73899d7fc954f1153b84120b69b7d71616bf905e200ccbdf34cc","grant":"once","expires_ms":2113986116606}]},"key":{"passphrase":"ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"},"signature":{"ed25519":"d3841f8be825df1af2bf4d97f38a61cc0491ccde586fe28e3cb01ee6384aae32396e8f57c26d8f43c780bc794edc4e360caabce0e8f6235fce540f40e63f1f0e"}},"deployment":"sample","tenant":"default","values_hash":"4a77ff362f0ba15f85dbdfc8deca3d817b3a2bb9cb34b6e7ed3d7958459779cc"}','8f91a84f0dc295d2303e3c45e45289a818a18708883c7fe52128adad7535d2eb','9a8e90ebef643b78','948f1c58117a39ba12888b236aa98063628f4f9fe4c8108436ad2652852ae2ac','9f196f8bb60b7a7bd151f2f1cbe80e21f240778d2f8580aade490d8bd6631a1b1ba41d0dc189039bcba0dceee26c350847324ee55e47ae88b2178d51673ee60d','{"details":{},"signed":{"command":{"act":"receipts rotate-key","details":{}}},"salt":"daede034fe22a61e428751c52f19c018"}',0);
INSERT INTO receipts VALUES('monitor','default',1,1798626116,'{"kind":"key_rotation","next_key":"9535b6e2ca1124a565340e4bbbd3708520fb4c92c26cc9bd7dd5018f516813ba","deployment":"monitor","tenant":"default"}','a0726bc0d07438197d421bd4455c379ff926909238d517a61e6f7698a2bf96ba','9a8e90ebef643b78','b866bd1f411c48ab10b596a593de2baedd0ab99e4374653f017dc61fc83043c9','397ee0737c6a86cb9d5de2985a543d97010c279572c2d75aabd2ae120be8412fb389fbd16a5fe4585d712aa2e38ff2fad9281acd33ee6b32f77862ea404f8800',NULL,0);
INSERT INTO receipts VALUES('sample','default',9,1798626116,'{"kind":"key_rotation","next_key":"9535b6e2ca1124a565340e4bbbd3708520fb4c92c26cc9bd7dd5018f516813ba","deployment":"sample","tenant":"default"}','948f1c58117a39ba12888b236aa98063628f4f9fe4c8108436ad2652852ae2ac','9a8e90ebef643b78','0b249860bef7317e711dff990995ce1161ec95bc35b46eded45c9013b6839adf','27cf6950d3bd2cac6fa317a5b77c483ccaed8ff5ec1412b38fa233b66fbd7805b31a5d6332928a02e69abefea5bc4db39b0505d34af964a1d9bcc0bcb864a403',NULL,0);
INSERT INTO receipts VALUES('sample','default',10,1798626117,'{"kind":"decision","server":"bank","tool":"pay","action":"bank.pay","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","principal":"ann","mandate":"fc40c4c80ce486d4328ee85a0e4aaa53","tool_use_id":"gw_fb886012e13d_0","trace_id":"5e92707307c17bf226d6bbfd49d538c6","operation":"0328948984db5f09ee7321f5947ecc52c0776cdab1cf33ac0781bb46e49f57bf","decision":"ask","approval_level":1,"policies":["approved"],"pending":"4b1758faecb8","deployment":"sample","tenant":"default","values_hash":"0560c860cc395880b4cb3945d44116b6d38a8dea8de466d47467d9d53f97d37c"}','0b249860bef7317e711dff990995ce1161ec95bc35b46eded45c9013b6839adf','eee38eae756d2ea9','318cc913250f072918bf4a41c440b9ef86285c6bda4c81dd29f5d5f00ecaaaa1','af9cc80fcb1942e8508a2e7fd43836bdd869552ae92873f9fa93e72d77611373e9064ee58f24033400b4e63bb404e29f9440cee13b6b653be915a02974b7320f','{"proposal":{"iban":"DE89370400440532013000","amount":1100},"resolved":[{"argument":"iban","value":"DE89370400440532013000","origin":"registry:payees/acme","trusted":true},{"argument":"amount","value":1100,"origin":"agent","trusted":false}],"salt":"12e83c047152b542af38a4dc315e733b"}',0);
INSERT INTO receipts VALUES('sample','default',11,1798626117,'{"kind":"decision","server":"bank","tool":"pay","action":"bank.pay","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","principal":"ann","mandate":"fc40c4c80ce486d4328ee85a0e4aaa53","tool_use_id":"gw_fb886012e13d_1","trace_id":"59388c144433aeffd91c8d5d6617ec9d","operation":"eaefee864cefc2fde3f2ea3db057fcad8644bf168c7cf9f9b6d6143c78184c25","decision":"ask","approval_level":1,"policies":["approved"],"pending":"e235fbfc50f1","deployment":"sample","tenant":"default","values_hash":"fa6fabafc398f39ef65e0395f2dca0cd75862ba852f0d85d80a1b906d9df1dde"}','318cc913250f072918bf4a41c440b9ef86285c6bda4c81dd29f5d5f00ecaaaa1','eee38eae756d2ea9','8d56d166cec7691fe5a6e677c581142612e764dffc69bd0c029588e2af437d4e','ef81b741289428596bc2d2ef2380464921087c2997d7294b9e97481ac59d97d2fffa0cf70a050ef28a24fffef733e5077978a4a40510354f9db63d0f40e86c0c','{"proposal":{"iban":"DE89370400440532013000","amount":1200},"resolved":[{"argument":"iban","value":"DE89370400440532013000","origin":"registry:payees/acme","trusted":true},{"argument":"amount","value":1200,"origin":"agent","trusted":false}],"salt":"2026c31722fff4221bdebadc86895a86"}',0);
INSERT INTO receipts VALUES('sample','default',12,1798626117,'{"kind":"decision","server":"bank","tool":"pay","action":"bank.pay","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","principal":"ann","mandate":"fc40c4c80ce486d4328ee85a0e4aaa53","tool_use_id":"gw_fb886012e13d_2","trace_id":"4fa4a047b188e6b6103736cd9e668802","operation":"e86c9696f1d956ea6cf62743585276ebed9500c42cf33810977dfa5cebc3ee26","decision":"ask","approval_level":1,"policies":["approved"],"pending":"28920c6330f0","deployment":"sample","tenant":"default","values_hash":"b16398aa25125b02143aae53ef3e2dd58906484ed880c21ee731fd4e26d7bae5"}','8d56d166cec7691fe5a6e677c581142612e764dffc69bd0c029588e2af437d4e','eee38eae756d2ea9','b01874aa77b1b924ac9793c5ec4a2374f4eaed64b904b0da6695115af464dbcb','00029441e8caa1861ab350096bbc00ea0f1df9b73f4742ee50fb5239977db55924d96bd23b93e9f263c4d1890ac822dd55a44726bbc042416737f52b8aad8404','{"proposal":{"iban":"DE89370400440532013000","amount":1300},"resolved":[{"argument":"iban","value":"DE89370400440532013000","origin":"registry:payees/acme","trusted":true},{"argument":"amount","value":1300,"origin":"agent","trusted":false}],"salt":"5077bfd7a9b5ea1c0bada2f4bda133c0"}',0);
INSERT INTO receipts VALUES('sample','default',13,1798626119,'{"kind":"approval","act":"call","grant":"step_up","request":"4b1758faecb8","subject":"0328948984db5f09ee7321f5947ecc52c0776cdab1cf33ac0781bb46e49f57bf","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798626119474,"items":[{"request":"4b1758faecb8","deployment":"sample","subject":"0328948984db5f09ee7321f5947ecc52c0776cdab1cf33ac0781bb46e49f57bf","grant":"step_up","expires_ms":2113986119474}]},"key":{"passphrase":"ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"},"signature":{"ed25519":"6d420870d0a818a50db74e1864d3818787f0ec20ba9f6cecfff84b7d8a2ec7040444cf22a071669aedb36a97f3d68effcdf1de401e10c3503355ea2da618e903"}},"deployment":"sample","tenant":"default","values_hash":"9f705bfab6bf86136ba54fa719cb4a8dde5e9242cc6a44d77b1986740009037c"}','b01874aa77b1b924ac9793c5ec4a2374f4eaed64b904b0da6695115af464dbcb','eee38eae756d2ea9','5e7b0a3d5de0aa6581bb8d7b49bf0e3dc409d7731bc6cbd2f734e130b57e7a88','467e02b1c1b400429ee70f5004a727f12cf8f9e66d5f88a70fa421beac002c72e962390f56a0b1d1a9d13f1c70379fd03e1d210cec3d1d11b9f9fa85c21ee004','{"signed":{"action":"bank.pay","server":"bank","tool":"pay","principal":"ann","tenant":"default","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","arguments":{"iban":"DE89370400440532013000","amount":1100},"values":[{"argument":"iban","value":"DE89370400440532013000","origin":"registry:payees/acme","trusted":true},{"argument":"amount","value":1100,"origin":"agent","trusted":false}],"charge":110000,"amount":"1100","currency":null,"salt":"9e341c60076fd4a01f0944e23849c9be9189a5150454f7d91b16d2d6a79bf51a"},"salt":"18c8f148d0119469b4bdc7c2d16a3d9c"}',0);
INSERT INTO receipts VALUES('sample','default',14,1798626119,'{"kind":"rejection","act":"call","request":"e235fbfc50f1","subject":"eaefee864cefc2fde3f2ea3db057fcad8644bf168c7cf9f9b6d6143c78184c25","outcome":"rejected","deployment":"sample","tenant":"default"}','5e7b0a3d5de0aa6581bb8d7b49bf0e3dc409d7731bc6cbd2f734e130b57e7a88','eee38eae756d2ea9','0dd312c0fd2ca43213b7fd4e4d71217a96943e74a4edbf817f96165267a705c3','ab2718ee9956cf5551cb383abe1dc44680883744b4eea3fcc6d932ea648452935c454097c35bb80e4935c5fc239c1af671de5b0e14edf68b576d3ec338e1a10b',NULL,0);
INSERT INTO receipts VALUES('sample','default',15,1798626120,'{"kind":"approval","act":"value","grant":"for_good","request":"9c5716456b87","subject":"56db7d6d5145bfc2086ef1958dcfaf1709e0c607da92cb2d5d83d512d3560f5b","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798626120987,"items":[{"request":"9c5716456b87","deployment":"sample","subject":"56db7d6d5145bfc2086ef1958dcfaf1709e0c607da92cb2d5d83d512d3560f5b","grant":"for_good","expires_ms":null}]},"key":{"passphrase":"ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"},"signature":{"ed25519":"d7d56d9400815d1ebe2986f108036f5514b2bb73d31572619c88e71ede2e8d23614efa0cc66623820ba707ed776ad181a82f6092ba5e4ecf33ffb95f7fb95b02"}},"deployment":"sample","tenant":"default","values_hash":"89a81f727ed543d2140a540acf4581608d5a88e6c4fdac2a1799919fbe9637fc"}','0dd312c0fd2ca43213b7fd4e4d71217a96943e74a4edbf817f96165267a705c3','eee38eae756d2ea9','fe38a9261423f7dc76bde9a48e3cb003d02d69d1116e413ceb3c8e0ad6bde69b','38e27bec801c1ec8da7765b5403e0ac3d2806258e0477da9ad882baba71db5a15760af1310c0b54416db50e14e2728af40b9a46b4d8ef296ae1ea368f7104807','{"signed":{"value":{"tenant":"default","principal":"ann","registry":"payees","value":"FR1420041010050500013M02606","secret":false,"tool":null,"argument":null}},"salt":"91f678b39ca577ad51b77f290e4ff3a5"}',0);
INSERT INTO receipts VALUES('sample','default',16,1798626122,'{"kind":"administration","act":"mandate issue","request":"1c78e5c76f17","subject":"05a92560ad3f1bf9d7fc73520f57d8ebd64f0cf97df92673a54b96e9eb276b88","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798626122503,"items":[{"request":"1c78e5c76f17","deployment":"sample","subject":"05a92560ad3f1bf9d7fc73520f57d8ebd64f0cf97df92673a54b96e9eb276b88","grant":"once","expires_ms":2113986122503}]},"key":{"passphrase":"ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"},"signature":{"ed25519":"f6b875a92bc9ff393a97d07f064af84b5945f6e6e8f0b58b906ccb896195fe5f583bd496967a28389e8394917b87e84ec26cc9c4d5a0726f14d8b6e0c99d0b02"}},"deployment":"sample","tenant":"default","values_hash":"f62cca46ea9782c2a3f9e90faccc09befe6946fa2395c21a57f12e9a24819b00"}','fe38a9261423f7dc76bde9a48e3cb003d02d69d1116e413ceb3c8e0ad6bde69b','eee38eae756d2ea9','9c9da6ef00ab6afa94f341bf3ef66337ba5339c5a6760cd409e159a18fb65277','45a01ef28a8aded57543ca29817c777d8e45083444a428749678c7c720dc219a88fb719903a30ab256f1882cbcc399bf5d63169b69adc9deebc5bca3f9b90602','{"details":{"jti":"07f524fc7492780497f549e365d6e4eb","sub":"bo","tenant":"default","scopes":["bank.pay"],"claims":{},"iat":1798626121,"exp":2113986122},"signed":{"command":{"act":"mandate issue","details":{"jti":"07f524fc7492780497f549e365d6e4eb","sub":"bo","tenant":"default","scopes":["bank.pay"],"claims":{},"iat":1798626121,"exp":2113986122}}},"salt":"b663dd752adae7f0c8991e75bd0bfb03"}',0);
INSERT INTO receipts VALUES('sample','default',17,1798626123,'{"kind":"administration","act":"mandate issue","request":"9334f99dff74","subject":"b7e6a344617d91a08c554ed5a8ffc58068b431ea3955d8735b3bcc60b68097ca","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798626123775,"items":[{"request":"9334f99dff74","deployment":"sample","subject":"b7e6a344617d91a08c554ed5a8ffc58068b431ea3955d8735b3bcc60b68097ca","grant":"once","expires_ms":2113986123775}]},"key":{"passphrase":"ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"},"signature":{"ed25519":"daef876e978d92d913907181ba03b90ab3f795a1b26dd2d14f447d7a8fb17692bf8f52f2ca6cb6f31d1636393632ec85aac2ec165983a91c50e8be9c8d722f0a"}},"deployment":"sample","tenant":"default","values_hash":"d2428674bc63b04dec895703309b1af41ae1c50d251e9c83b8dd8ea369afc050"}','9c9da6ef00ab6afa94f341bf3ef66337ba5339c5a6760cd409e159a18fb65277','eee38eae756d2ea9','1ef067a874197fed392df3846d6959f460c6f942641911bf2dd777f1bbe7fd4b','ea12860420c9a7fa24a19f87b0da131ca67d99169d89d578622dec663138e8c1f5ceb5bd7c82279eb3553c76f79f514f20de6dde8ed1437ee05749f89acf6e03','{"details":{"jti":"e7114a37a1efa23d8fccdb90aa01c437","sub":"cy","tenant":"default","scopes":["bank.pay"],"claims":{},"iat":1798626122,"exp":2113986123},"signed":{"command":{"act":"mandate issue","details":{"jti":"e7114a37a1efa23d8fccdb90aa01c437","sub":"cy","tenant":"default","scopes":["bank.pay"],"claims":{},"iat":1798626122,"exp":2113986123}}},"salt":"3819a83a3f4185e9cded04e1eb0339a5"}',0);
INSERT INTO receipts VALUES('sample','default',18,1798626123,'{"kind":"revocation","principal":"bo","deployment":"sample","tenant":"default"}','1ef067a874197fed392df3846d6959f460c6f942641911bf2dd777f1bbe7fd4b','eee38eae756d2ea9','55f5a71be577b038fcc16097e51867dba593f8829cdc8377fd5d5652d984a90e','1e176cb232d64848ad50580d2e61fb3523d33c24b791b52a16d52ad27c13c753c922bdf3ef2f14ee49c1fd273b51cec081b414a3c64a564ac30a4f7eac00d80d',NULL,1);
INSERT INTO receipts VALUES('mail','default',0,1798626135,'{"kind":"administration","act":"login","request":"4891137dc0d8","subject":"5e943eab19d09a9da4fdfc5584b2da460c5ba441c21965320f42d08c9dba77bf","approver":"ada","channel":"passphrase","proof":{"statement":{"approver":"ada","time_ms":1798626135327,"items":[{"request":"4891137dc0d8","deployment":"mail","subject":"5e943eab19d09a9da4fdfc5584b2da460c5ba441c21965320f42d08c9dba77bf","grant":"once","expires_ms":1798971735327}]},"key":{"passphrase":"ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"},"signature":{"ed25519":"63ec3c153bcb67e29f603ae4b0f79f6a32847e3b9a35277cac57c0d379b3b10b61828f848d910c19df4fcd672e2dd404bd564f905a4a62fce528342a9e78800f"}},"deployment":"mail","tenant":"default","values_hash":"5c3ba79dcd6c847b25fd22e8a7da50b13ad7fe86d5f48f9cf1cff1f9a0a6a207"}','0000000000000000000000000000000000000000000000000000000000000000','eee38eae756d2ea9','b7869b95bb5a868419740aab6eb5018307467bf065df4c4b28f2757b8b0bd19b','7022787b3fbe909d1b7453297fd5a0818a8a841eaa3fa3dd452ae3c5417653ebff8842e7c4b3ee6de1711429faa3a68dacf84a5f479ce218a913c94d97ba6704','{"details":{"server":"mail","tenant":"default","principal":"ann"},"signed":{"command":{"act":"login","details":{"server":"mail","tenant":"default","principal":"ann"}}},"salt":"d2f5d9591dfe0b242b564478f168d766"}',0);
CREATE TABLE totals (
    deployment TEXT NOT NULL,
    tenant     TEXT NOT NULL,
    bucket     TEXT NOT NULL,
    minute     INTEGER NOT NULL,
    spent      INTEGER NOT NULL,
    calls      INTEGER NOT NULL,
    PRIMARY KEY (deployment, tenant, bucket, minute)
) STRICT, WITHOUT ROWID;
INSERT INTO totals VALUES('sample','default','186c03e665db61c5654567842a48c669d14029a82cd6cc97cfc10864b5cd7344',29977101,60000,1);
CREATE TABLE call_buckets (
    call   TEXT NOT NULL,
    bucket TEXT NOT NULL,
    PRIMARY KEY (call, bucket)
) STRICT, WITHOUT ROWID;
INSERT INTO call_buckets VALUES('3e861af45da160bc','186c03e665db61c5654567842a48c669d14029a82cd6cc97cfc10864b5cd7344');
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
INSERT INTO sessions_that_read_untrusted VALUES('gateway-be4f230f8c72-5a6244');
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
INSERT INTO roster VALUES(0,'{"change":{"enrol":{"terms":{"name":"ada","tenants":["default"],"limits":[],"admin":true},"key":{"passphrase":"ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"}}},"proof":{"statement":{"approver":"ada","time_ms":1798626110909,"items":[{"request":"0aeb72a9fac3","deployment":"monitor","subject":"6590e67a1c98e55a47c278db7f7cf6135e3d9755e4394c6326241f3a55912a87","grant":"once","expires_ms":2113986110909}]},"key":{"passphrase":"ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"},"signature":{"ed25519":"4aec20628338b9833a9584873135fe1650e85059b04fb45e3cfae15a3b720970939187c649ff57c0078be7e57d1d96da78d3b295f2ee1ee9df6c330f75d9650f"}},"seal":"72c20ac1ad7ed8799abff2cdac8084ac06654b6635fc840e78837f5b68be5f04"}');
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
INSERT INTO requests VALUES('7a6dc71921de','sample','default','config','config','{"id":"7a6dc71921de","deployment":"sample","tenant":"default","subject":{"config":{"digest":"8ec5acd1cca8b88a8f130e40db9ab32c65aa25994bebcf58a8699d42a753c8b5","files":{"intentplane.toml":"# With store.sql, what a user of this format has. All data is fictional. Never make these files anew.\n\n[store]\ndeployment = \"sample\"\n\n[mandate]\nprincipal = \"ann\"\n\n[approvals]\nstep_up = \"approver\"\nexpires = \"3650d\"\n\n[registries.payees]\nfile = \"payees.json\"\nnormalize = \"iban\"\naddable = true\n\n[budgets.decade]\nlimit = \"9000.00\"\nwindow = \"3650d\"\n\n[[servers]]\nname = \"bank\"\ncommand = \"intentplane\"\nargs = [\"example-server\", \"bank.toml\"]\n\n[[tools]]\nserver = \"bank\"\ntool = \"pay\"\nbudget_param = \"amount\"\nparams.iban = { critical = true, sources = [\"registry:payees\"], normalize = \"iban\" }\nparams.amount = { type = \"number\", scale = 100 }\n\n[policy]\nfile = \"policy.cedar\"\n","policy.cedar":"@id(\"small\") permit (principal, action, resource) when { context.params.amount <= 100000 };\n@id(\"approved\") permit (principal, action, resource) when { context.approval_level >= 1 };\n"},"by_digest":true}},"level":"step_up","because":[],"rules":[],"groups":[],"route":null,"context":null,"call":null,"session":null,"created_ms":1798626111021,"expires_ms":2113986111021}','c5c09967dd2da1b426174b66edecd180dbbe34d666010598545532bdb7612d66','withdrawn',NULL,1798626111021,2113986113194);
INSERT INTO requests VALUES('df445bd94429','sample','default','config','config','{"id":"df445bd94429","deployment":"sample","tenant":"default","subject":{"config":{"digest":"2835238bac9537f43923c36fb4790a8e4810ce2606c159e620182ced4204a6b4","files":{"intentplane.toml":"# With store.sql, what a user of this format has. All data is fictional. Never make these files anew.\n\n[store]\ndeployment = \"sample\"\n\n[mandate]\nprincipal = \"ann\"\n\n[approvals]\nstep_up = \"approver\"\nexpires = \"3650d\"\n\n[registries.payees]\nfile = \"payees.json\"\nnormalize = \"iban\"\naddable = true\n\n[budgets.decade]\nlimit = \"5000.00\"\nwindow = \"3650d\"\n\n[[servers]]\nname = \"bank\"\ncommand = \"intentplane\"\nargs = [\"example-server\", \"bank.toml\"]\n\n[[tools]]\nserver = \"bank\"\ntool = \"pay\"\nbudget_param = \"amount\"\nparams.iban = { critical = true, sources = [\"registry:payees\"], normalize = \"iban\" }\nparams.amount = { type = \"number\", scale = 100 }\n\n[policy]\nfile = \"policy.cedar\"\n","policy.cedar":"@id(\"small\") permit (principal, action, resource) when { context.params.amount <= 100000 };\n@id(\"approved\") permit (principal, action, resource) when { context.approval_level >= 1 };\n"},"by_digest":true}},"level":"step_up","because":[],"rules":[],"groups":[],"route":null,"context":null,"call":null,"session":null,"created_ms":1798626111367,"expires_ms":2113986111367}','131e89af85920a794ba61e71fb15d103e49ac3f4b2f3422f21dce5467d375aa2','approved','{"statement":{"approver":"ada","time_ms":1798626112356,"items":[{"request":"df445bd94429","deployment":"sample","subject":"0564ce97b30f302dea1723254e17029f83c0481f8f4ff34ee0c471f3607ecd1d","grant":"for_good","expires_ms":null}]},"key":{"passphrase":"ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"},"signature":{"ed25519":"9243b720be7d09236c04ce0ec34c1fc308d69031f09b136e3ee3123e2b4b68058a39df51cc772b4ecf2ceef75bcd5363a56c4ce3cee17dc850efe37a1d4ebd04"}}',1798626111367,9223372036854775807);
INSERT INTO requests VALUES('4b1758faecb8','sample','default','call','0328948984db5f09ee7321f5947ecc52c0776cdab1cf33ac0781bb46e49f57bf','{"id":"4b1758faecb8","deployment":"sample","tenant":"default","subject":{"call":{"action":"bank.pay","server":"bank","tool":"pay","principal":"ann","tenant":"default","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","arguments":{"iban":"DE89370400440532013000","amount":1100},"values":[{"argument":"iban","value":"DE89370400440532013000","origin":"registry:payees/acme","trusted":true},{"argument":"amount","value":1100,"origin":"agent","trusted":false}],"charge":110000,"amount":"1100","currency":null,"salt":"9e341c60076fd4a01f0944e23849c9be9189a5150454f7d91b16d2d6a79bf51a"}},"level":"step_up","because":[],"rules":[],"groups":[],"route":null,"context":{},"call":"gw_fb886012e13d_0","session":null,"created_ms":1798626117408,"expires_ms":2113986117408}','7003bd5845e5aa090de052252b02dbb1e790b5a57cade763f6a2e3a3879ad16d','approved','{"statement":{"approver":"ada","time_ms":1798626119474,"items":[{"request":"4b1758faecb8","deployment":"sample","subject":"0328948984db5f09ee7321f5947ecc52c0776cdab1cf33ac0781bb46e49f57bf","grant":"step_up","expires_ms":2113986119474}]},"key":{"passphrase":"ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"},"signature":{"ed25519":"6d420870d0a818a50db74e1864d3818787f0ec20ba9f6cecfff84b7d8a2ec7040444cf22a071669aedb36a97f3d68effcdf1de401e10c3503355ea2da618e903"}}',1798626117408,2113986119474);
INSERT INTO requests VALUES('e235fbfc50f1','sample','default','call','eaefee864cefc2fde3f2ea3db057fcad8644bf168c7cf9f9b6d6143c78184c25','{"id":"e235fbfc50f1","deployment":"sample","tenant":"default","subject":{"call":{"action":"bank.pay","server":"bank","tool":"pay","principal":"ann","tenant":"default","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","arguments":{"iban":"DE89370400440532013000","amount":1200},"values":[{"argument":"iban","value":"DE89370400440532013000","origin":"registry:payees/acme","trusted":true},{"argument":"amount","value":1200,"origin":"agent","trusted":false}],"charge":120000,"amount":"1200","currency":null,"salt":"472f151f1ed338c4d6c35e23e461a00285e031439246d70ba08508641da0eb58"}},"level":"step_up","because":[],"rules":[],"groups":[],"route":null,"context":{},"call":"gw_fb886012e13d_1","session":null,"created_ms":1798626117505,"expires_ms":2113986117505}','fb736204a017819252a8ce34efa96b9545f86fdf3b431f52b5987d4942f97328','rejected',NULL,1798626117505,9223372036854775807);
INSERT INTO requests VALUES('28920c6330f0','sample','default','call','e86c9696f1d956ea6cf62743585276ebed9500c42cf33810977dfa5cebc3ee26','{"id":"28920c6330f0","deployment":"sample","tenant":"default","subject":{"call":{"action":"bank.pay","server":"bank","tool":"pay","principal":"ann","tenant":"default","version":"404c7e591ee3d431da2a98c32f6975c0521fae36aa9c98c547bad496e152da17","arguments":{"iban":"DE89370400440532013000","amount":1300},"values":[{"argument":"iban","value":"DE89370400440532013000","origin":"registry:payees/acme","trusted":true},{"argument":"amount","value":1300,"origin":"agent","trusted":false}],"charge":130000,"amount":"1300","currency":null,"salt":"6c7a14f05c140a2d3efd69ab50c2b1e6586060edd3ec9f63ec80a7631b366595"}},"level":"step_up","because":[],"rules":[],"groups":[],"route":null,"context":{},"call":"gw_fb886012e13d_2","session":null,"created_ms":1798626117590,"expires_ms":2113986117590}','c35f97a5a3eb90a629fec8ba9612758307553e63449f35229a81d976c0435289','pending',NULL,1798626117590,2113986117590);
INSERT INTO requests VALUES('9c5716456b87','sample','default','value','a81c15de87dfb663','{"id":"9c5716456b87","deployment":"sample","tenant":"default","subject":{"value":{"tenant":"default","principal":"ann","registry":"payees","value":"FR1420041010050500013M02606","secret":false,"tool":null,"argument":null}},"level":"step_up","because":[],"rules":[],"groups":[],"route":null,"context":null,"call":null,"session":null,"created_ms":1798626120015,"expires_ms":2113986120015}','73a87c88249324090e77097364a818de6f66d9fb0be39ff7d470d47d704a0bd8','approved','{"statement":{"approver":"ada","time_ms":1798626120987,"items":[{"request":"9c5716456b87","deployment":"sample","subject":"56db7d6d5145bfc2086ef1958dcfaf1709e0c607da92cb2d5d83d512d3560f5b","grant":"for_good","expires_ms":null}]},"key":{"passphrase":"ab7b69a8d13316ecba5d1cc1859f636893d7c237b08114c26ff9db6219f94c3a"},"signature":{"ed25519":"d7d56d9400815d1ebe2986f108036f5514b2bb73d31572619c88e71ede2e8d23614efa0cc66623820ba707ed776ad181a82f6092ba5e4ecf33ffb95f7fb95b02"}}',1798626120015,9223372036854775807);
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
INSERT INTO holds VALUES('sample','28920c6330f0','default',1,'1300','waiting',1,'{"tool":{"server":"bank","tool":"pay","action":"bank.pay"},"owner":{"tenant":"default","principal":"ann","is_configured":true},"amount":"1300","currency":null,"targets":["7f2597bc9e93345b34bf"],"values":["2829c5d54fe095c58978","7f2597bc9e93345b34bf"],"text":"3cd54a0d1b0dbaf627e6b88333ccc32a0efcfe743257e6c48d27d765c49b400e"}',2113986117590);
INSERT INTO holds VALUES('sample','4b1758faecb8','default',1,'1100','waiting',1,'{"tool":{"server":"bank","tool":"pay","action":"bank.pay"},"owner":{"tenant":"default","principal":"ann","is_configured":true},"amount":"1100","currency":null,"targets":["7f2597bc9e93345b34bf"],"values":["5851a1e14eae9f6ec1c5","7f2597bc9e93345b34bf"],"text":"ad0d4e0f61c7bcd92cce6706e592312ecef86631f63ff50474ed757909e42067"}',2113986119474);
INSERT INTO holds VALUES('sample','e235fbfc50f1','default',1,'1200','rejected',1,'{"tool":{"server":"bank","tool":"pay","action":"bank.pay"},"owner":{"tenant":"default","principal":"ann","is_configured":true},"amount":"1200","currency":null,"targets":["7f2597bc9e93345b34bf"],"values":["7f2597bc9e93345b34bf","c6b6ebcce0cc29fdfe2e"],"text":"a285a8fbe82ff6872acf1cbe3f6411dfc2780de5ba40490a6d673b794c40b9d2"}',9223372036854775807);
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
INSERT INTO budget_buckets VALUES('sample','5118c0ebb618107c0453971b39ae4a15b36e9caa73ac5f04516091e473d3adbf','186c03e665db61c5654567842a48c669d14029a82cd6cc97cfc10864b5cd7344','default',1,'{"tool":{"server":"bank","tool":"pay","action":"bank.pay"},"spender":{"owner":{"tenant":"default","principal":"ann","is_configured":true},"currency":null,"scale":100},"per":null,"budgets":[{"name":"decade","span":{"rolling":315360000000},"per":null,"shared":false}],"other_budgets":[],"is_imported":false,"standing_order":null}',NULL,NULL,NULL);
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
INSERT INTO linked_accounts VALUES('mail','mail','default','ann','HI6vuZ6WMgXec6NyzKjN0V3Coq09GMMWGq4jFDTNx+kEeRoizivOsARS+46RO2Q6heEy2ok24m3xKGelvXeA0FCIvcje9EUxLrkGTw8BYFoU2cdwPOkQ433EZ8ESV3FbYY6faFxdXiXYBnUJKKyIAAEsX4XVZvj3XVdykiPhPL3EDp1/bNZm3nlkVGzPxUxhLcJuCc7m7ZRZhSoVRrzmpnxlxITcz4LFr5mHtd/VeUvRfd2g4cmBOn57Pjx0k3fnx4W+J6knE4poqlM62nJR6ttCuSbNHKyCgkKdE707DWMz/7viHTux8QTNeUfBc/01xp1tp2ShPO4VmUvzwH5IuGlY5rJ9fqnaGM/aDjWETDqcXKvn/cHorId3ZYxiaN78mqo9Y4UNMFRI6MjUw1gx2lt1pn5IafNtgf6dKTKirkrbqCool7SCYIzrIoJM2EFJtKNo1Z6fUNConNwJJaaFpmRedvLMuBubagWOr4BpyJ3a4OsGXvEdkb2VFCVaq+3BaoxCznPixUymtDx+IyfSBaiS3l2Rylt7XeyT1t0qNcgSYDVqC8mgryASUpX5kdwJRzBeb30VaKk5dWZTAKU2E3eyIUvsZ5QnHQXlMf58muYwwoz+AowpzZWLeiQbARs9m7tuYxu+GQpwU28RS4zCFNlt4NTNDSSixndFDi/TjRGojf+4A8GqPdonThGuPsOyJip+E8feuqp5ZrJBhDaAmQD51ASsDHHhwnOgL7QBDXK2+cf0hk6tMVhWfrskUTuHN+7Zfz0=',1798626135719,0);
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
