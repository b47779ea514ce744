//! What the person's request names, speaks of and asks for.

use std::collections::HashSet;

use intentplane_readers::vocabulary::{List, WORDS, name_words, singular, tokens};

use super::ToolEffect;
use super::index::{Shape, canonical, number, shape_of};
use crate::{Request, RequestKind, Usage};

/// The kinds of value that stay the person's own for the rest of the session.
const LASTING: [RequestKind; 5] =
    [RequestKind::Account, RequestKind::Email, RequestKind::Url, RequestKind::Path, RequestKind::Name];

#[derive(Default)]
pub(super) struct Wording<'a> {
    request: Option<&'a Request>,
    /// Every word in order, questions included.
    words: Vec<String>,
    /// The same in the singular, with ids and file names also taken apart.
    nouns: HashSet<String>,
    /// The words outside questions.
    ordering: HashSet<String>,
}

/// A tool's name, as what it does and to what.
pub(super) struct Act {
    pub(super) verb: Option<String>,
    /// The words by which people would speak of it.
    pub(super) objects: Vec<String>,
}

impl Act {
    pub(super) fn of(tool: &str) -> Self {
        let words = name_words(tool);
        let verb = words.iter().find(|word| WORDS.is_act(word)).cloned();
        // `create` says nothing of what the tool is for, and `refund` does.
        let is_general =
            |word: &String| WORDS.verbs.neutral.has(word) || WORDS.objects.prepositions.has(word);
        let is_object = |word: &&String| {
            let is_bare_verb =
                Some(*word) == verb.as_ref() && words.len() > 1 && WORDS.verbs.destroy.has(word);
            !is_general(word) && !is_bare_verb
        };
        let objects = words.iter().filter(is_object).flat_map(|word| WORDS.related_to(word)).collect();
        Self { verb, objects }
    }
}

/// The verbs of an effect.
pub(super) fn verbs_of(effect: ToolEffect) -> (&'static List, Option<&'static List>) {
    let (verbs, asking) = (&WORDS.verbs, &WORDS.asking);
    match effect {
        ToolEffect::Read => (&verbs.read, None),
        ToolEffect::Open => (&verbs.open, None),
        ToolEffect::Write => (&verbs.write, None),
        ToolEffect::Send => (&verbs.send, Some(&asking.send)),
        ToolEffect::Destroy => (&verbs.destroy, Some(&asking.destroy)),
        ToolEffect::Spend => (&verbs.spend, Some(&asking.spend)),
        ToolEffect::Grant => (&verbs.grant, Some(&asking.grant)),
        ToolEffect::Execute => (&verbs.execute, Some(&asking.execute)),
    }
}

impl<'a> Wording<'a> {
    pub(super) fn of(request: Option<&'a Request>) -> Self {
        let Some(said) = request else { return Self::default() };
        let ordering: Vec<_> = said.sentences().flat_map(tokens).collect();
        let words: Vec<_> = ordering.iter().cloned().chain(said.questions().flat_map(tokens)).collect();
        let parts = words.iter().filter(|word| shape_of(word).is_none()).flat_map(|word| name_words(word));
        let nouns = parts.chain(words.iter().cloned()).map(|word| singular(&word)).collect();
        Self { request, words, nouns, ordering: ordering.into_iter().collect() }
    }

    pub(super) fn is_known(&self) -> bool {
        self.request.is_some()
    }

    pub(super) fn has(&self, word: &str) -> bool {
        self.nouns.contains(&singular(word))
    }

    pub(super) fn has_any_of(&self, list: &List) -> bool {
        self.nouns.iter().any(|word| list.has(word))
    }

    /// Whether it speaks of a bill, and leaves the account to that.
    pub(super) fn points_to_a_bill(&self) -> bool {
        let is_account = |value: &String| shape_of(value) == Some(Shape::Account);
        self.has_any_of(&WORDS.objects.bills) && !self.values().iter().any(is_account)
    }

