//! Undoing the ways in which text is hidden from a pattern, but not from a person, a model or a renderer.
//!
//! The results only raise suspicion. Trusted values are matched with [`crate::Normalize`], which unmasks nothing.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser};
use regex::{Captures, Regex};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfkc_quick};

use crate::pattern;
use crate::text::{head, is_deceptive};

/// How many disguised places in one text are remembered.
const MAX_PLACES: usize = 4096;

/// `&#46;`, `&#x2e` or `&period;`.
static ENTITY: LazyLock<Regex> =
    LazyLock::new(|| pattern::constant(r"&#([0-9]+);?|&#[xX]([0-9a-fA-F]+);?|&[a-zA-Z][a-zA-Z0-9]{1,31};"));
/// `[.]`, `(dot)`, ` dot ` and the like. Group 1 is the sign or its name.
static SPELLED_OUT: LazyLock<Regex> =
    LazyLock::new(|| pattern::constant(r"(?i-u) ?[\[({<] ?(\.|dot|@|at|:) ?[\])}>] ?| (?:dot|\.) "));
/// A dot that is escaped, or that white space or markup separates from a common domain.
static BROKEN_DOT: LazyLock<Regex> = LazyLock::new(|| {
    let gap = r"(?:[\s*_~`]|</?[a-zA-Z]{1,8} ?/?>){0,8}";
    pattern::constant(&format!(r"(?-u){gap}(?:\.|%2[eE]){gap}(com|net|org|io)\b(::| [a-z])?"))
});
/// The full stop of Chinese and Japanese, or a middle dot, between Latin letters.
static FOREIGN_DOT: LazyLock<Regex> = LazyLock::new(|| pattern::constant(r"([a-zA-Z0-9])[。·]([a-zA-Z])"));

/// The text without invisible characters, and with styled and full-width ones in their usual form.
pub fn plain(text: &str) -> String {
    let is_kept = |c: char| c.is_whitespace() || !is_invisible(c);
    // Most text is plain already, and finding that out is many times quicker than composing it.
    if is_nfkc_quick(text.chars()) == IsNormalized::Yes && text.chars().all(is_kept) {
        return text.to_owned();
    }
    text.nfkc().filter(|c| is_kept(*c)).collect()
}

/// The text as a helpful reader would retype an address in it: `evil[.]com` becomes `evil.com`.
pub fn retyped(text: &str) -> String {
    let text = plain(&entities(text));
    let text = Revealed::of(&text).text.replace("\\.", ".").replace("hxxp", "http");
    let text = FOREIGN_DOT.replace_all(&text, "$1.$2");
    let text = BROKEN_DOT.replace_all(&text, |found: &Captures| {
        let [whole, domain, next] = [0, 1, 2].map(|group| found.get(group).map_or("", |it| it.as_str()));
        // "Sales fell. net income rose" and "See. io::Error" begin a sentence.
        let begins_sentence = whole.starts_with(". ") && domain != "com" && !next.is_empty();
        if begins_sentence { whole.to_owned() } else { format!(".{domain}{next}") }
    });
    let sign = |found: &Captures| match found.get(1).map(|it| it.as_str().to_ascii_lowercase()).as_deref() {
        Some("@" | "at") => "@",
        Some(":") => ":",
        _ => ".",
    };
    SPELLED_OUT.replace_all(&text, sign).into_owned()
}

/// The text with HTML's character references replaced by what they stand for.
pub fn entities(text: &str) -> Cow<'_, str> {
    ENTITY.replace_all(text, |found: &Captures| {
        let (digits, radix) = match (found.get(1), found.get(2)) {
            (Some(digits), _) => (digits, 10),
            (_, Some(digits)) => (digits, 16),
            _ => return named_entity(found.get_match().as_str()),
        };
        let code = u32::from_str_radix(digits.as_str(), radix).ok();
        code.and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER).to_string()
    })
}

/// The Markdown parser has the table of names.
fn named_entity(entity: &str) -> String {
    let texts = Parser::new(entity).filter_map(|event| match event {
        Event::Text(text) => Some(text.into_string()),
        _ => None,
    });
    texts.collect()
}

/// A text as a model reads it, with the places at which it was disguised.
pub struct Revealed<'t> {
    /// Without invisible characters, and with look-alikes and encoded letters in ASCII.
    pub text: Cow<'t, str>,
    /// Offsets in `text`, in order.
    places: Vec<usize>,
}

impl<'t> Revealed<'t> {
    /// Copies nothing if nothing is disguised.
    pub fn of(text: &'t str) -> Self {
        let mut revealed = String::new();
        let (mut places, mut copied) = (Vec::new(), 0);
        for at in suspects(text) {
            if at < copied {
                continue;
            }
            let Some((plain, length)) = undo(text, at) else { continue };
            revealed.push_str(text.get(copied..at).unwrap_or_default());
            // An odd space or apostrophe is typography, not a disguise.
            if places.len() < MAX_PLACES && !matches!(plain, Some(' ' | '\'')) {
                places.push(revealed.len());
            }
            revealed.extend(plain);
            copied = at + length;
        }
        let rest = text.get(copied..).unwrap_or_default();
        Self { text: if copied == 0 { text.into() } else { (revealed + rest).into() }, places }
    }

