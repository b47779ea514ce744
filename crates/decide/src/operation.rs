//! One exact operation: what a person approves, and what makes two calls the same.

use std::borrow::Cow;

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::path::Place;
use super::provenance::Value;
use super::{Contract, CreatedFrom, Decimal, Normalize, Operand, Origin, Resolved, Scale};
use intentplane_readers::json::Json;
use intentplane_readers::redact;

/// How many people have said yes. Policies read it as `context.approval_level`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    None = 0,
    StepUp = 1,
    FourEyes = 2,
}

/// A yes, as a receipt records it. Only a [`VerifiedApproval`](super::VerifiedApproval) lets a call run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    /// It is used at most once.
    pub id: String,
    /// The hash of the operation.
    pub operation: String,
    pub approver: String,
    /// The most that this approver, on this channel, can grant.
    pub level: Level,
    pub channel: String,
    pub expires_ms: i64,
    /// The approver's signature and what is needed to check it, for the receipt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<Json>,
}

/// Everything about a call that an approval covers. It holds no secret, so it can be stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub action: String,
    pub server: String,
    pub tool: String,
    pub principal: String,
    pub tenant: String,
    /// Of the contract and the policy.
    pub version: String,
    pub arguments: Json,
    pub values: Vec<Shown>,
    /// What it takes from the budget, in scaled units.
    pub charge: i64,
    /// The same in whole units, such as `1250.5`.
    pub amount: Option<String>,
    pub currency: Option<String>,
    /// A keyed hash of the call. It keeps erased values from being guessed from the operation's hash.
    pub salt: String,
}

/// One value, as a person is shown it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shown {
    pub argument: String,
    pub value: Json,
    /// `agent`, `config`, or the source and record, such as `registry:payees/acme`.
    pub origin: String,
    pub trusted: bool,
}

impl Operation {
    pub fn to_json(&self) -> Json {
        Json::of(self)
    }

    /// The SHA-256 of its canonical JSON, in hex.
    pub fn hash(&self) -> String {
        hex::encode(Sha256::digest(self.to_json().canonical()))
    }

    /// Equal for calls with the same tool and arguments, whoever asks and under any policy.
    pub fn fingerprint(&self) -> String {
        hex::encode(Sha256::digest(&self.salt))
    }
}

/// Drops nulls, and gives each number one spelling.
fn normalized(json: &Json) -> Json {
    match json {
        Json::Number(digits) => {
            Json::Number(Normalize::Number.apply(digits).map_or(digits.clone(), Into::into))
        }
        Json::String(text) if let Some(number) = Decimal::parse(text) => Json::Number(number.to_string()),
        Json::List(items) => Json::List(items.iter().map(normalized).collect()),
        Json::Object(members) => {
            let set = members.iter().filter(|(_, value)| *value != Json::Null);
            Json::object(set.map(|(key, value)| (key, normalized(value))))
        }
        other => other.clone(),
    }
}

/// Stands in for a secret. It is keyed, so that a short password cannot be guessed from it.
pub(super) fn keyed_hash(secret: &Json, key: &[u8]) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key).map(|mac| mac.chain_update(secret.canonical()));
    mac.map(|mac| hex::encode(mac.finalize().into_bytes())).unwrap_or_default()
}

fn secret(value: &Json, key: &[u8]) -> Json {
    Json::String(format!("[secret {}]", keyed_hash(value, key)))
}

/// Replaces credentials, and adds a hash so that the result still depends on them.
fn without_credentials(value: &Json, name: &str, key: &[u8]) -> Json {
    match value {
        Json::String(text) | Json::Number(text) if redact::is_secret_member(name, text) => secret(value, key),
        Json::String(text) if let Cow::Owned(clean) = redact::text(text) => {
            with_hash(&clean, value, key).into()
        }
        Json::List(items) => {
            let words: Vec<_> = items.iter().map_while(Json::as_str).collect();
            let mut passwords = redact::in_list(name, &words).into_iter();
            let conceal = |item| match passwords.next().flatten() {
                Some(_) => secret(item, key),
                None => without_credentials(item, name, key),
            };
            Json::List(items.iter().map(conceal).collect())
        }
        Json::Object(members) => {
            let strings = members.iter().filter_map(|(own, member)| Some((own.as_str(), member.as_str()?)));
            let label = redact::label(name, strings);
            Json::object(members.iter().map(|(own, member)| {
                (own, without_credentials(member, redact::member_name(own, label.as_deref()), key))
            }))
        }
        other => other.clone(),
    }
}

