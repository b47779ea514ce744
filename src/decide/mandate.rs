//! What a person has delegated to an agent, and for how long.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Denial, Request, Stage};
use crate::text;

/// Whom an agent acts for when its config does not say.
pub(crate) const UNNAMED_PRINCIPAL: &str = "user";

/// Its JSON is the payload of a mandate token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Mandate {
    #[serde(rename = "jti")]
    pub(crate) id: String,
    #[serde(rename = "sub")]
    pub(crate) principal: String,
    pub(crate) tenant: String,
    /// The actions that may be asked for.
    pub(crate) scopes: BTreeSet<String>,
    #[serde(default)]
    pub(crate) claims: BTreeMap<String, Vec<String>>,
    /// What the person typed in the request that it serves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) request: Option<Request>,
    /// The most that may be spent, in scaled units.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) budget: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) max_calls: Option<i64>,
    /// In Unix seconds, as is `expires`.
    #[serde(rename = "iat")]
    pub(crate) issued: i64,
    #[serde(rename = "exp")]
    pub(crate) expires: i64,
    #[serde(rename = "iss", default, skip_serializing_if = "Option::is_none")]
    pub(crate) issuer: Option<String>,
    #[serde(rename = "aud", default, skip_serializing_if = "Option::is_none")]
    pub(crate) audience: Option<String>,
}

impl Mandate {
    pub(crate) fn expires_ms(&self) -> i64 {
        self.expires.saturating_mul(1000)
    }

    pub(super) fn claim(&self, name: &str) -> &[String] {
        self.claims.get(name).map(Vec::as_slice).unwrap_or_default()
    }

    pub(super) fn check_in_force(&self, revoked: bool, now_ms: i64) -> Result<(), Denial> {
        if revoked {
            let reason = "the mandate was revoked; nothing runs until the person renews it";
            Err(Denial::new(Stage::Authn, reason))
        } else if now_ms >= self.expires_ms() {
            Err(Denial::new(
                Stage::Authn,
                format!("the mandate expired at {}", text::timestamp(self.expires_ms())),
            ))
        } else {
            Ok(())
        }
    }
}

/// A mandate that was in force when the call arrived.
#[derive(Clone, Debug)]
pub(crate) struct Authenticated(Arc<Mandate>);

impl Authenticated {
    /// The caller has already checked the token's signature.
    pub(crate) fn new(mandate: Arc<Mandate>, revoked: bool, now_ms: i64) -> Result<Self, Denial> {
        mandate.check_in_force(revoked, now_ms).map(|()| Self(mandate))
    }

    /// The same mandate for one request, whose seal the caller has checked.
    pub(crate) fn for_request(&self, request: Request) -> Self {
        Self(Arc::new(Mandate { request: Some(request), ..Mandate::clone(self) }))
    }
}

impl std::ops::Deref for Authenticated {
    type Target = Mandate;

    fn deref(&self) -> &Mandate {
        &self.0
    }
}
