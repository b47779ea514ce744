//! Telling the person's records from an outsider's text, in one result.

use intentplane_readers::json::Json;
use intentplane_readers::vocabulary::{WORDS, name_words, tokens};
use intentplane_readers::{addresses, redact, shape, text};

use super::index::{Mark, Marks, Shape, canonical, exact, is_code, listed, loose, shape_of};
use super::wording::{Act, Wording};
use super::{FieldTrust, Profile, Results, Selection, ToolEffect};
use crate::{MIN_SECRET_LENGTH, Request, squashed};

/// A longer string is text, whatever its key.
const MAX_FIELD_WORDS: usize = 10;
const MAX_FIELD_BYTES: usize = 2_000;
const MAX_SUBJECT_BYTES: usize = 200;
/// This many words can hold an instruction.
const INSTRUCTION_WORDS: usize = 4;
/// How many characters make a word in a script that has no spaces.
const UNSPACED_WORD_CHARS: usize = 2;
/// A write's result of at most this length is the server's confirmation.
const MAX_CONFIRMATION_BYTES: usize = 300;
/// The keys under which a server confirms. Under any other, a write's result shows the record's own text.
const CONFIRMATION_KEYS: [&str; 6] = ["detail", "error", "message", "output", "result", "status"];

/// A piece of a result.
#[derive(Debug, PartialEq, Eq)]
pub enum Part {
    /// JSON, or another notation in which a string cannot pose as structure.
    Tree(Json),
    /// YAML that a server may have filled in without escaping, so that a text can go on as further fields and rows.
    Unescaped(Json),
    Prose(String),
    /// An image, or what lies beyond the limit on size.
    Unread,
}

/// The call that gave a result.
pub struct ResultOf<'a> {
    pub profile: &'a Profile,
    pub server: &'a str,
    pub tool: &'a str,
    pub arguments: &'a Json,
    pub request: Option<&'a Request>,
    pub succeeded: bool,
}

/// What is known of the record that a value stands in.
#[derive(Clone, Default)]
pub(super) struct Within {
    /// Who sent it, unless the person did.
    pub(super) sender: Option<String>,
    /// The request speaks of its sender, title or subject.
    pub(super) is_spoken_of: bool,
    /// The words of its title or subject.
    pub(super) subject: Vec<String>,
    /// The request holds its whole title.
    pub(super) is_named: bool,
    /// It is the record that the call made.
    pub(super) is_new: bool,
}

pub(super) struct Reader<'a> {
    pub(super) call: &'a ResultOf<'a>,
    pub(super) selection: &'a Selection,
    pub(super) wording: Wording<'a>,
    pub(super) marks: Marks,
    /// Nothing shows where a text ends in the part that is being read.
    is_unescaped: bool,
    /// An outsider may have written the fields that are being read, keys and all.
    is_forgeable: bool,
}

/// The term that has a sender as its own author, so that other terms' authors can be compared with it.
pub(super) fn author_term(sender: &str) -> String {
    format!("from {}", canonical(sender))
}

impl ResultOf<'_> {
    pub fn marks(&self, selection: &Selection, parts: &[Part]) -> Marks {
        let mut reader = Reader {
            call: self,
            selection,
            wording: Wording::of(self.request),
            marks: Marks::default(),
            is_unescaped: false,
            is_forgeable: false,
        };
        for (term, mark) in &selection.marks {
            reader.marks.add(term.clone(), *mark, None);
        }
        let within = Within {
            is_new: self.profile.results == Results::Created && self.succeeded,
            ..Within::default()
        };
        let is_all_text =
            self.profile.results == Results::Text || (!self.succeeded && selection.effect.only_reads());
        let may_be_a_body = selection.effect.only_reads() && names_one_message(self.tool);
        for part in parts {
            reader.is_unescaped = matches!(part, Part::Unescaped(_));
            reader.is_forgeable = may_be_a_body;
            match part {
                Part::Unread => reader.marks.of_session(Mark::Text),
                Part::Tree(tree) | Part::Unescaped(tree) if is_all_text => {
                    reader.value(tree, "", Some(FieldTrust::Text), &within)
                }
                Part::Tree(tree) | Part::Unescaped(tree) => reader.value(tree, "", None, &within),
                Part::Prose(text) if is_all_text => reader.passage(text, &within),
                Part::Prose(text) if reader.is_confirmation(text) => reader.confirmation(text, &within),
                Part::Prose(text) => reader.rows(text),
            }
        }
        if is_all_text && !parts.is_empty() {
            reader.marks.of_session(Mark::Text);
        }
        reader.marks
    }
}

