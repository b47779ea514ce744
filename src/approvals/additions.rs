//! Values that an approver added to a source, each for one principal of one tenant.

use std::collections::BTreeSet;

use miette::{IntoDiagnostic, bail, miette};

use super::{ApprovalQueue, StoredRequest};
use crate::audit::Transaction;
use crate::config::Config;
use crate::decide::{Column, Contract, Denial, DenialCode, Mandate, Normalize, Query, Record, Resolved};
use crate::identity::{Addition, Grant, Request, Subject};
use crate::json::Json;
use crate::store::{Result, blocking};
use crate::text::printable;
use intentplane_readers::redact;

/// No address, account or path is longer.
pub(crate) const MAX_VALUE_BYTES: usize = 4096;

/// The id of an added record is one of these prefixes followed by the request's id.
const ONCE: &str = "added-once-";
const FOR_GOOD: &str = "added-";

fn request_of(record: &str) -> &str {
    record.strip_prefix(ONCE).or(record.strip_prefix(FOR_GOOD)).unwrap_or(record)
}

/// Another call may have used an added value, or the person withdrawn it, since the look-up.
pub(crate) fn check(tx: &Transaction, resolved: &Resolved) -> Result<Option<Denial>> {
    for record in &resolved.added {
        if tx.is_used(request_of(record))? {
            let reason = "a value that the person added for one call has been used, or was withdrawn";
            return Ok(Some(Denial::new(DenialCode::UntrustedValue, reason)));
        }
    }
    Ok(None)
}

/// Uses up the values that were added for one call, and gives the requests of all added values that it used.
pub(crate) fn spend(tx: &Transaction, resolved: &Resolved) -> Result<Option<Vec<String>>> {
    resolved
        .added
        .iter()
        .filter_map(|record| record.strip_prefix(ONCE))
        .try_for_each(|id| tx.use_approval(id))?;
    let requests: BTreeSet<_> = resolved.added.iter().map(|record| request_of(record)).collect();
    Ok((!requests.is_empty()).then(|| requests.into_iter().map(str::to_owned).collect()))
}

/// Equal for any two values that some `normalize` setting treats as equal.
fn lookup_form(value: &str) -> String {
    let number = Normalize::Number.apply(value);
    let letters = number.as_deref().unwrap_or(value).chars().filter(|c| !c.is_whitespace());
    let plain: String = letters.flat_map(char::to_lowercase).collect();
    Normalize::Url.apply(&plain).map_or(plain.clone(), |url| url.to_lowercase())
}

impl ApprovalQueue {
    fn hash_secret(&self, secret: &str) -> String {
        self.seal.seal(&format!("secret\0{secret}"))
    }

    pub(super) fn value_lookup(
        &self,
        Addition { tenant, principal, registry, value, .. }: &Addition,
    ) -> String {
        crate::event::short_hash(
            Json::of(&[tenant, principal, registry, &lookup_form(value)]).to_string().as_bytes(),
        )
    }

    pub(crate) fn addition(&self, mandate: &Mandate, registry: &str, value: &str, secret: bool) -> Addition {
        Addition {
            tenant: mandate.tenant.clone(),
            principal: mandate.principal.clone(),
            registry: registry.to_owned(),
            value: if secret { self.hash_secret(value) } else { value.to_owned() },
            secret,
            tool: None,
            argument: None,
        }
    }

    /// The other requests to trust the same value for the same person: in the same source, or in any.
    pub(super) fn requests_for_same_value(
        &self,
        tx: &Transaction,
        request: &Request,
        in_same_source: bool,
    ) -> Result<Vec<StoredRequest>> {
        let Subject::Value(own) = &request.subject else { return Ok(Vec::new()) };
        let mut requests = self.unseal(tx.value_requests(crate::host::now_ms())?);
        requests.retain(|other| {
            let Subject::Value(theirs) = &other.request.subject else { return false };
            other.request.id != request.id
                && theirs.principal == own.principal
                && (theirs.registry == own.registry || !in_same_source)
                && self.is_same_value(own, theirs)
        });
        Ok(requests)
    }

    fn is_same_value(&self, one: &Addition, other: &Addition) -> bool {
        use Normalize::{Exact, Iban, Lower, Number, Upper, Url};
        let is_hash_of = |hash: &str, plain: &str| {
            let normal_forms =
                [Exact, Iban, Lower, Upper, Url, Number].map(|normalize| normalize.apply(plain));
            normal_forms.iter().flatten().any(|form| self.hash_secret(form) == hash)
        };
        match (one.secret, other.secret) {
            (false, false) => lookup_form(&one.value) == lookup_form(&other.value),
            (true, true) => one.value == other.value,
            (true, false) => is_hash_of(&one.value, &other.value),
            (false, true) => is_hash_of(&other.value, &one.value),
        }
    }