/// Does the same for credentials that are used as an object's keys.
fn conceal_keys(value: &mut Json, key: &[u8]) {
    match value {
        Json::List(items) => items.iter_mut().for_each(|item| conceal_keys(item, key)),
        Json::Object(members) => {
            for (name, member) in members {
                if let Cow::Owned(clean) = redact::text(name) {
                    *name = with_hash(&clean, &name.as_str().into(), key);
                }
                conceal_keys(member, key);
            }
        }
        _ => {}
    }
}

/// A record's fields as they may be stored. Numbers are left exactly as they are.
pub(super) fn redacted(fields: Json) -> Json {
    let clean = |(name, field): &(String, Json)| {
        if matches!(field, Json::Number(_)) {
            return (name.clone(), field.clone());
        }
        let mut value = field.to_value();
        redact::field(name, &mut value);
        (name.clone(), Json::from(&value))
    };
    Json::object(fields.members().iter().map(clean))
}

fn with_hash(redacted: &str, whole: &Json, key: &[u8]) -> String {
    format!("{redacted} [whole text {}]", keyed_hash(whole, key))
}

/// The name of a call's value, without a credential that is a key on the way to it. `index` keeps two such apart.
fn argument_name(value: &Value, index: usize) -> String {
    let name = value.place.to_string();
    match redact::text(&name) {
        Cow::Owned(clean) => format!("{clean} ({index})"),
        Cow::Borrowed(_) => name,
    }
}

impl Contract {
    /// Arguments as they may be stored: with no credential, and secret parameters as hashes.
    pub fn conceal(contract: Option<&Self>, arguments: &Json, key: &[u8]) -> Json {
        let mut concealed = without_credentials(arguments, "", key);
        for param in contract.iter().flat_map(|contract| &contract.params).filter(|param| param.secret) {
            // A secret in the wrong kind of container is still a secret.
            let mut places = match param.path.find(arguments) {
                Ok(found) => found.values.into_iter().map(|(place, _)| place).collect(),
                Err((place, _)) => vec![Place(place.0.into_iter().take(1).collect())],
            };
            // So is one whose key is in the wrong case.
            let (keys, right) = (arguments.members().iter().map(|(key, _)| key), param.path.first_key());
            let miscased = keys.filter(|key| *key != right && key.eq_ignore_ascii_case(right));
            places.extend(miscased.map(|key| Place::default().member(key)));
            let mut original = arguments.clone();
            for place in places {
                if let Some((stored, value)) =
                    place.value_mut(&mut concealed).zip(place.value_mut(&mut original))
                {
                    *stored = secret(value, key);
                }
            }
        }
        conceal_keys(&mut concealed, key);
        concealed
    }
}

impl Resolved {
    pub fn contract(&self) -> &Contract {
        &self.contract
    }

    pub fn mandate(&self) -> &super::Mandate {
        &self.mandate
    }

    pub(super) fn values_of<'a>(&'a self, param: &'a str) -> impl Iterator<Item = &'a Value> {
        self.values.iter().filter(move |value| value.param.as_deref() == Some(param))
    }

    /// The scale of the call's amounts: that of the charged parameter, or else of the first that has one.
    pub(super) fn scale(&self) -> Option<&Scale> {
        let charged = self.contract.budget_param.as_deref().and_then(|name| self.contract.param(name));
        charged.into_iter().chain(&self.contract.params).find_map(|param| param.scale.as_ref())
    }

    pub(super) fn currency(&self) -> Option<String> {
        let code = self.values_of(self.scale()?.currency_name()?).next()?.json.as_str()?;
        Normalize::Upper.apply(code).map(Into::into)
    }

    /// The sum of the charged parameter's values; `None` if it overflows.
    pub(super) fn charge(&self) -> Option<i64> {
        let charged = self.contract.budget_param.iter().flat_map(|name| self.values_of(name));
        charged
            .filter_map(|value| value.scaled)
            .try_fold(self.implied_charge().unwrap_or(0), i64::checked_add)
    }

    /// `key` hides secrets; it must be the same whenever operations are compared.
    pub fn operation(&self, key: &[u8]) -> Operation {
        let charge = self.charge().unwrap_or(i64::MAX);
        let currency = self.currency();
        let factor =
            self.contract.budget_param.as_ref().and_then(|_| self.scale()?.factor(currency.as_deref()).ok());
        let item_of = |value: &Value| {
            Some((&self.contract.list_of(value.param.as_deref()?)?.name, value.place.position()))
        };
        let shown = |(index, value)| (item_of(value), self.shown(value, index, key));
        let mut values: Vec<_> = self.values.iter().enumerate().map(shown).collect();
        // The order of an object's keys is the agent's to choose, and is no part of the operation. That of items is.
        values.sort_by(|(a_item, a), (b_item, b)| {
            (!a.trusted, a_item, &a.argument).cmp(&(!b.trusted, b_item, &b.argument))
        });
        let values = values.into_iter().map(|(_, shown)| shown).collect();
        let names = [&self.mandate.tenant, &self.contract.server, &self.contract.tool]
            .map(|name| Json::from(name.as_str()));
        let call = Json::List(names.into_iter().chain([normalized(&self.arguments)]).collect());
        Operation {
            salt: keyed_hash(&call, key),
            action: self.contract.action.clone(),
            server: self.contract.server.clone(),
            tool: self.contract.tool.clone(),
            principal: self.mandate.principal.clone(),
            tenant: self.mandate.tenant.clone(),
            version: self.contract.version.clone(),
            arguments: Contract::conceal(Some(&self.contract), &self.arguments, key),
            values,
            charge,
            amount: factor.map(|factor| whole_units(charge, factor)),
            currency,
        }
    }

