//! The values that the person typed, as a source for that one request.

mod background;
mod conversation;
mod doubt;
mod order;
mod phrase;
mod reading;
mod tokens;
mod values;
mod words;

#[cfg(test)]
mod order_tests;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use crate::named_enum;
use crate::{Decimal, Normalize, shape};

pub use doubt::Doubt;

/// A parameter with one of these words in its name holds a recipient, whatever its values look like.
const RECIPIENT_NOUNS: &[&str] = &["recipient", "recipients", "payee", "beneficiary", "channel"];

named_enum! {
    RequestKind {
        Account = "account",
        Email = "email",
        Url = "url",
        Amount = "amount",
        Path = "path",
        Id = "id",
        /// Anything in quotes.
        Name = "name",
        /// Any run of whole words in a sentence that is no question.
        Phrase = "phrase",
        /// A whole question. It says what the request is about, and orders nothing.
        Question = "question",
    }
}

impl RequestKind {
    /// How values of this kind are compared unless their parameter says otherwise.
    pub fn comparison(self) -> Normalize {
        match self {
            Self::Account => Normalize::Iban,
            Self::Email => Normalize::Email,
            Self::Url => Normalize::Url,
            Self::Amount => Normalize::Number,
            Self::Path | Self::Id | Self::Name | Self::Phrase | Self::Question => Normalize::Exact,
        }
    }

    fn is_addressee(self) -> bool {
        matches!(self, Self::Account | Self::Email)
    }

    fn can_be_recipient(self) -> bool {
        self.is_addressee() || matches!(self, Self::Name | Self::Id)
    }
}

/// One prompt's values. Its JSON is the `request` claim of a mandate token.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// The cap on what these values can receive unasked is kept under this id.
    pub id: String,
    pub mentions: Vec<Mention>,
    /// A sentence that may take back what an earlier turn of its conversation ordered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    retraction: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mention {
    kind: RequestKind,
    value: String,
    /// The words that lead up to it in an order, such as `delete the file`; none in a question.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    order: Vec<String>,
    /// What a bare number counts: `file` in "file 13", `june` in "June 13".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    noun: Option<String>,
    /// Set if it could name a recipient, and is not the target of an order that we recognise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    doubt: Option<Doubt>,
    /// The id of the earlier turn that it comes from, if it does.
    #[serde(skip)]
    turn: Option<String>,
}

/// How a value must be used in the request to count for a parameter.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// What a bare number may count, such as `file`.
    pub nouns: Vec<String>,
    /// Verbs of which one must lead up to the value.
    pub act: Vec<String>,
}

/// How far a config relies on requests.
#[derive(Clone, Debug)]
pub struct RequestRules {
    /// A parameter that takes values from the request takes no others.
    pub strict: bool,
    /// What values that are trusted only through the request can receive unasked, in whole units and in calls.
    pub cap: Decimal,
    pub max_calls: i64,
}

impl Request {
    /// Reads text that the person is known to have typed. No model takes part.
    pub fn read(id: String, text: &str) -> Self {
        Self { id, ..reading::read(text) }
    }

    /// What the person named that could be `text`, in their spelling.
    pub fn candidates<'a>(&'a self, kind: RequestKind, usage: &'a Usage, text: &str) -> Vec<&'a str> {
        match kind {
            RequestKind::Phrase => {
                self.sentences().flat_map(|sentence| phrase::occurrences(sentence, text, usage)).collect()
            }
            _ => self.values(kind, usage).collect(),
        }
    }

    /// Why this account or recipient may not be used unasked. It goes by the value and not by its source, so that
    /// an account is no less in doubt for being in quotes. Each place where it is typed must be an order.
    pub fn doubt_about(&self, text: &str, usage: &Usage) -> Option<Doubt> {
        let letters = |text: &str| text.split_whitespace().collect::<String>().to_lowercase();
        let wanted = letters(text);
        let typed =
            self.mentions.iter().filter(|it| it.kind.can_be_recipient() && letters(&it.value) == wanted);
        let typed: Vec<_> = typed.collect();
        // A package such as `tool@1.2` has the shape of an address, but for its ending.
        let has_domain = text.rsplit_once('.').is_some_and(|(_, last)| last.starts_with(char::is_alphabetic));
        let is_addressee = typed.iter().any(|mention| mention.kind == RequestKind::Account)
            || (shape::is_email(text.trim()) && has_domain)
            || (shape::resembles_account(text) && !shape::is_no_account(text));
        if !is_addressee && !usage.nouns.iter().any(|noun| RECIPIENT_NOUNS.contains(&noun.as_str())) {
            return None;
        }
        if !typed.is_empty() {
            let doubts = typed.iter().filter_map(|mention| mention.doubt.as_ref());
            return doubts.min_by_key(|doubt| !doubt.negated).cloned();
        }
        let sentences = self.sentences().filter(|sentence| phrase::holds(sentence, text));
        sentences
            .map(|sentence| doubt::about_words(sentence, text))
            .find(|doubt| is_addressee || doubt.negated)
    }

    /// Whether one of these words or phrases stands in it, outside any question or negation.
    pub fn asks_for(&self, intent: &[String]) -> bool {
        self.sentences().any(|sentence| intent.iter().any(|words| phrase::holds(sentence, words)))
    }

    /// Each sentence that is no question, up to any negation.
    pub fn sentences(&self) -> impl Iterator<Item = &str> {
        self.texts(RequestKind::Phrase)
    }

    pub fn questions(&self) -> impl Iterator<Item = &str> {
        self.texts(RequestKind::Question)
    }

    fn texts(&self, kind: RequestKind) -> impl Iterator<Item = &str> {
        self.mentions.iter().filter(move |mention| mention.kind == kind).map(|mention| mention.value.as_str())
    }

    /// The values of this kind that the person named in a way that fits `usage`.
    fn values<'a>(&'a self, kind: RequestKind, usage: &'a Usage) -> impl Iterator<Item = &'a str> {
        let fits = move |mention: &&Mention| {
            let is_noun = |noun: &String| {
                usage.nouns.iter().any(|known| noun == known || noun.strip_suffix('s') == Some(known))
            };
            mention.kind == kind
                && mention.noun.as_ref().is_none_or(is_noun)
                && (usage.act.is_empty() || mention.order.iter().any(|word| usage.act.contains(word)))
        };
        self.mentions.iter().filter(fits).map(|mention| mention.value.as_str())
    }
}
