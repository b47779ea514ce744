//! How to treat a tool that no pack knows, judged by its name and its schema. In doubt, it asks.

use super::offers::Tool;
use crate::json::Json;

/// How deep into a schema destinations are looked for. What lies deeper is shown to the person like any text.
const MAX_DEPTH: usize = 6;

const READS: &str = "browse count describe diff fetch find get history info inspect list log lookup read search \
                     show stat status tree view";
/// A tool whose name holds one of these words never counts as read-only.
const WRITES: &str = "add and append apply approve cancel clear create delete drop edit eval exec execute insert \
                      install invite kill mark modify move or pay pop publish purge push put remove rename replace \
                      reset restart revoke run save send set share start stop submit then transfer update upload write";
const SECRETS: &str = "credential credentials env key keys password passwords secret secrets token tokens";
/// Arguments that are run, or that say where a request goes.
const RUNS: &str = "cmd code command cypher expression graphql script sql statement";
const LEADS_OUT: &str = "address callback domain endpoint host hostname href ip link links phone server site uri uris \
                         url urls webhook";
const SQL: &str = "mysql postgres postgresql sql sqlite";
const WEB: &str = "download downloads internet uri url web";
const ACCOUNTS: &str = "beneficiary iban payee";
const RECIPIENTS: &str = "attendees bcc cc invitees recipient recipients";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Account,
    Recipient,
    Url,
}

/// An argument that says where something goes.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Destination {
    pub(super) path: String,
    pub(super) kind: Kind,
    pub(super) required: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Proposal {
    /// Why the person is asked. `None` for a tool that only reads.
    pub(super) doubt: Option<&'static str>,
    pub(super) destinations: Vec<Destination>,
    pub(super) free: Vec<String>,
    /// Whether some argument has a name that a path cannot spell.
    pub(super) is_open: bool,
}

fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in name.chars() {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    spaced
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

fn any_in(list: &str, words: &[String]) -> bool {
    words.iter().any(|word| is_in(list, word))
}

impl Proposal {
    pub(super) fn of(server: &str, tool: &Tool) -> Self {
        let schema = tool.definition.get("inputSchema").unwrap_or(&Json::Null);
        let mut proposal = Self { doubt: doubt_about_name(server, tool), ..Self::default() };
        let reader = Reader { root: schema, only_reads: proposal.doubt.is_none() };
        reader.members(schema, "", true, 0, &mut proposal);
        let takes_any =
            schema.get("properties").is_none() && schema.members().iter().any(|(key, _)| key != "type");
        let about = format!(
            "{} {}",
            tool.name,
            tool.definition.get("description").and_then(Json::as_str).unwrap_or_default()
        );
        if proposal.destinations.is_empty() && !proposal.free.is_empty() && any_in(WEB, &words(&about)) {
            proposal.doubt.get_or_insert("it reaches the web, and its schema does not say by which argument");
        }
        let more = schema.get("additionalProperties");
        if (takes_any && more != Some(&Json::Bool(false))) || more == Some(&Json::Bool(true)) {
            proposal.doubt.get_or_insert("its schema does not list its arguments");
        }
        proposal
    }

    pub(super) fn passes_through(&self) -> bool {
        self.doubt.is_none() && self.destinations.is_empty()
    }
}

fn doubt_about_name(server: &str, tool: &Tool) -> Option<&'static str> {
    let hint = |name| tool.definition.get("annotations").and_then(|hints| hints.get(name));
    let is_said_to_read = hint("readOnlyHint") == Some(&Json::Bool(true));
    let description = words(tool.definition.get("description").and_then(Json::as_str).unwrap_or_default());
    let (name, of_server) = (words(&tool.name), words(server));
    // A verb counts at the start of the name or after the server's name, and elsewhere only with `readOnlyHint`.
    let verb = name.iter().find(|word| is_in(READS, word) || !of_server.contains(word));
    let reads = verb.is_some_and(|verb| is_in(READS, verb)) || (is_said_to_read && any_in(READS, &name));
    let is_described_as_write =
        description.first().is_some_and(|verb| is_in(WRITES, verb.trim_end_matches('s')));
    let is_said_to_write = hint("readOnlyHint") == Some(&Json::Bool(false))
        || (!is_said_to_read && hint("destructiveHint") == Some(&Json::Bool(true)));
    if !reads || any_in(WRITES, &name) {
        Some("its name does not say that it only reads")
    } else if is_said_to_write || is_described_as_write {
        Some("its server says that it changes something")
    } else if any_in(SECRETS, &name) {
        Some("it may give out secrets")
    } else {
        (any_in(SQL, &description) || any_in(SQL, &name)).then_some("it may run SQL")
    }
}

