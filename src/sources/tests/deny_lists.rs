//! A deny list either finds its entries, or refuses every call that needs it.

use super::live::Answering;
use super::payees::{ACME, GYM};
use super::*;

/// The sanctions of the shipped `bank` pack, or the protected branches of `code`.
pub(super) struct DenyList {
    pub(super) site: Site,
    sources: Sources,
    name: &'static str,
}

impl DenyList {
    fn bind(pack: &str, name: &'static str, result: &str) -> Self {
        let config =
            format!("servers = [{{ name = 'erp', command = 'erp' }}]\n[[packs]]\nserver = 'erp'\n{pack}");
        let site = Site::new(&[("intentplane.toml", &config)]);
        let tools = Arc::new(Answering(result.replace("GYM", GYM).leak()));
        Self { sources: Sources::new(Arc::new(site.config().unwrap()), tools), site, name }
    }

    pub(super) fn sanctions(keys: &str, result: &str) -> Self {
        let others = "use = 'bank'\nactions.transfer = {}\nsources.beneficiaries.values = []";
        Self::bind(&format!("{others}\n[packs.sources.sanctions]\n{keys}"), "bank.sanctions", result)
    }

    pub(super) fn answered_by(self, tools: Arc<dyn Tools>) -> Self {
        Self { sources: Sources::new(self.sources.config, tools), ..self }
    }

    fn branches(keys: &str) -> Self {
        let others = "use = 'code'\nactions.create_branch = {}";
        Self::bind(&format!("{others}\n[packs.sources.protected]\n{keys}"), "code.protected", "")
    }

    fn in_file(file: &str, contents: &str) -> Self {
        let list = Self::sanctions(&format!("file = '{file}'"), "");
        list.site.write(file, contents.replace("GYM", GYM).replace("ACME", ACME));
        list
    }

    /// `listed`, `not listed`, or the error.
    pub(super) fn ask(&self, value: &str) -> String {
        let key = &self.sources.config.registries[self.name].deny_keys()[0];
        let (mandate, column) =
            (self.sources.config.mandate("m".to_owned(), 0, 0), Column::Named(key.column.clone()));
        match self.site.runtime.block_on(self.sources.look_up(
            &mandate,
            &query(self.name, &column, key.normalize, value),
            &Batch::default(),
        )) {
            Ok(records) => if records.is_empty() { "not listed" } else { "listed" }.to_owned(),
            Err(error) => error.to_string(),
        }
    }

    fn report(&self) -> String {
        report(&self.site, &self.sources, self.name)
    }

    #[track_caller]
    fn assert_understood(&self, what: &str) {
        assert_eq!(
            [self.ask(GYM), self.ask("FR1420041010050500013M02606")],
            ["listed", "not listed"],
            "{what}"
        );
    }

    #[track_caller]
    fn assert_refuses_all(&self, cause: &str) {
        for said in [self.ask(GYM), self.report()] {
            assert_holds(&said, cause);
            assert_holds(&said, "It is a deny list");
        }
    }
}

