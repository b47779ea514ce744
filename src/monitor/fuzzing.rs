//! Fuzz checks for transcripts, and for JSON as clients read it.

use std::path::Path;

use serde_json::Value;

use super::lenient_json;
use super::transcript::{Lines, Parser};
use crate::detect::Rules;
use crate::fuzzing::must;
use crate::hook::transcript::find_prompt;

/// A path and a text, a line each. We read all that `serde_json` reads, alike, and edit only that path.
pub(crate) fn lenient_json(input: &str) -> Option<()> {
    let (path, text) = input.split_once('\n')?;
    let ours = lenient_json::parse(text);
    let theirs = text.parse::<Value>().ok().filter(|_| !text.contains("serde_json"));
    assert!(theirs.is_none() || theirs == ours);
    let mut expected = ours?;
    let edited = lenient_json::replace(text, &[(path.to_owned(), "new".into())])?;
    // Our paths are JSON pointers without escapes.
    if let Some(place) = expected.pointer_mut(path).filter(|_| !path.contains('~')) {
        *place = "new".into();
        assert_eq!(lenient_json::parse(&edited), Some(expected));
    }
    Some(())
}

/// Line ends change no action, the detectors can judge them all, and a paste never passes for typing.
pub(crate) fn transcript(input: &[u8]) -> Option<()> {
    let actions = |bytes: &[u8]| {
        let (mut lines, mut parser) = (Lines::new(bytes), Parser::new(Path::new("s.jsonl")));
        let (mut actions, mut length) = (Vec::new(), 0);
        while let Some(line) = must(lines.next()) {
            length += line.length;
            actions.extend(line.bytes.and_then(|line| parser.read(line)).into_iter().flatten());
        }
        assert_eq!(length, bytes.len() as u64);
        actions
    };
    let read = actions(input);
    assert_eq!(actions(&Vec::from_iter(input.split(|byte| *byte == b'\n')).join(&b"\r\n"[..])), read);

    let file = must(tempfile::NamedTempFile::new());
    must(std::fs::write(&file, input));
    let authored = must(find_prompt(file.path(), "s", "p", &mut Default::default()));
    assert!(authored.is_none_or(|prompt| !prompt.typed.contains("<pasted_content")));

    crate::fuzzing::detect::findings(
        Rules::shipped(),
        read.iter().map(|action| (action.kind, action.body.clone())),
    );
    (!read.is_empty()).then_some(())
}