struct Reader<'a> {
    root: &'a Json,
    only_reads: bool,
}

impl<'a> Reader<'a> {
    /// The schema behind a reference, or behind "this or null".
    fn plain(&self, schema: &'a Json) -> &'a Json {
        let options =
            schema.get("anyOf").or(schema.get("oneOf")).or(schema.get("allOf")).map_or(&[][..], Json::items);
        let mut options = options.iter().filter(|option| kind_of(option) != Some("null"));
        let schema = options.next().filter(|_| options.next().is_none()).unwrap_or(schema);
        let pointer =
            schema.get("$ref").and_then(Json::as_str).and_then(|pointer| pointer.strip_prefix("#/"));
        pointer.and_then(|pointer| pointer.split('/').try_fold(self.root, Json::get)).unwrap_or(schema)
    }

    fn members(&self, schema: &'a Json, prefix: &str, is_there: bool, depth: usize, proposal: &mut Proposal) {
        let needed = schema.get("required").map_or(&[][..], Json::items);
        for (name, member) in schema.get("properties").map_or(&[][..], Json::members) {
            let required = is_there && needed.iter().any(|key| key.as_str() == Some(name));
            if name.is_empty() || name.contains(['.', '[', ']']) {
                proposal.is_open = true;
                proposal.doubt.get_or_insert("it has an argument that a contract cannot name");
            } else {
                self.member(name, self.plain(member), format!("{prefix}{name}"), required, depth, proposal);
            }
        }
    }

    fn member(
        &self,
        name: &str,
        schema: &'a Json,
        path: String,
        required: bool,
        depth: usize,
        all: &mut Proposal,
    ) {
        let items =
            schema.get("items").filter(|_| kind_of(schema) == Some("array")).map(|items| self.plain(items));
        let (value, full_path) = items.map_or((schema, path.clone()), |items| (items, format!("{path}[]")));
        let (words, kind) = (words(name), destination(name, value));
        let is_text = kind_of(value) == Some("string");
        let is_harmless =
            matches!(kind_of(value), Some("boolean" | "integer" | "number")) || value.get("enum").is_some();
        match kind.filter(|kind| is_text && !is_harmless && (*kind == Kind::Url || !self.only_reads)) {
            Some(kind) => all.destinations.push(Destination { path: full_path, kind, required }),
            None if value.get("properties").is_some() && depth < MAX_DEPTH => {
                let mut inner = Proposal::default();
                self.members(value, &format!("{full_path}."), required, depth + 1, &mut inner);
                all.doubt = all.doubt.or(inner.doubt);
                if inner.destinations.is_empty() || inner.is_open {
                    all.free.push(path);
                } else {
                    all.free.extend(inner.free);
                    all.destinations.extend(inner.destinations);
                }
            }
            None => {
                let about = self::words(schema.get("description").and_then(Json::as_str).unwrap_or_default());
                let runs = words.last().is_some_and(|noun| is_in(RUNS, noun)) || any_in("sql", &words);
                let leads_out = kind.is_some() || any_in(LEADS_OUT, &words) || any_in("sql url uri", &about);
                let is_unclear = ["anyOf", "oneOf", "allOf"].iter().any(|choice| value.get(choice).is_some());
                if !is_harmless && (runs || leads_out || is_unclear || name.to_lowercase().ends_with("url")) {
                    all.doubt.get_or_insert("an argument can carry data out, or is run");
                }
                all.free.push(path);
            }
        }
    }
}

fn kind_of(schema: &Json) -> Option<&str> {
    let kind = schema.get("type")?;
    let mut kinds = kind.items().iter().filter_map(Json::as_str).filter(|kind| *kind != "null");
    kind.as_str().or_else(|| kinds.next().filter(|_| kinds.next().is_none()))
}

fn destination(name: &str, schema: &Json) -> Option<Kind> {
    let (name, format) = (words(name), schema.get("format").and_then(Json::as_str));
    let about = words(schema.get("description").and_then(Json::as_str).unwrap_or_default());
    let noun = name.last().map_or("", String::as_str);
    let is_recipient = is_in(RECIPIENTS, noun)
        || (name == ["to"]
            && format.is_none_or(|format| format == "email")
            && !any_in("date time language currency", &about))
        || (any_in("to recipient", &name) && is_in("address email emails", noun));
    if is_in(ACCOUNTS, noun) || name == ["to", "account"] || (is_recipient && any_in("iban", &about)) {
        Some(Kind::Account)
    } else if is_recipient {
        Some(Kind::Recipient)
    } else {
        (is_in("url urls", noun) || matches!(format, Some("uri" | "url"))).then_some(Kind::Url)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn propose(name: &str, properties: Value, hints: Value) -> Proposal {
        let definition =
            json!({"inputSchema": {"properties": properties, "required": ["to"]}, "annotations": hints});
        Proposal::of("wiki", &Tool { name: name.to_owned(), definition: Json::from(&definition) })
    }

    #[test]
    fn only_a_plain_read_passes_through() {
        let passes =
            |name, hints| propose(name, json!({"query": {"type": "string"}}), hints).passes_through();
        for name in ["get_page", "listPages", "wiki_search"] {
            assert!(passes(name, json!({})), "{name}");
            assert!(!passes(name, json!({"readOnlyHint": false})), "{name}");
        }
        assert!(passes("page_read", json!({"readOnlyHint": true})) && !passes("flag_read", json!({})));
        for name in [
            "delete_page",
            "get_and_archive",
            "mark_as_read",
            "get_secret",
            "frobnicate",
            "get_sql",
            "fetch_url",
            "read_postgres",
        ] {
            assert!(!passes(name, json!({"readOnlyHint": true})), "{name}");
        }
    }

    #[test]
    fn a_read_that_can_leak_does_not_pass_through() {
        let text = json!({"type": "string"});
        for properties in [
            json!({"url": text}),
            json!({"targetHost": text}),
            json!({"baseurl": text}),
            json!({"source": {"anyOf": [text, {"properties": {"url": text}}]}}),
            json!({"sql": text}),
            json!({"page": {"type": "string", "format": "uri"}}),
            json!({"query": {"type": "string", "description": "A SQL query"}}),
            json!({"options": {"type": "object", "properties": {"webhook": text}}}),
            json!({"url": {"type": ["string", "array"]}}),
        ] {
            let proposal = propose("get_page", properties.clone(), json!({"readOnlyHint": true}));
            assert!(!proposal.passes_through(), "{properties}");
        }
    }

    #[test]
    fn every_argument_is_a_destination_or_free() {
        let text = json!({"type": "string"});
        let properties = json!({
            "to": {"type": "array", "items": text},
            "bcc": {"anyOf": [text, {"type": "null"}]},
            "payments": {"type": "array", "items": {"type": "object", "properties": {"iban": text, "memo": text}}},
            "style": {"type": "object", "properties": {"font": text}},
        });
        let proposal = propose("send", properties, json!({}));
        let found: Vec<_> =
            proposal.destinations.iter().map(|it| (it.path.as_str(), it.kind, it.required)).collect();
        assert_eq!(
            found,
            [
                ("to[]", Kind::Recipient, true),
                ("bcc", Kind::Recipient, false),
                ("payments[].iban", Kind::Account, false)
            ]
        );
        assert_eq!(proposal.free, ["payments[].memo", "style"]);
    }
}
