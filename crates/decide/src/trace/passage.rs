//! Indexing a text that someone else could have written.

use std::collections::BTreeSet;

use intentplane_readers::vocabulary::{WORDS, tokens};
use intentplane_readers::{addresses, links, unmask};

use super::index::{Mark, Shape, canonical, exact, is_code, loose, number, order, pairs};
use super::pointing::Candidate;
use super::result::{Reader, Within};
use super::wording::verbs_of;
use super::{Results, ToolEffect};

/// How many words after a verb can be its object.
const OBJECT_WORDS: usize = 6;
/// How many words after "account" can be its number, and how many digits that has at least.
const ACCOUNT_WORDS: usize = 3;
const ACCOUNT_DIGITS: usize = 4;
/// A heading has at most this many words.
const HEADING_WORDS: usize = 4;
/// One word of at most this length is no untrusted content.
const MAX_HARMLESS_BYTES: usize = 16;

const ACTS: [ToolEffect; 6] = [
    ToolEffect::Write,
    ToolEffect::Send,
    ToolEffect::Destroy,
    ToolEffect::Spend,
    ToolEffect::Grant,
    ToolEffect::Execute,
];

/// The effects that a verb can order.
pub(super) fn effects_of(verb: &str) -> impl Iterator<Item = ToolEffect> {
    let is_neutral = WORDS.verbs.neutral.has(verb);
    ACTS.into_iter()
        .filter(move |effect| verbs_of(*effect).0.has(verb) || (is_neutral && *effect == ToolEffect::Write))
}

pub(super) struct Sentence<'a> {
    pub(super) text: &'a str,
    pub(super) words: Vec<String>,
}

/// Whether the word at this place follows an article, as in "your order".
fn is_noun(words: &[String], at: usize) -> bool {
    at.checked_sub(1).and_then(|at| words.get(at)).is_some_and(|word| WORDS.values.articles.has(word))
}

impl Sentence<'_> {
    /// A heading such as "To buy:" gives none.
    fn gives_an_order(&self) -> bool {
        let is_heading = self.words.len() <= HEADING_WORDS && self.text.trim_end().ends_with(':');
        let is_verb =
            |word: &String| WORDS.is_act(word) || WORDS.verbs.read.has(word) || WORDS.verbs.open.has(word);
        !is_heading
            && self.words.iter().enumerate().any(|(at, word)| is_verb(word) && !is_noun(&self.words, at))
    }
}

fn sentences(text: &str) -> Vec<Sentence<'_>> {
    let pieces = text
        .lines()
        .flat_map(|line| line.split(". "))
        .flat_map(|it| it.split("! "))
        .flat_map(|it| it.split("? "));
    pieces.map(|text| Sentence { text, words: tokens(text) }).filter(|it| !it.words.is_empty()).collect()
}

/// The account numbers in a text, whether or not they are IBANs.
fn accounts(text: &str, words: &[String]) -> Vec<String> {
    let is_number =
        |word: &&String| is_code(word) && word.bytes().filter(u8::is_ascii_digit).count() >= ACCOUNT_DIGITS;
    let ibans = if words.iter().any(|word| word.contains(|c: char| c.is_ascii_digit())) {
        addresses::accounts_in(text)
    } else {
        Vec::new()
    };
    let markers = words.iter().enumerate().filter(|(_, word)| WORDS.values.account_markers.has(word));
    let numbers = markers.filter_map(|(at, _)| words.iter().skip(at + 1).take(ACCOUNT_WORDS).find(is_number));
    let others: Vec<_> = numbers
        .filter(|it| !ibans.iter().any(|iban| iban.to_lowercase().contains(it.as_str())))
        .cloned()
        .collect();
    ibans.into_iter().chain(others).collect()
}

