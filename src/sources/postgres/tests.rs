use super::*;
use crate::store::tests::server_url;

const TIMEOUT: Duration = Duration::from_secs(60);

fn bindings(key: &str) -> Bindings {
    Bindings {
        key: key.to_owned(),
        tenant: "acme".to_owned(),
        principal: "ann".to_owned(),
        ..Bindings::default()
    }
}

fn first_row(table: &Table, columns: u16) -> Vec<Option<&str>> {
    (0..columns).map(|column| table.cell(0, column)).collect()
}

#[tokio::test]
async fn on_postgres_values_arrive_exactly_and_a_key_stays_text() {
    let home = tempfile::tempdir().unwrap();
    let (url, key) = (server_url!(home), "'; DROP TABLE x; --");
    let query =
        "SELECT 12345678901234567890.10 AS amount, 1234.5::money AS price, true AS open, NULL AS note,
                 '2026-01-02 03:04:05+02'::timestamptz AS changed, 'ab'::char(5) AS code, :key AS key,
                 :tenant || '/' || :principal AS owner; -- the end";
    let table = Databases::default().query(&url, query, &bindings(key), TIMEOUT).await.unwrap();
    let expected = [
        "12345678901234567890.10",
        "1234.50",
        "true",
        "",
        "2026-01-02T01:04:05+00:00",
        "ab",
        key,
        "acme/ann",
    ];
    assert_eq!(first_row(&table, 8), expected.map(|cell| Some(cell).filter(|cell| !cell.is_empty())));
}

#[tokio::test]
async fn on_postgres_a_query_can_only_read_and_is_cut_off_in_time() {
    let home = tempfile::tempdir().unwrap();
    let (url, databases) = (server_url!(home), Databases::default());
    let owner = Address::parse(&url.0).unwrap().connect("").await.unwrap().0;
    let schema = url.0.split_once("schema=").unwrap().1;
    owner.batch_execute(&format!("CREATE SCHEMA {schema}; CREATE TABLE t (id serial)")).await.unwrap();
    for (query, fault) in [
        ("DELETE FROM t", "must only read"),
        ("DELETE FROM t RETURNING id", "read-only transaction"),
        ("SELECT nextval('t_id_seq')", "read-only transaction"),
        ("SELECT 1; DELETE FROM t", "multiple commands"),
        ("SELECT :password", "may take only"),
    ] {
        let error = databases.query(&url, query, &bindings(""), TIMEOUT).await.unwrap_err().to_string();
        assert!(error.contains(fault), "{query}: {error}");
    }
    let twice = databases.query(&url, "SELECT 1 AS a, 2 AS a", &bindings(""), TIMEOUT).await.unwrap();
    assert!(twice.unambiguous(0).unwrap_err().to_string().contains("two columns"));
    let slow = databases.query(&url, "SELECT pg_sleep(600)", &bindings(""), Duration::from_millis(50)).await;
    assert!(slow.unwrap_err().to_string().contains("statement timeout"));
}

#[tokio::test]
async fn on_postgres_a_connection_is_reused_and_replaced_when_it_dies() {
    let home = tempfile::tempdir().unwrap();
    let (url, databases) = (server_url!(home), Databases::default());
    let backend = async || {
        let table = databases.query(&url, "SELECT pg_backend_pid()", &bindings(""), TIMEOUT).await.unwrap();
        table.cell(0, 0).unwrap().to_owned()
    };
    let first = backend().await;
    assert_eq!(backend().await, first);
    let owner = Address::parse(&url.0).unwrap().connect("").await.unwrap().0;
    owner.batch_execute(&format!("SELECT pg_terminate_backend({first}, 60000)")).await.unwrap();
    assert_ne!(backend().await, first);
}
