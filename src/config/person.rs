//! Whom a request to a server is for, and how a header says so.

use std::sync::LazyLock;

use intentplane_readers::pattern;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::Config;
use super::server::{ServerConfig, Template, Transport};
use crate::decide::Mandate;

const PRINCIPAL: &str = "{principal}";
const TENANT: &str = "{tenant}";

/// Also finds a misspelled one, and a variable of the same name.
static NAME: LazyLock<Regex> = LazyLock::new(|| pattern::constant(r"(?i)\$?\{\s*(?:principal|tenant)\s*\}"));

/// What is percent-encoded. The rest can neither end a header nor add a field to it.
const ENCODED_IN_TENANT: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'+');
const ENCODED_IN_PRINCIPAL: &AsciiSet = &ENCODED_IN_TENANT.remove(b'@');

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Person {
    pub(crate) tenant: String,
    pub(crate) principal: String,
}

impl Person {
    pub(crate) fn of(mandate: &Mandate) -> Self {
        Self { tenant: mandate.tenant.clone(), principal: mandate.principal.clone() }
    }
}

impl Config {
    /// The person of `[mandate]`.
    pub(crate) fn own_person(&self) -> Person {
        Person { tenant: self.mandate.tenant.clone(), principal: self.mandate.principal.clone() }
    }
}

impl ServerConfig {
    /// Whether the server learns the caller's `{principal}`, or else `{tenant}`. An account stands for both.
    pub(crate) fn is_told(&self, name: &str) -> bool {
        let Transport::Http { headers, .. } = &self.transport else { return false };
        let mut names = headers.values().flat_map(Template::names);
        self.is_personal() && (self.per_user || names.any(|found| found.as_str() == name))
    }
}

impl Template {
    fn names(&self) -> impl Iterator<Item = regex::Match<'_>> {
        NAME.find_iter(&self.0).filter(|found| !found.as_str().starts_with('$'))
    }

    pub(super) fn names_a_person(&self) -> bool {
        self.names().next().is_some()
    }

    /// For a header's value. The error says why it would not tell every two people apart.
    pub(super) fn check_names(&self) -> Result<(), String> {
        let names: Vec<_> = self.names().collect();
        if let Some(other) = names.iter().find(|name| ![PRINCIPAL, TENANT].contains(&name.as_str())) {
            return Err(format!("has `{}`; write `{PRINCIPAL}` or `{TENANT}`", other.as_str()));
        }
        // No tenant is sent with such a character, so it shows where the tenant ends.
        let separates = |c: char| !c.is_ascii_alphanumeric() && !"-._~+%".contains(c);
        for (first, second) in names.iter().zip(names.iter().skip(1)) {
            if !self.0.get(first.end()..second.start()).is_some_and(|between| between.contains(separates)) {
                return Err(
                    "could have one value for two people; put `/`, `:` or `@` between the names".to_owned()
                );
            }
        }
        Ok(())
    }

    /// With this person's names in it. Once encoded they cannot be taken for variables.
    pub(crate) fn for_person(&self, person: &Person) -> Self {
        let fill = |found: &Captures| match found.get(0).map_or("", |it| it.as_str()) {
            PRINCIPAL => utf8_percent_encode(&person.principal, ENCODED_IN_PRINCIPAL).to_string(),
            TENANT => utf8_percent_encode(&person.tenant, ENCODED_IN_TENANT).to_string(),
            other => other.to_owned(),
        };
        Self(NAME.replace_all(&self.0, fill).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn header(template: &str, tenant: &str, principal: &str) -> String {
        let person = Person { tenant: tenant.to_owned(), principal: principal.to_owned() };
        Template(template.to_owned()).for_person(&person).0
    }

    #[test]
    fn an_address_is_sent_as_it_is_and_anything_else_is_encoded() {
        assert_eq!(header("{principal}", "", "a.b+c@example.com"), "a.b+c@example.com");
        assert_eq!(
            header("u={principal}", "", " é\r\n;${A}{tenant}"),
            "u=%20%C3%A9%0D%0A%3B%24%7BA%7D%7Btenant%7D"
        );
        assert_eq!(header("${principal} {tenant}", "a@b", "x"), "${principal} a%40b");
    }

    proptest! {
        #[test]
        fn a_header_gives_back_both_names(tenant in "[a@%/ é\n4]{0,4}", principal in "[a@%/ é\n4]{0,4}") {
            let value = header("{principal}@{tenant}", &tenant, &principal);
            prop_assert!(value.bytes().all(|byte| byte.is_ascii_graphic()));
            let (first, second) = value.rsplit_once('@').unwrap();
            let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8().unwrap().into_owned();
            prop_assert_eq!((decoded(first), decoded(second)), (principal, tenant));
        }
    }
}
