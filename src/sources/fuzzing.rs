//! Fuzz checks for registries: their files, patterns and queries.

use regex::Regex;

use super::patterns::Matcher;
use super::{json, parameters};
use crate::config::{Location, Owner, Patterns, Period, Registry, Role};
use crate::decide::Normalize;
use crate::fuzzing::must;
use crate::json::Json;

/// In JSON or CSV that we take, the index finds every value. Any values survive being written in either.
pub(crate) fn table(text: &str) -> Option<()> {
    let registry = Registry {
        location: Location::Inline(Json::Null),
        id: None,
        value: None,
        tenant: "tenant".to_owned(),
        principal: "principal".to_owned(),
        needs: Vec::new(),
        owner: Owner::Everyone,
        normalize: Normalize::Exact,
        timeout: Period::seconds(1),
        watch: true,
        addable: false,
        sets: Vec::new(),
        remember: false,
        role: Role::Lookup,
        compared_as: Normalize::Exact,
        ignore: Vec::new(),
    };
    let values: Vec<_> = text.split(' ').map(str::trim).filter(|value| !value.is_empty()).collect();
    // What is not UTF-8, or could be two rows, is left out of CSV on purpose.
    let values: Vec<_> =
        values.into_iter().filter(|value| !value.contains(['\u{fffd}', '\n', '\r'])).collect();
    let mut writer = csv::Writer::from_writer(b"id,value\n".to_vec());
    values.iter().for_each(|value| must(writer.write_record(["a", value])));
    let as_csv = super::csv::read(&must(String::from_utf8(must(writer.into_inner()))), &registry);
    let as_json = json::read(&Json::of(&values).to_string(), &registry);
    for table in [as_csv, as_json].map(must) {
        let read = (0..).take(table.len()).filter_map(|row| table.record(row, &registry).value);
        assert_eq!(Vec::from_iter(read), values);
    }

    let table = json::read(text, &registry).or_else(|_| super::csv::read(text, &registry)).ok()?;
    for row in (0..).take(table.len()) {
        for (name, cell) in &table.record(row, &registry).fields {
            let column = must(table.position(name).ok_or("a cell has no column"));
            assert_eq!(table.cell(row, column), Some(cell.as_str()));
            assert!(table.find(column, Normalize::Exact, cell, false).contains(&row));
        }
    }
    Some(())
}

/// A glob and a value, a line each. A glob admits only what its regular expression does, and an address
/// or a URL is admitted only at the listed place.
pub(crate) fn patterns(input: &str) -> Option<()> {
    let (glob, value) = input.split_once('\n')?;
    let listed = || vec!["acme.example".to_owned()];
    let by_glob =
        must(Matcher::new(&Patterns { globs: vec![glob.to_owned()], ..Patterns::default() })).admit(value);
    let by_domain = must(Matcher::new(&Patterns { domains: listed(), ..Patterns::default() })).admit(value);
    let by_host = must(Matcher::new(&Patterns { hosts: listed(), ..Patterns::default() })).admit(value);
    if by_glob.is_some() {
        let (head, tail) = glob
            .strip_suffix("**")
            .filter(|head| head.is_empty() || head.ends_with('/'))
            .map_or((glob, ""), |head| (head, ".+"));
        let expression = format!("^{}{tail}$", regex::escape(head).replace(r"\*", "[^/]*"));
        assert!(Regex::new(&expression).ok()?.is_match(value));
    }
    if let Some(address) = &by_domain {
        assert!(address.to_lowercase().ends_with("@acme.example") && address.matches('@').count() == 1);
    }
    if let Some(url) = &by_host {
        assert!(["http://acme.example/", "https://acme.example/"].iter().any(|start| url.starts_with(start)));
    }
    by_glob.or(by_domain).or(by_host).map(drop)
}

/// Each parameter gets one number, and nothing in quotes or a comment is one.
pub(crate) fn sql_parameters(query: &str) -> Option<()> {
    let (numbered, names) = parameters::numbered(query);
    for (at, name) in names.iter().enumerate() {
        assert!(query.contains(name) && numbered.contains(&format!("${}", at + 1)));
        assert_eq!(names.iter().position(|other| other == name), Some(at));
    }
    let literals = [
        format!("'{}'", query.replace('\'', "''")),
        format!("\"{}\"", query.replace('"', "\"\"")),
        format!("E'{}'", query.replace('\\', r"\\").replace('\'', "''")),
        format!("$q${}$q$", query.replace('q', "")),
    ];
    for literal in literals {
        assert_eq!(parameters::numbered(&format!("{literal} :key")), (format!("{literal} $1"), vec![":key"]));
    }
    (!names.is_empty()).then_some(())
}
