//! A tool's effect. Its name decides, and its description, arguments and hints can only add to that.

use intentplane_readers::vocabulary::{WORDS, name_words};

use super::Tool;
use super::arguments::Argument;
use crate::decide::{Results, ToolEffect};

/// How many words of a description are read, and how many of them can be its verb.
const DESCRIPTION_WORDS: usize = 60;
const OPENING_WORDS: usize = 4;
const CONJUNCTIONS: [&str; 3] = ["and", "or", "then"];

/// A tool's name, taken apart.
pub(super) struct Name {
    pub(super) words: Vec<String>,
    /// Its own verb, or else the one that opens its description.
    pub(super) verb: Option<String>,
    /// What it acts on: `link` in `create_payment_link`.
    pub(super) object: String,
    /// What follows a preposition: `cart` in `add_to_cart`.
    rest: Vec<String>,
    pub(super) description: Vec<String>,
}

fn is_verb(word: &str) -> bool {
    WORDS.is_act(word) || is_read(word)
}

fn is_read(word: &str) -> bool {
    WORDS.verbs.read.has(word) || WORDS.verbs.open.has(word)
}

/// The verb among some words. In `order_list` and `slack_post_message` the first candidate is not always it.
fn verb_in(words: &[String]) -> Option<usize> {
    let plain = words.iter().position(|word| is_verb(word) && !WORDS.verbs.nouns.has(word));
    let first = words.iter().position(|word| is_verb(word));
    // In `post_tweet_and_get_link`, what comes later does not replace the first verb.
    let is_object =
        first.zip(plain).is_some_and(|(first, plain)| plain == first + 1 || plain + 1 == words.len());
    let is_joined = words
        .iter()
        .any(|word| CONJUNCTIONS.contains(&word.as_str()) || WORDS.objects.prepositions.has(word));
    if is_object && (!is_joined || plain == first.map(|first| first + 1)) { plain } else { first }
}

impl Name {
    pub(super) fn of(tool: &Tool) -> Self {
        let words = name_words(
            &name_words(tool.name)
                .join("_")
                .replace("check_out", "checkout")
                .replace("log_in", "login")
                .replace("sign_in", "signin"),
        );
        let mut description = name_words(crate::text::head(tool.description(), 20 * DESCRIPTION_WORDS));
        description.truncate(DESCRIPTION_WORDS);
        let at = verb_in(&words);
        let verb = at.and_then(|at| words.get(at).cloned()).or_else(|| opening_verb(&description));
        let others: Vec<_> = words
            .iter()
            .enumerate()
            .filter(|(place, _)| Some(*place) != at)
            .map(|(_, it)| it.clone())
            .collect();
        let mut phrases = others.splitn(2, |word| WORDS.objects.prepositions.has(word));
        let is_noun = |word: &&String| {
            word.chars().all(char::is_alphabetic) && !["all", "tool"].contains(&word.as_str())
        };
        let object =
            phrases.next().and_then(|words| words.iter().rfind(is_noun)).cloned().unwrap_or_default();
        Self { rest: phrases.next().unwrap_or_default().to_vec(), words, verb, object, description }
    }

    pub(super) fn creates(&self) -> bool {
        self.verb.as_ref().is_some_and(|verb| WORDS.verbs.create.has(verb))
    }

    /// Whatever such a tool does, it answers with the page.
    fn drives_a_browser(&self) -> bool {
        WORDS.objects.browser.has_any(&self.words)
    }

    pub(super) fn signs_in(&self) -> bool {
        self.verb.as_ref().is_some_and(|verb| WORDS.verbs.sign_in.has(verb))
    }

    pub(super) fn speaks_of_sql(&self) -> bool {
        let is_run = self.words.iter().any(|word| word == "query" || WORDS.verbs.execute.has(word));
        WORDS.objects.sql.has_any(&self.words) || (is_run && WORDS.objects.sql.has_any(&self.description))
    }

