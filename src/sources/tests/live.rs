//! Sources that are asked at each call: SQLite queries and tools.

use futures_util::future::BoxFuture;

use super::*;
use crate::json::Json;

pub(super) fn database(keys: &str) -> Fixture {
    let fixture = Fixture::new(&format!("sqlite = 'erp.db'\n{keys}"));
    let rows = "CREATE TABLE v (id INTEGER, iban TEXT, org TEXT); INSERT INTO v VALUES (1, 'N1', 'north'), (2, 'S1', 'south')";
    connect(&fixture).execute_batch(rows).unwrap();
    fixture
}

fn connect(fixture: &Fixture) -> rusqlite::Connection {
    rusqlite::Connection::open(fixture.site.path("erp.db")).unwrap()
}

#[test]
fn a_query_is_given_its_key_as_a_value_and_sees_each_change() {
    let fixture = database("query = 'SELECT id, iban FROM v WHERE :key IN (iban, CAST(id AS TEXT))'");
    assert_eq!([fixture.find("N1"), fixture.find_by(&Column::Id, "1")], ["1=N1", "1=N1"]);
    assert_eq!([fixture.find("1"), fixture.find("x' OR '1'='1")], ["", ""]);
    connect(&fixture).execute_batch("UPDATE v SET iban = 'N2' WHERE id = 1").unwrap();
    assert_eq!([fixture.find("N1"), fixture.find("N2")], ["", "1=N2"]);
}

#[test]
fn a_query_that_writes_or_fails_is_an_error_and_changes_nothing() {
    for (query, cause) in [
        ("DELETE FROM v RETURNING id, iban", "must only read"),
        ("SELECT id, iban FROM v; DELETE FROM v", "erp.db: "),
        ("SELECT id, iban FROM vendors", "no such table"),
        ("SELECT id, iban FROM v WHERE iban = ?", "only :key, :tenant, :principal and"),
    ] {
        let fixture = database(&format!("query = '{query}'"));
        assert_holds(fixture.find("N1"), cause);
        assert_eq!(connect(&fixture).query_row("SELECT count(*) FROM v", [], |row| row.get(0)), Ok(2));
    }
    let missing = Fixture::new("sqlite = 'erp.db'\nquery = 'SELECT 1 AS value'");
    assert_holds(missing.find("1"), "unable to open");
    assert!(!missing.site.path("erp.db").exists());
}

#[test]
fn a_query_that_runs_on_or_is_locked_out_ends_at_its_time_out() {
    let endless =
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) AS value FROM n";
    assert_holds(database(&format!("timeout = '50ms'\nquery = '{endless}'")).find("1"), "erp.db: ");
    let fixture = database("timeout = '50ms'\nquery = 'SELECT id, iban FROM v'");
    let writer = connect(&fixture);
    writer.execute_batch("BEGIN EXCLUSIVE").unwrap();
    assert_holds(fixture.find("N1"), "erp.db: ");
}

/// Answers with this result, `ARGUMENTS` in it replaced; an empty one never answers.
pub(super) struct Answering(pub(super) &'static str);

impl Tools for Answering {
    fn read<'a>(
        &'a self,
        server: &'a str,
        tool: &'a str,
        arguments: Json,
        _: &'a crate::config::Person,
    ) -> BoxFuture<'a, Result<Arc<str>, String>> {
        assert_eq!((server, tool), ("erp", "find"));
        match self.0 {
            "" => Box::pin(std::future::pending()),
            result => {
                Box::pin(std::future::ready(Ok(result.replace("ARGUMENTS", &arguments.to_string()).into())))
            }
        }
    }
}

#[test]
fn a_tool_s_records_are_taken_from_its_result_or_not_at_all() {
    let listed = r#"{"structuredContent":{"page":{"items":[{"id":1,"value":"x"},{"id":2,"value":"y"}]}}}"#;
    let in_blocks =
        r#"{"content":[{"text":"{\"id\":1,\"value\":\"y\"}"},{"text":"{\"id\":2,\"value\":\"x\"}"}]}"#;
    for (keys, result, found) in [
        ("rows = 'page.items'", listed, "1=x"),
        ("rows = 'page.items[]'", listed, "1=x"),
        ("", r#"{"content":[{"type":"text","text":"[\"x\"]"}]}"#, "=x"),
        ("", in_blocks, "2=x"),
        ("arguments = { id = ':tenant', value = ':key' }", r#"{"structuredContent":ARGUMENTS}"#, "north=x"),
        ("rows = 'items'", listed, "nothing at `items`"),
        ("", r#"{"isError":true,"structuredContent":["x"]}"#, "answered with an error"),
        ("", r#"{"content":[{"text":"x"}]}"#, "neither structured content nor JSON"),
        ("timeout = '10ms'", "", "did not answer within 10ms"),
    ] {
        assert_holds(
            Fixture::with_tools(&format!("tool = 'erp.find'\n{keys}"), Arc::new(Answering(result))).find("x"),
            found,
        );
    }
}
