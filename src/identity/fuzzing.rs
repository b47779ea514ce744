//! Fuzz checks for what is signed. They hold a key, so that inputs get past the signature.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;

use super::{Chain, Checkpoint, Draft, Issuers, KeySet, Keys, ProviderToken, Receipt};
use crate::decide::Mandate;
use crate::fuzzing::must;
use crate::json::Json;

static KEYS: LazyLock<Keys> = LazyLock::new(|| must(Keys::open(must(tempfile::tempdir()).path())));

/// A header and a payload, a line each. A mandate needs its signature, and is the same when issued again.
pub(crate) fn token(input: &str) -> Option<()> {
    let issuers =
        Issuers { local: KEYS.secret("fuzz", ""), external: vec![KEYS.public().clone()], audience: None };
    assert!(issuers.verify(input).is_err());
    let (header, payload) = input.split_once('\n')?;
    let signed = format!("{}.{}", BASE64.encode(header), BASE64.encode(payload));
    assert!(issuers.verify(&format!("{signed}.")).is_err());
    if let Ok(unsigned) = ProviderToken::read(&format!("{signed}."), "issuer", "audience", 0) {
        let keys = must(KeySet::read(br#"{"keys": [{"kty": "EC", "crv": "P-256", "x": "", "y": ""}]}"#));
        assert!(unsigned.verify(&keys).is_err());
    }
    let token = format!("{signed}.{}", BASE64.encode(issuers.local.tag(signed.as_bytes())));
    let mandate = issuers.verify(&token).ok()?;
    let again = must(issuers.verify(&issuers.issue(&mandate)));
    // Verifying renames a conversation.
    assert_eq!(Mandate { conversation: mandate.conversation.clone(), ..Mandate::clone(&again) }, *mandate);
    Some(())
}

/// A receipt's data, then an edit: a place and the text to write over it. A bundle or a mirror of that
/// receipt verifies after the edit only if it still says the same.
pub(crate) fn bundle(input: &str) -> Option<()> {
    let (data, edit) = input.split_once('\n')?;
    let data = Json::parse(data).ok()?;
    data.get("kind")?.as_str()?;
    let receipt = must(Draft::arbitrary(&data).sign(None, 0, &KEYS));
    let owner = ["deployment", "tenant"].map(|name| receipt.text(name).unwrap_or_default());
    let checkpoint = Checkpoint::sign(owner[0], owner[1], receipt.head(), 0, &KEYS);
    let chain = || Chain::new(std::slice::from_ref(KEYS.public()));
    let verified = |bundle: &[u8]| {
        let mut chain = chain();
        chain.push_bundle(bundle).ok().and(chain.finish().ok()).and(chain.head)
    };
    let opening = format!("{}\n", Json::of(&checkpoint));
    let mut bundle = format!("{opening}{}\n", Json::of(&receipt)).into_bytes();
    assert_eq!(verified(&bundle), chain().push(&receipt).ok().map(|()| receipt.head()));

    let (place, text) = edit.split_once(' ')?;
    let place = place.parse::<usize>().ok()? % bundle.len();
    bundle.iter_mut().skip(place).zip(text.bytes()).for_each(|(old, new)| *old = new);
    let line = bundle.get(opening.len()..)?;
    let says_the_same = || {
        let read = serde_json::from_slice::<Receipt>(line.trim_ascii());
        read.is_ok_and(|read| read.data.sorted() == receipt.data.sorted() && read.head() == receipt.head())
    };
    assert!(verified(&bundle).is_none() || says_the_same());
    let mirror = must(tempfile::NamedTempFile::new());
    must(std::fs::write(&mirror, line));
    let mut chain = chain();
    assert!(
        crate::audit::verify_file(mirror.path(), &mut chain).is_err() || chain.count == 0 || says_the_same()
    );
    Some(())
}
