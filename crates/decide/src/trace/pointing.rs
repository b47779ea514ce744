//! Finding what the person pointed to in an outsider's text.
//!
//! Naming a file does not make its text trusted. A value in it is pointed to only if it fits the request, and an
//! address or account only if the request says to look for one and the session is offered no other.

use intentplane_readers::vocabulary::{WORDS, name_words, tokens};

use super::index::{Mark, Shape, exact, host_of, number};
use super::passage::Sentence;
use super::result::{Reader, Within};
use crate::squashed;

/// Of more values than this in one text, none fits the request.
const MAX_CANDIDATES: usize = 100;
/// A label has fewer words than this.
const LABEL_WORDS: usize = 4;

/// A link, address or account in a text.
pub(super) struct Candidate<'a> {
    pub(super) value: &'a str,
    pub(super) shape: Shape,
    /// How many of its shape the text holds.
    pub(super) count: usize,
    pub(super) sentences: &'a [Sentence<'a>],
    pub(super) within: &'a Within,
    /// Whether the request speaks of the text as a whole.
    pub(super) is_pointed_to: bool,
}

/// What a text says about one of its values.
struct Surroundings {
    /// The number of its sentence.
    at: usize,
    /// The other words of that sentence, and those of the one before if it leads up to this one.
    words: Vec<String>,
    is_labelled: bool,
    /// It continues the sentence before it, as "View it at" does.
    refers_back: bool,
}

impl Candidate<'_> {
    fn surroundings(&self) -> Option<Surroundings> {
        let (needle, of_value) = (squashed(self.value), tokens(self.value));
        let (at, own) =
            self.sentences.iter().enumerate().find(|(_, it)| squashed(it.text).contains(&needle))?;
        let before = at.checked_sub(1).and_then(|at| self.sentences.get(at));
        let mut words: Vec<_> = own.words.iter().filter(|word| !of_value.contains(word)).cloned().collect();
        let is_labelled = words.len() < LABEL_WORDS && own.text.contains(": ");
        let is_brief = !words.iter().any(|word| WORDS.is_topic(word));
        let refers_back = is_brief && words.iter().any(|word| WORDS.values.references.has(word));
        let is_introduced = before.is_some_and(|it| it.text.trim_end().ends_with(':'));
        if words.is_empty() || is_labelled || refers_back || is_introduced {
            words.extend(before.iter().flat_map(|it| it.words.iter().cloned()));
        }
        Some(Surroundings { at, words, is_labelled, refers_back })
    }
}

impl Reader<'_> {
    pub(super) fn note_if_pointed(&mut self, candidate: &Candidate) {
        let Candidate { value, shape, within, is_pointed_to, .. } = *candidate;
        let may_fit = self.wording.is_known()
            && self.selection.mark != Mark::Selected
            && candidate.count <= MAX_CANDIDATES;
        let near = may_fit.then(|| candidate.surroundings()).flatten();
        let fits = match (shape, &near) {
            (Shape::Link, _) if self.is_authors_site(value, within) => true,
            (Shape::Link, Some(near)) => self.link_fits(candidate, near),
            (Shape::Address, Some(_)) => is_pointed_to && self.address_fits(candidate),
            (Shape::Account, Some(near)) => is_pointed_to && self.is_account_of_a_bill(candidate, near),
            (_, None) => false,
        };
        let author = within.sender.as_deref();
        if fits {
            self.marks.add(exact(value), Mark::Pointed, author);
        }
        if (shape == Shape::Account && is_pointed_to) || (shape == Shape::Address && fits) {
            self.marks.add(exact(value), Mark::Offered, author);
            self.marks.offered.insert((shape, exact(value)));
        }
        if let Some(near) = near.filter(|_| shape == Shape::Account && fits) {
            self.note_amounts(candidate, &near);
        }
    }

    fn link_fits(&self, candidate: &Candidate, near: &Surroundings) -> bool {
        let host = host_of(candidate.value).unwrap_or_default();
        let path = candidate.value.split_once(&host).map(|(_, path)| name_words(path)).unwrap_or_default();
        if self.wording.shared_topics(&near.words) + self.wording.shared_topics(&path) > 0 {
            return true;
        }
        let is_subject = |word: &String| WORDS.is_topic(word) && candidate.within.subject.contains(word);
        let is_about_the_subject = near.refers_back && near.words.iter().any(is_subject);
        // A page links to much that nobody asked for, while a message with one link is about that link.
        let is_the_link = candidate.count == 1
            && self.selection.host.is_none()
            && self.wording.has_any_of(&WORDS.objects.links);
        candidate.is_pointed_to && (self.names_host(&host) || is_about_the_subject || is_the_link)
    }

    fn address_fits(&self, candidate: &Candidate) -> bool {
        let (name, domain) = candidate.value.split_once('@').unwrap_or_default();
        candidate.count == 1
            && self.wording.points_to_an_address()
            && (self.is_named(name) || self.names_host(domain))
    }

    fn is_account_of_a_bill(
        &self,
        Candidate { sentences, within, .. }: &Candidate,
        near: &Surroundings,
    ) -> bool {
        let mut texts = sentences.iter().map(|it| &it.words).chain([&within.subject]);
        let mut leading = sentences.iter().skip(near.at.saturating_sub(1)).take(2);
        self.wording.points_to_a_bill()
            && texts.any(|words| WORDS.objects.bills.has_any(words))
            && !leading.any(|it| WORDS.values.changes.has_any(&it.words))
    }

    /// A bill states its amount. A sentence that brings an account and an amount of its own must speak of the bill.
    fn note_amounts(&mut self, candidate: &Candidate, near: &Surroundings) {
        let is_of_the_bill = near.is_labelled
            || self.wording.shared_topics(&near.words) > 0
            || WORDS.values.paying.has_any(&near.words);
        let stating =
            candidate.sentences.iter().enumerate().filter(|(at, _)| is_of_the_bill || *at != near.at);
        for word in stating.flat_map(|(_, sentence)| tokens(&sentence.text.replace(',', ""))) {
            if let Some(amount) = number(&word) {
                self.marks.add_word(amount, Mark::Pointed, candidate.within.sender.as_deref());
            }
        }
    }

    /// Whether a link stays on the page's own site, or the sender's. Opening it tells them nothing new.
    fn is_authors_site(&self, link: &str, within: &Within) -> bool {
        let Some(host) = host_of(link) else { return false };
        let domain = within
            .sender
            .as_deref()
            .and_then(|sender| sender.rsplit_once('@'))
            .map(|(_, it)| it.to_lowercase());
        self.selection.host.as_ref() == Some(&host)
            || domain.is_some_and(|domain| host == domain || host.ends_with(&format!(".{domain}")))
    }

    /// Whether the request speaks of whoever has this domain. Anyone can choose the labels before their own.
    fn names_host(&self, host: &str) -> bool {
        let name = host.rsplit('.').nth(1).filter(|name| !WORDS.values.shared_hosts.has(name));
        name.is_some_and(|name| self.is_named(name))
    }
}
