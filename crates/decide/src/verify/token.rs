//! Mandate tokens. They are JWTs, so that another service can issue them with any library.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;

use super::jwt::Jwt;
use super::{PublicKey, Secret};
use crate::{Denial, DenialCode, Mandate, Request};
use intentplane_readers::short_hash;
use intentplane_readers::text::excerpt;

/// A mandate whose signature has been checked. Only [`Issuers::verify`] and
/// [`VerifiedClaims::mandate`](super::VerifiedClaims::mandate) make one.
#[derive(Clone, Debug)]
pub struct VerifiedMandate(pub(super) Arc<Mandate>);

impl VerifiedMandate {
    pub fn terms(&self) -> Arc<Mandate> {
        Arc::clone(&self.0)
    }

    pub(crate) fn is(&self, mandate: &Arc<Mandate>) -> bool {
        Arc::ptr_eq(&self.0, mandate)
    }

    /// The same mandate for one request of the person's, which the caller has from the client's hook, or from
    /// the earlier tokens of its conversation.
    pub fn for_request(&self, request: Request) -> Self {
        Self(Arc::new(Mandate { request: Some(request), ..Mandate::clone(self) }))
    }
}

impl std::ops::Deref for VerifiedMandate {
    type Target = Mandate;

    fn deref(&self) -> &Mandate {
        &self.0
    }
}

/// Those whose tokens a deployment accepts.
pub struct Issuers {
    /// Our own, as `HS256`.
    pub local: Secret,
    /// Others', as `EdDSA`.
    pub external: Vec<PublicKey>,
    pub audience: Option<String>,
}

#[derive(serde::Deserialize)]
struct Groups {
    groups: Vec<serde::de::IgnoredAny>,
}

impl Issuers {
    pub fn issue(&self, mandate: &Mandate) -> String {
        let payload = serde_json::to_vec(mandate).unwrap_or_default();
        let signed =
            format!("{}.{}", BASE64.encode(r#"{"alg":"HS256","typ":"JWT"}"#), BASE64.encode(payload));
        format!("{signed}.{}", BASE64.encode(self.local.tag(signed.as_bytes())))
    }

    /// Checks the signature. Expiry and revocation are the decision's to check.
    pub fn verify(&self, token: &str) -> Result<VerifiedMandate, Denial> {
        let refuse =
            |fault: &str| Denial::new(DenialCode::InvalidMandate, format!("the mandate token {fault}"));
        let malformed = || refuse("is malformed: it is not a signed JWT");
        let jwt = Jwt::read(token).ok_or_else(malformed)?;
        let (algorithm, signed, signature) = (jwt.header.alg.as_str(), jwt.signed, &jwt.signature);
        let outside_key = match algorithm {
            "EdDSA" | "Ed25519" => self.external.iter().find(|key| key.verifies(signed, signature)),
            "HS256" => None,
            _ => {
                return Err(refuse(&format!(
                    "is not signed by an issuer that this gateway trusts: its algorithm is `{}`. One of \
                     `[mandate] issuers` uses EdDSA, and the provider in `[identity]` RS256 or ES256",
                    excerpt(algorithm, 20)
                )));
            }
        };
        let is_ours = algorithm == "HS256" && self.local.verifies(signed, signature);
        if !is_ours && outside_key.is_none() {
            return Err(refuse("is not signed by an issuer that this gateway trusts"));
        }
        let payload = jwt.payload().ok_or_else(malformed)?;
        let mut mandate: Mandate = serde_json::from_slice(&payload)
            .map_err(|error| refuse(&format!("does not hold a mandate: {error}")))?;
        let is_for_us = match (&mandate.audience, self.audience.as_ref().filter(|_| !is_ours)) {
            (Some(named), Some(ours)) => named.includes(ours),
            (named, ours) => named.is_none() && ours.is_none(),
        };
        if !is_for_us {
            return Err(refuse("is meant for another audience"));
        }
        mandate.is_in_no_group =
            serde_json::from_slice::<Groups>(&payload).is_ok_and(|it| it.groups.is_empty());
        if let Some(key) = outside_key {
            // An outside issuer's `jti` need not be unique, so the id also says whose token it is.
            let owner = serde_json::json!([key.id(), mandate.issuer, mandate.tenant, mandate.principal]);
            mandate.id = format!("{}#{}", mandate.id, short_hash(owner.to_string().as_bytes()));
        }
        if let Some(name) = &mandate.conversation {
            if name.trim().is_empty() {
                return Err(refuse("has an empty `conversation`"));
            }
            let key = outside_key.map(PublicKey::id);
            let whose = serde_json::json!([key, mandate.issuer, mandate.tenant, mandate.principal, name]);
            mandate.conversation = Some(format!("conversation-{}", short_hash(whose.to_string().as_bytes())));
        }
        if let Some(mut request) = mandate.request.take() {
            if request.id.is_empty() {
                // Another token for the same words gets no new cap.
                let words = serde_json::json!([mandate.conversation_or_id(), request]);
                request.id = short_hash(words.to_string().as_bytes());
            }
            mandate.request = Some(request);
        }
        Ok(VerifiedMandate(Arc::new(mandate)))
    }
}

/// The `jti` in the id of an outside issuer's mandate. Any other id is its own `jti`.
pub fn jti_of(mandate_id: &str) -> &str {
    mandate_id.rsplit_once('#').map_or(mandate_id, |(jti, _)| jti)
}