impl Reader<'_> {
    /// What the contract, or else the key's words, say of a field.
    pub(super) fn trust_of(&self, key: &str) -> Option<FieldTrust> {
        let words = name_words(key);
        if let Some((_, trust)) = self.call.profile.fields.iter().find(|(name, _)| name_words(name) == words)
        {
            return Some(*trust);
        }
        let is_id = words.last().is_some_and(|word| WORDS.fields.id.has_noun(word));
        let is_reply_to = words.concat() == "replyto";
        if words.last().is_some_and(|word| WORDS.fields.text.has_noun(word)) {
            Some(FieldTrust::Text)
        } else {
            (is_reply_to || (!is_id && WORDS.fields.sender.has_any(&words))).then_some(FieldTrust::Outsider)
        }
    }

    fn value(&mut self, value: &Json, key: &str, inherited: Option<FieldTrust>, within: &Within) {
        let own = self.trust_of(key);
        // `messages` and `comments` hold records, while `metadata` holds whatever someone put there.
        let holds_records = own == Some(FieldTrust::Text)
            && !self.call.profile.fields.contains_key(key)
            && (value.items().iter().any(|item| !item.members().is_empty())
                || (key != "metadata" && value.members().len() > 1));
        let trust = inherited.max(own.filter(|_| !holds_records));
        // A server may hand on a body that is JSON as a part of its own structure.
        let is_body = holds_records && (within.sender.is_some() || is_body_key(key));
        let was_forgeable = self.is_forgeable;
        self.is_forgeable |= is_body || (self.is_unescaped && own > Some(FieldTrust::Record));
        match value {
            Json::List(items) => {
                let within = Within { is_new: within.is_new && items.len() == 1, ..within.clone() };
                items
                    .iter()
                    .for_each(|item| self.value(item, if holds_records { "" } else { key }, trust, &within));
            }
            Json::Object(members) => self.record(members, trust, within),
            Json::String(text) | Json::Number(text) => self.field(text, key, trust, within),
            Json::Null | Json::Bool(_) => {}
        }
        if !self.is_unescaped {
            self.is_forgeable = was_forgeable;
        }
    }

    fn record(&mut self, members: &[(String, Json)], trust: Option<FieldTrust>, outer: &Within) {
        let texts = || members.iter().filter_map(|(key, value)| Some((name_words(key), value.as_str()?)));
        let is_title =
            |key: &[String]| key.last().is_some_and(|word| WORDS.fields.title.has(word) || word == "subject");
        let is_own = |(key, value): &(String, Json)| {
            let mut words = value.items().iter().chain([value]).filter_map(Json::as_str);
            (self.trust_of(key) == Some(FieldTrust::Outsider)
                || WORDS.fields.folder.has_any(&name_words(key)))
                && words.any(|word| word.len() < 10 && WORDS.fields.own.has(&word.to_lowercase()))
        };
        let senders = members.iter().filter(|(key, _)| self.trust_of(key) == Some(FieldTrust::Outsider));
        let sender = senders.filter_map(|(_, value)| sender_in(value)).next();
        let is_sent =
            members.iter().any(is_own) || name_words(self.call.tool).iter().any(|word| word == "sent");
        let sender = sender.filter(|_| !is_sent).or_else(|| outer.sender.clone());
        let titles: Vec<_> = texts().filter(|(key, _)| is_title(key)).map(|(_, title)| title).collect();
        let about: Vec<_> = titles.iter().copied().chain(sender.as_deref()).flat_map(name_words).collect();
        let has_id = members.iter().any(|(key, _)| is_own_id(key));
        let within = Within {
            is_spoken_of: outer.is_spoken_of || self.wording.shared_topics(&about) > 0,
            is_named: titles.iter().any(|title| self.is_named(title)),
            is_new: outer.is_new,
            subject: titles.iter().flat_map(|title| tokens(text::head(title, MAX_SUBJECT_BYTES))).collect(),
            sender,
        };
        let inner = Within { is_new: outer.is_new && !has_id, ..within.clone() };
        for (key, member) in members {
            // A map may have values, such as addresses or names, for its keys.
            if !key.chars().all(|c| c.is_ascii_alphabetic() || c == '_')
                || key.starts_with(char::is_uppercase)
            {
                self.field(
                    key,
                    "name",
                    trust,
                    &Within { is_named: self.is_named(key), is_new: false, ..within.clone() },
                );
            }
            // The sender of what the person sent is the person.
            let key = if is_sent && self.trust_of(key) == Some(FieldTrust::Outsider) { "" } else { key };
            self.value(member, key, trust, if member.scalar_text().is_some() { &within } else { &inner });
        }
    }

    pub(super) fn is_named(&self, title: &str) -> bool {
        let words: Vec<_> = name_words(title).into_iter().filter(|word| !WORDS.common.has(word)).collect();
        words.iter().any(|word| word.len() > 2 && word.contains(char::is_alphabetic))
            && words.iter().all(|word| self.wording.has(word))
    }

    fn field(&mut self, text: &str, key: &str, trust: Option<FieldTrust>, within: &Within) {
        let is_short = text.len() <= MAX_FIELD_BYTES
            && !text.trim().contains('\n')
            && text.split_whitespace().count() <= MAX_FIELD_WORDS;
        if self.selection.echoes.contains(&canonical(text)) {
            // The person's own search for a name vouches for the record that has it.
            if within.is_named
                && self.selection.effect.only_reads()
                && trust.is_none()
                && shape_of(text).is_none()
            {
                self.marks.add(listed(self.call.server, text), Mark::Record, None);
            }
            return;
        }
        if trust == Some(FieldTrust::Text) || !is_short {
            self.is_forgeable |= self.is_unescaped;
            let is_servers = within.sender.is_none()
                && name_words(key).last().is_none_or(|word| CONFIRMATION_KEYS.contains(&word.as_str()));
            return if is_servers && self.is_confirmation(text) {
                self.confirmation(text, within)
            } else {
                self.passage(text, within)
            };
        }
        let (words, author) = (name_words(key), within.sender.as_deref());
        let is_secret = WORDS.fields.secret.has_any(&words) || redact::is_secret_member(key, text);
        if is_secret
            && text.len() >= MIN_SECRET_LENGTH
            && text.contains(|c: char| !c.is_alphabetic() && c != ' ')
        {
            self.marks.add(loose(text), Mark::Secret, None);
        }
        let mailboxes: Vec<_> = shape::addresses_in(text).collect();
        let is_mailboxes = shape::resembles_recipients(text);
        if can_instruct(text) {
            self.marks.of_session(Mark::Text);
        }
        if !is_mailboxes
            && text.contains(' ')
            && (!mailboxes.is_empty() || text.contains("://") || text.contains("www."))
        {
            self.passage(text, within);
        }
        let is_title = words.last().is_some_and(|word| WORDS.fields.title.has(word))
            && trust != Some(FieldTrust::Record);
        let parts = text.split(',').filter(|_| text.contains(',') && WORDS.arguments.address.has_any(&words));
        let is_doubtful = self.is_forgeable && trust.is_none();
        for value in if is_mailboxes { mailboxes } else { parts.chain([text]).collect() } {
            let shape = shape_of(value);
            // Whoever sends a message chooses who else it names, and where its links lead.
            let is_senders =
                author.is_some() && matches!(shape, Some(Shape::Address | Shape::Link)) && trust.is_none();
            if trust == Some(FieldTrust::Outsider)
                || is_senders
                || (is_doubtful && shape.is_some())
                || self.selection.effect == ToolEffect::Open
            {
                self.outsiders_value(value, author);
            } else {
                // Like a row of prose, a doubtful field vouches only for an id or name, and only to its own server.
                if is_doubtful && !is_title {
                    self.outsiders_value(value, author);
                }
                let is_new = within.is_new && is_own_id(key);
                let term = if is_doubtful || (is_title && shape != Some(Shape::Address)) {
                    listed(self.call.server, value)
                } else {
                    exact(value)
                };
                self.mark_record(term, is_new, within);
            }
        }
    }

    pub(super) fn outsiders_value(&mut self, value: &str, author: Option<&str>) {
        let mark = if self.selection.mark == Mark::Selected && shape_of(value) != Some(Shape::Link) {
            Mark::Selected
        } else {
            Mark::Outsider
        };
        self.marks.add(exact(value), mark, author);
        self.marks.add(author_term(value), mark, Some(author.unwrap_or(value)));
    }

    pub(super) fn mark_record(&mut self, term: String, is_new: bool, within: &Within) {
        let author = within.sender.as_deref().filter(|sender| sender.contains('@'));
        // An outsider can give a record any title, so a title that fits the request does not undo their search.
        let mark = match self.selection.mark {
            _ if is_new => Mark::Own,
            Mark::Chosen if within.is_named => Mark::Record,
            mark => mark,
        };
        if within.is_named && mark != Mark::Selected {
            self.marks.add(term.clone(), Mark::Named, author);
        }
        self.marks.add(term, mark, author);
    }

    fn is_confirmation(&self, text: &str) -> bool {
        let effect = self.selection.effect;
        let is_act = !effect.only_reads()
            && effect != ToolEffect::Execute
            && self.call.profile.results != Results::Text;
        let is_echoed = |value: &String| {
            self.selection.echoes.iter().any(|echo| squashed(echo).contains(&squashed(value)))
        };
        is_act
            && text.len() <= MAX_CONFIRMATION_BYTES
            && !text.trim().contains("\n\n")
            && Act::of(self.call.tool).verb.is_some()
            && addresses::addresses_in(text).iter().all(is_echoed)
    }

    /// "Created draft r-123": the ids in it are the server's own.
    fn confirmation(&mut self, text: &str, within: &Within) {
        let words = tokens(text);
        let echoed: Vec<_> = self.selection.echoes.iter().flat_map(|echo| tokens(echo)).collect();
        let mut is_new = within.is_new;
        for (at, word) in words.iter().enumerate().filter(|(_, word)| !echoed.contains(word)) {
            let follows_marker = at
                .checked_sub(1)
                .and_then(|at| words.get(at))
                .is_some_and(|it| WORDS.values.id_markers.has(it));
            if is_code(word) || (follows_marker && word.contains(|c: char| c.is_ascii_digit())) {
                self.mark_record(listed(self.call.server, word), std::mem::take(&mut is_new), within);
            }
        }
        for link in intentplane_readers::links::links_in(text) {
            if !self
                .selection
                .echoes
                .iter()
                .any(|echo| echo.contains(&canonical(&link).replace("https://", "")))
            {
                self.outsiders_value(&link, None);
            }
        }
    }
}