    fn shown(&self, value: &Value, index: usize, key: &[u8]) -> Shown {
        let param = value.param.as_deref().and_then(|name| self.contract.param(name));
        let mut shown = match param.is_some_and(|param| param.secret) {
            true => secret(&value.json, key),
            false => without_credentials(&value.json, value.place.last_key(), key),
        };
        conceal_keys(&mut shown, key);
        Shown {
            argument: argument_name(value, index),
            value: shown,
            origin: value.origin.to_string(),
            trusted: value.origin != Origin::Untrusted,
        }
    }

    /// What the agent wrote itself, by argument and with nothing redacted. Secret parameters are left out.
    pub fn untrusted_values(&self) -> impl Iterator<Item = (String, &Json)> {
        let is_secret = |name: &str| self.contract.param(name).is_some_and(|param| param.secret);
        let own = self.values.iter().enumerate().filter(|(_, value)| value.origin == Origin::Untrusted);
        own.filter(move |(_, value)| !value.param.as_deref().is_some_and(is_secret))
            .map(|(index, value)| (argument_name(value, index), &value.json))
    }

    /// What would be sent, with null for each secret parameter.
    pub(super) fn arguments_without_secrets(&self) -> Json {
        let mut arguments = self.arguments.clone();
        for param in self.contract.params.iter().filter(|param| param.secret && param.fixed.is_none()) {
            for value in self.values_of(&param.name) {
                value.place.value_mut(&mut arguments).into_iter().for_each(|secret| *secret = Json::Null);
            }
        }
        arguments
    }

    /// The values of its secret parameters, plain and as JSON would repeat them.
    pub fn secrets(&self) -> Vec<String> {
        let values = self
            .contract
            .params
            .iter()
            .filter(|param| param.secret)
            .flat_map(|param| self.values_of(&param.name));
        values
            .filter_map(|value| value.json.scalar_text())
            .filter(|text| !text.is_empty())
            .flat_map(|text| [in_json(text), text.to_owned()])
            .collect()
    }

    /// What the call created, by name, given the structured content of its result.
    pub fn created(&self, result: Option<&Json>) -> Vec<(String, String)> {
        let id = |source: &CreatedFrom| match source {
            CreatedFrom::Param(name) => self.operand(&Operand::Param(name.clone())),
            CreatedFrom::Result(path) => {
                path.split('.').try_fold(result?, Json::get)?.scalar_text().map(str::to_owned)
            }
        };
        let text = |name: &String| Some(self.values_of(name).next()?.json.scalar_text()?.to_owned());
        let place: Vec<_> =
            self.contract.created_in.iter().map(|name| text(name).unwrap_or_default()).collect();
        self.contract
            .creates
            .iter()
            .filter_map(|(name, source)| Some((super::contract::created_name(name, &place), id(source)?)))
            .collect()
    }
}

/// The text as it stands between the quotes of a JSON string.
fn in_json(text: &str) -> String {
    let quoted = Json::from(text).to_string();
    quoted.get(1..quoted.len() - 1).unwrap_or_default().to_owned()
}

/// Exact where the scale is a power of ten, and otherwise rounded up.
pub(super) fn whole_units(charge: i64, factor: u64) -> String {
    let places = factor.ilog10();
    let exact = Decimal::parse(&format!("{charge}e-{places}")).filter(|_| 10_u64.pow(places) == factor);
    exact.map_or_else(|| charge.unsigned_abs().div_ceil(factor).to_string(), |amount| amount.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_s_secrets_are_not_stored_with_its_facts() {
        let record = Json::parse(r#"{"api_key":"abc","note":"password: hunter22","total":0.10,"ok":true}"#);
        let expected = r#"{"api_key":"[redacted]","note":"password: [redacted]","total":0.10,"ok":true}"#;
        assert_eq!(redacted(record.unwrap()).to_string(), expected);
    }
}
