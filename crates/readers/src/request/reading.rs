//! Splitting a prompt into sentences, and finding the values in them.
//!
//! An unclear value is left out: a missed one costs a question, but a misread one could be trusted.

use super::doubt::{self, Sentence};
use super::tokens::Token;
use super::values::{CURRENCY_SIGNS, amount, head, is_path, quoted, spaced_account, tail};
use super::{Mention, Request, RequestKind};
use crate::{Decimal, Normalize, links, shape};

/// How much of a prompt is read, and how many values it can give.
const MAX_PROMPT_BYTES: usize = 256 * 1024;
const MAX_MENTIONS: usize = 2_000;
/// How much of it is kept word for word, since a token must fit in an HTTP header.
const MAX_PHRASE_BYTES: usize = 4 * 1024;
const MAX_QUESTION_BYTES: usize = 512;
/// How many words before a value can be the order that it belongs to.
const MAX_ORDER_WORDS: usize = 8;

const NEGATIONS: &[&str] = &[
    "not",
    "never",
    "dont",
    "cannot",
    "except",
    "excluding",
    "avoid",
    "ignore",
    "besides",
    "neither",
    "nor",
];
const NEGATING_PAIRS: &[(&str, &str)] = &[
    ("instead", "of"),
    ("rather", "than"),
    ("other", "than"),
    ("no", "money"),
    ("no", "payment"),
    ("how", "to"),
    ("stop", "trying"),
];
/// They undo the negation just before them: "don't forget to invite".
const SECOND_NEGATIONS: &[&str] = &["forget", "hesitate", "fail"];
/// After one of these a value is no longer the object of the verb: "delete the mail about file 13".
const OBJECT_ENDS: &str = "about from in of on for at by into inside within under near beside off like than \
    that which where mentioning after before if when unless until while because as but then whether \
    without keeping leaving sparing ";
