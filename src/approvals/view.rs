//! A request as a person reads it, the same on the terminal and on the page.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{ApprovalQueue, Status, StoredRequest};
use crate::decide::{Level, Operation};
use crate::identity::{Addition, Change, Grant, RequestKind, Subject};
use crate::json::Json;
use crate::store::{RequestState, Result};
use crate::text::{printable, timestamp};

/// The markers that replace text which is not stored.
pub(super) const WHOLE_TEXT: &str = "[whole text ";
const HIDDEN: [&str; 2] = ["[secret ", WHOLE_TEXT];

/// Invisible characters are escaped in every field.
#[derive(Debug, Serialize)]
pub(crate) struct RequestView {
    pub(crate) id: String,
    pub(crate) kind: RequestKind,
    pub(crate) state: Status,
    pub(crate) title: String,
    pub(crate) tenant: String,
    pub(crate) principal: Option<String>,
    pub(crate) tool: Option<String>,
    pub(crate) registry: Option<String>,
    /// None for a secret.
    pub(crate) value: Option<String>,
    /// What a yes must grant; once it is approved, what it did.
    pub(crate) grant: Grant,
    pub(crate) approver: Option<String>,
    /// The route and its approvers, if only they may answer.
    pub(crate) route: Option<String>,
    pub(crate) because: Vec<String>,
    pub(crate) warnings: Vec<String>,
    /// Values from trusted sources, or what an administrator's act consists of.
    pub(crate) trusted: Vec<Row>,
    /// What the agent wrote.
    pub(crate) untrusted: Vec<Row>,
    pub(crate) facts: Vec<Row>,
    /// As a unified diff: a config against the version that was signed last, or what a command would accept.
    pub(crate) changes: Vec<String>,
    /// What the signature covers.
    pub(crate) hash: String,
    pub(crate) created: String,
    pub(crate) expires: Option<String>,
    pub(crate) tool_use_id: Option<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Row {
    pub(crate) name: String,
    /// As JSON, so that where it ends is plain.
    pub(crate) value: String,
    pub(crate) origin: Option<String>,
}

impl Row {
    pub(super) fn new(name: &str, value: &Json) -> Self {
        Self { name: shown(name), value: shown(&value.to_string()), origin: None }
    }

    /// One row for each leaf of nested objects.
    fn flattened(prefix: &str, json: &Json) -> Vec<Self> {
        let Json::Object(members) = json else { return vec![Self::new(prefix, json)] };
        let dot = if prefix.is_empty() { "" } else { "." };
        members
            .iter()
            .flat_map(|(name, value)| Self::flattened(&format!("{prefix}{dot}{name}"), value))
            .collect()
    }
}

fn shown(text: &str) -> String {
    printable(text).into_owned()
}

impl ApprovalQueue {
    pub(crate) fn view(&self, filed: &StoredRequest) -> Result<RequestView> {
        let StoredRequest { request, state, proof } = filed;
        let hash = request.subject.hash();
        let item = proof.as_ref().and_then(|proof| proof.item(&request.id, &hash));
        let mut view = RequestView {
            id: request.id.clone(),
            kind: request.subject.kind(),
            state: filed.status(),
            title: String::new(),
            tenant: shown(&request.tenant),
            principal: None,
            tool: None,
            registry: None,
            value: None,
            grant: item.map_or(request.usual_grant(), |item| item.grant),
            approver: proof.as_ref().map(|proof| shown(&proof.statement.approver)),
            route: request.route.as_ref().map(|route| shown(&route.to_string())),
            because: request.because.iter().map(|reason| shown(reason)).collect(),
            warnings: Vec::new(),
            trusted: Vec::new(),
            untrusted: Vec::new(),
            facts: Vec::new(),
            changes: Vec::new(),
            created: timestamp(request.created_ms),
            expires: item.map_or(Some(request.expires_ms), |item| item.expires_ms).map(timestamp),
            tool_use_id: request.call.as_deref().map(shown),
            hash: hash.clone(),
        };
        if request.subject.kind() == RequestKind::Call
            && matches!(state, RequestState::Rejected | RequestState::Withdrawn)
        {
            view.expires = None;
        }
        let context = request.context.iter().flat_map(|context| Row::flattened("", context)).collect();
        match &request.subject {
            Subject::Call(call) => view.show_call(call, context),
            Subject::Value(addition) => view.show_value(addition, context),
            Subject::Config { files, .. } => {
                let before = match self.signed_config()? {
                    Some(Subject::Config { files, .. }) => files,
                    _ => BTreeMap::new(),
                };
                view.changes = changes(&before, files);
                let partial = files
                    .iter()
                    .filter(|(name, text)| text.contains(WHOLE_TEXT) && before.get(*name) != Some(text));
                view.warnings.extend(partial.map(|(name, _)| {
                    format!(
                        "{} holds what looks like a credential, which is not shown. Read the file itself.",
                        shown(name)
                    )
                }));
            }
            Subject::Command { details, .. } => view.show_details("", details),
            Subject::Roster { change: Change::Enrol(new), .. } => {
                let lines = [("terms", new.terms.to_string()), (new.key.channel(), new.key.id())];
                view.trusted = lines.map(|(name, text)| Row::new(name, &text.into())).into();
            }
            Subject::Roster { change: Change::Remove { key, .. }, .. } => {
                view.trusted.push(Row::new("keys", &key.as_deref().unwrap_or("all of theirs").into()));
            }
            Subject::Roster { change: Change::Accept(_), .. } => {}
        }
        view.title = title(request);
        Ok(view)
    }
}

impl RequestView {
    fn show_call(&mut self, call: &Operation, facts: Vec<Row>) {
        (self.principal, self.facts) = (Some(shown(&call.principal)), facts);
        self.tool = Some(shown(&format!("{}.{}", call.server, call.tool)));
        for value in &call.values {
            let row = Row::new(&value.argument, &value.value);
            if !value.trusted && HIDDEN.iter().any(|mark| row.value.contains(mark)) {
                let name = &row.name;
                self.warnings.push(format!(
                    "`{name}` is, or looks like, a secret. Not all that it would send is shown here."
                ));
            }
            match value.trusted {
                true => self.trusted.push(Row { origin: Some(shown(&value.origin)), ..row }),
                false => self.untrusted.push(row),
            }
        }
    }

