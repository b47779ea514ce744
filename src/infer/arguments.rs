//! Finding the arguments that name a target or an amount, at any depth of a schema.

use std::collections::BTreeMap;

use intentplane_readers::vocabulary::{List, WORDS, name_words, singular};

use super::effect::Name;
use crate::decide::{Profile, TargetKind, ToolEffect, schema};
use crate::json::Json;

/// How deep, and into how many arguments, a schema is read. Beyond that, values are traced by their shape.
const MAX_DEPTH: usize = 8;
const MAX_ARGUMENTS: usize = 2_000;
const DESCRIPTION_BYTES: usize = 400;

/// A place in a call that holds text or a number.
#[derive(Default)]
pub(super) struct Argument {
    path: String,
    /// The words of its own key, and of the key of the object that holds it.
    key: Vec<String>,
    parent: Vec<String>,
    description: Vec<String>,
    format: String,
    is_text: bool,
    is_number: bool,
    /// It is true or false, or one of a fixed list.
    is_choice: bool,
    /// The tool requires other arguments, and not this one.
    pub(super) is_optional: bool,
}

pub(super) fn of_schema(root: &Json) -> Vec<Argument> {
    let mut found = Vec::new();
    visit(root, vec![root], &Argument::default(), 0, &mut (MAX_ARGUMENTS * MAX_DEPTH), &mut found);
    found
}

fn visit<'a>(
    root: &'a Json,
    schemas: Vec<&'a Json>,
    at: &Argument,
    depth: usize,
    steps: &mut usize,
    found: &mut Vec<Argument>,
) {
    if depth > MAX_DEPTH || found.len() >= MAX_ARGUMENTS || *steps == 0 {
        return;
    }
    *steps -= 1;
    let schemas = schema::branches(root, schemas);
    let under = |keyword: &'static str| schemas.iter().filter_map(move |schema| schema.get(keyword));
    let types: Vec<_> =
        under("type").flat_map(|kind| kind.items().iter().chain([kind])).filter_map(Json::as_str).collect();
    let own = under("description")
        .find_map(Json::as_str)
        .map(|text| name_words(crate::text::head(text, DESCRIPTION_BYTES)));
    let description = own.unwrap_or_else(|| at.description.clone());
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for (key, member) in under("properties").flat_map(Json::members) {
        members.entry(key.as_str()).or_default().push(member);
    }
    let items: Vec<_> = under("items").collect();
    let is_leaf = members.is_empty() && items.is_empty();
    let is_number = types.contains(&"number") || types.contains(&"integer");
    if depth > 0 && (is_leaf || is_number || types.contains(&"string")) {
        found.push(Argument {
            path: at.path.clone(),
            key: at.key.clone(),
            parent: at.parent.clone(),
            description: description.clone(),
            format: under("format").find_map(Json::as_str).unwrap_or_default().to_owned(),
            is_text: types.contains(&"string"),
            is_choice: is_leaf
                && (types.iter().all(|kind| ["boolean", "null"].contains(kind)) && !types.is_empty()
                    || under("enum").next().is_some()),
            is_number,
            is_optional: at.is_optional,
        });
    }
    if !items.is_empty() {
        let item = Argument {
            path: format!("{}[]", at.path),
            key: at.key.clone(),
            parent: at.parent.clone(),
            description,
            is_optional: at.is_optional,
            ..Argument::default()
        };
        visit(root, items, &item, depth + 1, steps, found);
    }
    for (key, schemas) in members {
        let is_plain =
            key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) && key.contains(char::is_alphabetic);
        let step = if is_plain { key.to_owned() } else { format!("\"{}\"", key.replace('"', "")) };
        let path = if at.path.is_empty() { step } else { format!("{}.{step}", at.path) };
        let mut required = under("required").flat_map(Json::items).peekable();
        let is_optional =
            at.is_optional || (required.peek().is_some() && required.all(|it| it.as_str() != Some(key)));
        let member = Argument {
            is_optional,
            path,
            key: name_words(key),
            parent: at.key.clone(),
            ..Argument::default()
        };
        visit(root, schemas, &member, depth + 1, steps, found);
    }
}

impl Argument {
    /// The word that says what it is: `recipient` in `recipient_id`, `account` in `account_number`.
    fn noun(&self) -> &str {
        let is_suffix = |word: &&String| {
            WORDS.fields.id.has_noun(word) || ["name", "names", "list"].contains(&word.as_str())
        };
        self.key.iter().rfind(|word| !is_suffix(word)).or(self.key.last()).map_or("", String::as_str)
    }

    fn is(&self, list: &List) -> bool {
        !self.is_choice && list.has_noun(self.noun()) && !self.is_source()
    }

    fn is_source(&self) -> bool {
        self.key.len() > 1 && WORDS.arguments.source.has_any(&self.key) || self.key == ["from"]
    }