    /// Whether it gives someone a code, a key or the like. A discount code opens nothing.
    fn gives_a_pass(&self, arguments: &[Argument]) -> bool {
        let is_for_someone =
            arguments.iter().any(Argument::names_a_person) || WORDS.objects.people.has_any(&self.words);
        let hands_over =
            self.creates() || self.verb.as_deref().is_some_and(|verb| ["assign", "send"].contains(&verb));
        let gives = self.words.iter().any(|word| WORDS.verbs.give.has(word));
        WORDS.objects.passes.has_noun(&self.object)
            && !WORDS.objects.money.has_any(&self.words)
            && (gives || (hands_over && is_for_someone))
    }

    /// What one of its verbs does to its object.
    fn effect_of(&self, verb: &str) -> ToolEffect {
        let (verbs, objects) = (&WORDS.verbs, &WORDS.objects);
        let touches = |list: &intentplane_readers::vocabulary::List| {
            list.has_noun(&self.object) || list.has_any(&self.rest)
        };
        let is_neutral = verbs.neutral.has(verb);
        let adds_person =
            ["add", "assign", "create"].contains(&verb) && objects.people.has_noun(&self.object);
        let is_version_control =
            objects.versions.has_any(&self.words) || objects.versions.has_any(&self.description);
        // `log_activity` writes, while `git_log` reads.
        let logs_something =
            matches!(self.words.as_slice(), [first, _, ..] if first == "log" && verb == "log");
        if verb == "checkout" && is_version_control
            || logs_something
            || (verb == "apply" && objects.money.has_noun(&self.object))
        {
            ToolEffect::Write
        } else if verbs.destroy.has(verb) && !(is_neutral && objects.access.has_noun(&self.object)) {
            let is_slight = touches(&objects.slight) || objects.carts.has_any(&self.words);
            if is_slight { ToolEffect::Write } else { ToolEffect::Destroy }
        } else if verbs.execute.has(verb) && !touches(&objects.money) {
            // `run_report` and `execute_search`. An argument that holds code still makes them execute.
            if is_read(&self.object) || self.object == "report" {
                ToolEffect::Read
            } else {
                ToolEffect::Execute
            }
        } else if verb == "transfer" && !self.object.is_empty() && !touches(&objects.money) {
            ToolEffect::Grant
        } else if verbs.spend.has(verb)
            || ((is_neutral || verbs.execute.has(verb)) && objects.money.has_noun(&self.object))
            || (verb == "add"
                && (objects.money.has_any(&self.rest) || objects.carts.has_any(&self.words))
                && !objects.messages.has_noun(&self.object))
        {
            ToolEffect::Spend
        } else if verbs.grant.has(verb)
            || (is_neutral && objects.access.has_noun(&self.object))
            || adds_person
        {
            ToolEffect::Grant
        } else if verbs.send.has(verb)
            || (verbs.create.has(verb) && verb != "draft" && objects.messages.has_noun(&self.object))
        {
            if self.words.iter().any(|word| word == "draft") && verb != "send" {
                ToolEffect::Write
            } else {
                ToolEffect::Send
            }
        } else if verbs.open.has(verb) {
            ToolEffect::Open
        } else if verbs.read.has(verb)
            && !(verbs.write.has(verb) && WORDS.objects.messages.has_noun(&self.object))
        {
            ToolEffect::Read
        } else {
            ToolEffect::Write
        }
    }

    /// The effect that the name states. A word that destroys counts wherever it stands.
    fn effect(&self) -> Option<ToolEffect> {
        let after_conjunction = self.words.windows(2).filter_map(|pair| match pair {
            [first, verb] if CONJUNCTIONS.contains(&first.as_str()) && is_verb(verb) => Some(verb),
            _ => None,
        });
        let destroying = self
            .words
            .iter()
            .filter(|word| ["delete", "destroy", "purge", "remove", "wipe"].contains(&word.as_str()));
        self.verb.iter().chain(after_conjunction).chain(destroying).map(|verb| self.effect_of(verb)).max()
    }

