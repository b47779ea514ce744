//! The contract stage: every argument is there, of its type, and accounted for.

use std::sync::Arc;

use super::path::Place;
use super::{Contract, Decimal, Denial, DenialCode, Mandate, Operand, Param, ParamType, schema, undeclared};
use super::{ListRule, Normalize, Scale, time};
use intentplane_readers::amount;
use intentplane_readers::json::Json;

/// How many values of one call are checked against sources.
pub(super) const MAX_VALUES: usize = 10_000;

/// What the agent put in a parameter's place.
#[derive(Debug)]
pub(super) enum GivenValue {
    Value(Json),
    /// `{"ref": id}`: a request for a look-up.
    Reference(String),
}

#[derive(Debug)]
pub(super) struct Slot<'a> {
    pub(super) param: &'a Param,
    pub(super) place: Place,
    pub(super) given: GivenValue,
}

/// Arguments that fit their contract. Nothing about them is trusted yet.
#[derive(Debug)]
pub struct Checked<'a> {
    pub(super) mandate: &'a Arc<Mandate>,
    pub contract: &'a Arc<Contract>,
    pub(super) arguments: &'a Json,
    pub(super) slots: Vec<Slot<'a>>,
    /// Parameters that are present, an empty list included.
    pub(super) present: Vec<&'a Param>,
    /// For each of the contract's lists, where its items are; `None` if it is absent.
    pub(super) items: Vec<Option<Vec<Place>>>,
    /// Values that no parameter covers.
    pub(super) undeclared: Vec<undeclared::UndeclaredArgument<'a>>,
}

/// `schema` is the tool's own `inputSchema`.
pub fn check<'a>(
    mandate: &'a Arc<Mandate>,
    contract: &'a Arc<Contract>,
    arguments: &'a Json,
    schema: Option<&Json>,
) -> Result<Checked<'a>, Denial> {
    if !matches!(arguments, Json::Object(_)) {
        return Err(Denial::new(DenialCode::InvalidArgument, "the arguments must be an object"));
    }
    let (mut slots, mut present) = (Vec::new(), Vec::new());
    let places = |list: &ListRule| list.places(contract, arguments);
    let items = contract.lists.iter().map(places).collect::<Result<Vec<_>, _>>()?;
    for param in &contract.params {
        let list = contract.lists.iter().zip(&items).find(|(list, _)| list.params.contains(&param.name));
        // Whether a list may be absent or empty is its own rule, and not that of its items' parameters.
        if let Some((_, places)) = list.filter(|(_, places)| places.as_ref().is_none_or(Vec::is_empty)) {
            present.extend(places.as_ref().map(|_| param));
            continue;
        }
        let (values, is_present) = values_of(param, mandate, arguments)?;
        present.extend(is_present.then_some(param));
        for (place, value) in values {
            let text = value.get("ref").unwrap_or(&value).as_str();
            if param.critical && text.is_some_and(|text| text.trim().is_empty()) {
                return Err(Denial::of(
                    DenialCode::UntrustedValue,
                    &place,
                    "is empty, and no source vouches for that",
                ));
            }
            let given = read_given(param, value)
                .map_err(|cause| Denial::of(DenialCode::InvalidArgument, &place, cause))?;
            slots.push(Slot { param, place, given });
        }
    }
    let undeclared = undeclared::find(contract, arguments)?;
    if slots.len() + undeclared.len() > MAX_VALUES {
        return Err(Denial::new(
            DenialCode::CallTooLarge,
            format!("the call holds more than {MAX_VALUES} values; split it"),
        ));
    }
    let checked = Checked { mandate, contract, arguments, slots, present, items, undeclared };
    checked.check_keys(schema)?;
    checked.check_amounts()?;
    Ok(checked)
}

fn values_of(
    param: &Param,
    mandate: &Mandate,
    arguments: &Json,
) -> Result<(Vec<(Place, Json)>, bool), Denial> {
    let named = || Place::default().member(&param.name);
    match &param.fixed {
        Some(Operand::Literal(value)) => return Ok((vec![(named(), value.clone())], true)),
        Some(Operand::Claim(claim)) if let [value] = mandate.claim(claim) => {
            return Ok((vec![(named(), value.as_str().into())], true));
        }
        Some(_) => {
            return Err(Denial::of(
                DenialCode::InvalidArgument,
                named(),
                "needs exactly one value in the mandate",
            ));
        }
        None => {}
    }
    let found = param.path.find(arguments);
    let found = found.map_err(|(place, container)| {
        Denial::of(DenialCode::InvalidArgument, place, format!("must be {container}"))
    })?;
    if let Some(place) = found.missing.as_ref().filter(|_| param.required) {
        return Err(Denial::of(DenialCode::InvalidArgument, place, "is required"));
    }
    // With no value to check, the server would choose the recipient, the path or the amount itself.
    if let Some(place) =
        found.empty.as_ref().filter(|_| param.required && (param.critical || param.scale.is_some()))
    {
        return Err(Denial::of(
            DenialCode::InvalidArgument,
            place,
            "is required, and must not be an empty list",
        ));
    }
    let is_present = found.missing.is_none() || !found.values.is_empty();
    Ok((found.values.into_iter().map(|(place, value)| (place, value.clone())).collect(), is_present))
}

