//! A trace as the policy sees it, and as a person is told it.

use cedar_policy::RestrictedExpression as Expr;
use intentplane_readers::vocabulary::{name_words, singular};
use intentplane_readers::{redact, text};

use super::call::{TargetValue, Trace};
use super::origin::{Found, ValueOrigin};
use super::{TargetKind, ToolEffect};
use crate::{LedgerState, Resolved, Unresolved};

/// The members of `context.call.origins`. `all` covers every kind but `amount` and `link`.
pub const TRACED_KINDS: [&str; 11] =
    ["all", "recipient", "account", "url", "id", "file", "path", "code", "credential", "amount", "link"];
/// The members of `context.call` that are true or false.
pub const TRACE_FLAGS: [&str; 10] = [
    "untrusted_read",
    "has_request",
    "asked",
    "ordered",
    "mentioned",
    "copied",
    "carries",
    "secret",
    "hidden_file",
    "code_destroys",
];
/// How much of a value a reason quotes.
const QUOTED_BYTES: usize = 60;

impl TargetValue {
    fn is_among(&self, kinds: &str) -> bool {
        let own = match self.kind {
            None | Some(TargetKind::Text) => "link",
            Some(TargetKind::Id) => "id",
            Some(TargetKind::File) => "file",
            Some(TargetKind::Path) => "path",
            Some(TargetKind::Url) => "url",
            Some(TargetKind::Recipient) => "recipient",
            Some(TargetKind::Account) => "account",
            Some(TargetKind::Credential) => "credential",
            Some(TargetKind::Sql | TargetKind::Code) => "code",
            Some(TargetKind::Number | TargetKind::Cents | TargetKind::Amount) => "amount",
        };
        kinds.split(' ').any(|kind| kind == own || (kind == "all" && !["amount", "link"].contains(&own)))
    }
}

/// `mail.read` for `mcp__mail__read`, since a question has little room.
fn short_name(tool: &str) -> String {
    text::excerpt(&tool.trim_start_matches("mcp__").replacen("__", ".", 1), QUOTED_BYTES)
}

impl Found {
    fn described(&self) -> String {
        let tool = short_name(&self.tool);
        match self.origin {
            ValueOrigin::Request => "is from your request".to_owned(),
            ValueOrigin::Registry => "is on your list".to_owned(),
            ValueOrigin::Own => "was created in this session".to_owned(),
            ValueOrigin::Record if self.is_mentioned => {
                format!("is a record from {tool} that untrusted text may have led to")
            }
            ValueOrigin::Record => format!("is a record from {tool}"),
            ValueOrigin::Agent => "is the agent's own choice".to_owned(),
            ValueOrigin::Pointed if tool.is_empty() => "is on a site that you named".to_owned(),
            ValueOrigin::Pointed => format!("is from text that you pointed to, in {tool}"),
            ValueOrigin::Outsider => format!("is a field that an outsider filled, in {tool}"),
            ValueOrigin::Selected => format!("is from {tool}, which was searched with an outsider's words"),
            ValueOrigin::Nowhere => {
                "is in neither your request nor your records, and untrusted text was read".to_owned()
            }
            ValueOrigin::Text => format!("is only in untrusted text, from {tool}"),
        }
    }
}

impl Trace {
    pub fn effect(&self) -> ToolEffect {
        self.effect
    }

    fn least_trusted(&self, kinds: &str) -> Option<&(TargetValue, Found)> {
        let among = self.targets.iter().filter(|(target, _)| target.is_among(kinds));
        among.max_by_key(|(_, found)| (found.origin, found.is_mentioned))
    }

    /// A rule's reason, with each `{KIND …}` replaced by the least trusted target of those kinds.
    pub(crate) fn explain(&self, reason: &str) -> String {
        let mut pieces = reason.split('{');
        let mut explained = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (kinds, rest) = piece.split_once('}').unwrap_or(("", piece));
            explained += &match (self.least_trusted(kinds), &self.content.copied_from) {
                (Some((target, found)), _) if target.kind == Some(TargetKind::Credential) => {
                    format!("`{}` {}", target.place, found.described())
                }
                (Some((target, found)), _) => {
                    let value = text::excerpt(&redact::text(&target.text), QUOTED_BYTES);
                    format!("{value:?} in `{}` {}", target.place, found.described())
                }
                (None, Some(tool)) => format!("its text is copied from {}", short_name(tool)),
                (None, None) => "it names nothing of yours".to_owned(),
            };
            explained += rest;
        }
        explained
    }
}

