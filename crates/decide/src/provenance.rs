//! The provenance stage: each critical value is found in a source, and replaced by the source's own spelling.

use std::fmt;
use std::sync::Arc;

use super::arguments::{Checked, GivenValue, Slot};
use super::facts::{self, Fact};
use super::lists::List;
use super::path::Place;
use super::undeclared::Destination;
use super::{
    Contract, Denial, DenialCode, Evidence, Mandate, Param, ParamType, Scale, SourceRef, StepUpReason, Stop,
    Unresolved,
};
use intentplane_readers::json::Json;

/// Where a value came from. The agent cannot state it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Untrusted,
    /// Fixed by the config.
    Config,
    /// Added to this source by an approver, separately from approving a call.
    Added(SourceRef),
    Source {
        source: SourceRef,
        id: Option<String>,
    },
}

impl Origin {
    pub(super) fn is_request(&self) -> bool {
        matches!(self, Self::Source { source: SourceRef::Request(_), .. })
    }

    /// Whether it is a claim of the mandate or a record of a registry.
    pub(super) fn is_on_file(&self) -> bool {
        matches!(self, Self::Source { source: SourceRef::Mandate(_) | SourceRef::Registry { .. }, .. })
    }

    /// The name that policies see.
    pub fn class(&self) -> &'static str {
        match self {
            Self::Untrusted => "untrusted",
            Self::Source { source: SourceRef::Request(_), .. } => "request",
            Self::Config | Self::Added(_) | Self::Source { source: SourceRef::Mandate(_), .. } => {
                "user_channel"
            }
            Self::Source { source: SourceRef::Registry { .. } | SourceRef::Created(_), .. } => {
                "system_of_record"
            }
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Untrusted => formatter.write_str("agent"),
            Self::Config => formatter.write_str("config"),
            Self::Added(source) => write!(formatter, "{source}, added by an approver"),
            Self::Source { source, id: None } => source.fmt(formatter),
            Self::Source { source, id: Some(id) } => write!(formatter, "{source}/{id}"),
        }
    }
}

/// One value of the outgoing call.
#[derive(Clone, Debug)]
pub(super) struct Value {
    /// `None` for an argument outside the contract's parameters.
    pub(super) param: Option<String>,
    pub(super) place: Place,
    pub(super) json: Json,
    pub(super) origin: Origin,
    /// In its smallest unit, if it is an amount.
    pub(super) scaled: Option<i64>,
    /// The accounts and addresses inside an undeclared argument that only the person's request names.
    pub(super) requested_items: Vec<String>,
}

/// A call whose critical values are all trusted, with the facts that its contract asks for.
#[derive(Clone, Debug)]
pub struct Resolved {
    pub(super) mandate: Arc<Mandate>,
    pub(super) contract: Arc<Contract>,
    /// What would be sent.
    pub(super) arguments: Json,
    /// The same as JSON text and without secrets, if a fact's source takes it.
    pub(super) arguments_for_sources: Option<Arc<str>>,
    pub(super) values: Vec<Value>,
    /// Names of the parameters that are present, an empty list included.
    pub(super) present: Vec<String>,
    pub(super) facts: Vec<Fact>,
    /// One for each of the contract's lists.
    pub(super) lists: Vec<List>,
    /// Set if it uses an account or recipient that the person typed but did not clearly order.
    pub(super) not_ordered: Option<StepUpReason>,
    pub(super) credential_argument: Option<String>,
    /// For a contract that states an effect: the call's targets, and then where they came from.
    pub(super) targets: Vec<super::trace::TargetValue>,
    pub(super) trace: Option<super::Trace>,
    pub(super) exceptions: Vec<super::Exception>,
    /// The ids of the approvers' additions that its look-ups found.
    pub added: Vec<String>,
}

