//! The public keys that an identity provider publishes (RFC 7517), and checking a signature with them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents, UnparsedPublicKey,
};
use serde::Deserialize;

use super::jwt::Jwt;

/// Providers publish a handful. A token that names no key is tried with each.
const MAX_KEYS: usize = 100;
const P256_COORDINATE_BYTES: usize = 32;
/// The first byte of a curve point that is given by both coordinates.
const UNCOMPRESSED: u8 = 4;

/// Keys for another use, algorithm or curve are left out.
#[derive(Debug, PartialEq)]
pub struct KeySet(Vec<Key>);

#[derive(Debug, PartialEq)]
struct Key {
    id: Option<String>,
    public: Public,
}

#[derive(Debug, PartialEq)]
enum Public {
    Rsa { n: Vec<u8>, e: Vec<u8> },
    P256(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignatureFault {
    /// The set has no key of the token's id and algorithm.
    UnknownKey,
    Invalid,
}

#[derive(Deserialize)]
struct Jwk {
    kty: String,
    kid: Option<String>,
    alg: Option<String>,
    #[serde(rename = "use")]
    purpose: Option<String>,
    key_ops: Option<Vec<String>>,
    crv: Option<String>,
    n: Option<String>,
    e: Option<String>,
    x: Option<String>,
    y: Option<String>,
}

impl Jwk {
    fn key(self) -> Option<Key> {
        // Some providers pad the text, or keep a big integer's sign byte.
        let number = |text: Option<String>| {
            let bytes = BASE64.decode(text?.trim_end_matches('=')).ok()?;
            Some(bytes.into_iter().skip_while(|byte| *byte == 0).collect::<Vec<_>>())
        };
        let coordinate = |text| {
            let digits = number(text)?;
            Some([vec![0; P256_COORDINATE_BYTES.checked_sub(digits.len())?], digits].concat())
        };
        let public = match (self.kty.as_str(), self.crv.as_deref()) {
            ("RSA", _) => Public::Rsa { n: number(self.n)?, e: number(self.e)? },
            ("EC", Some("P-256")) => {
                Public::P256([vec![UNCOMPRESSED], coordinate(self.x)?, coordinate(self.y)?].concat())
            }
            _ => return None,
        };
        let is_for_us = self.purpose.is_none_or(|purpose| purpose == "sig")
            && self.key_ops.is_none_or(|operations| operations.iter().any(|it| it == "verify"))
            && self.alg.is_none_or(|algorithm| algorithm == public.algorithm());
        is_for_us.then_some(Key { id: self.kid, public })
    }
}

impl Public {
    /// The key decides the algorithm, and the token must name the same.
    fn algorithm(&self) -> &'static str {
        match self {
            Self::Rsa { .. } => "RS256",
            Self::P256(_) => "ES256",
        }
    }

    fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        match self {
            Self::Rsa { n, e } => RsaPublicKeyComponents { n, e }
                .verify(&RSA_PKCS1_2048_8192_SHA256, message, signature)
                .is_ok(),
            Self::P256(point) => {
                UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point).verify(message, signature).is_ok()
            }
        }
    }
}

impl KeySet {
    pub fn read(json: &[u8]) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Published {
            keys: Vec<serde_json::Value>,
        }
        let Published { keys } = serde_json::from_slice(json)?;
        let usable = keys.into_iter().filter_map(|key| Jwk::deserialize(key).ok()?.key());
        Ok(Self(usable.take(MAX_KEYS).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn check(&self, jwt: &Jwt) -> Result<(), SignatureFault> {
        let is_named = |key: &&Key| {
            key.public.algorithm() == jwt.header.alg
                && (key.id.is_none() || jwt.header.kid.is_none() || key.id == jwt.header.kid)
        };
        let mut named = self.0.iter().filter(is_named).peekable();
        if named.peek().is_none() {
            return Err(SignatureFault::UnknownKey);
        }
        let is_valid = named.any(|key| key.public.verifies(jwt.signed, &jwt.signature));
        is_valid.then_some(()).ok_or(SignatureFault::Invalid)
    }
}
