//! A demo fails by itself if a step ends otherwise than its story says.

use super::*;

#[test]
fn bank() {
    assert_succeeds(
        &World::empty(),
        &["demo", "bank"],
        &["server       180.00 to AT611904300234573201 (2291)\n   emma"],
    );
}

#[test]
fn accounts_payable() {
    assert_succeeds(&World::empty(), &["demo", "ap"], &["forbidden by known-number", "signatures of maria"]);
}

#[test]
fn three_domains() {
    assert_succeeds(
        &World::empty(),
        &["demo", "all"],
        &["bank.beneficiaries", "health.encounters", "after-alarm"],
    );
}

#[test]
fn the_other_examples() {
    for (name, last_words) in
        [("workspace", "Deleted old-draft.md"), ("health", "insulin"), ("code", "Merged 9d02aa3")]
    {
        assert_succeeds(&World::empty(), &["demo", name], &[last_words]);
    }
}

#[test]
fn the_examples_for_public_servers_are_sound() {
    for name in ["git", "files"] {
        let config = format!("{}/examples/{name}/intentplane.toml", env!("CARGO_MANIFEST_DIR"));
        assert_succeeds(&World::empty(), &["check", "--config", &config], &[&format!("decided     {name}.")]);
    }
}
