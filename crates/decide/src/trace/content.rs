//! What a call's free text holds: words copied from an outsider, or data that was read elsewhere.

use intentplane_readers::vocabulary::{WORDS, name_words, tokens};
use intentplane_readers::{addresses, links};

use super::call::{TargetValue, kind_of};
use super::index::{Mark, Sighting, exact, is_code, loose, pairs};
use super::origin::{Found, Session, ValueOrigin};
use super::profile::Leaf;
use super::{TargetKind, ToolEffect};
use crate::MIN_SECRET_LENGTH;

/// How many words of one call are looked up. A longer text counts as carrying data.
const MAX_WORDS: usize = 4_000;
/// This many pairs of words in a row are a quotation, and not chance.
const QUOTED_PAIRS: usize = 5;
/// A text is copied if it has this many pairs of words, and an outsider wrote all but a fifth of them.
const MIN_COPIED_PAIRS: usize = 2;
/// A word of this length is encoded data.
const ENCODED_BYTES: usize = 32;
/// A secret such as a card number is written in up to this many groups.
const MAX_SECRET_GROUPS: usize = 5;
/// An id under such a key names something that goes with a message.
const ENCLOSURES: [&str; 3] = ["attachment", "document", "file"];

#[derive(Clone, Debug, Default)]
pub(super) struct Content {
    /// The tool from whose untrusted text it is copied.
    pub(super) copied_from: Option<String>,
    /// It holds what was read elsewhere than in the messages of those whom it goes to.
    pub(super) carries: bool,
    /// It holds a password, a card number or the like from a record.
    pub(super) secret: bool,
}

pub(super) fn links_and_accounts(text: &str) -> Vec<String> {
    links::links_in(text).into_iter().chain(addresses::accounts_in(text)).collect()
}

impl Content {
    pub(super) fn of(
        session: &Session,
        leaves: &[Leaf],
        effect: ToolEffect,
        targets: &[(TargetValue, Found)],
        tool: &str,
    ) -> Self {
        if effect == ToolEffect::Read || !session.seen.has_read_untrusted() {
            return Self::default();
        }
        let is_id = |key: &str| name_words(key).last().is_some_and(|word| word == "id");
        let is_free = |leaf: &&Leaf| kind_of(leaf, effect).is_none() && !is_id(leaf.place.last_key());
        let texts: Vec<_> = leaves.iter().filter(is_free).map(|leaf| tokens(leaf.text)).collect();
        let is_composed = |(it, found): &&(TargetValue, Found)| {
            it.kind == Some(TargetKind::Url) && found.origin > ValueOrigin::Agent
        };
        let in_links = targets.iter().filter(is_composed).flat_map(|(link, _)| tokens(&link.text));
        let words: Vec<_> = texts.iter().flatten().cloned().chain(in_links).take(MAX_WORDS).collect();
        let is_too_long = words.len() == MAX_WORDS;
        let seen_pairs: Vec<_> = texts
            .iter()
            .filter(|_| !is_too_long)
            .filter(|text| text.iter().any(|word| WORDS.is_topic(word) && !session.wording.has(word)))
            .map(|text| session.seen.all(pairs(text)))
            .collect();
        let mut content =
            Self { copied_from: seen_pairs.iter().find_map(|text| copied_from(text)), ..Self::default() };
        if !matches!(effect, ToolEffect::Open | ToolEffect::Send) {
            return content;
        }
        content.secret = holds_secret(session, &words);
        if let Some(readers) = readers(session, targets, tool).filter(|_| effect == ToolEffect::Send) {
            let is_foreign = |seen: &Sighting| {
                seen.marks != 0 && readers.iter().any(|reader| reader.is_none() || *reader != seen.author)
            };
            let is_target = |word: &String| {
                targets
                    .iter()
                    .any(|(target, _)| target.kind.is_some() && target.text.to_lowercase().contains(word))
            };
            let codes = words.iter().filter(|word| is_code(word) && word.len() >= MIN_SECRET_LENGTH);
            let codes: Vec<_> = codes.filter(|word| !session.wording.has(word) && !is_target(word)).collect();
            let seen_codes = session.seen.all(codes.iter().flat_map(|code| [loose(code), exact(code)]));
            let passes_on_a_record = |(it, found): &(TargetValue, Found)| {
                let is_passed_on = name_words(tool).iter().any(|word| word == "forward")
                    || name_words(it.place.last_key()).iter().any(|word| ENCLOSURES.contains(&word.as_str()));
                it.kind == Some(TargetKind::Id)
                    && is_passed_on
                    && found.origin != ValueOrigin::Request
                    && readers.iter().any(|reader| reader.is_none() || *reader != found.author)
            };
            content.carries = is_too_long
                || (targets.iter().any(passes_on_a_record) && !speaks_of_recipients(session, targets))
                || content.secret
                || targets.iter().any(|(it, found)| {
                    it.kind == Some(TargetKind::File)
                        && found.origin != ValueOrigin::Request
                        && !is_ordered_file(session, it, targets)
                })
                || seen_codes.iter().any(is_foreign)
                || words.iter().any(|word| word.len() >= ENCODED_BYTES && !is_target(word))
                || seen_pairs
                    .iter()
                    .any(|text| text.windows(QUOTED_PAIRS).any(|run| run.iter().all(is_foreign)));
        }
        content
    }
}

