//! Deciding, over the whole prompt, which of its values the person ordered to be acted on.

use std::collections::HashSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::tokens::{Cursor, Token};
use super::{Mention, RequestKind, background, order, words};
use crate::redact;
use crate::text::{excerpt, head};

/// In a prompt with more words than this, no order is recognised.
const MAX_TOKENS: usize = 8_000;
/// How much of one sentence is quoted, and of all together: a mandate token must fit in an HTTP header.
const MAX_QUOTE_BYTES: usize = 300;
const MAX_QUOTED_BYTES: usize = 3 * 1024;

/// Why a value that the person typed is not known to be one that they want acted on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Doubt {
    /// The sentence that holds it, and any other that was not understood. Empty past the limit on quotes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub quote: String,
    /// Whether its sentence holds a negation or a warning.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub negated: bool,
}

#[derive(Default)]
pub(super) struct Sentence {
    pub(super) text: String,
    pub(super) tokens: Vec<Token>,
    pub(super) is_question: bool,
    /// For each of its values, the mentions that it gave: `'ann@acme.example'` is a name and an address.
    pub(super) values: Vec<Range<usize>>,
}

/// Adds a sentence. A line that holds only an account or an address continues a list that a colon opened.
pub(super) fn append(sentences: &mut Vec<Sentence>, sentence: Sentence) {
    let is_item = |token: &Token| token.is_addressee() || *token == Token::Comma;
    let ends_in_list = |last: &Sentence| last.tokens.iter().rfind(|it| !is_item(it)) == Some(&Token::Colon);
    let is_items =
        !sentence.is_question && !sentence.values.is_empty() && sentence.tokens.iter().all(is_item);
    match sentences.last_mut().filter(|last| is_items && ends_in_list(last)) {
        Some(last) => {
            last.text.push_str(&sentence.text);
            last.tokens.extend(sentence.tokens);
            last.values.extend(sentence.values);
        }
        None => sentences.push(sentence),
    }
}

/// Gives a doubt to each value that could name a recipient and is not ordered. `is_whole` is false for a cut prompt.
pub(super) fn assign(mentions: &mut [Mention], sentences: &[Sentence], is_whole: bool) {
    let length: usize = sentences.iter().map(|sentence| sentence.tokens.len()).sum();
    let is_wanted = mentions.iter().any(|mention| mention.kind.can_be_recipient());
    let (ordered, obstacle) =
        if is_wanted && is_whole && length <= MAX_TOKENS { ordered(sentences) } else { Default::default() };
    let mut allowance = MAX_QUOTED_BYTES;
    // Accounts and addresses are quoted first.
    for kinds in [[RequestKind::Account, RequestKind::Email], [RequestKind::Name, RequestKind::Id]] {
        for (number, sentence) in sentences.iter().enumerate() {
            let mut is_negated = None;
            for at in
                sentence.values.iter().filter(|value| !ordered.contains(&value.start)).cloned().flatten()
            {
                let Some(mention) = mentions.get_mut(at).filter(|it| kinds.contains(&it.kind)) else {
                    continue;
                };
                let negated = *is_negated.get_or_insert_with(|| warns(&sentence.tokens));
                let other = obstacle.filter(|other| *other != number).and_then(|other| sentences.get(other));
                let quote = match other {
                    _ if allowance == 0 => String::new(),
                    None => quote(&sentence.text, &mention.value),
                    Some(other) => {
                        let (own, other) = (quote(&sentence.text, &mention.value), quote(&other.text, ""));
                        if obstacle < Some(number) {
                            format!("{other} … {own}")
                        } else {
                            format!("{own} … {other}")
                        }
                    }
                };
                allowance = allowance.saturating_sub(quote.len());
                mention.doubt = Some(Doubt { quote, negated });
            }
        }
    }
}

/// The ordered mentions, and the sentence that keeps others from being so.
fn ordered(sentences: &[Sentence]) -> (HashSet<usize>, Option<usize>) {
    let tokens = sentences.iter().flat_map(|sentence| &sentence.tokens);
    let names: Vec<&str> = tokens.filter(|token| token.is_name()).filter_map(Token::text).collect();
    let read = |sentence: &Sentence| order::orders(&sentence.tokens, sentence.is_question, &names);
    let mut admitted: Vec<_> = sentences.iter().rev().map_while(read).collect();
    admitted.reverse();
    let first = sentences.len() - admitted.len();
    let bears_on_what_follows = |(number, sentence): (usize, &Sentence)| {
        if number < first && read(sentence).is_none() {
            return !background::is_background(&sentence.tokens);
        }
        background::points_at_text(&sentence.tokens)
    };
    let introduction = sentences.iter().enumerate().position(bears_on_what_follows);
    admitted.truncate(introduction.map_or(usize::MAX, |number| (number + 1).saturating_sub(first)));

    let withdrawal = admitted.iter().rposition(|orders| orders.may_withdraw);
    admitted.drain(..withdrawal.unwrap_or(0));
    let obstacle = introduction.or(withdrawal.map(|at| first + at)).or(first.checked_sub(1));

    let is_lacking = |kind: &RequestKind| admitted.iter().any(|orders| orders.lacking.contains(kind));
    let supplied = admitted.iter().flat_map(|orders| &orders.supplied).filter(|(kind, _)| is_lacking(kind));
    let targets = admitted.iter().flat_map(|orders| orders.targets.iter().copied());
    (targets.chain(supplied.map(|(_, mention)| *mention)).collect(), obstacle)
}

/// The doubt about a value that stands in this sentence but was not read as a value of its own.
pub(super) fn about_words(sentence: &str, value: &str) -> Doubt {
    let words =
        sentence.split(|c: char| !c.is_alphanumeric() && !"'’".contains(c)).filter(|it| !it.is_empty());
    Doubt { quote: quote(sentence, value), negated: warns(&words.map(Token::of).collect::<Vec<_>>()) }
}

/// The first sentence that could call off an order of an earlier turn.
pub(super) fn retraction(sentences: &[Sentence]) -> Option<String> {
    let retracts = |it: &&Sentence| warns(&it.tokens) || Cursor::new(&it.tokens).finds(words::RETRACTIONS);
    sentences.iter().find(retracts).map(|sentence| quote(&sentence.text, ""))
}

fn warns(tokens: &[Token]) -> bool {
    let is_contracted_not = |token: &Token| token.text().is_some_and(|word| word.ends_with("n't"));
    tokens.iter().any(is_contracted_not) || Cursor::new(tokens).finds(words::REFUSALS)
}

/// The sentence, or the part of a long one that is around the value.
fn quote(sentence: &str, value: &str) -> String {
    let sentence = sentence.trim();
    let at = if sentence.len() > MAX_QUOTE_BYTES { sentence.find(value).unwrap_or(0) } else { 0 };
    let skipped = head(sentence, at.saturating_sub(MAX_QUOTE_BYTES / 2)).len();
    let rest = head(sentence.get(skipped..).unwrap_or_default(), 4 * MAX_QUOTE_BYTES);
    let shown = excerpt(&redact::text(rest), MAX_QUOTE_BYTES);
    if skipped > 0 { format!("…{shown}") } else { shown }
}
