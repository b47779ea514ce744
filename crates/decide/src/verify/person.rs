//! An identity provider's tokens. They say who a person is and which groups they are in, and nothing else is read.

use std::collections::BTreeSet;
use std::sync::Arc;

use intentplane_readers::short_hash;
use intentplane_readers::text::{excerpt, is_deceptive, timestamp};
use serde_json::{Map, Value, json};

use super::jwt::{Header, Jwt};
use super::{KeySet, SignatureFault, VerifiedMandate};
use crate::mandate::CLOCK_SKEW_MS;
use crate::{Denial, DenialCode, Mandate};

const MAX_PRINCIPAL_BYTES: usize = 256;
/// How much of a claim a refusal repeats.
const MAX_SHOWN_BYTES: usize = 200;

/// A provider's token that is meant for us and has not expired. Its signature is still to be checked.
pub struct ProviderToken<'a> {
    jwt: Jwt<'a>,
    claims: Claims,
    expires_ms: i64,
}

/// What a token, or the provider's UserInfo endpoint, says.
#[derive(Clone, serde::Deserialize)]
pub struct Claims(Map<String, Value>);

/// The claims of a token whose signature has been checked. Only [`ProviderToken::verify`] makes them.
pub struct VerifiedClaims {
    claims: Claims,
    /// The header's `typ`, in lower case.
    kind: String,
    expires_ms: i64,
}

fn refusal(fault: impl std::fmt::Display) -> Denial {
    Denial::new(DenialCode::InvalidMandate, format!("the token {fault}"))
}

impl<'a> ProviderToken<'a> {
    /// Whether it names an algorithm that only a provider's keys are used with.
    pub fn is_one(token: &str) -> bool {
        Header::of(token).is_some_and(|header| matches!(header.alg.as_str(), "RS256" | "ES256"))
    }

    /// Needs no key, so a foreign or expired token is refused without asking the provider.
    pub fn read(token: &'a str, issuer: &str, audience: &str, now_ms: i64) -> Result<Self, Denial> {
        let malformed = || refusal("is malformed");
        let jwt = Jwt::read(token).ok_or_else(malformed)?;
        let claims = jwt.payload().and_then(|payload| serde_json::from_slice::<Claims>(&payload).ok());
        let claims = claims.ok_or_else(malformed)?;
        if claims.text("iss") != Some(issuer) {
            return Err(refusal(format_args!(
                "comes from the issuer {}, and not `{issuer}`",
                claims.shown("iss")
            )));
        }
        let is_for_us = match claims.0.get("aud") {
            Some(Value::Array(audiences)) => audiences.iter().any(|named| named == audience),
            _ => claims.text("aud") == Some(audience),
        };
        if !is_for_us {
            let named = claims.shown("aud");
            return Err(refusal(format_args!("is meant for the audience {named}, and not `{audience}`")));
        }
        let expires_ms =
            claims.time_ms("exp")?.ok_or_else(|| refusal("has no `exp`, so it would never expire"))?;
        if now_ms >= expires_ms {
            let reason = format!("the token expired at {}", timestamp(expires_ms));
            return Err(Denial::new(DenialCode::MandateExpired, reason));
        }
        if let Some(start_ms) = claims.time_ms("nbf")?.filter(|it| *it > now_ms.saturating_add(CLOCK_SKEW_MS))
        {
            return Err(refusal(format_args!("is not valid before {}", timestamp(start_ms))));
        }
        Ok(Self { jwt, claims, expires_ms })
    }

    pub fn verify(&self, keys: &KeySet) -> Result<VerifiedClaims, SignatureFault> {
        keys.check(&self.jwt)?;
        let kind = self.jwt.header.typ.as_deref().unwrap_or_default().to_ascii_lowercase();
        Ok(VerifiedClaims { claims: self.claims.clone(), kind, expires_ms: self.expires_ms })
    }
}

impl From<SignatureFault> for Denial {
    fn from(fault: SignatureFault) -> Self {
        refusal(match fault {
            SignatureFault::UnknownKey => "is signed with a key that the identity provider does not publish",
            SignatureFault::Invalid => "has a signature that does not verify",
        })
    }
}

/// A name may hold dots itself (`https://example.com/groups`), or lead into objects (`realm_access.roles`).
fn find<'a>(claims: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    let nested = |(outer, value): (&String, &'a Value)| {
        find(value.as_object()?, name.strip_prefix(outer.as_str())?.strip_prefix('.')?)
    };
    claims.get(name).or_else(|| claims.iter().find_map(nested)).filter(|value| !value.is_null())
}

/// Some providers number their people and groups.
fn name_in(value: &Value) -> Option<String> {
    match value {
        Value::String(name) => Some(name.clone()),
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => None,
    }
}