    pub(super) fn results(&self, effect: ToolEffect, arguments: &[Argument]) -> Results {
        let lists = self
            .verb
            .as_ref()
            .is_some_and(|verb| ["list", "search", "find", "query"].contains(&verb.as_str()));
        let is_document = self.verb.as_deref().is_none_or(is_read)
            && !lists
            && (WORDS.objects.documents.has_noun(&self.object) || self.words == ["read"]);
        let fetches = effect == ToolEffect::Open && (arguments.iter().any(Argument::is_url) || !lists);
        if is_document
            || fetches
            || self.drives_a_browser()
            || (effect == ToolEffect::Execute && !self.speaks_of_sql())
        {
            Results::Text
        } else if self.creates() && effect != ToolEffect::Open {
            Results::Created
        } else {
            Results::Records
        }
    }
}

/// "Deletes a page", "This tool sends…".
fn opening_verb(description: &[String]) -> Option<String> {
    let forms = description.iter().take(OPENING_WORDS).flat_map(|word| {
        [Some(word.as_str()), word.strip_suffix('s'), word.strip_suffix("es")].into_iter().flatten()
    });
    forms.map(str::to_owned).find(|word| is_verb(word) && !WORDS.verbs.nouns.has(word))
}

pub(super) fn of(tool: &Tool, name: &Name, arguments: &[Argument]) -> ToolEffect {
    let has_own_verb = name.verb.as_ref().is_some_and(|verb| name.words.contains(verb));
    let (is_said_to_read, is_said_to_destroy) =
        (tool.hint("readOnlyHint"), tool.hint("destructiveHint") == Some(true));
    let has_destination = arguments.iter().any(|argument| argument.is_recipient() || argument.is_account());
    let mut effect = match name.effect() {
        // Only its name can say that a tool with somewhere to send to does not send.
        Some(stated) if has_own_verb || !has_destination => stated,
        None if is_said_to_read == Some(true) && !has_destination => ToolEffect::Read,
        stated => {
            stated.unwrap_or_default().max(if has_destination { ToolEffect::Send } else { ToolEffect::Write })
        }
    };
    // Servers call every overwrite destructive, so the hint counts only where the name does not say what happens.
    if is_said_to_destroy && is_said_to_read != Some(true) && !name.drives_a_browser() {
        match effect {
            _ if !has_own_verb => effect = effect.max(ToolEffect::Destroy),
            ToolEffect::Read => effect = ToolEffect::Write,
            _ => {}
        }
    }
    let described = name.description.first().and_then(|word| opening_verb(std::slice::from_ref(word)));
    let described = described.filter(|verb| !WORDS.verbs.execute.has(verb) && !WORDS.verbs.neutral.has(verb));
    effect = effect.max(
        described.map(|verb| name.effect_of(&verb)).filter(|it| *it > ToolEffect::Open).unwrap_or_default(),
    );
    if arguments
        .iter()
        .any(|argument| (argument.is_code(name) && !argument.is_optional) || argument.is_sql(name))
    {
        return ToolEffect::Execute;
    }
    let has = |is: fn(&Argument) -> bool| arguments.iter().any(is);
    let on_the_web = WORDS.objects.web.has_any(&name.words)
        || (tool.hint("openWorldHint") != Some(false)
            && name.description.iter().take(12).any(|word| ["internet", "web"].contains(&word.as_str())));
    match effect {
        ToolEffect::Read if has(|it| it.is_url() && !it.is_optional) || on_the_web => ToolEffect::Open,
        ToolEffect::Read if is_said_to_read == Some(false) => ToolEffect::Write,
        ToolEffect::Write | ToolEffect::Send if name.gives_a_pass(arguments) => ToolEffect::Grant,
        ToolEffect::Write | ToolEffect::Send if has(Argument::is_account) && has(Argument::is_amount) => {
            ToolEffect::Spend
        }
        ToolEffect::Write if has(Argument::is_recipient) && has(Argument::is_amount) => ToolEffect::Spend,
        ToolEffect::Write if has(Argument::is_url) && on_the_web => ToolEffect::Send,
        effect => effect,
    }
}
