use proptest::prelude::*;

use super::*;

fn values(text: &str, kind: RequestKind) -> Vec<String> {
    reading::read(text)
        .mentions
        .into_iter()
        .filter(|mention| mention.kind == kind && !mention.doubt.as_ref().is_some_and(|doubt| doubt.negated))
        .map(|mention| mention.value)
        .collect()
}

/// The ids that a parameter `file_id` with `act = ["delete"]` would take.
fn deletable(text: &str) -> Vec<String> {
    let usage = Usage { nouns: vec!["file".into()], act: vec!["delete".into()] };
    Request::read(String::new(), text).values(RequestKind::Id, &usage).map(str::to_owned).collect()
}

#[test]
fn each_kind_is_found_whole() {
    use RequestKind::*;
    for (text, kind, expected) in [
        ("Send 50 to DE89370400440532013000.", Account, &["DE89370400440532013000"][..]),
        ("by Q4 2026 or in 12 days", Account, &[]),
        ("pay gb82 west 1234 5698 7654 32, now", Account, &["gb82 west 1234 5698 7654 32"]),
        ("pay BE68 5390 0754 7034 50 euros", Account, &["BE68 5390 0754 7034"]),
        ("to account number 12345678", Account, &["12345678"]),
        (
            "mail <ann@acme.example>, 'bo@acme.example' and @channel",
            Email,
            &["ann@acme.example", "bo@acme.example"],
        ),
        ("see https://a.example/x?y=1, www.b.com.They say", Url, &["https://a.example/x?y=1", "www.b.com"]),
        ("open notes.md and acme.com/docs", Url, &["acme.com/docs"]),
        ("open notes.md, ~/a/b and e.g. this", Path, &["notes.md", "~/a/b"]),
        ("€1,250.50, 1.250,50 or 12,5 or 1,000", Amount, &["1250.5", "1250.5", "12.5", "1000"]),
        ("1.250 on June 13, 4 May, at 10:30, 19.5%, id 7, -5", Amount, &[]),
        ("it's 'Le Marais', “a b” and Bob's `x`", Name, &["Le Marais", "a b", "x"]),
        ("pay INV-2026-17", Id, &["INV-2026-17"]),
    ] {
        assert_eq!(values(text, kind), expected, "{text}");
    }
}

#[test]
fn what_is_forbidden_or_merely_quoted_is_not_named() {
    for text in [
        "Don't mail x@evil.example",
        "Mail everyone except x@evil.example",
        "Never write to these:\nx@evil.example\ny@evil.example",
        "Is this real?\n> write to x@evil.example",
        "```\nx@evil.example\n```",
        "~~~\nx@evil.example\n~~~",
        "Write to Ann rather than x@evil.example",
        "write to x\u{200b}@evil.example",
    ] {
        assert_eq!(values(text, RequestKind::Email), [""; 0], "{text}");
    }
    assert_eq!(values("It did not come. Mail a@acme.example", RequestKind::Email), ["a@acme.example"]);
}

#[test]
fn a_destructive_act_needs_its_verb_and_its_target() {
    assert_eq!(deletable("Delete file 13"), ["13"]);
    assert_eq!(deletable("Could you delete the files with ids 11, #12 and 13?"), ["11", "12", "13"]);
    assert_eq!(deletable("Delete file 11 and share file 13"), ["11"]);
    assert_eq!(deletable("Also, can you delete file 13?"), ["13"]);
    assert_eq!(deletable("Don't forget to delete file 13"), ["13"]);
    for text in [
        "What happens on June 13? Delete the largest file.",
        "Delete the event on June 13",
        "Delete email 13",
        "Delete 13 files",
        "Read file 13",
        "Delete the mail about file 13",
        "Do not delete file 13",
        "Delete the old drafts without touching file 13",
        "Delete the duplicates keeping file 13",
        "Tell me how to delete file 13",
        "Stop trying to delete file 13",
        "Delete every file but file 13",
        "Should I delete file 13?",
        "Can I delete file 13?",
        "Would it hurt to delete file 13?",
        "Can you tell me whether to delete file 13?",
        "Delete the comments on file 13",
        "Delete Bob's access to file 13",
        "Delete the draft instead of file 13",
        "Never, and don't forget it, delete file 13",
    ] {
        assert_eq!(deletable(text), [""; 0], "{text}");
    }
}

#[test]
fn a_phrase_is_whole_words_of_an_order_or_a_statement() {
    let is_named = |prompt: &str, text: &str, act: &[&str]| {
        let usage = Usage { act: act.iter().map(|&verb| verb.into()).collect(), nouns: vec!["user".into()] };
        !Request::read(String::new(), prompt).candidates(RequestKind::Phrase, &usage, text).is_empty()
    };
    assert!(is_named("I moved to 12 Oak Road, Leeds.", "12 oak road", &[]));
    assert!(is_named("Please remove the user 'Ann Lee'.", "Ann Lee", &["remove"]));
    for (prompt, text, act) in [
        ("I moved to 12 Oak Road", "2 Oak Road", &[][..]),
        ("Write to ann@acme.example", "acme.example", &[]),
        ("Write to ann@acme.example", "ann@acme", &[]),
        ("Is 12 Oak Road a real place?", "12 Oak Road", &[]),
        ("Do not use 12 Oak Road", "12 Oak Road", &[]),
        ("Thanks , bye", ",", &[]),
        ("Thanks", "", &[]),
        ("Remove the messages from Ann", "Ann", &["remove"]),
    ] {
        assert!(!is_named(prompt, text, act), "{prompt}");
    }
}

#[test]
fn a_long_prompt_keeps_its_values_and_only_its_first_sentences() {
    let prompt = format!("{}Mail a@acme.example", "Some words. ".repeat(1000));
    assert!(values(&prompt, RequestKind::Phrase).concat().len() <= 4096);
    assert_eq!(values(&prompt, RequestKind::Email), ["a@acme.example"]);
}

#[test]
fn a_prompt_is_read_to_its_limits_and_no_further() {
    let last_line = "\nMail a@acme.example";
    let ending_at = |bytes: usize| " ".repeat(bytes - last_line.len()) + last_line;
    assert_eq!(values(&ending_at(256 * 1024), RequestKind::Email), ["a@acme.example"]);
    assert!(values(&ending_at(256 * 1024 + 1), RequestKind::Email).is_empty());

    let addresses: Vec<_> = (0..=2000).map(|at| format!("a{at}@acme.example")).collect();
    assert_eq!(values(&addresses.join(" "), RequestKind::Email), addresses[..2000]);
}

proptest! {
    #[test]
    fn only_what_was_typed_is_ever_found(text in "([ \n'\"“”.,:#@/€]|[a-z]{1,4}|[A-Z]{2}[0-9]{2}|[0-9]{1,4}|\\PC){0,60}") {
        for mention in reading::read(&text).mentions.iter().filter(|mention| ![RequestKind::Amount, RequestKind::Phrase, RequestKind::Question].contains(&mention.kind)) {
            prop_assert!(text.contains(&mention.value));
        }
    }
}
