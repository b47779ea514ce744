//! Passwords in a command line: `mysql -pS3cret`, `curl -u admin:pw`, `--token abc`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use super::names::{is_among, is_secret_field};
use super::{has_both_cases_and_a_digit, is_placeholder};

/// Programs, and their option that takes a password. MySQL's takes one only if it is attached.
const PASSWORD_OPTIONS: [(&str, &str); 5] = [
    (MYSQL, "-p"),
    ("sshpass mongo mongosh mongodump mongorestore login 7z cqlsh", "-p"),
    ("redis-cli valkey-cli", "-a"),
    ("sqlcmd bcp zip unzip mosquitto_pub mosquitto_sub", "-P"),
    ("ldapsearch ldapadd ldapmodify", "-w"),
];
/// The same by each program's name.
static PROGRAMS: LazyLock<BTreeMap<&str, (&str, &str)>> = LazyLock::new(|| {
    PASSWORD_OPTIONS.into_iter().flat_map(|entry| entry.0.split(' ').map(move |name| (name, entry))).collect()
});
const MYSQL: &str = "mysql mysqldump mysqladmin mariadb mariadb-dump";
/// Options that take `user:password`.
const LOGIN_OPTIONS: [&str; 7] = ["-u", "-U", "--user", "--proxy-user", "--auth", "--login", "--basic-auth"];
/// Where nothing else says that a word holds a password, it has this many bytes, both cases and a digit.
const MIN_GUESSED_BYTES: usize = 6;
/// How far a closing quote is sought.
const MAX_QUOTED_BYTES: usize = 256;

/// For each word of a command line, the part of it that is a secret.
pub fn in_arguments(words: &[impl AsRef<str>]) -> Vec<Option<Range<usize>>> {
    let words: Vec<_> = words.iter().map(AsRef::as_ref).collect();
    let whole = |(word, placed): (&&str, Option<Range<usize>>)| {
        let spans = super::secrets_in(word).into_iter().chain(placed);
        spans.reduce(|one, other| one.start.min(other.start)..one.end.max(other.end))
    };
    words.iter().zip(by_place(&words, true)).map(whole).collect()
}

/// The secrets that an option marks. In what is surely a command line, `user:Passw0rd` needs no option.
pub(super) fn by_place(words: &[&str], is_command: bool) -> Vec<Option<Range<usize>>> {
    let is_file = |text: &str| text.rsplit_once('.').is_some_and(|(_, end)| matches!(end.len(), 1..=4));
    let guessed = |word: &str| {
        let is_password = |text: &str| is_command && is_like_password(text) && !is_file(text);
        login(word).filter(|span| word.get(span.clone()).is_some_and(is_password))
    };
    let mut line = CommandLine::default();
    words.iter().map(|word| line.next(word).or_else(|| guessed(word))).collect()
}

/// The secrets in the command lines of a text, whether as shell or as JSON lists.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    // A dash inside a word starts no option.
    let may_start_option = |at: usize| {
        !at.checked_sub(1).and_then(|at| text.as_bytes().get(at)).is_some_and(u8::is_ascii_alphanumeric)
    };
    if !text.match_indices('-').any(|(at, _)| may_start_option(at)) {
        return found;
    }
    let (mut line, mut at) = (CommandLine::default(), 0);
    let pieces = text.split_inclusive([' ', '\t', '\n']).flat_map(|piece| piece.split_inclusive("\","));
    for piece in pieces {
        let opened =
            piece.rsplit_once("[\"").map_or(piece, |(_, item)| item).trim_start_matches(['"', '\'', '(']);
        let (word, next_line) =
            opened.split_once("\\n").map_or((opened, None), |(word, rest)| (word, Some(rest)));
        let word = word.trim_end().trim_end_matches(['"', '\'', ',', ';', ')', ']', '}', '\\']);
        let start = at + piece.len() - opened.len();
        at += piece.len();
        if !word.is_empty()
            && let Some(span) = line.next(word)
        {
            found.push(to_closing_quote(text, start + span.start..start + span.end, start));
        }
        let is_continued = piece.trim_end().ends_with('\\') || piece.trim_end().ends_with(',');
        if piece.ends_with('\n') && !is_continued
            || next_line.is_some()
            || ["|", "&&", "||"].contains(&word)
            || piece.ends_with("; ")
        {
            line = CommandLine::default();
        }
    }
    found
}

