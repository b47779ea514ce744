//! What a person has delegated to an agent, and for how long.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Denial, DenialCode, Request};
use intentplane_readers::text;

/// Whom an agent acts for when its config does not say.
pub const UNNAMED_PRINCIPAL: &str = "user";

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
    /// What the person typed in the request that it serves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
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
    #[serde(rename = "iat")]
    pub issued: i64,
    #[serde(rename = "exp")]
    pub expires: i64,
    #[serde(rename = "iss", default, skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    #[serde(rename = "aud", default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
    /// Whether it stands for a person whom the identity provider signed in. No token can say so.
    #[serde(skip)]
    pub is_signed_in: bool,
}

impl Mandate {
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
        } else {
            Ok(())
        }
    }
}
