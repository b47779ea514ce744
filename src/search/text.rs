//! Matching what a person types against stored text, whatever its case, accents, spacing or JSON escapes.

use std::borrow::Cow;
use std::sync::LazyLock;

use intentplane_readers::pattern;
use regex::{Captures, Regex};
use unicode_normalization::char::decompose_compatible;

use crate::decide::Decimal;
use crate::json::Json;
use crate::text::is_deceptive;

/// How deep JSON that is held as text inside other JSON is followed.
const MAX_NESTED_JSON: usize = 4;
/// A term with a digit and this many characters may be an account or phone number, and so be written in groups.
const MIN_GROUPED_CHARS: usize = 6;
/// A shorter start of a hash would match by chance.
const MIN_ID_CHARS: usize = 6;
const GAP: &str = r"(?-u:[\s-])*";
/// The edges of a whole value. A full stop belongs to it unless it ends a sentence.
const START: &str = "(?:^|[^0-9a-z.])";
const END: &str = r"(?:$|[^0-9a-z.]|\.(?:$|[^0-9a-z]))";

static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| pattern::constant(r#"(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]"#));
static POINT_AMOUNT: LazyLock<Regex> =
    LazyLock::new(|| pattern::constant(r"^(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?$"));
static COMMA_AMOUNT: LazyLock<Regex> =
    LazyLock::new(|| pattern::constant(r"^(?:[0-9]{1,3}(?:\.[0-9]{3})+|[0-9]+),[0-9]{1,2}$"));

/// In lower case, without accents or invisible characters, and with one form of each letter.
pub(super) fn folded(text: &str) -> String {
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    loop {
        // Most of any record is ASCII, which is copied a run at a time.
        let run = if rest.is_ascii() { None } else { rest.bytes().position(|byte| !byte.is_ascii()) };
        let (ascii, after) = rest.split_at(run.unwrap_or(rest.len()));
        plain.push_str(ascii);
        let mut chars = after.chars();
        let Some(c) = chars.next() else { break };
        rest = chars.as_str();
        decompose_compatible(c, |c| match c {
            _ if c.is_whitespace() => plain.push(' '),
            '\u{300}'..='\u{36f}' => {}
            _ if is_deceptive(c) => {}
            // By way of the capital, `ß` becomes `ss` and a final sigma the usual one.
            _ => plain.extend(c.to_lowercase().flat_map(char::to_uppercase).flat_map(char::to_lowercase)),
        });
    }
    plain.make_ascii_lowercase();
    plain
}

/// Stored text in the form that terms are matched against.
#[derive(Default)]
pub(super) struct Searchable(String);

impl Searchable {
    pub(super) fn of<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let mut all = Self::default();
        texts.into_iter().for_each(|text| all.add(text));
        all
    }

    /// Adds the text as it stands, and as it reads with each level of JSON escapes undone.
    pub(super) fn add(&mut self, text: &str) {
        let mut level = Cow::Borrowed(text);
        for _ in 0..=MAX_NESTED_JSON {
            self.0.push_str(&folded(&level));
            self.0.push('\0');
            let read = |found: &Captures| {
                let escape = found.get(0).map_or("", |it| it.as_str());
                serde_json::from_str::<String>(&format!("\"{escape}\"")).unwrap_or_default()
            };
            let Cow::Owned(next) = ESCAPE.replace_all(&level, read) else { return };
            level = Cow::Owned(next);
        }
    }

    /// Adds its strings and numbers. Its keys are in every record of a kind, so they would find them all.
    pub(super) fn add_values(&mut self, json: &Json) {
        match json {
            Json::String(text) | Json::Number(text) => self.add(text),
            Json::List(items) => items.iter().for_each(|item| self.add_values(item)),
            Json::Object(members) => members.iter().for_each(|(_, member)| self.add_values(member)),
            Json::Null | Json::Bool(_) => {}
        }
    }
}

/// A word, a phrase or a value to look for.
pub(super) struct Term {
    pub(super) folded: String,
    pattern: Regex,
}

impl Term {
    /// It may stand anywhere, also inside a longer word.
    pub(super) fn anywhere(text: &str) -> Result<Self, regex::Error> {
        Self::new(text, |spelled| spelled)
    }

    /// It must not be a part of a longer word or number.
    pub(super) fn whole(text: &str) -> Result<Self, regex::Error> {
        Self::new(text, |spelled| format!("{START}{spelled}{END}"))
    }

    /// A part of a tool's name, which is `server.tool` in a receipt and `mcp__server__tool` in a client.
    pub(super) fn tool(text: &str) -> Result<Self, regex::Error> {
        let folded = folded(text.trim()).trim_start_matches("mcp__").replace("__", ".");
        let parts: Vec<_> = folded.split('.').map(regex::escape).collect();
        Ok(Self { pattern: Regex::new(&parts.join(r"(?:\.|__)"))?, folded })
    }