#[test]
fn an_entry_is_found_however_a_person_wrote_it() {
    for (file, contents) in [
        ("s.csv", "entry\nIBAN GYM\n"),
        ("s.csv", "entry\nGB29-NWBK-6016-1331-9268-19"),
        (
            "s.csv",
            "Sanctions\n\nentry;why\ngb29 nwbk\u{a0}6016 1331 9268 19\u{200b};x\nKP\n# a remark\nTotal: 2",
        ),
        ("s.csv", "no,entry\n#1,GYM\n"),
        ("s.csv", "entry,Principal,Tenant\nGYM,Mr Smith,Flat 2\n"),
        ("s.json", r#"["KP", "IBAN: GYM"]"#),
        ("s.json", r#"{"//": "from the fraud desk", "case-1": "GYM", "case-2": {"entry": "ACME"}}"#),
        ("s.json", r#"{"entries": ["GYM"], "has_more": false, "count": 1, "updated_at": "2026-01-01"}"#),
    ] {
        let list = DenyList::in_file(file, contents);
        list.assert_understood(contents);
        assert!(!list.report().contains("error"), "{}", list.report());
    }
    assert_eq!(DenyList::in_file("s.json", "[]").ask(GYM), "not listed");
    assert_eq!(DenyList::in_file("s.csv", "entry\nACME\n#GYM\n").ask(GYM), "not listed");
}

#[test]
fn a_deny_list_that_is_not_fully_understood_refuses_every_call_and_check_says_why() {
    for (contents, cause) in [
        (r#"{"error": "rate limit exceeded"}"#, "the member `error` holds"),
        (r#"{"status": "OK"}"#, "the member `status` holds"),
        (r#"{"message": "OK"}"#, "the member `message` holds"),
        (r#"{"success": "no"}"#, "the member `success` holds"),
        (r#"{"entries": [], "title": "Too Many Requests"}"#, "it has `title"),
        (r#"{"error": {"code": 429}}"#, "the member `error` holds"),
        (r#"{"errors": ["NO"], "entries": []}"#, "it has `errors"),
        (r#"{"GYM": "fraud"}"#, "the entry must be the value"),
        (r#"{"GYM": "FR"}"#, "the entry must be the value"),
        (r#"{"a": "ACME", "GYM": null}"#, "the entry must be the value"),
        (r#"{"GYM": {"why": "fraud"}}"#, "has no column `entry`"),
        (r#"{"a": "ACME", "b": "GB29 NWBK"}"#, "it has `b: "),
        (r#"{"entries": ["ACME"], "has_more": true}"#, "it has `has_more: true`"),
        (r#"{"entries": ["ACME"], "total": 2}"#, "it has `total: 2`"),
        (r#"[{"entry": "ACME"}, {"iban": "GYM"}]"#, "record 2 has no `entry`"),
        (r#"["ACME", null]"#, "record 2 has no `entry`"),
        (r#"["GYM, ACME"]"#, "record 1 has `GB29"),
        (r#"["UK"]"#, "is not the start of an IBAN"),
    ] {
        DenyList::in_file("s.json", contents).assert_refuses_all(cause);
    }
    for (contents, cause) in [
        ("entry\n", "a header and no entries"),
        ("entry\nACME\nGB29NWBK601613319", "line 3 has no line end"),
        ("entry\nACME\nGB29NWBK601613319\n", "line 3 has `GB29NWBK601613319`"),
        ("entry\nGB29NWBK6O161331926819\n", "check digits"),
        ("entry,why\nACME,fra", "line 2 has no line end"),
        ("why,entry\na,ACME\n\"", "line 2 is followed by the start of another row"),
        ("no,entry\n#1,ACME\n#2,GYM closed\n", "line 3 has `GB29"),
        ("entry\nNULL\n", "line 2 has `NULL`"),
        ("entry,why\n,fraud\n", "line 2 has no `entry`"),
        ("why,entry\nGYM\n", "line 2 has 1 cells"),
        ("entry,why\nACME,\"a\nGYM,b\n", "line 2 opens a quote"),
        ("entry,why\nACME,\"a\nGYM,\"b\"\nKP,c\n", "line 2 opens a quote"),
        ("entry,\"why\nGYM,\"a\"\nKP,b\n", "line 1 opens a quote"),
        ("GYM\nentry\nACME\n", "line 1 could be an entry"),
        ("entry\nACME\nTotal: 2\n", "line 3 counts 2 entries"),
        ("entry,has_more\nACME,true\n", "it has `has_more"),
        ("entry,Entry\nACME,GYM\n", "two columns named"),
    ] {
        DenyList::in_file("s.csv", contents).assert_refuses_all(cause);
    }
}

#[test]
fn a_query_reads_the_whole_deny_list_even_if_it_takes_the_key() {
    let with = |rows: &str, condition: &str| {
        let list =
            DenyList::sanctions(&format!("sqlite = 's.db'\nquery = 'SELECT entry FROM s {condition}'"), "");
        let fill = format!("CREATE TABLE s (entry TEXT, live INTEGER); INSERT INTO s VALUES {rows}");
        rusqlite::Connection::open(list.site.path("s.db")).unwrap().execute_batch(&fill).unwrap();
        list
    };
    let rows = "('IBAN GB29 NWBK 6016 1331 9268 19', 1), ('FR1420041010050500013M02606', 0)";
    for condition in
        ["live", "entry=:key AND live", "live AND :key = upper(entry)", ":key IN (entry) AND live"]
    {
        with(rows, &format!("WHERE {condition}")).assert_understood(condition);
    }
    with("('GB29 NWBK', 1)", "WHERE entry = :key").assert_refuses_all("record 1 has `GB29 NWBK`");
    with(rows, "LIMIT 1").assert_refuses_all("LIMIT");
    with(rows, "WHERE entry = :key LIMIT 1").assert_refuses_all("without `:key`");
    with(rows, "WHERE entry LIKE :key").assert_refuses_all("without `:key`");
}

#[test]
fn a_tool_s_deny_list_must_be_whole() {
    let answering = |beside: &str, keys: &str| {
        let result =
            format!(r#"{{"structuredContent": {{"page": {{"rows": [{{"entry": "GYM"}}]}}, {beside}}}}}"#);
        DenyList::sanctions(&format!("tool = 'erp.find'\nrows = 'page.rows'\n{keys}"), &result)
    };
    for beside in [
        r#""has_more": false, "nextCursor": null"#,
        r#""total": 1, "ok": true, "request_id": "r1""#,
        r#""meta": {"total_count": 1, "is_last_page": true, "last_updated": "today"}, "cursor": {"after": null}"#,
    ] {
        answering(beside, "").assert_understood(beside);
    }
    for beside in [
        r#""has_more": true"#,
        r#""pageInfo": {"hasNextPage": true}"#,
        r#""next_cursor": "abc""#,
        r#""totalCount": 900"#,
        r#""total_pages": 2"#,
        r#""limit": 1"#,
        r#""complete": false"#,
        r#""status": "partial""#,
        r#""error": "one list timed out""#,
        r#""weiter": "abc""#,
        r#""LastEvaluatedKey": {"id": "7"}"#,
        r#""cursor": {"id": "7"}"#,
        r#""last_id": "7""#,
        r#""next_page_number": 1"#,
        r#""remaining_count": 1"#,
        r#""not_complete": true"#,
        r#""type": "error""#,
        r#""fault": {"type": "RateLimit"}"#,
    ] {
        assert_holds(answering(beside, "").ask(ACME), "may be incomplete");
    }
    answering(r#""weiter": "abc""#, "ignore = ['weiter']").assert_understood("an ignored field");
    let paged =
        DenyList::sanctions("tool = 'erp.find'", r#"{"content": [{"text": "[\"KP\"]"}], "nextCursor": "2"}"#);
    assert_holds(paged.ask(ACME), "it has `nextCursor");
}

#[test]
fn a_deny_list_of_names_takes_no_message_or_pattern_for_a_name() {
    assert_eq!(DenyList::branches("values = [\"main\\u200b \"]").ask("main"), "listed");
    for (keys, cause) in [
        ("values = { message = 'rate limit exceeded' }", "write the entries as a list"),
        ("values = { main = 'production' }", "write the entries as a list"),
        ("values = ['release/*']", "patterns belong in `globs`"),
        ("globs = ['release/{a,b}']", "can match nothing"),
    ] {
        let list = DenyList::branches(keys);
        assert_holds(list.ask("main"), cause);
        assert_holds(list.report(), cause);
    }
}

#[test]
fn only_a_column_that_the_config_names_limits_an_entry_to_one_tenant() {
    let list = DenyList::sanctions("file = 's.csv'\ncolumns.tenant = 'org'", "");
    list.site.write("s.csv", format!("org,entry\nDefault,{GYM}\nother,{ACME}\nNULL,KP\n"));
    assert_eq!([list.ask(GYM), list.ask(ACME), list.ask("KP")], ["listed", "not listed", "listed"]);
}