/// A quoted password may have spaces in it. Its quote stands before the word, or before the password.
fn to_closing_quote(text: &str, span: Range<usize>, word_start: usize) -> Range<usize> {
    let bytes = text.as_bytes();
    let quote_before = |at: usize| bytes.get(at.checked_sub(1)?).filter(|byte| b"\"'".contains(byte));
    let (start, quote) = match quote_before(span.start + 1) {
        Some(quote) => (span.start + 1, Some(quote)),
        None => (span.start, quote_before(word_start)),
    };
    let mut rest =
        bytes.iter().skip(span.end).take(MAX_QUOTED_BYTES).take_while(|byte| !b"\n\\".contains(byte));
    start..span.end + rest.position(|byte| Some(byte) == quote).unwrap_or(0)
}

/// What the words so far say about the next one.
#[derive(Default)]
struct CommandLine<'w> {
    previous: &'w str,
    /// The entry in `PASSWORD_OPTIONS` of the program that is run.
    program: Option<(&'static str, &'static str)>,
}

impl<'w> CommandLine<'w> {
    fn next(&mut self, word: &'w str) -> Option<Range<usize>> {
        let previous = std::mem::replace(&mut self.previous, word);
        let span = if word.starts_with('-') { self.attached(word) } else { self.after(previous, word) };
        if span.is_none() {
            let name = word.rsplit('/').next().unwrap_or(word);
            self.program = PROGRAMS.get(name).copied().or(self.program);
        } else {
            // The `-p` of the `ssh` that `sshpass` runs is a port.
            *self = Self::default();
        }
        span.filter(|span| {
            word.get(span.clone()).is_some_and(|secret| !is_placeholder(secret.trim_matches(['"', '\''])))
        })
    }

    /// A secret in the same word as its option.
    fn attached(&self, word: &str) -> Option<Range<usize>> {
        let (option, value) =
            if word.starts_with("--") { word.split_once('=')? } else { word.split_at_checked(2)? };
        let start = word.len() - value.len();
        let is_password =
            self.program.is_some_and(|(_, own)| own == option) || option == "-p" && is_like_password(value);
        if is_password && !value.is_empty() {
            return Some(start..word.len());
        }
        let password = login(value).filter(|_| LOGIN_OPTIONS.contains(&option))?;
        Some(start + password.start..word.len())
    }

    /// A secret in the word after its option.
    fn after(&self, option: &str, word: &str) -> Option<Range<usize>> {
        if !option.starts_with('-') {
            return None;
        }
        if LOGIN_OPTIONS.contains(&option) {
            return login(word);
        }
        if option.starts_with("-pass") && word.starts_with("pass:") {
            return Some("pass:".len()..word.len());
        }
        let is_own = self.program.is_some_and(|(programs, own)| own == option && programs != MYSQL);
        let is_named = !option.contains('=') && !option.starts_with("--no-") && is_secret_field(option);
        // In a sentence, a plain word follows the option: "pass --token to log in".
        let is_prose = is_among(word, "to is and or the a flag option for with in if")
            || word.starts_with(['<', '>', '|', '&']);
        let is_guessed = option == "-p" && is_like_password(word) && !word.contains(['_', '-', '.']);
        (is_own || is_guessed || is_named && !is_prose).then_some(0..word.len())
    }
}

/// The password in `user:password`. Docker's `1000:1000` and `app:app` name a user and a group.
fn login(word: &str) -> Option<Range<usize>> {
    let (user, password) = word.split_once(':')?;
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let is_group = is_number(user) && is_number(password) || user == password && user != "admin";
    let is_other = password.is_empty()
        || password.starts_with("//")
        || user.len() == 1 && password.starts_with(['/', '\\'])
        || user.contains([' ', '/', '{', '%']);
    (!is_group && !is_other).then_some(user.len() + 1..word.len())
}

fn is_like_password(word: &str) -> bool {
    word.len() >= MIN_GUESSED_BYTES && has_both_cases_and_a_digit(word) && !word.contains(['/', ' ', '\\'])
}