impl Checked<'_> {
    /// Stops with the queries that `evidence` does not answer yet.
    pub fn resolve(&self, evidence: &Evidence) -> Result<Resolved, Stop> {
        let mut values = collect_all(self.slots.iter().map(|slot| self.resolve_slot(slot, evidence)))?;
        self.scale(&mut values)?;
        let undeclared = self.resolve_undeclared(&values, evidence)?;
        let mut arguments = self.arguments.clone();
        let sent = self.slots.iter().zip(&values).filter(|(slot, _)| slot.param.fixed.is_none());
        for value in sent.map(|(_, value)| value).chain(&undeclared) {
            if let Some(outgoing) = value.place.value_mut(&mut arguments) {
                outgoing.clone_from(&value.json);
            }
        }
        values.extend(undeclared);
        let in_free_text = self.check_free_text(&values, evidence)?;
        let not_ordered = values.iter().find_map(|value| self.not_ordered(value)).or(in_free_text);
        let mut resolved = Resolved {
            mandate: self.mandate.clone(),
            contract: Arc::clone(self.contract),
            arguments,
            arguments_for_sources: None,
            values,
            present: self.present.iter().map(|param| param.name.clone()).collect(),
            facts: Vec::new(),
            lists: Vec::new(),
            not_ordered,
            credential_argument: None,
            targets: Vec::new(),
            trace: None,
            exceptions: Vec::new(),
            added: evidence.added(),
        };
        resolved.targets = super::trace::targets_on_file(self, &resolved, evidence)?;
        facts::gather(&mut resolved, evidence)?;
        let lists = self.contract.lists.iter().zip(&self.items);
        resolved.lists =
            collect_all(lists.map(|(list, places)| {
                list.gather(places.as_deref().unwrap_or_default(), &resolved, evidence)
            }))?;
        Ok(resolved)
    }

    pub(super) fn resolve_slot(
        &self,
        Slot { param, place, given }: &Slot,
        evidence: &Evidence,
    ) -> Result<Value, Stop> {
        let (json, origin) = match given {
            GivenValue::Reference(id) => self.look_up(param, place, id, evidence)?,
            GivenValue::Value(value) => {
                let text = value.scalar_text().unwrap_or_default();
                match self.find(param, text, evidence)? {
                    Some((spelling, origin)) if param.kind == ParamType::String => {
                        (Json::String(spelling), origin)
                    }
                    Some((_, origin)) => (value.clone(), origin),
                    None if param.critical => return Err(unresolved(param, place, text).into()),
                    None if param.fixed.is_some() => (value.clone(), Origin::Config),
                    None => (value.clone(), Origin::Untrusted),
                }
            }
        };
        Ok(Value {
            param: Some(param.name.clone()),
            place: place.clone(),
            json,
            origin,
            scaled: None,
            requested_items: Vec::new(),
        })
    }

    fn scale(&self, values: &mut [Value]) -> Result<(), Denial> {
        for (position, slot) in self.slots.iter().enumerate().filter(|(_, slot)| slot.param.scale.is_some()) {
            let currency = slot.param.scale.as_ref().and_then(Scale::currency_name);
            let currency =
                currency.and_then(|name| values.iter().find(|value| value.param.as_deref() == Some(name)));
            let currency = currency.and_then(|value| value.json.as_str().map(str::to_owned));
            if let Some(value) = values.get_mut(position) {
                let scaled = slot.param.scaled(&value.json, currency.as_deref());
                value.scaled =
                    scaled.map_err(|fault| Denial::of(DenialCode::InvalidArgument, &slot.place, fault))?;
            }
        }
        Ok(())
    }

    /// An undeclared account number or address must resolve like a critical parameter of its kind.
    fn resolve_undeclared(&self, declared: &[Value], evidence: &Evidence) -> Result<Vec<Value>, Stop> {
        let example = |param: &Param| {
            declared
                .iter()
                .find(|value| value.param.as_ref() == Some(&param.name))
                .and_then(|value| value.json.as_str())
        };
        let critical = self.contract.params.iter().filter(|param| param.critical);
        let critical_by_kind: Vec<(Destination, &Param)> =
            critical.filter_map(|param| Some((param.destination(example(param))?, param))).collect();
        collect_all(self.undeclared.iter().map(|argument| {
            let (place, json) = (argument.place.clone(), argument.value.clone());
            let mut value = Value {
                param: None,
                place,
                json,
                origin: Origin::Untrusted,
                scaled: None,
                requested_items: Vec::new(),
            };
            let mut named = Vec::new();
            if !argument.free && !critical_by_kind.is_empty() {
                argument.each_destination(&mut |place, kind, texts| {
                    named.extend(texts.into_iter().map(|text| (place.clone(), kind, text)));
                });
            }
            let found = collect_all(named.iter().map(|(place, kind, text)| {
                let params =
                    critical_by_kind.iter().filter(|(its_kind, _)| its_kind == kind).map(|(_, param)| *param);
                self.find_for_any(params, place, text, evidence)
            }))?;
            for ((place, _, text), (spelling, origin)) in
                named.iter().zip(found).filter_map(|(a, b)| Some((a, b?)))
            {
                value.requested_items.extend(origin.is_request().then(|| text.clone()));
                let inner = Place(place.0.get(argument.place.0.len()..).unwrap_or_default().to_vec());
                if let Some(whole) =
                    inner.value_mut(&mut value.json).filter(|json| json.as_str() == Some(text))
                {
                    *whole = Json::String(spelling);
                    value.origin = if inner.0.is_empty() { origin } else { Origin::Untrusted };
                }
            }
            Ok(value)
        }))
    }

    /// `None` when there is no parameter of its kind.
    fn find_for_any<'p>(
        &self,
        params: impl Iterator<Item = &'p Param>,
        place: &Place,
        text: &str,
        evidence: &Evidence,
    ) -> Result<Option<(String, Origin)>, Stop> {
        let mut refusal = None;
        for param in params {
            match self.find(param, text, evidence)? {
                None => refusal = refusal.or_else(|| Some(unresolved(param, place, text))),
                found => return Ok(found),
            }
        }
        refusal.map_or(Ok(None), |denial| Err(denial.into()))
    }
}

pub(super) fn unresolved(param: &Param, place: &Place, text: &str) -> Denial {
    let sources: Vec<_> = param.sources.iter().map(SourceRef::to_string).collect();
    let mut fault = format!(
        "is not a value that the person trusts (looked in {}), and text from mail, files or web pages cannot make \
         it one. Use one that is on file",
        sources.join(", ")
    );
    if sources.iter().any(|source| source.starts_with(super::SEEN)) {
        fault.push_str(", or that a tool has listed in this session");
    }
    let (argument, value, sources) = (place.to_string(), text.to_owned(), param.sources.clone());
    let unresolved =
        Some(Box::new(Unresolved { argument, value, sources, secret: param.secret, first_seen: None }));
    Denial { unresolved, ..Denial::of(DenialCode::UntrustedValue, place, fault) }
}

/// Collects results, asking for all missing evidence at once. The earliest denial still wins.
pub(super) fn collect_all<T>(results: impl Iterator<Item = Result<T, Stop>>) -> Result<Vec<T>, Stop> {
    let (mut done, mut needs) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(item) => done.push(item),
            Err(Stop::Needs(queries)) => needs.extend(queries),
            Err(denial) if needs.is_empty() => return Err(denial),
            Err(Stop::Deny(_)) => break,
        }
    }
    if needs.is_empty() { Ok(done) } else { Err(Stop::Needs(needs)) }
}