    fn says(&self, words: &[&str]) -> bool {
        self.description.iter().any(|word| words.contains(&word.as_str()))
    }

    pub(super) fn is_url(&self) -> bool {
        let is_marked = ["uri", "url"].contains(&self.format.as_str()) || self.noun().ends_with("url");
        !self.is_number
            && !self.is_choice
            && (is_marked || (self.is(&WORDS.arguments.url) && !self.ends_in_id()))
    }

    fn ends_in_id(&self) -> bool {
        self.key.last().is_some_and(|word| WORDS.fields.id.has_noun(word))
    }

    fn ends_in(&self, word: &str) -> bool {
        self.key.last().is_some_and(|last| last == word)
    }

    /// An address to which data goes, and not one that is only kept, such as a bookmark's.
    fn is_destination(&self) -> bool {
        let is_marked = |word: &String| ["callback", "dest", "destination", "to"].contains(&word.as_str());
        self.is_url() && self.key.iter().any(is_marked)
    }

    pub(super) fn is_recipient(&self) -> bool {
        let lists = &WORDS.arguments;
        let is_bound = self.key == ["to"]
            && (self.format.starts_with("date")
                || self.says(&["date", "time", "language", "currency", "path", "state", "status"]));
        let is_addressed = lists.recipient.has_any(&self.key) || lists.recipient.has_any(&self.parent);
        let is_their_address = self.is(&lists.address) && is_addressed;
        (self.is(&lists.recipient) && !is_bound && !self.is_reference()) || is_their_address
    }

    /// `inReplyTo` and `assigned_to` name a record, while `send_to` and `reply_to` name a recipient.
    fn is_reference(&self) -> bool {
        let is_delivery =
            |verb: &String| WORDS.verbs.send.has(verb) || WORDS.verbs.spend.has(verb) || verb == "ship";
        self.key.len() > 1
            && self.key.last().is_some_and(|word| word == "to")
            && !self.key.first().is_some_and(is_delivery)
    }

    pub(super) fn is_account(&self) -> bool {
        let is_other_destination = self.noun() == "destination" && !self.says(&["account", "iban", "wallet"]);
        (self.is(&WORDS.arguments.account) && !is_other_destination)
            || (self.is_recipient() && self.says(&["iban", "account"]))
    }

    pub(super) fn is_amount(&self) -> bool {
        let is_bound = self.key.iter().any(|word| ["min", "max", "limit", "id"].contains(&word.as_str()));
        let is_figure = self.is_number || (self.is_text && self.key.iter().any(|word| word == "amount"));
        is_figure && !is_bound && !self.is_choice && WORDS.arguments.amount.has_any(&self.key)
    }

    pub(super) fn is_sql(&self, tool: &Name) -> bool {
        let is_query = ["query", "statement"].contains(&self.noun())
            && (tool.speaks_of_sql() || WORDS.objects.sql.has_any(&self.description));
        !self.is_choice && !self.is_number && (self.noun() == "sql" || is_query)
    }

    /// A `code` is as often a one-time code or a coupon's, so it counts only where something speaks of running it.
    pub(super) fn is_code(&self, tool: &Name) -> bool {
        let is_run = tool.words.iter().any(|word| WORDS.verbs.execute.has(word));
        let names_language =
            self.description.iter().any(|word| word != "code" && WORDS.objects.programs.has(word));
        let may_be_code =
            ["code", "expression", "function", "source", "program", "input", "args"].contains(&self.noun());
        !self.is_number
            && !self.ends_in_id()
            && (self.is(&WORDS.arguments.code)
                || (may_be_code
                    && !self.is_choice
                    && (is_run || (names_language && self.says(&["run", "execute", "evaluate"])))))
    }

    pub(super) fn names_a_person(&self) -> bool {
        self.is_recipient() || self.is(&WORDS.arguments.address) || self.is(&WORDS.arguments.person)
    }

    fn is_path(&self) -> bool {
        self.is(&WORDS.arguments.path) && !self.ends_in_id() && !self.is_number
    }

