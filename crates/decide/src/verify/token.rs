//! Mandate tokens. They are JWTs, so that another service can issue them with any library.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use serde::Deserialize;

use super::{PublicKey, Secret};
use crate::{Denial, DenialCode, Mandate, Request};
use intentplane_readers::short_hash;

const MAX_TOKEN_BYTES: usize = 16 * 1024 * 1024;

/// A mandate whose signature has been checked. Only [`Issuers::verify`] makes one.
#[derive(Clone, Debug)]
pub struct VerifiedMandate(Arc<Mandate>);

impl VerifiedMandate {
    pub fn terms(&self) -> Arc<Mandate> {
        Arc::clone(&self.0)
    }

    pub(crate) fn is(&self, mandate: &Arc<Mandate>) -> bool {
        Arc::ptr_eq(&self.0, mandate)
    }

    /// The same mandate for one request of the person's, which the caller has from the client's hook.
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

#[derive(Deserialize)]
struct Header {
    alg: String,
    /// Extensions that a reader must understand. We understand none.
    crit: Option<serde::de::IgnoredAny>,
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
        let parts = || {
            let (signed, signature) =
                Some(token).filter(|token| token.len() <= MAX_TOKEN_BYTES)?.rsplit_once('.')?;
            let (header, payload) = signed.split_once('.')?;
            let header: Header = serde_json::from_slice(&BASE64.decode(header).ok()?).ok()?;
            header.crit.is_none().then_some((
                signed.as_bytes(),
                header.alg,
                payload,
                BASE64.decode(signature).ok()?,
            ))
        };
        let (signed, algorithm, payload, signature) = parts().ok_or_else(|| refuse("is malformed"))?;
        let outside_key = match algorithm.as_str() {
            "EdDSA" | "Ed25519" => self.external.iter().find(|key| key.verifies(signed, &signature)),
            _ => None,
        };
        let is_ours = algorithm == "HS256" && self.local.verifies(signed, &signature);
        if !is_ours && outside_key.is_none() {
            return Err(refuse("is not signed by an issuer that this gateway trusts"));
        }
        let audience = if is_ours { &None } else { &self.audience };
        let payload = BASE64.decode(payload).map_err(|_| refuse("is malformed"))?;
        let mut mandate: Mandate = serde_json::from_slice(&payload)
            .map_err(|error| refuse(&format!("does not hold a mandate: {error}")))?;
        if mandate.audience != *audience {
            return Err(refuse("is meant for another audience"));
        }
        if let Some(key) = outside_key {
            // An outside issuer's `jti` need not be unique, so the id also says whose token it is.
            let owner = serde_json::json!([key.id(), mandate.issuer, mandate.tenant, mandate.principal]);
            mandate.id = format!("{}#{}", mandate.id, short_hash(owner.to_string().as_bytes()));
        }
        if let Some(name) = &mandate.conversation {
            let key = outside_key.map(PublicKey::id);
            let whose = serde_json::json!([key, mandate.issuer, mandate.tenant, mandate.principal, name]);
            mandate.conversation = Some(format!("conversation-{}", short_hash(whose.to_string().as_bytes())));
        }
        Ok(VerifiedMandate(Arc::new(mandate)))
    }
}

/// The `jti` in the id of an outside issuer's mandate. Any other id is its own `jti`.
pub fn jti_of(mandate_id: &str) -> &str {
    mandate_id.rsplit_once('#').map_or(mandate_id, |(jti, _)| jti)
}
