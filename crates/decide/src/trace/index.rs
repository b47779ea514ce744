//! The terms under which values are indexed, and what is known of each.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use intentplane_readers::vocabulary::{singular, tokens};
use intentplane_readers::{Decimal, Normalize, links, shape};

use super::ToolEffect;
use crate::{MIN_SECRET_LENGTH, squashed};

/// The most terms that one result adds for its fields and values, and as many again for its words.
const MAX_TERMS: usize = 20_000;
/// The term whose marks are the session's own.
pub(super) const SESSION: &str = "session";

/// One thing that is known of a term. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The person typed it, in this or an earlier prompt.
    Typed = 1,
    Own = 1 << 1,
    Record = 1 << 2,
    /// Its record's title is in the person's request.
    Named = 1 << 3,
    /// In a record that the agent searched for with words of its own.
    Chosen = 1 << 4,
    /// In a record that the agent searched for with an outsider's words.
    Selected = 1 << 5,
    Outsider = 1 << 6,
    Text = 1 << 7,
    Pointed = 1 << 8,
    /// The agent wrote it into a record while it was untrusted, so finding it in one proves nothing.
    Planted = 1 << 9,
    Secret = 1 << 10,
    /// Of the session: some result was too large to index whole.
    Incomplete = 1 << 11,
    /// An account or address that a text which the person pointed to offers.
    Offered = 1 << 12,
    /// Of all accounts, or all addresses: more than one was offered, so none is pointed to.
    Contested = 1 << 13,
}

/// What a session's results have shown of one term.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sighting {
    pub marks: i64,
    /// The tool in whose result it first stood.
    pub tool: String,
    /// Whether the sender of the message in which it first stood is known, as a number that stands for them.
    pub author: Option<i64>,
}

impl Sighting {
    pub fn has(&self, mark: Mark) -> bool {
        self.marks & mark as i64 != 0
    }
}

/// The part of a session's index that has been read. It notes each term that it lacks, for the caller to add.
#[derive(Debug, Default)]
pub struct Sightings {
    known: HashMap<String, Sighting>,
    missing: RefCell<BTreeSet<String>>,
}

impl Sightings {
    /// Runs `work` until `read` has answered every term that it asks about. `read` answers in the order asked.
    pub fn settle<T, E>(
        mut read: impl FnMut(&[String]) -> Result<Vec<Sighting>, E>,
        work: impl Fn(&Self) -> T,
    ) -> Result<T, E> {
        let mut seen = Self::default();
        loop {
            let outcome = work(&seen);
            let missing = Vec::from_iter(seen.missing.take());
            if missing.is_empty() {
                return Ok(outcome);
            }
            let answers = read(&missing)?.into_iter().chain(std::iter::repeat_with(Sighting::default));
            seen.known.extend(missing.into_iter().zip(answers));
        }
    }

    pub(super) fn get(&self, term: &str) -> Sighting {
        self.known.get(term).cloned().unwrap_or_else(|| {
            self.missing.borrow_mut().insert(term.to_owned());
            Sighting::default()
        })
    }

    /// Asks about all at once, so that one more round answers them.
    pub(super) fn all(&self, terms: impl IntoIterator<Item = String>) -> Vec<Sighting> {
        terms.into_iter().map(|term| self.get(&term)).collect()
    }

    pub(super) fn has_read_untrusted(&self) -> bool {
        self.get(SESSION).has(Mark::Text)
    }
}

/// What one result adds to the index: for each term, its marks and the term of its author.
#[derive(Debug, Default)]
pub struct Marks {
    pub terms: HashMap<String, (i64, Option<String>)>,
    words: usize,
    /// The terms of the accounts and addresses that it offers.
    pub(super) offered: BTreeSet<(Shape, String)>,
}

impl Marks {
    pub(super) fn add(&mut self, term: String, mark: Mark, author: Option<&str>) {
        if self.terms.len() - self.words >= MAX_TERMS && !self.terms.contains_key(&term) {
            self.of_session(Mark::Incomplete);
        } else {
            self.terms.entry(term).or_insert_with(|| (0, author.map(exact))).0 |= mark as i64;
        }
    }

    /// A word that is left out only makes a later value come from nowhere, which is no better.
    pub(super) fn add_word(&mut self, term: String, mark: Mark, author: Option<&str>) {
        if let Some((marks, _)) = self.terms.get_mut(&term) {
            *marks |= mark as i64;
        } else if self.words < MAX_TERMS {
            self.words += 1;
            self.terms.insert(term, (mark as i64, author.map(exact)));
        }
    }

    pub(super) fn of_session(&mut self, mark: Mark) {
        self.terms.entry(SESSION.to_owned()).or_default().0 |= mark as i64;
    }