impl Resolved {
    /// A rule's `@reason` as it reads for this call.
    pub fn worded(&self, reason: &str) -> String {
        self.trace.as_ref().map_or_else(|| reason.to_owned(), |trace| trace.explain(reason))
    }

    /// For each top-level argument that holds targets, the origin of the least trusted.
    pub fn traced_origin(&self, argument: &str) -> Option<ValueOrigin> {
        let is_inside = |target: &TargetValue| {
            let place = target.place.to_string();
            place.strip_prefix(argument).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let targets = self.trace.iter().flat_map(|trace| &trace.targets);
        targets
            .filter(|(target, _)| target.kind.is_some() && is_inside(target))
            .map(|(_, found)| found.origin)
            .max()
    }

    /// Each target with its argument's key. `None` if one is a credential, which must not be written down.
    pub(crate) fn traced_targets(&self) -> Option<Vec<(String, &str)>> {
        let is_secret =
            |it: &TargetValue| it.kind == Some(TargetKind::Credential) || redact::has_credential(&it.text);
        let targets = self.targets.iter();
        targets
            .map(|it| (!is_secret(it)).then(|| (it.place.last_key().to_owned(), it.text.as_str())))
            .collect()
    }

    /// The untrusted recipient or account of a refused call, which the person could add to a list.
    pub(crate) fn addable_target(&self) -> Option<Box<Unresolved>> {
        let (target, found) = self.trace.as_ref()?.least_trusted("recipient account")?;
        let (_, list) =
            self.contract.tracing.as_ref()?.lists.iter().find(|(kind, _)| Some(*kind) == target.kind)?;
        let (argument, value, sources) =
            (target.place.to_string(), target.text.clone(), list.sources.clone());
        (found.origin >= ValueOrigin::Outsider)
            .then(|| Box::new(Unresolved { argument, value, sources, secret: false, first_seen: None }))
    }

    /// `context.call`, if the call has been traced.
    pub(crate) fn trace_expr(
        &self,
        ledger: &LedgerState,
    ) -> Option<Result<Expr, Box<dyn std::error::Error>>> {
        let trace = self.trace.as_ref()?;
        let origins = TRACED_KINDS.map(|kind| {
            let of_kind = trace.targets.iter().filter(|(target, _)| target.is_among(kind));
            let names: std::collections::BTreeSet<_> =
                of_kind.map(|(_, found)| found.origin.name()).collect();
            (kind.to_owned(), Expr::new_set(names.into_iter().map(|name| Expr::new_string(name.to_owned()))))
        });
        let flags = [
            trace.untrusted_read,
            trace.has_request,
            trace.asked,
            trace.ordered,
            trace.targets.iter().any(|(_, found)| found.is_mentioned),
            trace.content.copied_from.is_some(),
            trace.content.carries,
            trace.content.secret,
            trace.hidden_file,
            trace.code_destroys,
        ];
        let total = self
            .totals(ledger)
            .find(|(budget, _)| budget.name == crate::Budget::DEFAULT)
            .map(|(_, total)| total);
        let total = self.money(total.or(self.charge()).unwrap_or(i64::MAX));
        let spent =
            i64::try_from(total.units.unsigned_abs().div_ceil(total.scale.max(1))).unwrap_or(i64::MAX);
        let words = name_words(&self.contract.tool).into_iter().map(|word| Expr::new_string(singular(&word)));
        let record = Expr::new_record(origins).and_then(|origins| {
            let others = [
                ("effect", Expr::new_string(trace.effect.name().to_owned())),
                ("spent", Expr::new_long(spent)),
                ("words", Expr::new_set(words)),
                ("origins", origins),
            ];
            let flags = TRACE_FLAGS.into_iter().zip(flags.map(Expr::new_bool));
            Expr::new_record(flags.chain(others).map(|(name, value)| (name.to_owned(), value)))
        });
        Some(record.map_err(Into::into))
    }
}
