use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;

use super::*;

/// A key's modulus, and a token that PyJWT signed with it.
const MODULUS: &str = "pvEC9YTrTxhFBXaGlENIEw9SRdyplxrOx51tScJ_deWwwcp1f0NSfMLqSp9W3jEsNF1DPufGsA4WU3bJ\
    HVry_joIMhZoW2MlQJywn_azb1VYZfGP4vHmIJ1_L_8G5T2f9kljqv60z-Iz8un2jCOL6RRChj1mQNGR\
    C_gchG3ACuSTyUOvpXWlTkigPDvZAtE4ktX0pxpYpz955Cwckmnlp3VA8x1IbYkq9wJerRIgVCC4SZBr\
    aGWm2XOe-_7XQ8yoiap38qNIl5iA-iInmdEDEWFNWme6AdeCHYB3evaIlV8wKi-XfKZ_RrH6xqXi3iGn\
    AJFmIO9NlbkUTuvOCGpGXw";
const TOKEN: &str = "eyJhbGciOiJSUzI1NiIsImtpZCI6ImsiLCJ0eXAiOiJKV1QifQ.eyJpc3MiOiJpIiwiYXVkIjoiYSIsI\
    nN1YiI6ImFubiIsImV4cCI6OX0.QBUgiYXVkUq4BS-qCQW1LzJExmgBBMrsdvyYNbJGieo8rBy8c6yQ8\
    1LBz1NmfOp4ROuu9A8pwvTHLtOR7_1PNy9OfN1ZelQb29_-OrURInb776BEUfBmPg19CarstMuT1eU-Y\
    YiSOzT70hyAez3S-04jtPNv-3XcrLFUwOGWiiPfhDzpFQDqGP8OM3Gv6Gvp0Cy7AxrGhXSBsd05lhiPB\
    Ui9JIEUgfOu3IfUp-IbUenzLFdO5bcGJHZxrNTyEGImEfnuEoL-S5PkxlIXMVxbzkzfkbBuehZMzJUJJ\
    5bupNVxmEwIC6miw-B0Lb8JzH1yEA9wJjrNBfI3wu_ngXoGlQ";

#[test]
fn an_rs256_token_needs_a_key_that_is_published_for_that() {
    let verify = |token: &str, changes: Value| {
        let mut key = json!({"kty": "RSA", "kid": "k", "n": MODULUS, "e": "AQAB"});
        key.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let keys = json!({"keys": [{"kty": "OKP"}, 7, key]}).to_string();
        let token = ProviderToken::read(token, "i", "a", 0).unwrap();
        token.verify(&KeySet::read(keys.as_bytes()).unwrap()).err()
    };
    let with_sign_byte = BASE64.encode([vec![0], BASE64.decode(MODULUS).unwrap()].concat()) + "=";
    for changes in [json!({}), json!({"use": "sig", "alg": "RS256"}), json!({"n": with_sign_byte})] {
        assert_eq!(verify(TOKEN, changes), None);
    }
    for changes in [
        json!({"use": "enc"}),
        json!({"alg": "PS256"}),
        json!({"key_ops": ["encrypt"]}),
        json!({"kty": "oct"}),
        json!({"kid": "other"}),
    ] {
        assert_eq!(verify(TOKEN, changes), Some(SignatureFault::UnknownKey));
    }
    let payload = TOKEN.split('.').nth(1).unwrap();
    let altered = TOKEN.replace(payload, &BASE64.encode(r#"{"iss":"i","aud":"a","sub":"bob","exp":9}"#));
    assert_eq!(verify(&altered, json!({})), Some(SignatureFault::Invalid));
}

fn claims(value: Value) -> Claims {
    serde_json::from_value(value).unwrap()
}

#[test]
fn groups_are_found_however_a_provider_writes_them() {
    let groups = |claim, value| claims(value).groups(claim).ok().map(|all| Vec::from_iter(all).join("|"));
    for (claim, value, expected) in [
        ("groups", json!({"groups": ["b", "a", 7]}), Some("7|a|b")),
        ("groups", json!({"groups": "Sales, Europe"}), Some("Sales, Europe")),
        ("groups", json!({"groups": null}), Some("")),
        ("https://acme.example/groups", json!({"https://acme.example/groups": ["a"]}), Some("a")),
        ("realm_access.roles", json!({"realm_access": {"roles": ["a"]}}), Some("a")),
        ("access.gw.acme.roles", json!({"access": {"gw": {}, "gw.acme": {"roles": ["a"]}}}), Some("a")),
        ("roles", json!({"_claim_names": {"groups": "src1"}, "roles": ["a"]}), Some("a")),
        ("groups", json!({"_claim_names": {"groups": "src1"}}), None),
        ("groups", json!({"hasgroups": true}), None),
        ("groups", json!({"groups": [{"name": "a"}]}), None),
    ] {
        assert_eq!(groups(claim, value.clone()).as_deref(), expected, "{value}");
    }
}

#[test]
fn a_principal_is_one_plain_name_and_an_address_must_not_be_unverified() {
    let namespaced = "https://acme.example/email";
    for (claim, value, expected) in [
        ("email", json!({"email": "Ann@Acme.example"}), Some("ann@acme.example")),
        ("email", json!({"email": "\u{212A}im@acme.example"}), Some("\u{212A}im@acme.example")),
        ("sub", json!({"sub": "auth0|Ab", "email_verified": false}), Some("auth0|Ab")),
        ("upn", json!({"upn": "a@x", "email": "b@x", "email_verified": false}), Some("a@x")),
        (
            "preferred_username",
            json!({"preferred_username": "a@x", "email": "A@x", "email_verified": false}),
            None,
        ),
        ("email", json!({"email": "a@x", "email_verified": "false"}), None),
        (namespaced, json!({namespaced: "a@x", "https://acme.example/email_verified": false}), None),
        ("email", json!({"email": "ann", "email_verified": false}), None),
        ("phone_number", json!({"phone_number": "+15550100", "phone_number_verified": false}), None),
        ("nickname", json!({"nickname": "Ann", "email_verified": false}), Some("Ann")),
        ("email", json!({"email": ["a@x"]}), None),
        ("email", json!({"email": ""}), None),
        ("email", json!({"email": "a@x "}), None),
        ("sub", json!({"sub": "a\r\nb"}), None),
    ] {
        assert_eq!(claims(value.clone()).principal(claim).ok().as_deref(), expected, "{value}");
    }
}

#[test]
fn an_id_token_is_told_from_an_access_token() {
    for (kind, value, is_access_token) in [
        ("at+jwt", json!({"nonce": "n"}), true),
        ("jwt", json!({"typ": "Bearer", "nonce": "n", "scope": "email"}), true),
        ("", json!({"scp": ["mcp"]}), true),
        ("jwt", json!({"nonce": "n"}), false),
        ("jwt", json!({"at_hash": "h"}), false),
        ("jwt", json!({"typ": "ID"}), false),
        ("", json!({"token_use": "id"}), false),
        ("secevent+jwt", json!({}), false),
    ] {
        let verified = VerifiedClaims { claims: claims(value.clone()), kind: kind.to_owned(), expires_ms: 0 };
        assert_eq!(verified.is_access_token(), is_access_token, "{value}");
    }
}