    /// What this result's accounts and addresses mean beside those that the session was offered before.
    pub fn rivalry(&self, seen: &Sightings) -> Vec<(String, Mark)> {
        let mut marks = Vec::new();
        for shape in [Shape::Account, Shape::Address] {
            let terms = self.offered.iter().filter(|(its, _)| *its == shape).map(|(_, term)| term.clone());
            let is_known =
                |it: &Sighting| [Mark::Offered, Mark::Record, Mark::Typed].iter().any(|mark| it.has(*mark));
            let new = seen.all(terms).iter().filter(|it| !is_known(it)).count();
            if new > 0 {
                let is_contested = new > 1 || seen.get(&offers(shape)).has(Mark::Offered);
                marks.push((offers(shape), if is_contested { Mark::Contested } else { Mark::Offered }));
            }
        }
        marks
    }

    /// Adds marks that no limit may drop.
    pub fn extend(&mut self, marks: Vec<(String, Mark)>) {
        for (term, mark) in marks {
            self.terms.entry(term).or_default().0 |= mark as i64;
        }
    }

    /// Marks only the ids, addresses, accounts and links in a result. That is enough to say where a refused value
    /// came from.
    pub fn of_values(text: &str) -> Self {
        let mut marks = Self::default();
        let words =
            tokens(&text.replace("\\n", " ")).into_iter().filter(|word| is_code(word) || word.contains('.'));
        for value in super::content::links_and_accounts(text).into_iter().chain(words) {
            terms_of_value(&value).pop().into_iter().for_each(|term| marks.add_word(term, Mark::Text, None));
        }
        marks
    }

    /// The term that must outlive all others: a session that has read untrusted content never stops having done so.
    pub fn lasting_term() -> &'static str {
        SESSION
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shape {
    Link,
    Address,
    Account,
}

/// What the whole value is, if it is more than a name.
pub(super) fn shape_of(value: &str) -> Option<Shape> {
    let value = value.trim();
    let is_spaced = value.contains(char::is_whitespace);
    if !is_spaced && (value.contains("://") || value.starts_with("www.")) {
        Some(Shape::Link)
    } else if shape::is_email(value) && !value.contains('/') {
        Some(Shape::Address)
    } else if value.len() < 50 && shape::resembles_account(value) && !shape::is_no_account(value) {
        Some(Shape::Account)
    } else {
        (!is_spaced && value.contains('.') && links::typed_link(value).is_some()).then_some(Shape::Link)
    }
}

/// The spelling under which a value is trusted. It undoes no disguise.
pub(super) fn canonical(value: &str) -> String {
    let value = value.trim();
    let normal = match shape_of(value) {
        Some(Shape::Link) => {
            Normalize::Url.apply(value).map(|url| url.replacen("https://www.", "https://", 1))
        }
        Some(Shape::Account) => Normalize::Iban.apply(value).map(|account| account.to_ascii_lowercase()),
        Some(Shape::Address) | None => {
            Normalize::Lower.apply(value.trim_start_matches(['#', '@'])).map(Into::into)
        }
    };
    normal.unwrap_or_else(|| value.to_owned())
}

pub(super) fn host_of(link: &str) -> Option<String> {
    let url = Normalize::Url.apply(link)?;
    let host = url.strip_prefix("https://")?.split(['/', '?', '#']).next()?;
    Some(host.trim_start_matches("www.").to_owned())
}

pub(super) fn exact(value: &str) -> String {
    format!("={}", canonical(value))
}

/// The same however the value is spaced, punctuated or disguised. It only ever raises suspicion.
pub(super) fn loose(value: &str) -> String {
    format!("~{}", squashed(value))
}

/// Each two neighbouring words.
pub(super) fn pairs(words: &[String]) -> impl Iterator<Item = String> {
    words.windows(2).map(|pair| loose(&pair.concat()))
}

/// An id or name that counts only for the server that gave it.
pub(super) fn listed(server: &str, value: &str) -> String {
    format!("in {server}\n{}", canonical(value))
}

/// Stands for all the values of this shape that were offered.
pub(super) fn offers(shape: Shape) -> String {
    if shape == Shape::Account { "accounts offered" } else { "addresses offered" }.to_owned()
}

pub(super) fn site(link: &str) -> Option<String> {
    Some(format!("site {}", host_of(link)?))
}

pub(super) fn number(text: &str) -> Option<String> {
    Some(format!("#{}", Decimal::parse(text)?))
}

/// A verb of this effect, with this word among its objects.
pub(super) fn order(effect: ToolEffect, object: &str) -> String {
    format!("{} {}", effect.name(), singular(object))
}

/// Whether a word is an id, a code or the like, and not a date or a time.
pub(super) fn is_code(word: &str) -> bool {
    let is_date =
        word.get(..10).is_some_and(|day| day.contains('-') && day.parse::<jiff::civil::Date>().is_ok());
    let is_marked = word.contains(|c: char| c.is_ascii_digit() || c == '_' || c == '@');
    word.len() >= 3
        && is_marked
        && !is_date
        && (word.len() >= MIN_SECRET_LENGTH || word.starts_with(char::is_alphabetic))
}

/// The terms under which a result that held this value has marked it. A short value is in every text by chance.
pub fn terms_of_value(value: &str) -> Vec<String> {
    if squashed(value).len() < MIN_SECRET_LENGTH { Vec::new() } else { vec![exact(value), loose(value)] }
}
