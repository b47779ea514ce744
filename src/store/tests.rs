//! Under `scripts/with-postgres` every test's state folder gets a schema of its own on that server.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Barrier;

use super::sql::params;
use super::*;
use crate::config::server::Template;
use crate::event::{Event, Kind, Observer, short_hash};
use crate::host;

/// The URL of a schema on the test server, if there is one.
pub(crate) fn test_url(owner: &Path) -> Option<Template> {
    let server = host::variable("INTENTPLANE_TEST_POSTGRES")?.into_string().unwrap();
    Some(Template(format!("{server}?schema=t{}", short_hash(owner.as_os_str().as_encoded_bytes()))))
}

pub(super) fn point_at_test_server(dir: &Path, url: Option<&Template>) -> Result<()> {
    if let Some(test_url) = test_url(dir).filter(|_| url.is_none() && !Store::exists(dir)) {
        Store::open_at(dir, Some(&test_url))?;
    }
    Ok(())
}

/// Has the store fail every `change` (such as `INSERT`) to a table, until the result is called.
pub(crate) fn refuse(store: &Store, change: &str, table: &str) -> impl FnOnce() + use<> {
    let (action, undo) = match store.is_remote() {
        true => {
            ("FOR EACH ROW EXECUTE FUNCTION refuse_change()", format!("DROP TRIGGER refusing ON {table}"))
        }
        false => ("BEGIN SELECT RAISE(FAIL, 'full'); END", "DROP TRIGGER refusing".to_owned()),
    };
    let store = store.clone();
    tamper(&store, &format!("CREATE TRIGGER refusing BEFORE {change} ON {table} {action}"));
    move || tamper(&store, &undo)
}

/// Runs one statement behind the gateway's back.
pub(crate) fn tamper(store: &Store, statement: &str) {
    store.write(Durability::Crash, |sql| sql.execute(statement, &[])).unwrap();
}

/// Makes the commit itself fail for a transaction that adds this receipt, until the table `allowed` lists it.
pub(crate) fn fail_commits_with_receipt(store: &Store, seq: i64) {
    tamper(store, "CREATE TABLE allowed (seq BIGINT PRIMARY KEY)");
    tamper(store, "CREATE TABLE added (seq BIGINT REFERENCES allowed (seq) DEFERRABLE INITIALLY DEFERRED)");
    let trigger =
        format!("CREATE TRIGGER note_added AFTER INSERT ON receipts FOR EACH ROW WHEN (new.seq = {seq})");
    let note = "INSERT INTO added VALUES (new.seq);";
    if store.is_remote() {
        let function = "CREATE FUNCTION note_added() RETURNS trigger LANGUAGE plpgsql";
        tamper(store, &format!("{function} AS $$ BEGIN {note} RETURN NULL; END $$"));
        tamper(store, &format!("{trigger} EXECUTE FUNCTION note_added()"));
    } else {
        tamper(store, &format!("{trigger} BEGIN {note} END"));
    }
}

/// The texts that a query of one column gives.
pub(crate) fn peek(store: &Store, query: &str) -> Vec<String> {
    store.read(|sql| sql.all(query, &[], |row| row.get(0))).unwrap()
}

/// All that a state folder's store holds: SQLite's files byte for byte, or PostgreSQL's rows.
pub(crate) fn contents(dir: &Path) -> String {
    let store = Store::open(dir).unwrap();
    if !store.is_remote() {
        let files = ["store.sqlite", "store.sqlite-wal"].map(|file| std::fs::read(dir.join(file)).unwrap());
        return String::from_utf8_lossy(&files.concat()).into_owned();
    }
    let tables = peek(&store, "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()");
    tables.iter().flat_map(|table| peek(&store, &format!("SELECT whole::text FROM {table} whole"))).collect()
}

const ACCOUNT: Account = Account { deployment: "d", tenant: "t" };

#[test]
fn state_is_readable_by_its_owner_only() {
    let home = tempfile::tempdir().unwrap();
    let dir = home.path().join("state");
    let _store = Store::open(&dir).unwrap();
    let files = std::fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().path());
    for path in files.chain([dir.clone()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn a_store_from_a_later_release_is_left_alone() {
    let home = tempfile::tempdir().unwrap();
    let store = Store::open(home.path()).unwrap();
    let bump =
        if store.is_remote() { "UPDATE schema_version SET version = 99" } else { "PRAGMA user_version = 99" };
    store.read(|sql| sql.execute(bump, &[])).unwrap();
    let error = Store::open(home.path()).err().unwrap().to_string();
    assert!(error.contains(&store.to_string()) && error.contains("version is 99"), "{error}");
}

#[test]
fn processes_that_start_together_make_one_store() {
    let (home, start) = (tempfile::tempdir().unwrap(), Barrier::new(4));
    let open = || {
        start.wait();
        Store::open(home.path()).unwrap().id().unwrap()
    };
    let ids = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(open)).map(|id| id.join().unwrap()));
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
}