    fn new(text: &str, bounded: impl Fn(String) -> String) -> Result<Self, regex::Error> {
        let folded = folded(text.trim());
        let signs: Vec<_> = folded.chars().filter(|c| !c.is_whitespace() && *c != '-').collect();
        let spelled = if signs.len() >= MIN_GROUPED_CHARS && signs.iter().any(char::is_ascii_digit) {
            signs.iter().map(|c| regex::escape(&c.to_string())).collect::<Vec<_>>().join(GAP)
        } else {
            folded.split_whitespace().map(regex::escape).collect::<Vec<_>>().join(r"(?-u:\s)+")
        };
        let amount = amount_pattern(&folded).map(|amount| format!("|{START}{amount}{END}"));
        Ok(Self { pattern: Regex::new(&(bounded(spelled) + &amount.unwrap_or_default()))?, folded })
    }

    pub(super) fn is_in(&self, text: &Searchable) -> bool {
        self.pattern.is_match(&text.0)
    }

    pub(super) fn starts_id(&self, id: &str) -> bool {
        self.folded.len() >= MIN_ID_CHARS
            && id.get(..self.folded.len()).is_some_and(|start| start.eq_ignore_ascii_case(&self.folded))
    }
}

/// If the text is an amount, a pattern for its number as a call would spell it.
fn amount_pattern(text: &str) -> Option<String> {
    let plain = if POINT_AMOUNT.is_match(text) {
        text.replace(',', "")
    } else if COMMA_AMOUNT.is_match(text) {
        text.replace('.', "").replace(',', ".")
    } else {
        return None;
    };
    let number = Decimal::parse(&plain)?;
    Some(regex::escape(&number.to_string()) + if number.is_integer() { r"(?:\.0+)?" } else { "0*" })
}

/// Splits a search into terms: words, phrases in quotes, and numbers that are written in groups.
pub(super) fn split(text: &str) -> Vec<String> {
    let has_digit = |word: &&str| word.contains(|c: char| c.is_ascii_digit());
    let is_group = |word: &&str| {
        word.len() <= MIN_GROUPED_CHARS
            && word.trim_start_matches('+').chars().all(|c| c.is_ascii_alphanumeric())
    };
    let mut terms = Vec::new();
    for (position, part) in folded(text).split(['"', '“', '”', '„']).enumerate() {
        if position % 2 == 1 {
            terms.push(part.trim().to_owned());
            continue;
        }
        let words: Vec<_> = part.split_whitespace().collect();
        let mut rest = words.as_slice();
        while let Some(first) = rest.first() {
            let groups: Vec<_> = rest.iter().copied().take_while(is_group).collect();
            let last = groups.iter().rposition(has_digit).filter(|last| *last >= 2 && has_digit(first));
            let (term, later) = rest.split_at(last.unwrap_or(0) + 1);
            terms.push(term.join(" "));
            rest = later;
        }
    }
    terms.retain(|term| !term.is_empty());
    terms
}

/// A person's name or address, or its first word.
pub(crate) struct Name(String);

impl Name {
    pub(crate) fn new(text: &str) -> Option<Self> {
        Some(Self(folded(text.trim()))).filter(|name| !name.0.is_empty())
    }

    pub(crate) fn is(&self, person: &str) -> bool {
        folded(person).strip_prefix(&self.0).is_some_and(|rest| {
            rest.is_empty() || (!self.0.contains('@') && rest.starts_with(|c: char| !c.is_alphanumeric()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(search: &str, stored: &str) -> bool {
        split(search).iter().all(|term| Term::anywhere(term).unwrap().is_in(&Searchable::of([stored])))
    }

    #[test]
    fn spelling_does_not_hide_a_text() {
        let iban =
            ["DE89370400440532013000", "de89 3704 0044 0532 0130 00", "DE89\u{a0}3704-0044 0532013000"];
        let word = ["Überweisung", "U\u{308}BERWEISUNG", "uberweisung", "Ｕｂｅｒ\u{200b}weisung"];
        for spellings in [&iban[..], &word, &["Straße", "STRASSE"], &["ΟΔΟΣ", "οδός"]] {
            for (search, stored) in spellings.iter().flat_map(|a| spellings.iter().map(move |b| (a, b))) {
                assert!(finds(search, stored), "{search} in {stored}");
            }
        }
        assert!(finds("überweisung", r#"{"text": "{\"memo\": \"\\u00dcberweisung\"}"}"#));
        assert!(finds("new", r#"{"path": "C:\\new"}"#));
        for amount in ["6,000.50", "6.000,50", "6000.50", "6000,5"] {
            assert!(
                finds(amount, r#"{"amount":6000.5}"#) && !finds(amount, r#"{"amount":16000.5}"#),
                "{amount}"
            );
        }
    }

    #[test]
    fn another_text_is_not_found() {
        assert!(!finds("DE89 3704 0044 0532 0130 00", "DE89370400440532013001"));
        assert!(finds("rent GB33 BUKB 2020 1555 5555 55 march", "March: GB33BUKB20201555555555, rent"));
        assert!(
            !finds("rent", "your entry") && !finds("\"rent march\"", "march rent") && !finds("r.nt", "rent")
        );
        let whole = |value: &str, stored: &str| Term::whole(value).unwrap().is_in(&Searchable::of([stored]));
        assert!(whole("400", "400.00") && !whole("400", "4000") && !whole("400", "400.50"));
        assert!(
            whole("bob@a.example", "Bob <BOB@a.example>.") && !whole("bob@a.example", "bob@a.example.org")
        );
        let ann = Name::new("Ann").unwrap();
        assert!(ann.is("ann@a.example") && !ann.is("joann") && !ann.is("anna"));
    }
}