impl Claims {
    pub fn has(&self, name: &str) -> bool {
        find(&self.0, name).is_some()
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    fn shown(&self, name: &str) -> String {
        let written = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let quoted = |text: String| format!("`{}`", excerpt(&text, MAX_SHOWN_BYTES));
        self.0.get(name).map(written).map_or_else(|| "(none)".to_owned(), quoted)
    }

    fn time_ms(&self, name: &str) -> Result<Option<i64>, Denial> {
        let Some(time) = find(&self.0, name) else { return Ok(None) };
        let seconds =
            time.as_f64().ok_or_else(|| refusal(format_args!("has an `{name}` that is no number")))?;
        Ok(Some((seconds * 1000.0) as i64))
    }

    /// The person's name in `claim`.
    pub fn principal(&self, claim: &str) -> Result<String, Denial> {
        let Some(value) = find(&self.0, claim) else {
            return Err(refusal(format_args!("has no `{claim}` claim, which `principal_claim` names")));
        };
        let is_plain = |name: &String| {
            (1..=MAX_PRINCIPAL_BYTES).contains(&name.len())
                && name.trim() == name
                && !name.contains(is_deceptive)
        };
        let Some(name) = name_in(value).filter(is_plain) else {
            return Err(refusal(format_args!("has a `{claim}` that is not one name in visible text")));
        };
        // `sub` is the provider's own id, which nobody chooses and in which letter case counts.
        if claim == "sub" {
            return Ok(name);
        }
        let is_false =
            |flag: &Value| flag == false || flag.as_str().is_some_and(|it| it.eq_ignore_ascii_case("false"));
        let is_address = name.contains('@');
        let is_their_email = self.text("email").map_or(is_address, |email| email.eq_ignore_ascii_case(&name));
        let own_flag = find(&self.0, &format!("{claim}_verified"));
        if own_flag.or(self.0.get("email_verified").filter(|_| is_their_email)).is_some_and(is_false) {
            return Err(refusal(format_args!("has a `{claim}` that the identity provider has not verified")));
        }
        // Only ASCII, since Unicode's rules would turn a Kelvin sign into someone else's `k`.
        Ok(if is_address { name.to_ascii_lowercase() } else { name })
    }

    fn groups(&self, claim: &str) -> Result<BTreeSet<String>, Denial> {
        // Going on without them would let the person past a rule against one of their groups.
        let are_left_out = self.0.get("_claim_names").is_some_and(|names| names.get(claim).is_some())
            || (claim == "groups" && self.has("hasgroups"));
        let groups = match find(&self.0, claim) {
            None if are_left_out => {
                return Err(refusal(format_args!(
                    "leaves out `{claim}` because the person is in too many; have the identity provider send only \
                     the groups that are assigned to this application"
                )));
            }
            None => Some(BTreeSet::new()),
            Some(Value::Array(groups)) => groups.iter().map(name_in).collect(),
            Some(group) => name_in(group).map(|name| BTreeSet::from([name])),
        };
        groups.ok_or_else(|| {
            refusal(format_args!("has a `{claim}` that is neither a name nor a list of names"))
        })
    }
}

impl VerifiedClaims {
    pub fn claims(&self) -> &Claims {
        &self.claims
    }

    pub fn expires_ms(&self) -> i64 {
        self.expires_ms
    }

    /// A provider signs ID tokens with the same keys, and their audience is ours if a client's id is. Few providers
    /// mark an access token as RFC 9068 asks, so this goes by the marks that the other kinds have.
    fn is_access_token(&self) -> bool {
        let claims = &self.claims;
        if self.kind.ends_with("+jwt") {
            return self.kind.ends_with("at+jwt");
        }
        let has_scope = claims.has("scope") || claims.has("scp");
        let is_id_token = claims.text("typ") == Some("ID")
            || claims.text("token_use") == Some("id")
            || (!has_scope && ["nonce", "at_hash", "c_hash"].iter().any(|name| claims.has(name)));
        !is_id_token
    }

    /// The mandate of the person whose access token this is. `terms` gives it, for their name and groups.
    pub fn mandate(
        &self,
        principal_claim: &str,
        groups_claim: &str,
        terms: impl FnOnce(&str, &BTreeSet<String>) -> Result<Mandate, Denial>,
    ) -> Result<VerifiedMandate, Denial> {
        if !self.is_access_token() {
            return Err(refusal("is an ID token or the like; send the access token"));
        }
        let terms = terms(&self.claims.principal(principal_claim)?, &self.claims.groups(groups_claim)?)?;
        let issuer = self.claims.text("iss").map(str::to_owned);
        let person = short_hash(json!([issuer, terms.tenant, terms.principal]).to_string().as_bytes());
        // All of a person's tokens share one budget for each window.
        let id = format!("person-{person}#{}", terms.issued);
        Ok(VerifiedMandate(Arc::new(Mandate { id, issuer, is_signed_in: true, ..terms })))
    }
}

#[cfg(test)]
#[path = "person_tests.rs"]
mod tests;
