//! Showing other people's text, and times, to a person.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// The same for all spellings of a name that differ only in letter case, composition or surrounding space.
pub fn folded_principal(name: &str) -> String {
    name.trim().to_lowercase().nfc().collect()
}

/// Whether a character can hide, reorder or restyle what is around it.
pub fn is_deceptive(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{AD}' | '\u{34F}' | '\u{61C}' | '\u{115F}' | '\u{1160}' | '\u{180E}' | '\u{200B}'..='\u{200F}'
            | '\u{2028}'..='\u{202E}' | '\u{2060}'..='\u{206F}' | '\u{3164}' | '\u{FEFF}' | '\u{FFA0}'
            | '\u{FFF9}'..='\u{FFFB}' | '\u{E0000}'..='\u{E0FFF}')
}

/// The text on one line, with escape sequences and invisible characters spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_deceptive) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_deceptive(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    Cow::Owned(shown)
}

/// At most `bytes` of the text's start, cut between characters.
pub fn head(text: &str, bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(bytes)).unwrap_or_default()
}

/// A printable start of the text, for a message.
pub fn excerpt(text: &str, bytes: usize) -> String {
    let start = head(text, bytes);
    let ellipsis = if start.len() < text.len() { "…" } else { "" };
    format!("{}{ellipsis}", printable(start))
}

/// A Unix time in milliseconds as RFC 3339, to the second, in UTC.
pub fn timestamp(time_ms: i64) -> String {
    jiff::Timestamp::from_second(time_ms.div_euclid(1000))
        .map_or_else(|_| "never".to_owned(), |time| time.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_invisible_characters_are_spelled_out() {
        assert_eq!(printable("a\u{1b}[2J\nb\u{202e}é"), "a\\u{1b}[2J\\nb\\u{202e}é");
    }

    #[test]
    fn an_excerpt_never_splits_a_character() {
        assert_eq!(excerpt("añb", 2), "a…");
        assert_eq!(excerpt("añb", 4), "añb");
    }

    #[test]
    fn times_are_shown_in_utc() {
        assert_eq!(timestamp(86_400_999), "1970-01-02T00:00:00Z");
    }
}