    /// Whether `typed` is the value of this addition. That is how a person checks a secret, which cannot be shown.
    pub(crate) fn is_about(&self, addition: &Addition, typed: &str) -> bool {
        addition.value == if addition.secret { self.hash_secret(typed) } else { typed.to_owned() }
    }

    /// A request for a value that the person gives before any agent has tried it. The owner is the config's by default.
    pub(crate) fn value_request(
        &self,
        config: &Config,
        (tenant, principal): (Option<&str>, Option<&str>),
        registry: &str,
        value: &str,
        secret: bool,
    ) -> miette::Result<Request> {
        let mut owner = config.mandate(String::new(), 0, 0);
        owner.tenant = tenant.map_or(owner.tenant, str::to_owned);
        owner.principal = principal.map_or(owner.principal, str::to_owned);
        let addable = || config.registries.iter().filter(|(_, source)| source.addable);
        let (_, source) = addable().find(|(name, _)| *name == registry).ok_or_else(|| {
            let names: Vec<_> = addable().map(|(name, _)| name.as_str()).collect();
            let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            miette!(
                "`{}` is not a source with `addable = true`; this config has {names}",
                printable(registry)
            )
        })?;
        if value.len() > MAX_VALUE_BYTES {
            bail!("an added value may have at most {MAX_VALUE_BYTES} bytes");
        }
        if source.normalize.apply(value).is_none_or(|key| key.is_empty()) {
            bail!("that cannot be a value of `{registry}`");
        }
        let addition = self.addition(&owner, registry, value, secret || redact::has_credential(value));
        self.draft(&owner.tenant, Subject::Value(addition)).into_diagnostic()
    }

    /// The added value that equals `key`, if any, with its request. One that is for good comes first.
    fn added(
        &self,
        asked: &Addition,
        normalize: Normalize,
        tool: &str,
    ) -> Result<Option<(String, String, Grant)>> {
        let hidden = Addition { value: self.hash_secret(&asked.value), ..asked.clone() };
        let mut granted = self.granted(&self.value_lookup(asked))?;
        granted.extend(self.granted(&self.value_lookup(&hidden))?);
        let fitting = granted.into_iter().filter_map(|(request, _, grant)| {
            let Subject::Value(added) = request.subject else { return None };
            let is_theirs = (&added.tenant, &added.principal, &added.registry)
                == (&asked.tenant, &asked.principal, &asked.registry);
            let is_for_this = grant == Grant::ForGood || added.tool.as_ref().is_none_or(|only| only == tool);
            let is_equal = match added.secret {
                true => added.value == hidden.value,
                false => normalize.apply(&added.value).is_some_and(|key| key == asked.value),
            };
            let value = if added.secret { asked.value.clone() } else { added.value };
            (is_theirs && is_for_this && is_equal).then_some((request.id, value, grant))
        });
        Ok(fitting.min_by_key(|(.., grant)| *grant != Grant::ForGood))
    }

    /// Looks among the added values for a key that the source itself does not have.
    pub(crate) async fn look_up_added(
        &self,
        config: &Config,
        mandate: &Mandate,
        contract: &Contract,
        query: &Query,
    ) -> Result<Vec<Record>, String> {
        let Query::Registry { name, column: Column::Value, normalize, key, .. } = query else {
            return Ok(Vec::new());
        };
        if !is_addable(config, name) {
            return Ok(Vec::new());
        }
        let (queue, normalize, tool) =
            (self.clone(), *normalize, format!("{}.{}", contract.server, contract.tool));
        let asked = queue.addition(mandate, name, key, false);
        let added = blocking(move || queue.added(&asked, normalize, &tool))
            .await
            .map_err(|error| error.to_string())?;
        let Some((id, value, grant)) = added else { return Ok(Vec::new()) };
        let id = Some(format!("{}{id}", if grant == Grant::Once { ONCE } else { FOR_GOOD }));
        let record = Record { id, value: Some(value), added: true, ..Record::default() };
        Ok(vec![record])
    }
}

pub(crate) fn is_addable(config: &Config, registry: &str) -> bool {
    config.registries.get(registry).is_some_and(|source| source.addable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_filed_where_its_normal_form_is_looked_for() {
        use Normalize::*;
        for (normalize, value) in [
            (Url, "www.Acme.example"),
            (Url, "http://acme.example/A/{b}/"),
            (Iban, "de89 3704 0044 0532 0130 00"),
            (Email, " Émile@Acme.example"),
            (Upper, "eur "),
            (Number, "50.00"),
        ] {
            assert_eq!(lookup_form(value), lookup_form(&normalize.apply(value).unwrap()), "{value}");
        }
    }
}