#[test]
fn a_failed_statement_undoes_its_whole_transaction() {
    let home = tempfile::tempdir().unwrap();
    let store = Store::open(home.path()).unwrap();
    let insert = |sql: Sql| sql.queue("INSERT INTO used_approvals (id) VALUES (?)", params!["a"]);
    assert!(store.write(Durability::PowerLoss, |sql| insert(sql).and_then(|()| insert(sql))).is_err());
    let abandoned = |sql: Sql| insert(sql).and(Err::<(), _>(StoreError::Damaged(String::new())));
    assert!(store.write(Durability::PowerLoss, abandoned).is_err());
    assert!(!store.ledger().transact(ACCOUNT, Durability::Crash, |ledger| ledger.is_used("a")).unwrap());
}

#[test]
fn ids_and_texts_of_any_kind_are_kept() {
    let home = tempfile::tempdir().unwrap();
    let store = Store::open(home.path()).unwrap();
    let long_id: String = (0..400).map(|_| host::random_id().unwrap()).collect();
    let body = serde_json::json!({"tool_use_id": long_id, "content": "a\0b\u{FDD0}0"});
    let event = Event::new("s\0", host::now_ms(), Kind::ToolResult, body);
    store.events().append(vec![ObservedEvent::new(event, Observer::Proxy)]).unwrap();
    assert_eq!(store.events().session_of_call(&long_id).unwrap().as_deref(), Some("s\0"));
    assert_eq!(store.events().session_events("s\0").unwrap()[0].text("content"), Some("a\0b\u{FDD0}0"));
}

#[test]
fn a_deleted_session_takes_its_mark_of_untrusted_content_with_it() {
    let home = tempfile::tempdir().unwrap();
    let store = Store::open(home.path()).unwrap();
    ["old", "new"].into_iter().for_each(|session| store.sessions().mark_read_untrusted(session).unwrap());
    store.sessions().delete("old").unwrap();
    assert_eq!(
        ["old", "new"].map(|session| store.sessions().has_read_untrusted(session).unwrap()),
        [false, true]
    );
}

/// Skips the rest of a test if there is no server.
macro_rules! server_url {
    ($home:expr) => {
        match $crate::store::tests::test_url($home.path()) {
            Some(url) => url,
            None => return eprintln!("skipped: needs scripts/with-postgres"),
        }
    };
}
pub(crate) use server_url;

#[test]
fn on_postgres_a_tenant_does_not_wait_for_another() {
    let home = tempfile::tempdir().unwrap();
    let store = Store::connect(&server_url!(home)).unwrap();
    let other = Account { tenant: "other", ..ACCOUNT };
    let while_held =
        |_: &Ledger| store.ledger().transact(other, Durability::PowerLoss, |ledger| ledger.use_approval("a"));
    store.ledger().transact(ACCOUNT, Durability::PowerLoss, while_held).unwrap();
    assert!(store.ledger().transact(other, Durability::Crash, |ledger| ledger.is_used("a")).unwrap());
}

#[tokio::test]
async fn on_postgres_locks_hold_across_processes_and_end_with_them() {
    let home = tempfile::tempdir().unwrap();
    let store = Store::connect(&server_url!(home)).unwrap();
    let [one, two] = ["one", "two"].map(|process| store.register_process(process).unwrap());
    let lock = one.try_lock("invoice").await.unwrap().unwrap();
    assert!(
        one.try_lock("invoice").await.unwrap().is_none() && two.try_lock("invoice").await.unwrap().is_none()
    );
    assert!(two.try_lock("another").await.unwrap().is_some());
    assert!(store.is_running("one"));
    drop((lock, one));
    let freed = async {
        while two.try_lock("invoice").await.unwrap().is_none() || store.is_running("one") {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), freed).await.unwrap();
}