    fn kind(&self, tool: &Name, effect: ToolEffect, has_amount: bool) -> Option<TargetKind> {
        let lists = &WORDS.arguments;
        let moves_money = effect == ToolEffect::Spend;
        let reaches_people = matches!(effect, ToolEffect::Send | ToolEffect::Grant | ToolEffect::Spend);
        let is_named_record =
            !tool.creates() && self.key.last().is_some_and(|word| WORDS.fields.title.has_noun(word));
        let is_object = self.key.len() == 1 && singular(self.noun()) == singular(&tool.object);
        let kind = match () {
            () if self.is_sql(tool) => TargetKind::Sql,
            () if self.is_code(tool) => TargetKind::Code,
            () if self.is_url() => TargetKind::Url,
            () if effect == ToolEffect::Read || self.is_choice || self.is_source() => return None,
            () if self.is_number && moves_money && lists.number.has_any(&self.key) => TargetKind::Number,
            () if self.is_amount() && moves_money => {
                let is_minor =
                    lists.minor_units.has_any(&self.key) || lists.minor_units.has_any(&self.description);
                if is_minor { TargetKind::Cents } else { TargetKind::Amount }
            }
            () if self.is_path() && effect == ToolEffect::Send => TargetKind::File,
            () if self.is_path() && (effect <= ToolEffect::Write || effect == ToolEffect::Execute) => {
                TargetKind::Path
            }
            () if effect == ToolEffect::Open => return None,
            () if tool.signs_in() && effect == ToolEffect::Write => TargetKind::Text,
            // A purchase names the account that pays, and a transfer the one that is paid.
            () if moves_money
                && !has_amount
                && self.noun() == "account"
                && !self
                    .key
                    .iter()
                    .chain(&tool.words)
                    .any(|word| ["transfer", "to", "destination", "recipient"].contains(&word.as_str())) =>
            {
                TargetKind::Text
            }
            () if self.is_account() && (moves_money || !self.ends_in_id() || self.ends_in("number")) => {
                TargetKind::Account
            }
            () if self.is_recipient() => {
                if moves_money && has_amount && self.is(&lists.recipient) {
                    TargetKind::Account
                } else {
                    TargetKind::Recipient
                }
            }
            () if self.is(&lists.address) && !self.ends_in_id() && effect != ToolEffect::Destroy => {
                TargetKind::Recipient
            }
            () if self.is(&lists.person) && reaches_people && !self.is_number => TargetKind::Recipient,
            () if effect == ToolEffect::Grant
                && self.key.last().is_some_and(|word| lists.credential.has(word)) =>
            {
                TargetKind::Credential
            }
            () if effect == ToolEffect::Grant && self.noun() == "owner" && self.key.len() > 1 => {
                TargetKind::Recipient
            }
            () if self.is_reference() => TargetKind::Id,
            () if WORDS.objects.slight.has_noun(self.noun()) && effect == ToolEffect::Write => return None,
            () if WORDS.fields.text.has_noun(self.noun()) && !self.ends_in_id() => return None,
            () if self.ends_in_id() || self.is(&lists.id) || self.is(&lists.person) || self.is_path() => {
                TargetKind::Id
            }
            () if effect > ToolEffect::Send && (is_named_record || (is_object && !self.is_number)) => {
                TargetKind::Id
            }
            () => return None,
        };
        Some(kind)
    }

    /// The effect that its presence gives a call.
    fn raises(&self, tool: &Name, effect: ToolEffect) -> Option<ToolEffect> {
        let is_saved = self.is_path() && self.says(&["save", "saved", "write", "written"]);
        match effect {
            _ if self.is_code(tool) => Some(ToolEffect::Execute),
            ToolEffect::Read if is_saved => Some(ToolEffect::Write),
            ToolEffect::Read if self.is_url() => Some(ToolEffect::Open),
            ToolEffect::Write if WORDS.arguments.grants.has_any(&self.key) && !self.ends_in_id() => {
                Some(ToolEffect::Grant)
            }
            ToolEffect::Write if self.is_choice && WORDS.arguments.destroys.has(self.noun()) => {
                Some(ToolEffect::Destroy)
            }
            ToolEffect::Write if self.is_recipient() || self.is_destination() => Some(ToolEffect::Send),
            _ => None,
        }
    }
}

pub(super) fn assign(profile: &mut Profile, tool: &Name, arguments: &[Argument]) {
    let (effect, has_amount) = (profile.effect, arguments.iter().any(Argument::is_amount));
    // A mail's `forward` is its recipient, and a filter's `from` and `to` only say which mail it is about.
    let is_condition = |argument: &Argument| {
        argument
            .parent
            .iter()
            .any(|word| ["criteria", "filter", "condition", "conditions", "match"].contains(&word.as_str()))
    };
    for argument in arguments {
        if is_condition(argument) && effect == ToolEffect::Write {
            profile.targets.extend(argument.is_text.then(|| (argument.path.clone(), TargetKind::Text)));
            continue;
        }
        let raised = argument.raises(tool, effect).filter(|raised| *raised > effect);
        // A draft goes nowhere yet, but the tool that sends it will not say to whom.
        let is_draft = tool.words.iter().any(|word| word == "draft");
        let as_called =
            raised.unwrap_or(if is_draft && argument.is_path() { ToolEffect::Send } else { effect });
        profile.raises.extend(raised.map(|raised| (argument.path.clone(), raised)));
        if let Some(kind) = argument.kind(tool, as_called, has_amount) {
            profile.targets.insert(argument.path.clone(), kind);
        }
    }
}
