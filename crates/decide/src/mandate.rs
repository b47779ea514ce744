//! What a person has delegated to an agent, and for how long.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{Denial, DenialCode, Request};
use intentplane_readers::text;

/// Whom an agent acts for when its config does not say.
pub const UNNAMED_PRINCIPAL: &str = "user";

/// How far the clock of a token's issuer may be ahead of ours.
pub(crate) const CLOCK_SKEW_MS: i64 = 60_000;

/// Its JSON is the payload of a mandate token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mandate {
    #[serde(rename = "jti")]
    pub id: String,
    #[serde(rename = "sub")]
    pub principal: String,
    pub tenant: String,
    /// The actions that may be asked for.
    pub scopes: BTreeSet<String>,
    #[serde(default)]
    pub claims: BTreeMap<String, Vec<String>>,
    /// The principal's groups, as the token's issuer names them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub groups: BTreeSet<String>,
    /// What the person typed in the request that it serves. A token may give it as plain text.
    #[serde(default, deserialize_with = "request", skip_serializing_if = "Option::is_none")]
    pub request: Option<Request>,
    /// Tokens with the same one share what was created, seen and typed. Verifying a token replaces the issuer's
    /// name for it by one that no other issuer, tenant or principal can have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    /// The most that may be spent, in scaled units.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_calls: Option<i64>,
    /// In Unix seconds, as is `expires`.
    #[serde(rename = "iat", deserialize_with = "seconds")]
    pub issued: i64,
    #[serde(rename = "exp", deserialize_with = "seconds")]
    pub expires: i64,
    /// Zero if it holds from the start.
    #[serde(rename = "nbf", default, deserialize_with = "seconds", skip_serializing_if = "is_zero")]
    pub not_before: i64,
    #[serde(rename = "iss", default, skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    #[serde(rename = "aud", default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<Audience>,
    /// Whether it stands for a person whom the identity provider signed in. No token can say so.
    #[serde(skip)]
    pub is_signed_in: bool,
    /// Whether its token has a list of groups that is empty, and not none at all.
    #[serde(skip)]
    pub is_in_no_group: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "`aud` must be a text or a list of texts")]
pub enum Audience {
    One(String),
    Several(Vec<String>),
}

impl Audience {
    pub(crate) fn includes(&self, name: &str) -> bool {
        match self {
            Self::One(one) => one == name,
            Self::Several(names) => names.iter().any(|it| it == name),
        }
    }
}

/// A JWT's times may have a fraction.
fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    let time = serde_json::Number::deserialize(deserializer)?;
    Ok(time.as_i64().unwrap_or_else(|| time.as_f64().unwrap_or_default() as i64))
}

fn is_zero(seconds: &i64) -> bool {
    *seconds == 0
}

/// A request that is read from text has no id until its token is verified.
fn request<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Request>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) => Ok(Some(Request::read(String::new(), &text))),
        other => Option::deserialize(other).map_err(|error| D::Error::custom(format!("`request`: {error}"))),
    }
}

impl Mandate {
    /// Whether anyone has said which groups its principal is in. Roles apply only then.
    pub fn has_groups(&self) -> bool {
        self.is_signed_in || self.is_in_no_group || !self.groups.is_empty()
    }

    /// What its created, seen and typed values are kept under.
    pub fn conversation_or_id(&self) -> &str {
        self.conversation.as_deref().unwrap_or(&self.id)
    }

    /// The same for all tokens that may continue one client's session.
    pub fn holder(&self) -> &str {
        if self.is_signed_in { crate::verify::jti_of(&self.id) } else { self.conversation_or_id() }
    }

    pub fn expires_ms(&self) -> i64 {
        self.expires.saturating_mul(1000)
    }

    pub(super) fn claim(&self, name: &str) -> &[String] {
        self.claims.get(name).map(Vec::as_slice).unwrap_or_default()
    }

    /// The refusal for any mandate of a principal who has been revoked.
    pub fn principal_revoked(&self) -> Denial {
        let name = text::excerpt(&self.principal, 200);
        let reason =
            format!("the access of `{name}` was revoked; nothing runs until an administrator renews it");
        Denial::new(DenialCode::MandateRevoked, reason)
    }

    pub fn check_in_force(&self, revoked: bool, now_ms: i64) -> Result<(), Denial> {
        if revoked {
            let reason = "the mandate was revoked; nothing runs until the person renews it";
            Err(Denial::new(DenialCode::MandateRevoked, reason))
        } else if now_ms >= self.expires_ms() {
            Err(Denial::new(
                DenialCode::MandateExpired,
                format!("the mandate expired at {}", text::timestamp(self.expires_ms())),
            ))
        } else if self.not_before.saturating_mul(1000) > now_ms.saturating_add(CLOCK_SKEW_MS) {
            let start = text::timestamp(self.not_before.saturating_mul(1000));
            Err(Denial::new(DenialCode::InvalidMandate, format!("the mandate is not valid before {start}")))
        } else {
            Ok(())
        }
    }
}
