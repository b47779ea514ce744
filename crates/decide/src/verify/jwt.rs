//! The parts of a signed JWT. Every token that we accept is taken apart here.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use serde::Deserialize;

const MAX_TOKEN_BYTES: usize = 16 * 1024 * 1024;

/// A key that a token brings along or points to (`jwk`, `jku`, `x5c`) is never read.
#[derive(Deserialize)]
pub(super) struct Header {
    pub(super) alg: String,
    pub(super) kid: Option<String>,
    pub(super) typ: Option<String>,
    /// Extensions that a reader must understand. We understand none.
    crit: Option<serde::de::IgnoredAny>,
}

/// Nothing in it has been verified.
pub(super) struct Jwt<'a> {
    pub(super) header: Header,
    pub(super) signed: &'a [u8],
    pub(super) signature: Vec<u8>,
    payload: &'a str,
}

impl Header {
    pub(super) fn of(token: &str) -> Option<Self> {
        let (header, _) = Some(token).filter(|token| token.len() <= MAX_TOKEN_BYTES)?.split_once('.')?;
        let header: Self = serde_json::from_slice(&BASE64.decode(header).ok()?).ok()?;
        header.crit.is_none().then_some(header)
    }
}

impl<'a> Jwt<'a> {
    pub(super) fn read(token: &'a str) -> Option<Self> {
        let header = Header::of(token)?;
        let (signed, signature) = token.rsplit_once('.')?;
        let (_, payload) = signed.split_once('.')?;
        Some(Self { header, signed: signed.as_bytes(), signature: BASE64.decode(signature).ok()?, payload })
    }

    pub(super) fn payload(&self) -> Option<Vec<u8>> {
        BASE64.decode(self.payload).ok()
    }
}