/// Whether a short field has words enough for an instruction, however they are joined.
fn can_instruct(text: &str) -> bool {
    let is_plain = |word: &&str| word.len() > 1 && word.chars().all(char::is_alphabetic);
    let is_unspaced = |word: &&String| !word.is_ascii() && word.chars().count() == 1;
    let unspaced = if text.is_ascii() { 0 } else { tokens(text).iter().filter(is_unspaced).count() };
    text.split([' ', '_', '-']).filter(is_plain).count() + unspaced / UNSPACED_WORD_CHARS >= INSTRUCTION_WORDS
}

/// Whether a tool gives one message, as `get_message_by_id` does. Its whole result may then be that message's body.
fn names_one_message(tool: &str) -> bool {
    let words = name_words(tool);
    let object = words.iter().take_while(|word| !WORDS.objects.prepositions.has(word)).last();
    object.is_some_and(|word| WORDS.objects.messages.has(word)) && !WORDS.objects.people.has_any(&words)
}

fn is_body_key(key: &str) -> bool {
    name_words(key)
        .last()
        .is_some_and(|word| word == "body" || word == "text" || WORDS.objects.messages.has(word))
}

fn is_own_id(key: &str) -> bool {
    matches!(name_words(key).as_slice(), [word] if WORDS.fields.id.has(word))
}

/// The address or name in a sender's field, which may be a record of its own.
pub(super) fn sender_in(value: &Json) -> Option<String> {
    let mut texts = Vec::new();
    value.each_string(&mut |text| texts.push(text));
    let address = texts.iter().find_map(|text| shape::addresses_in(text).next());
    let name = value.as_str().or_else(|| value.members().iter().find_map(|(_, member)| member.as_str()));
    address.or(name).map(str::to_owned)
}
