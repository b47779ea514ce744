//! The secrets in a `.env` file, so that they are known again where no name stands beside them.

use super::{has_credential, is_placeholder, is_random, is_secret_member};

/// A shorter value would be found in other text by chance.
const MIN_VALUE_BYTES: usize = 8;
/// A shorter run of small letters is a word, such as `postgres`.
const MIN_WORD_BYTES: usize = 16;
const MAX_VALUE_BYTES: usize = 4096;
/// Parts of a value that nobody has filled in yet.
const UNFILLED: [&str; 7] = ["your-", "your_", "changeme", "change-me", "change_me", "xxxx", "-----"];

/// Each secret with its variable's name. A line may start with a number or a file's name, as a tool shows it.
pub fn env_secrets(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| {
        let (start, rest) = line.split_once('=')?;
        let name = start.trim_end().rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
        let value = unquoted(rest.trim());
        let is_named = is_secret_member(name, value) || is_random(value) || has_credential(value);
        let secret = password_in_url(value).or(is_named.then_some(value))?;
        (!name.contains("PUBLIC") && is_distinctive(secret)).then_some((name, secret))
    })
}

fn unquoted(value: &str) -> &str {
    let quoted = |quote: char| value.strip_prefix(quote)?.split(quote).next();
    let bare = || value.split(" #").next().unwrap_or(value).trim_end();
    ['"', '\'', '`'].into_iter().find_map(quoted).unwrap_or_else(bare)
}

fn password_in_url(value: &str) -> Option<&str> {
    let authority = value.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

fn is_distinctive(value: &str) -> bool {
    let is_word = value.len() < MIN_WORD_BYTES && value.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_path = ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || value.starts_with('/') && !is_random(value);
    (MIN_VALUE_BYTES..=MAX_VALUE_BYTES).contains(&value.len())
        && !is_word
        && !is_path
        && !is_placeholder(value)
        && !UNFILLED.iter().any(|part| value.contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_values_that_could_be_nothing_else_count() {
        let file = "\u{feff}API_KEY=made-up-4711\r\nexport DB_PASSWORD = 'two words 9' # staging\n\
                    \x20   3\tDATABASE_URL=\"postgres://app:s3cr3tpw@db/app\"\n\
                    .env:4:TOKEN=a1b2c3d4e5 # old\nPORT=3000\nHOST=db.internal.example\n\
                    PGPASSWORD=postgres\nLOCAL_URL=postgres://postgres:postgres@localhost/app\n\
                    NEXT_PUBLIC_API_KEY=shown-to-all-1\nSECRET=your-secret-here\nCREDENTIALS=./key.json\n\
                    OTHER_TOKEN=${API_KEY}\nEMPTY_KEY=\n";
        let expected = [
            ("API_KEY", "made-up-4711"),
            ("DB_PASSWORD", "two words 9"),
            ("DATABASE_URL", "s3cr3tpw"),
            ("TOKEN", "a1b2c3d4e5"),
        ];
        assert_eq!(Vec::from_iter(env_secrets(file)), expected);
    }
}