fn read_given(param: &Param, value: Json) -> Result<GivenValue, String> {
    match value.members() {
        [(key, Json::String(id) | Json::Number(id))] if key == "ref" && !param.sources.is_empty() => {
            Ok(GivenValue::Reference(id.clone()))
        }
        _ => param.admit(&value).map(|()| GivenValue::Value(value)),
    }
}

impl Param {
    /// Checks a value's type and validators. Fails with what it must be.
    pub(super) fn admit(&self, value: &Json) -> Result<(), String> {
        let number = || value.scalar_text().and_then(Decimal::parse);
        let (has_type, expected) = match self.kind {
            ParamType::String => (matches!(value, Json::String(_)), "a string"),
            ParamType::Boolean => (matches!(value, Json::Bool(_)), "true or false"),
            ParamType::Integer => {
                (matches!(value, Json::Number(_)) && number().is_some_and(|n| n.is_integer()), "an integer")
            }
            ParamType::Number => (matches!(value, Json::Number(_)) && number().is_some(), "a number"),
            // A server may read a zone in brackets, and we do not.
            ParamType::Time => (
                value.scalar_text().filter(|it| !it.contains('[')).and_then(time::read).is_some(),
                time::EXPECTED,
            ),
            ParamType::Amount => (number().is_some(), "a plain decimal number, like 1250.50"),
        };
        let is_numeric = matches!(self.kind, ParamType::Integer | ParamType::Number | ParamType::Amount);
        if is_numeric && value.scalar_text().is_some_and(|text| text.len() > amount::MAX_DIGITS) {
            return Err(format!("must be a number of at most {} characters", amount::MAX_DIGITS));
        }
        let text = value.scalar_text().filter(|_| has_type).ok_or_else(|| format!("must be {expected}"))?;
        // A critical value is replaced by its record's spelling, so its normal form is what counts.
        let normal = self.normalize.filter(|_| self.critical).and_then(|normalize| normalize.apply(text));
        self.validators
            .check(text)
            .or_else(|cause| normal.map_or(Err(cause), |normal| self.validators.check(&normal)))
    }

    /// The value in its smallest unit, if this parameter is an amount.
    pub(super) fn scaled(&self, value: &Json, currency: Option<&str>) -> Result<Option<i64>, String> {
        let Some(scale) = &self.scale else { return Ok(None) };
        let number = value.scalar_text().and_then(Decimal::parse).ok_or("must be a number")?;
        let factor = if *scale == Scale::Hundredths { 1 } else { scale.factor(currency)? };
        number.scaled(factor).map(Some).map_err(|cause| cause.to_string())
    }
}

impl Scale {
    pub fn factor(&self, currency: Option<&str>) -> Result<u64, String> {
        match self {
            Self::Times(factor) => Ok(*factor),
            Self::Hundredths => Ok(100),
            Self::Currency(name) => currency
                .and_then(|code| amount::currency_scale(&Normalize::Upper.apply(code)?))
                .ok_or_else(|| format!("needs a three-letter currency code in `{name}`")),
        }
    }

    pub(super) fn currency_name(&self) -> Option<&str> {
        match self {
            Self::Currency(name) => Some(name),
            Self::Times(_) | Self::Hundredths => None,
        }
    }
}

impl Checked<'_> {
    fn check_keys(&self, schema: Option<&Json>) -> Result<(), Denial> {
        let unlisted = match schema.filter(|schema| schema::lists_arguments(schema)) {
            Some(schema) => {
                // The server never sees a `{"ref": …}`, so its schema does not apply to one.
                let mut outgoing = self.arguments.clone();
                let references =
                    self.slots.iter().filter(|slot| matches!(slot.given, GivenValue::Reference(_)));
                for slot in references {
                    if let Some(value) = slot.place.value_mut(&mut outgoing) {
                        *value = Json::Null;
                    }
                }
                schema::unlisted_key(schema, &outgoing, &|key| self.declares(key))
            }
            // With no list from the server, the contract's is the only one.
            None => {
                self.undeclared.iter().find(|argument| !argument.free).map(|argument| argument.place.clone())
            }
        };
        unlisted.map_or(Ok(()), |place| {
            Err(Denial::of(DenialCode::UndeclaredArgument, place, "is not an argument of this tool"))
        })
    }

    /// Whether the contract names this top-level key, and all that the call has under it.
    fn declares(&self, key: &str) -> bool {
        let params = self.contract.params.iter().filter(|param| param.fixed.is_none());
        let mut paths = params.map(|param| &param.path).chain(&self.contract.free);
        let place = Place::default().member(key);
        (self.contract.tracing.is_some() || paths.any(|path| path.first_key() == key))
            && self.undeclared.iter().all(|argument| argument.free || !argument.place.0.starts_with(&place.0))
    }

    /// An amount whose currency is a reference is checked once that is resolved.
    fn check_amounts(&self) -> Result<(), Denial> {
        for slot in &self.slots {
            let currency = slot.param.scale.as_ref().and_then(Scale::currency_name);
            let currency = currency.and_then(|name| self.slots.iter().find(|other| other.param.name == name));
            let (value, currency) = match (&slot.given, currency.map(|other| &other.given)) {
                (GivenValue::Value(value), None) => (value, None),
                (GivenValue::Value(value), Some(GivenValue::Value(code))) => (value, code.as_str()),
                _ => continue,
            };
            slot.param
                .scaled(value, currency)
                .map_err(|cause| Denial::of(DenialCode::InvalidArgument, &slot.place, cause))?;
        }
        Ok(())
    }
}
