//! Finding one value in a parameter's sources.

use super::arguments::Checked;
use super::contract::created_name;
use super::path::Place;
use super::provenance::Value;
use super::{
    Column, Denial, DenialCode, Evidence, Normalize, Origin, Param, ParamType, Query, Record, SourceRef,
    StepUpReason, Stop,
};
use intentplane_readers::json::Json;

/// A value as its source spells it.
pub(super) type Trusted = (String, Origin);

impl Checked<'_> {
    /// A known value is preferred to a requested one, which is capped; for a destructive act it is the reverse.
    pub fn find(&self, param: &Param, text: &str, evidence: &Evidence) -> Result<Option<Trusted>, Stop> {
        let search = |in_request: bool| {
            let sources =
                param.sources.iter().filter(|source| matches!(source, SourceRef::Request(_)) == in_request);
            sources
                .map(|source| self.find_in(param, source, text, evidence))
                .find_map(Result::transpose)
                .transpose()
        };
        let requested = search(true)?;
        if requested.is_some() && !param.usage.act.is_empty() {
            return Ok(requested);
        }
        let must_be_named = requested.is_none() && self.is_strict_about(param);
        Ok(search(false)?.filter(|(_, origin)| !(must_be_named && origin.is_on_file())).or(requested))
    }

    /// The reason to ask, if the value is trusted through the person's request but that is no order to use it.
    pub(super) fn not_ordered(&self, value: &Value) -> Option<StepUpReason> {
        let param = self.param_of(value);
        let needs_request = value.origin.is_request()
            || (value.origin.is_on_file() && param.is_some_and(|param| self.is_strict_about(param)));
        let whole =
            value.json.scalar_text().filter(|_| needs_request && !param.is_some_and(|param| param.secret));
        let mut texts = whole.into_iter().chain(value.requested_items.iter().map(String::as_str));
        let usage = || param.map(|param| param.usage.clone()).unwrap_or_default();
        let request = self.mandate.request.as_ref()?;
        let doubt = texts.find_map(|text| request.doubt_about(text, &usage()))?;
        Some(StepUpReason::NotOrdered { argument: value.place.to_string(), quote: doubt.quote })
    }

    pub(super) fn param_of(&self, value: &Value) -> Option<&Param> {
        self.contract.param(value.param.as_deref()?)
    }

    /// The values of the contract's `created_in` parameters, as they would be sent.
    fn created_in(&self, evidence: &Evidence) -> Result<Vec<String>, Stop> {
        let mut place = Vec::new();
        for name in &self.contract.created_in {
            let slot = self.slots.iter().find(|slot| slot.param.name == *name);
            let value = slot.map(|slot| self.resolve_slot(slot, evidence)).transpose()?;
            place.push(
                value.as_ref().and_then(|value| value.json.scalar_text()).unwrap_or_default().to_owned(),
            );
        }
        Ok(place)
    }

    fn is_strict_about(&self, param: &Param) -> bool {
        self.contract.requests.strict
            && param.critical
            && param.sources.iter().any(|source| matches!(source, SourceRef::Request(_)))
    }

    fn find_in(
        &self,
        param: &Param,
        source: &SourceRef,
        text: &str,
        evidence: &Evidence,
    ) -> Result<Option<Trusted>, Stop> {
        let normalize = param.comparison(source);
        let Some(key) = normalize.apply(text) else { return Ok(None) };
        let equal = |candidate: &&str| normalize.apply(candidate).is_some_and(|normal| normal == key);
        let plain = |value| (value, Origin::Source { source: source.clone(), id: None });
        let mut candidates: Vec<(&str, Origin)> = match source {
            SourceRef::Mandate(claim) => {
                self.mandate.claim(claim).iter().map(String::as_str).filter(equal).map(plain).collect()
            }
            SourceRef::Request(kind) => self
                .mandate
                .request
                .iter()
                .flat_map(|request| request.candidates(*kind, &param.usage, text))
                .filter(equal)
                .map(plain)
                .collect(),
            SourceRef::Created(name) => {
                let created = evidence
                    .answer(Query::Created { name: created_name(name, &self.created_in(evidence)?) })?;
                created.iter().filter_map(|record| record.value.as_deref()).filter(equal).map(plain).collect()
            }
            SourceRef::Registry { name, .. } => {
                let query = Query::Registry {
                    name: name.clone(),
                    column: Column::Value,
                    normalize,
                    key: key.to_string(),
                    arguments: None,
                };
                let records = evidence.answer(query)?.iter();
                records
                    .filter_map(|record| Some((record.value.as_deref()?, origin_of(record, source))))
                    .collect()
            }
        };
        candidates.sort_by_key(|(value, origin)| (!matches!(origin, Origin::Added(_)), *value != text));
        Ok(candidates.into_iter().next().map(|(value, origin)| (value.to_owned(), origin)))
    }

    /// Resolves a `{"ref": id}`.
    pub(super) fn look_up(
        &self,
        param: &Param,
        place: &Place,
        id: &str,
        evidence: &Evidence,
    ) -> Result<(Json, Origin), Stop> {
        let refuse = |fault: &str| Stop::from(Denial::of(DenialCode::UnknownReference, place, fault));
        for source in &param.sources {
            let SourceRef::Registry { name, .. } = source else { continue };
            let (name, key) = (name.clone(), id.to_owned());
            let records = evidence.answer(Query::Registry {
                name,
                column: Column::Id,
                normalize: Normalize::Exact,
                key,
                arguments: None,
            })?;
            let mut values = records.iter().filter_map(|record| record.value.as_deref());
            let Some(text) = values.next() else { continue };
            if values.any(|other| other != text) {
                return Err(refuse("refers to more than one record; give the value itself"));
            }
            if self.is_strict_about(param) && self.find(param, text, evidence)?.is_none() {
                return Err(refuse("refers to a record that the person's request does not name"));
            }
            let json = match param.kind {
                ParamType::String | ParamType::Time => text.into(),
                _ => Json::parse(text).unwrap_or(Json::Null),
            };
            param
                .admit(&json)
                .map_err(|_| refuse("refers to a record whose value does not fit this parameter"))?;
            return Ok((json, Origin::Source { source: source.clone(), id: Some(id.to_owned()) }));
        }
        Err(refuse("refers to no record in its trusted sources"))
    }
}

fn origin_of(record: &Record, source: &SourceRef) -> Origin {
    if record.added {
        Origin::Added(source.clone())
    } else {
        Origin::Source { source: source.clone(), id: record.id.clone() }
    }
}

impl Param {
    /// The normalisation of the parameter, or else of its first source that has one.
    pub(super) fn normal_form(&self) -> Option<Normalize> {
        let of_sources = self.sources.iter().map(|source| self.comparison(source));
        self.normalize.into_iter().chain(of_sources).find(|normalize| *normalize != Normalize::Exact)
    }

    fn comparison(&self, source: &SourceRef) -> Normalize {
        match (self.normalize, source) {
            _ if self.kind.is_numeric() => Normalize::Number,
            (Some(normalize), _) | (None, &SourceRef::Registry { normalize, .. }) => normalize,
            (None, SourceRef::Request(kind)) => kind.comparison(),
            (None, _) => Normalize::Exact,
        }
    }
}