    /// A row for each leaf of a command's details. A member named `diff` is shown as one, under its sibling `name`.
    fn show_details(&mut self, path: &str, details: &Json) {
        match details {
            Json::Object(members) => {
                let dot = if path.is_empty() { "" } else { "." };
                for (name, member) in members {
                    let Some(diff) = member.as_str().filter(|_| name == "diff") else {
                        self.show_details(&format!("{path}{dot}{name}"), member);
                        continue;
                    };
                    let heading = details.get("name").and_then(Json::as_str).unwrap_or(path);
                    self.changes.push(format!("# {}", shown(heading)));
                    self.changes.extend(diff.lines().skip_while(|line| !line.starts_with("@@")).map(shown));
                }
            }
            Json::List(items) if items.iter().any(|item| matches!(item, Json::Object(_))) => {
                for (at, item) in items.iter().enumerate() {
                    self.show_details(&format!("{path}[{at}]"), item);
                }
            }
            // A mandate's start and end.
            time if let ("iat" | "exp", Some(Ok(seconds))) =
                (path, time.scalar_text().map(str::parse::<i64>)) =>
            {
                self.trusted
                    .push(Row::new(path, &crate::text::timestamp(seconds.saturating_mul(1000)).into()));
            }
            leaf => self.trusted.push(Row::new(path, leaf)),
        }
    }

    fn show_value(&mut self, addition: &Addition, arguments: Vec<Row>) {
        (self.principal, self.untrusted) = (Some(shown(&addition.principal)), arguments);
        self.tool = addition.tool.as_deref().map(shown);
        self.registry = Some(shown(&addition.registry));
        self.value = (!addition.secret).then(|| shown(&addition.value));
    }
}

/// A one-line summary. The only part of it that the agent chose is the amount.
pub(super) fn title(request: &crate::identity::Request) -> String {
    shown(&match &request.subject {
        Subject::Call(call) => {
            let amount = call.amount.iter().chain(call.amount.as_ref().and(call.currency.as_ref()));
            let amount: String = amount.map(|word| format!(" {}", crate::text::head(word, 32))).collect();
            let amount = call
                .money()
                .map_or(amount, |money| format!(" {}", crate::text::head(&money.to_string(), 64)));
            let needs = if request.level == Level::FourEyes { "Second approval" } else { "Approve" };
            format!("{needs}: {}{}{amount}", call.action, if amount.is_empty() { "" } else { "," })
        }
        Subject::Value(addition) if addition.secret => format!("Trust a new secret in {}", addition.registry),
        Subject::Value(addition) => format!("Trust a new value in {}", addition.registry),
        Subject::Config { .. } => "Sign the config and its policy".to_owned(),
        Subject::Command { act, .. } => format!("Allow the command `{act}`"),
        Subject::Roster { change: Change::Enrol(new), .. } => {
            format!("Enrol {} as an approver", new.terms.name)
        }
        Subject::Roster { change: Change::Remove { name, .. }, .. } => format!("Remove the approver {name}"),
        Subject::Roster { change: Change::Accept(_), .. } => "Enrol a passkey".to_owned(),
    })
}

fn changes(before: &BTreeMap<String, String>, after: &BTreeMap<String, String>) -> Vec<String> {
    let mut lines = Vec::new();
    for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [before, after].map(|files| files.get(name).map_or("", String::as_str));
        let diff =
            similar::TextDiff::from_lines(old, new).unified_diff().missing_newline_hint(false).to_string();
        lines.extend((old != new).then(|| format!("# {}", shown(name))));
        lines.extend(diff.lines().map(|line| shown(&line.replace('\t', "    "))));
    }
    lines
}
