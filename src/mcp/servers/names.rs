//! The names under which clients see tools.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

use super::catalog::{LINK_TOOL, STATUS_TOOL};

/// Model APIs take 64 characters, and clients put `mcp__intentplane__` in front.
const MAX_NAME: usize = 64 - "mcp__intentplane__".len();
const HASH_CHARS: usize = 8;

/// Gives each `(server, tool)` a distinct name that every client accepts; earlier ones choose first.
pub(crate) fn shown_names<'a>(tools: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let mut taken = HashSet::from([STATUS_TOOL.to_owned(), LINK_TOOL.to_owned()]);
    let name = |(server, tool): (&str, &str)| {
        let wanted = if taken.contains(tool) { format!("{server}__{tool}") } else { tool.to_owned() };
        let mut name = wanted.clone();
        let mut round = 0;
        while name.len() > MAX_NAME || !name.chars().all(is_plain) || !taken.insert(name.clone()) {
            name = hashed(&wanted, &format!("{round}\0{server}\0{tool}"));
            round += 1;
        }
        name
    };
    tools.into_iter().map(name).collect()
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn hashed(wanted: &str, identity: &str) -> String {
    let start = wanted.chars().map(|c| if is_plain(c) { c } else { '_' }).take(MAX_NAME - HASH_CHARS - 1);
    start.chain(['_']).chain(hex::encode(Sha256::digest(identity)).chars().take(HASH_CHARS)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn the_later_of_two_equal_names_gets_its_server_in_front() {
        assert_eq!(shown_names([("a", "search"), ("b", "search"), ("b", "x")]), ["search", "b__search", "x"]);
    }

    #[test]
    fn a_rewritten_name_does_not_depend_on_its_neighbours() {
        let alone = shown_names([("docs", "get.page")]);
        assert_eq!(shown_names([("docs", "get_page"), ("docs", "get.page")]), ["get_page", &alone[0]]);
    }

    proptest! {
        #[test]
        fn names_are_distinct_short_and_plain(
            tools in prop::collection::vec(("[ab.]{1,2}", "[ab_.é]{1,4}|a{45,48}|intentplane_status"), 0..40),
        ) {
            let names = shown_names(tools.iter().map(|(server, tool)| (server.as_str(), tool.as_str())));
            prop_assert_eq!(names.iter().collect::<HashSet<_>>().len(), tools.len());
            for name in names {
                prop_assert!(name.len() <= 46 && name.chars().all(is_plain) && name != STATUS_TOOL);
            }
        }
    }
}