#[test]
fn on_postgres_tls_checks_the_certificate_and_the_name() {
    let home = tempfile::tempdir().unwrap();
    let url = format!("{}&sslmode=require", server_url!(home).0);
    let certificate = host::variable("INTENTPLANE_TEST_POSTGRES_CERTIFICATE").unwrap();
    let trusting = format!("{url}&sslrootcert={}", certificate.display());
    let store = Store::connect(&Template(trusting.clone())).unwrap();
    let encrypted = "SELECT 1 FROM pg_stat_ssl WHERE ssl AND pid = pg_backend_pid()";
    assert!(store.read(|sql| sql.exists(encrypted, &[])).unwrap());
    for untrusted in [url, trusting.replace("127.0.0.1", "localhost")] {
        let error = Store::connect(&Template(untrusted)).err().unwrap().to_string();
        assert!(error.contains("certificate"), "{error}");
    }
}

#[tokio::test]
async fn on_postgres_a_slow_read_holds_up_no_other_task() {
    let home = tempfile::tempdir().unwrap();
    let store = Store::connect(&server_url!(home)).unwrap();
    let wait_for_holder = "SELECT pg_advisory_xact_lock(classid::bigint << 32 | objid::bigint) FROM pg_locks
                           JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' AND application_name = ?";
    let name = host::random_id().unwrap();
    let named =
        Store::connect(&Template(format!("{}&application_name={name}", server_url!(home).0))).unwrap();
    let holder = named.register_process("another").unwrap();
    let read = blocking(move || store.read(|sql| sql.execute(wait_for_holder, params![name])));
    // This runtime has one thread, and the read ends only once the other half has run.
    let release = async {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        drop(holder);
    };
    tokio::join!(read, release).0.unwrap();
}

#[test]
fn on_postgres_a_state_folder_keeps_to_its_store() {
    let (home, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (url, other_url) = (server_url!(home), server_url!(elsewhere));
    let id = Store::open_at(home.path(), Some(&url)).unwrap().id().unwrap();
    assert_eq!(Store::open(home.path()).unwrap().id().unwrap(), id);
    let respelt = Template(format!("{}&connect_timeout=9", url.0));
    assert_eq!(Store::open_at(home.path(), Some(&respelt)).unwrap().id().unwrap(), id);
    let error = Store::open_at(home.path(), Some(&other_url)).err().unwrap().to_string();
    assert!(error.contains("would refill budgets"), "{error}");
}

#[test]
fn on_postgres_a_moved_store_has_every_row_and_the_file_takes_no_more() {
    let home = tempfile::tempdir().unwrap();
    let (url, old) = (server_url!(home), Store::open_file(home.path()).unwrap());
    let log = |store: &Store, texts: std::ops::Range<i64>| {
        let event =
            |n| Event::new("s", n, Kind::ToolResult, serde_json::json!({"content": format!("{n}\0")}));
        store.events().append(texts.map(|n| ObservedEvent::new(event(n), Observer::Proxy)).collect())
    };
    log(&old, 0..600).unwrap();
    let error = Store::open_at(home.path(), Some(&url)).err().unwrap().to_string();
    assert!(error.contains("intentplane store migrate"), "{error}");
    assert!(old.move_to(home.path(), &url, |_| Err("no".to_owned())).is_err());
    log(&old, 600..601).unwrap();

    old.move_to(home.path(), &url, |_| Ok(())).unwrap();
    // As if it had been killed before its last step.
    std::fs::remove_file(home.path().join(POINTER_FILE)).unwrap();
    old.move_to(home.path(), &url, |_| Ok(())).unwrap();
    let new = Store::open(home.path()).unwrap();
    assert!(new.is_remote());
    assert_eq!(new.events().session_events("s").unwrap(), old.events().session_events("s").unwrap());
    assert!(log(&old, 601..602).unwrap_err().to_string().contains("moved to PostgreSQL"));
    log(&new, 601..602).unwrap();
    assert_eq!(new.sessions().get("s").unwrap().unwrap().event_count, 602);

    let second = tempfile::tempdir().unwrap();
    let error =
        Store::open_file(second.path()).unwrap().move_to(second.path(), &url, |_| Ok(())).err().unwrap();
    assert!(error.to_string().contains("must be empty"), "{error}");
}

#[test]
fn on_postgres_the_tables_and_columns_are_those_of_sqlite() {
    let home = tempfile::tempdir().unwrap();
    let (server, file) =
        (Store::connect(&server_url!(home)).unwrap(), Store::open_file(home.path()).unwrap());
    let mut in_file = peek(
        &file,
        "SELECT t.name || '.' || c.name || ' ' || replace(lower(c.type), 'integer', 'bigint')
         FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'",
    );
    let mut on_server = peek(
        &server,
        "SELECT table_name || '.' || column_name || ' ' || data_type FROM information_schema.columns
         WHERE table_schema = current_schema() AND table_name <> 'schema_version'",
    );
    in_file.sort();
    on_server.sort();
    assert_eq!(in_file, on_server);
}