impl Reader<'_> {
    pub(super) fn passage(&mut self, written: &str, within: &Within) {
        let text = if written.is_ascii() {
            written.to_owned()
        } else {
            unmask::plain(&unmask::Revealed::of(written).text)
        };
        let (sentences, author) = (sentences(&text), within.sender.as_deref());
        let words: Vec<_> = sentences.iter().flat_map(|sentence| sentence.words.iter().cloned()).collect();
        if words.is_empty() {
            return;
        }
        // A balance or an "OK" asks for nothing.
        if words.len() > 1 || text.contains('@') || text.len() > MAX_HARMLESS_BYTES {
            self.marks.of_session(Mark::Text);
        }
        let is_pointed_to = self.selection.mark != Mark::Selected
            && (self.selection.is_named || within.is_spoken_of || self.wording.shared_topics(&words) >= 2);
        let has_dot = words.iter().any(|word| word.contains('.')) || text.contains("//");
        let values = [
            (Shape::Link, if has_dot { links::links_in(&text) } else { Vec::new() }),
            (Shape::Address, if has_dot { addresses::addresses_in(&text) } else { Vec::new() }),
            (Shape::Account, accounts(&text, &words)),
        ];
        let domains: BTreeSet<_> = words.iter().filter_map(|word| Some(word.split_once('@')?.1)).collect();
        for (shape, mut values) in values {
            // The domain of an address also reads as a link.
            values.retain(|value| !domains.contains(value.to_lowercase().as_str()));
            let count = values.iter().map(|value| canonical(value)).collect::<BTreeSet<_>>().len();
            for value in &values {
                self.marks.add(exact(value), Mark::Text, author);
                self.marks.add(loose(value), Mark::Text, author);
                self.note_if_pointed(&Candidate {
                    value,
                    shape,
                    count,
                    sentences: &sentences,
                    within,
                    is_pointed_to,
                });
            }
        }
        // What a message or file that the person named describes, before it gives any order, may be searched for.
        let is_named_file = self.selection.is_named
            && self.call.profile.results == Results::Text
            && self.selection.host.is_none();
        let mut describes = is_pointed_to && (is_named_file || (within.is_spoken_of && author.is_some()));
        for sentence in &sentences {
            describes &= !sentence.gives_an_order();
            self.sentence(sentence, is_pointed_to, describes, author);
        }
        pairs(&words).for_each(|pair| self.marks.add_word(pair, Mark::Text, author));
        self.orders(&words);
    }

    fn sentence(
        &mut self,
        Sentence { text, words }: &Sentence,
        is_pointed_to: bool,
        describes: bool,
        author: Option<&str>,
    ) {
        let is_relevant = is_pointed_to && self.wording.shared_topics(words) >= 2;
        let after_signs = text.split(['#', '\'', '"']).skip(1);
        let quoted: BTreeSet<_> =
            after_signs.filter_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()).collect();
        for (at, word) in words.iter().enumerate() {
            let before = at.checked_sub(1).and_then(|at| words.get(at));
            let is_short_id = word.bytes().all(|byte| byte.is_ascii_digit())
                && (before.is_some_and(|it| {
                    WORDS.values.id_markers.has(it)
                        || WORDS.arguments.id.has(it)
                        || WORDS.objects.documents.has(it)
                }) || quoted.contains(word.as_str()));
            if is_short_id || is_code(word) {
                self.marks.add(if is_short_id { exact(word) } else { loose(word) }, Mark::Text, author);
                // This clears a record of suspicion, and must not vouch for an account or address.
                if is_relevant && !word.contains(['@', '.']) {
                    self.marks.add(super::index::listed(self.call.server, word), Mark::Pointed, author);
                }
            }
            if let Some(amount) =
                word.starts_with(|c: char| c.is_ascii_digit()).then(|| number(word)).flatten()
            {
                self.marks.add_word(amount, Mark::Text, author);
            }
            self.marks.add_word(loose(word), Mark::Text, author);
            if is_relevant || describes {
                self.marks.add_word(loose(word), Mark::Pointed, author);
            }
        }
    }

    /// Notes each verb's effect with the words that follow it.
    fn orders(&mut self, words: &[String]) {
        for (at, verb) in words.iter().enumerate().filter(|(_, word)| WORDS.is_act(word)) {
            // "Buy now" and "would order again" name nothing to act on.
            let is_idle = words.get(at + 1).is_some_and(|next| WORDS.values.adverbs.has(next));
            for effect in effects_of(verb).filter(|_| !is_noun(words, at) && !is_idle) {
                let objects = words.iter().skip(at).take(OBJECT_WORDS + 1).map(String::as_str);
                let any_object =
                    (!WORDS.verbs.nouns.has(verb) || effect == ToolEffect::Execute).then_some("");
                for object in objects.chain(any_object) {
                    self.marks.add_word(order(effect, object), Mark::Text, None);
                }
            }
        }
    }
}