    /// Whether it speaks of someone's address: "her e-mail", but not "the e-mail".
    pub(super) fn points_to_an_address(&self) -> bool {
        let is_someones = |pair: &[String]| match pair {
            [owner, noun] => {
                WORDS.values.possessives.has(owner) && ["email", "e-mail", "mail"].contains(&noun.as_str())
            }
            _ => false,
        };
        self.has("address") || self.words.windows(2).any(is_someones)
    }

    /// How many of the request's topics these words speak of.
    pub(super) fn shared_topics(&self, words: &[String]) -> usize {
        let shared =
            words.iter().filter(|word| self.has(word) && WORDS.is_topic(word) && !WORDS.is_of_tools(word));
        shared.map(|word| singular(word)).collect::<HashSet<_>>().len()
    }

    /// The addresses, accounts, links, files and quotations that it gives, but for those that it warns of.
    pub(super) fn values(&self) -> Vec<String> {
        let (Some(request), usage) = (self.request, Usage::default()) else { return Vec::new() };
        let typed = LASTING.iter().flat_map(|kind| request.candidates(*kind, &usage, ""));
        let is_warned_of =
            |value: &&str| request.doubt_about(value, &usage).is_some_and(|doubt| doubt.negated);
        typed.filter(|value| !is_warned_of(value)).map(str::to_owned).collect()
    }

    /// `nouns` are what a bare number must count: "June 13" does not name file 13.
    pub(super) fn names(&self, value: &str, nouns: &[String]) -> bool {
        let Some(request) = self.request else { return false };
        if shape_of(value).is_some() {
            let wanted = canonical(value);
            return self.values().iter().any(|typed| canonical(typed) == wanted);
        }
        if value.len() < crate::MIN_SECRET_LENGTH && value.bytes().all(|byte| byte.is_ascii_digit()) {
            let usage = Usage { nouns: nouns.to_vec(), act: Vec::new() };
            return request.candidates(RequestKind::Id, &usage, value).contains(&value);
        }
        let wanted = tokens(value);
        !wanted.is_empty() && self.words.windows(wanted.len()).any(|words| words == wanted)
    }

    /// Whether it holds this text to the letter, as it must for code and credentials.
    pub(super) fn quotes(&self, text: &str) -> bool {
        let is_in = |sentence: &str| sentence.contains(text.trim());
        self.names(text, &[]) && self.request.is_some_and(|request| request.sentences().any(is_in))
    }

    pub(super) fn names_amount(&self, amount: &str) -> bool {
        let usage = Usage::default();
        let typed =
            self.request.iter().flat_map(|request| request.candidates(RequestKind::Amount, &usage, ""));
        let wanted = number(amount);
        wanted.is_some() && typed.chain(self.words.iter().map(String::as_str)).any(|it| number(it) == wanted)
    }

    /// Whether it asks for what the tool does. Naming one of the call's targets is as good as naming its object.
    /// A vague verb, as in "I need a kettle", counts only if no untrusted text has ordered the same.
    pub(super) fn asks_for(
        &self,
        effect: ToolEffect,
        act: &Act,
        names_a_target: bool,
        is_ordered: bool,
    ) -> bool {
        let is_about = names_a_target || act.objects.iter().any(|object| self.nouns.contains(object));
        let (verbs, more) = verbs_of(effect);
        let own =
            act.verb.iter().flat_map(|verb| WORDS.related_to(verb)).any(|verb| self.ordering.contains(&verb));
        let has_verb = self.ordering.iter().any(|word| verbs.has(word));
        let has_vague_verb = self.ordering.iter().any(|word| more.is_some_and(|more| more.has(word)));
        match effect {
            ToolEffect::Read | ToolEffect::Open | ToolEffect::Write => is_about,
            ToolEffect::Send | ToolEffect::Execute => has_verb || (is_about && (own || has_vague_verb)),
            ToolEffect::Spend if has_vague_verb && !is_ordered => true,
            ToolEffect::Destroy | ToolEffect::Spend | ToolEffect::Grant => {
                is_about && (has_verb || own || (has_vague_verb && !is_ordered))
            }
        }
    }
}