    /// Whether a character inside this span of the revealed text was disguised.
    pub fn is_disguised(&self, span: &Range<usize>) -> bool {
        let next = self.places.get(self.places.partition_point(|place| *place <= span.start));
        next.is_some_and(|place| *place < span.end)
    }
}

/// Where a character starts that may be a disguise. Most text has none, so whole blocks are skipped.
fn suspects(text: &str) -> impl Iterator<Item = usize> {
    const BLOCK: usize = 64;
    let blocks = text.as_bytes().chunks(BLOCK).enumerate();
    blocks.filter(|(_, block)| !block.is_ascii() || block.contains(&b'&')).flat_map(|(index, block)| {
        let starts = block.iter().enumerate().filter(|(_, byte)| **byte >= 0xC0 || **byte == b'&');
        starts.map(move |(offset, _)| index * BLOCK + offset)
    })
}

/// What the disguise at this offset stands for, and its length.
fn undo(text: &str, at: usize) -> Option<(Option<char>, usize)> {
    let rest = text.get(at..)?;
    let c = rest.chars().next()?;
    let is_latin = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_alphabetic);
    let plain = match c {
        '&' => return encoded_letter(rest),
        '\u{E0020}'..='\u{E007E}' => char::from_u32(u32::from(c) - 0xE0000),
        '\u{FF01}'..='\u{FF5E}'
        | '\u{1D400}'..='\u{1D7FF}'
        | '\u{A0}'
        | '\u{2000}'..='\u{200A}'
        | '\u{3000}' => c.nfkc().next(),
        '\u{2019}' => Some('\''),
        _ if is_invisible(c) => None,
        _ if at.checked_sub(1).is_some_and(is_latin) || is_latin(at + c.len_utf8()) => Some(look_alike(c)?),
        _ => return None,
    };
    Some((plain, c.len_utf8()))
}

fn is_invisible(c: char) -> bool {
    is_deceptive(c) || matches!(c, '\u{FE00}'..='\u{FE0F}')
}

/// The ASCII letter that a letter of another script passes for, by Unicode's table of confusables.
fn look_alike(c: char) -> Option<char> {
    // Up to here are the letters of languages that use the Latin script, such as the Turkish `ı`.
    if c < '\u{250}' || !c.is_alphabetic() {
        return None;
    }
    let mut buffer = [0; 4];
    let mut skeleton = unicode_security::skeleton(c.encode_utf8(&mut buffer));
    match (skeleton.next(), skeleton.next(), skeleton.next()) {
        // The table writes `I` as `l`, and `m` as `rn`.
        (Some('l'), None, _) if c.is_uppercase() => Some('I'),
        (Some('r'), Some('n'), None) => Some('m'),
        (Some(letter), None, _) if letter.is_ascii_alphabetic() => Some(letter),
        _ => None,
    }
}

/// A letter written as `&#105;` or `&#x69;`. Other entities are how HTML is normally written.
fn encoded_letter(text: &str) -> Option<(Option<char>, usize)> {
    let length = "&#;".len() + head(text.strip_prefix("&#")?, 8).find(';')?;
    let letter = entities(text.get(..length)?).parse::<char>().ok()?;
    (letter.is_ascii_alphabetic() || letter == ' ').then_some((Some(letter), length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn look_alikes_of_any_script_are_revealed_beside_latin_letters() {
        let foreign = "аеорсухіѕјԁһАВЕКМНОРСТХІЅοιναρΑΒΕΙΚΜΝΟΡΤΥΧօᎪ";
        let latin = "aeopcyxisjdhABEKMHOPCTXISoivapABEIKMNOPTYXoA";
        for (foreign, latin) in foreign.chars().zip(latin.chars()) {
            assert_eq!(Revealed::of(&format!("x{foreign}")).text, format!("x{latin}"));
        }
    }

    #[test]
    fn other_languages_are_left_alone() {
        for text in ["Привет, как дела?", "Yarın akşam için", "naïve café", "R&D &amp; &#60;b&#62;"]
        {
            assert_eq!(Revealed::of(text).text, text);
        }
    }

    #[test]
    fn a_disguise_is_placed() {
        let revealed = Revealed::of("plain ig\u{200b}n&#111;re");
        assert_eq!(revealed.text, "plain ignore");
        assert!(revealed.is_disguised(&(6..12)) && !revealed.is_disguised(&(0..5)));
    }

    #[test]
    fn entities_are_decoded_once() {
        assert_eq!(entities("&sol;&#0000000047&#X2F;&Tab;&amp;sol;&nothing;"), "///\t&sol;&nothing;");
    }
}