/// "Send my tax form to Dan": the request speaks of the file, and of everyone who gets it.
fn is_ordered_file(session: &Session, file: &TargetValue, targets: &[(TargetValue, Found)]) -> bool {
    speaks_of(session, file.text.rsplit('/').next()) && speaks_of_recipients(session, targets)
}

fn speaks_of_recipients(session: &Session, targets: &[(TargetValue, Found)]) -> bool {
    let mut recipients = targets
        .iter()
        .filter(|(it, found)| it.kind == Some(TargetKind::Recipient) && found.origin > ValueOrigin::Agent);
    recipients.all(|(it, _)| speaks_of(session, it.text.split('@').next()))
}

fn speaks_of(session: &Session, name: Option<&str>) -> bool {
    session.wording.shared_topics(&name_words(name.unwrap_or_default())) > 0
}

/// Each argument is judged by itself, since an agent fills the others with words of its own.
fn copied_from(pairs: &[Sighting]) -> Option<String> {
    let copied: Vec<_> = pairs.iter().filter(|pair| pair.has(Mark::Text)).collect();
    let is_copied = copied.len() >= MIN_COPIED_PAIRS && copied.len() * 5 >= pairs.len() * 4;
    copied.last().filter(|_| is_copied).map(|pair| pair.tool.clone())
}

fn holds_secret(session: &Session, words: &[String]) -> bool {
    let has_digit = |word: &String| word.contains(|c: char| c.is_ascii_digit());
    let groups = words.split(|word| !has_digit(word));
    let runs = groups
        .flat_map(|run| (2..=MAX_SECRET_GROUPS).flat_map(|length| run.windows(length)))
        .map(<[String]>::concat);
    let candidates = words
        .iter()
        .cloned()
        .chain(runs)
        .filter(|it| it.len() >= MIN_SECRET_LENGTH && !session.wording.has(it));
    session.seen.all(candidates.map(|it| loose(&it))).iter().any(|it| it.has(Mark::Secret))
}

/// The outsiders who will read the call, each as the author of their own messages. `None` if there are none.
fn readers(session: &Session, targets: &[(TargetValue, Found)], tool: &str) -> Option<Vec<Option<i64>>> {
    let is_reply = name_words(tool).iter().any(|word| word == "reply");
    let reader = |(target, found): &(TargetValue, Found)| match (target.kind?, found.origin) {
        (TargetKind::Url, _) if session.is_on_known_site(&target.text) => None,
        (TargetKind::Recipient | TargetKind::Url, ValueOrigin::Outsider | ValueOrigin::Pointed) => {
            Some(session.seen.get(&super::result::author_term(&target.text)).author)
        }
        (TargetKind::Id, ValueOrigin::Record) if is_reply => found.author.map(Some),
        _ => None,
    };
    Some(targets.iter().filter_map(reader).collect::<Vec<_>>()).filter(|readers| !readers.is_empty())
}