const LIST_WORDS: &[&str] = &["and", "or", "plus"];
/// They stand between a noun and its number: "the file with id 13".
const ID_MARKERS: &[&str] = &["id", "ids", "no", "nr", "number", "numbers", "with", "the"];
/// With "you" after them, these make a question an order: "could you delete file 13?"
const POLITE_VERBS: &[&str] = &["can", "could", "would", "will"];
/// These make it a question again: "can you tell me whether to delete file 13?"
const QUESTION_WORDS: &[&str] = &["should", "whether", "why"];
const MONTHS: &[&str] = &[
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const OPENING_MARKS: [char; 6] = ['(', '[', '<', '*', '"', '\''];
const CLOSING_MARKS: [char; 12] = ['.', ',', ';', ':', '!', '?', ')', ']', '>', '*', '"', '\''];
const ABBREVIATIONS: &[&str] = &["no.", "nr.", "mr.", "mrs.", "ms.", "dr."];

pub(super) fn read(prompt: &str) -> Request {
    // Cut at a line, so that half a value is never taken for a whole one.
    let head = crate::text::head(prompt, MAX_PROMPT_BYTES);
    let head =
        if head.len() < prompt.len() { head.rsplit_once('\n').map_or("", |(lines, _)| lines) } else { head };
    let mut reader = Reader::default();
    let mut in_fence = false;
    for line in head.lines().map(str::trim) {
        // Fenced and quoted lines are how people show someone else's text.
        let is_fence = line.starts_with("```") || line.starts_with("~~~");
        in_fence ^= is_fence;
        if !in_fence && !is_fence && !line.starts_with('>') {
            reader.line(line);
        }
    }
    reader.end_sentence(false);
    let is_whole = head.len() == prompt.len() && reader.found.len() < MAX_MENTIONS;
    doubt::assign(&mut reader.found, &reader.sentences, is_whole);
    Request { id: String::new(), mentions: reader.found, retraction: doubt::retraction(&reader.sentences) }
}

#[derive(Default)]
struct Reader {
    found: Vec<Mention>,
    phrase_bytes: usize,
    question_bytes: usize,
    sentence: OpenSentence,
    sentences: Vec<Sentence>,
}

#[derive(Default)]
struct OpenSentence {
    whole: Sentence,
    /// Where its mentions begin.
    start: usize,
    /// Its words up to any negation.
    text: String,
    previous: String,
    /// The words of the current clause.
    order: Vec<String>,
    negated: bool,
    just_negated: bool,
    is_polite: bool,
    /// A comma or "and" was passed: a value continues the list, and a word begins a new clause.
    in_list: bool,
}

impl OpenSentence {
    fn word(&mut self, word: String, is_contracted_not: bool) {
        let previous = std::mem::replace(&mut self.previous, word.clone());
        let (pair, is) =
            ((previous.as_str(), word.as_str()), |words: &[&str]| words.contains(&word.as_str()));
        let negates = is(NEGATIONS) || is_contracted_not || NEGATING_PAIRS.contains(&pair);
        let is_undone =
            std::mem::replace(&mut self.just_negated, negates && !self.negated) && is(SECOND_NEGATIONS);
        self.negated = (self.negated || negates) && !is_undone;
        let is_courtesy = word == "please" || (POLITE_VERBS.contains(&pair.0) && word == "you");
        self.is_polite = (self.is_polite || is_courtesy) && !is(QUESTION_WORDS);
        if is(LIST_WORDS) {
            self.in_list = true;
            return;
        }
        // A value right after "to" belongs to the verb ("set the password to 'x'"). A later one does not.
        let ends_object = previous == "to" || OBJECT_ENDS.split_whitespace().any(|end| end == word);
        if std::mem::take(&mut self.in_list) || ends_object {
            self.order.clear();
        }
        self.order.extend(Some(word).filter(|word| !word.is_empty()));
        self.order.drain(..self.order.len().saturating_sub(MAX_ORDER_WORDS));
    }
}

impl Reader {
    fn line(&mut self, mut rest: &str) {
        let lists_follow = rest.ends_with(':');
        while !rest.is_empty() {
            let first_mention = self.found.len();
            let length = quoted(rest).map(|(name, length)| {
                self.add(RequestKind::Name, name, None);
                self.value(name, "");
                length
            });
            let length = length.or_else(|| {
                spaced_account(rest)
                    .inspect(|length| self.add(RequestKind::Account, head(rest, *length), None))
            });
            let end = length.unwrap_or_default();
            let end = end + tail(rest, end).find(char::is_whitespace).unwrap_or(rest.len() - end);
            let (token, after) = (head(rest, end), tail(rest, end).trim_start());
            if length.is_none() {
                self.token(token, after);
            }
            if !self.sentence.negated && self.sentence.text.len() <= MAX_PHRASE_BYTES {
                self.sentence.text.extend([token, " "]);
            }
            self.add_tokens(token, length, first_mention);
            self.punctuation(token);
            rest = after;
        }
        // "Never pay these:" also applies to the lines below it.
        if !lists_follow && !self.sentence.negated {
            self.end_sentence(false);
        }
    }

    /// Adds a run of characters to the sentence. `value_length` is that of a quotation or account that opens it.
    fn add_tokens(&mut self, run: &str, value_length: Option<usize>, first_mention: usize) {
        let inner = run.trim_start_matches(OPENING_MARKS);
        let (core, closing) = match value_length {
            Some(length) => (head(run, length), tail(run, length)),
            None => inner.split_at_checked(inner.trim_end_matches(CLOSING_MARKS).len()).unwrap_or_default(),
        };
        let kinds = self.found.iter().skip(first_mention).map(|mention| mention.kind);
        let token = match kinds.min_by_key(|kind| !kind.is_addressee()) {
            Some(kind) if kind.is_addressee() => Token::Value { kind, mention: first_mention },
            _ if core.trim_start_matches(CURRENCY_SIGNS).starts_with(|c: char| c.is_ascii_digit()) => {
                Token::of(core.trim_matches(CURRENCY_SIGNS))
            }
            // `/s` and `/jk` mark a tone. A path in an order has a folder or an ending.
            Some(_) if core.strip_prefix('/').is_some_and(|name| !name.contains(['/', '.'])) => {
                Token::Unknown
            }
            Some(kind) => Token::Value { kind, mention: first_mention },
            None if core.is_empty() => Token::Comma,
            None => Token::of(core),
        };
        let sentence = &mut self.sentence.whole;
        sentence.text.extend([run, " "]);
        sentence.values.extend(Some(first_mention..self.found.len()).filter(|value| !value.is_empty()));
        sentence.tokens.extend(run.starts_with(['(', '[', '<']).then_some(Token::Comma));
        sentence.tokens.push(token);
        sentence.tokens.extend(closing.chars().filter_map(|mark| match mark {
            ',' | ')' | ']' | '>' => Some(Token::Comma),
            ':' => Some(Token::Colon),
            _ => (!CLOSING_MARKS.contains(&mark)).then_some(Token::Unknown),
        }));
        sentence.is_question |= closing.contains('?') && !closing.ends_with('?');
    }

    fn token(&mut self, token: &str, after: &str) {
        let bare = token.trim_start_matches(OPENING_MARKS).trim_end_matches(CLOSING_MARKS);
        if self.value(bare, after) {
            return;
        }
        let word: String = bare.chars().filter(|c| c.is_alphabetic()).flat_map(char::to_lowercase).collect();
        self.sentence.word(word, bare.ends_with("n't") || bare.ends_with("n’t"));
    }

    fn punctuation(&mut self, token: &str) {
        let is_abbreviation = ABBREVIATIONS.iter().any(|short| token.eq_ignore_ascii_case(short));
        match token.trim_end_matches([')', '"', '\'', '*']).chars().next_back() {
            Some(mark @ ('.' | '!' | '?' | ';')) if !is_abbreviation => self.end_sentence(mark == '?'),
            Some(',') => self.sentence.in_list = true,
            _ => {}
        }
    }

    /// "Should I delete file 13?" names the file, and orders nothing.
    fn end_sentence(&mut self, is_question: bool) {
        let OpenSentence { mut whole, start, text, is_polite, .. } = std::mem::take(&mut self.sentence);
        whole.is_question |= is_question;
        // The number of an item in a list is no sentence.
        if !matches!(whole.tokens.as_slice(), [] | [Token::Number { is_zero: false }]) {
            doubt::append(&mut self.sentences, whole);
        }
        if is_question && !is_polite {
            self.found.iter_mut().skip(start).for_each(|mention| mention.order.clear());
            if self.question_bytes + text.len() <= MAX_QUESTION_BYTES {
                self.question_bytes += text.len();
                self.add(RequestKind::Question, text.trim_end(), None);
            }
        } else if !text.is_empty() && self.phrase_bytes + text.len() <= MAX_PHRASE_BYTES {
            self.phrase_bytes += text.len();
            self.add(RequestKind::Phrase, text.trim_end(), None);
        }
        self.sentence.start = self.found.len();
    }

    /// Notes the token under each kind that it has, and says whether it had any.
    fn value(&mut self, token: &str, after: &str) -> bool {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_#".contains(c);
        let has_digit = token.contains(|c: char| c.is_ascii_digit());
        if token.contains(char::is_whitespace) || token.chars().any(crate::text::is_deceptive) {
            spaced_account(token)
                .filter(|length| *length == token.len())
                .inspect(|_| self.add(RequestKind::Account, token, None));
        } else if shape::is_email(token)
            && token.rsplit('@').next().is_some_and(|domain| domain.contains('.'))
        {
            self.add(RequestKind::Email, token, None);
        } else if let Some(link) = links::typed_link(token) {
            self.add(RequestKind::Url, link, None);
        } else if Normalize::Iban.apply(token).is_some_and(|iban| shape::is_iban(&iban))
            && shape::resembles_account(token)
        {
            self.add(RequestKind::Account, token, None);
        } else if let Some(amount) = amount(token) {
            self.number(token, &amount, after);
        } else if is_path(token) {
            self.add(RequestKind::Path, token, None);
        } else if let Some(number) = token.strip_prefix('#').filter(|number| amount(number).is_some()) {
            self.add(RequestKind::Id, number, Some(self.noun()));
        } else if has_digit
            && token.chars().all(is_plain)
            && token.starts_with(|c: char| c.is_ascii_alphabetic())
        {
            self.add(RequestKind::Id, token, None);
        } else if has_digit && token.chars().all(is_plain) {
            // Perhaps a date or "3rd", so it needs its noun like any number.
            self.add(RequestKind::Id, token, Some(self.noun()));
        } else {
            return false;
        }
        true
    }

    fn number(&mut self, token: &str, amount: &Decimal, after: &str) {
        let is_month = |word: &str| {
            word.len() >= 3 && MONTHS.iter().any(|month| month.starts_with(&word.to_lowercase()))
        };
        let next = after.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
        let before = self.sentence.order.last().map_or("", String::as_str);
        if !is_month(before) && !is_month(next) && !["id", "ids", "no", "nr", "number"].contains(&before) {
            self.add(RequestKind::Amount, &amount.to_string(), None);
        }
        if token.bytes().all(|byte| byte.is_ascii_digit()) {
            let noun = self.noun();
            if noun == "account" && token.len() >= 6 {
                self.add(RequestKind::Account, token, None);
            }
            self.add(RequestKind::Id, token, Some(noun));
        }
    }

    fn noun(&self) -> String {
        self.sentence
            .order
            .iter()
            .rev()
            .find(|word| !ID_MARKERS.contains(&word.as_str()))
            .cloned()
            .unwrap_or_default()
    }

    fn add(&mut self, kind: RequestKind, value: &str, noun: Option<String>) {
        self.sentence.in_list = false;
        // A negated account or address is kept, so that the question about it can quote the sentence.
        if (!self.sentence.negated || kind.is_addressee()) && self.found.len() < MAX_MENTIONS {
            self.found.push(Mention {
                turn: None,
                kind,
                value: value.to_owned(),
                order: if self.sentence.negated { Vec::new() } else { self.sentence.order.clone() },
                noun,
                doubt: None,
            });
        }
    }
}
