//! Tools that give a list page by page, and `:key` inside a string.

use futures_util::future::BoxFuture;

use super::deny_lists::DenyList;
use super::*;
use crate::json::Json;

/// Gives the structured content for a call's arguments.
struct Listing(fn(&Json) -> String);

impl Tools for Listing {
    fn read<'a>(
        &'a self,
        _: &'a str,
        _: &'a str,
        arguments: Json,
        _: &'a crate::config::Person,
    ) -> BoxFuture<'a, Result<Arc<str>, String>> {
        Box::pin(std::future::ready(Ok(format!(r#"{{"structuredContent": {}}}"#, self.0(&arguments)).into())))
    }
}

/// Five countries, two to a page, in each of the four ways.
fn countries(arguments: &Json) -> String {
    let all = ["CU", "IR", "KP", "RU", "SY"];
    let text = |name| arguments.get("input").unwrap_or(arguments).get(name).and_then(Json::scalar_text);
    let number = |name| text(name).map(|text| text.parse::<usize>().unwrap());
    let after = text("after").map(|id| all.iter().position(|it| *it == id).unwrap() + 1);
    let start = number("cursor")
        .or(number("skip"))
        .or(number("page").map(|page| page * 2 - 2))
        .or(after)
        .unwrap_or(0);
    let rows: Vec<_> =
        all.iter().skip(start).take(2).map(|it| format!(r#"{{"entry": "{it}", "value": "{it}"}}"#)).collect();
    let (more, count) = (start + 2 < all.len(), rows.len());
    let next = if more { format!("\"{}\"", start + 2) } else { "null".to_owned() };
    format!(
        r#"{{"rows": [{}], "has_more": {more}, "meta": {{"next_cursor": {next}, "total": 5, "count": {count}, "page": {}}}}}"#,
        rows.join(","),
        start / 2 + 1
    )
}

fn keys(pages: &str) -> String {
    format!("tool = 'erp.find'\nrows = 'rows'\npages = {{ {pages} }}")
}

fn deny_list(pages: &str, tool: fn(&Json) -> String) -> DenyList {
    DenyList::sanctions(&keys(pages), "").answered_by(Arc::new(Listing(tool)))
}

const CURSOR: &str = "argument = 'cursor', cursor = 'meta.next_cursor'";

#[test]
fn every_page_is_read() {
    for pages in [
        CURSOR,
        "argument = 'input.cursor', cursor = 'meta.next_cursor', more = 'has_more'",
        "argument = 'after', last = 'entry', more = 'has_more'",
        "argument = 'after', last = 'entry'",
        "argument = 'page', number = 1",
        "argument = 'skip', offset = 0",
    ] {
        let registry = Fixture::with_tools(&keys(pages), Arc::new(Listing(countries)));
        assert_eq!(
            ["CU", "KP", "SY", "DE"].map(|key| registry.find(key)),
            ["CU=CU", "KP=KP", "SY=SY", ""],
            "{pages}"
        );
        let list = deny_list(pages, countries);
        assert_eq!([list.ask("SY"), list.ask("DE")], ["listed", "not listed"], "{pages}");
    }
}

#[test]
fn a_list_that_does_not_end_is_no_deny_list_but_its_pages_are_trusted() {
    for (pages, cause) in [
        (format!("{CURSOR}, max = 2"), "more than 2 pages"),
        ("argument = 'from', cursor = 'meta.next_cursor'".to_owned(), "the same page twice"),
        ("argument = 'cursor', cursor = 'next'".to_owned(), "has_more"),
        ("argument = 'cursor', cursor = 'next', more = 'has_more'".to_owned(), "but not where"),
        (format!("{CURSOR}, more = 'hasMore'"), "no true or false at `hasMore`"),
        ("argument = 'after', last = 'id'".to_owned(), "last record has no `id`"),
    ] {
        assert_holds(deny_list(&pages, countries).ask("DE"), cause);
        let registry = Fixture::with_tools(&keys(&pages), Arc::new(Listing(countries)));
        assert_eq!([registry.find("CU"), registry.find("SY")], ["CU=CU", ""], "{pages}");
    }
    let fails_midway = |arguments: &Json| countries(arguments).replace(r#""page": 2"#, r#""partial": true"#);
    assert_holds(deny_list(CURSOR, fails_midway).ask("DE"), "partial");
    let loses_one = |arguments: &Json| countries(arguments).replace(r#"{"entry": "KP", "value": "KP"},"#, "");
    assert_holds(deny_list(CURSOR, loses_one).ask("DE"), "total");
    let circles = |_: &Json| r#"{"rows": [], "meta": {"next_cursor": "again"}}"#.to_owned();
    assert_holds(deny_list(CURSOR, circles).ask("DE"), "in a circle");
}

#[test]
fn a_key_inside_a_string_is_one_plain_word_or_is_not_sent() {
    let sent = |template: &str, key: &str| {
        let bindings = Bindings { key: key.to_owned(), ..Bindings::default() };
        tool::bind(&template.into(), &bindings).map(|bound| bound.as_str().unwrap().to_owned())
    };
    assert_eq!(
        sent("email:':key' AND a:keyword", "a+b@c.example").unwrap(),
        "email:'a+b@c.example' AND a:keyword"
    );
    assert_eq!(sent("id::key", "cus_200").unwrap(), "id:cus_200");
    assert_eq!(sent("name = \":key\"", "Ann or Zoë").unwrap(), "name = \"Ann or Zoë\"");
    assert_eq!(sent(":key", "x' OR '").unwrap(), "x' OR '");
    for key in ["x' OR '1", "x\"", "x\\", "*", "a%", "a\nb", "../a", "a&b=c", "x’", "", "a:b"] {
        assert_eq!([sent("q=':key'", key), sent("q=:key", key)], [None, None], "{key}");
    }
    for key in ["a b", "-a", "OR", "null", "1--"] {
        assert_eq!(sent("is:active :key", key), None, "{key}");
    }
    let narrowed = "tool = 'erp.find'\narguments.q = 'is :key'";
    assert_eq!(Fixture::with_tools(narrowed, Arc::new(NoTools)).find("a b"), "");
    assert_holds(DenyList::sanctions(narrowed, "").ask("A*"), "cannot safely stand for `:key`");
}
