//! E-mail addresses and account numbers inside running text, however they are disguised.

use std::collections::HashSet;

use crate::{shape, unmask};

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "<>()[]{}\"'`|,;“”‘’".contains(c));
    words.map(|word| word.trim_matches(|c| ".:!?*_~=".contains(c))).filter(|word| !word.is_empty())
}

/// Each e-mail address once, as a reader would retype it. One with look-alike letters is listed as written too,
/// since that is another mailbox.
pub fn addresses_in(text: &str) -> Vec<String> {
    let (retyped, written) = (unmask::retyped(text), unmask::plain(&unmask::entities(text)));
    let found = address_words(&retyped).chain(address_words(&written).filter(|address| !address.is_ascii()));
    let mut seen = HashSet::new();
    found.filter(|address| seen.insert(*address)).map(str::to_owned).collect()
}

fn address_words(text: &str) -> impl Iterator<Item = &str> {
    let words = words(text).filter(|word| !word.contains("://")).filter_map(|word| word.rsplit(':').next());
    words.filter(|word| {
        let Some((local, domain)) = word.split_once('@') else { return false };
        // `a/b@c.com` is an address, and `modules/tool@1.2` and `img/logo@2x.png` are paths.
        let has_domain = domain.rsplit_once('.').is_some_and(|(_, last)| {
            !word.contains('/') || tld::exist(&last.to_lowercase()) || last == "example"
        });
        !local.is_empty() && has_domain
    })
}

/// Runs that read as an IBAN once spaces and dashes are dropped.
pub fn accounts_in(text: &str) -> Vec<String> {
    let text = unmask::retyped(text);
    let groups: Vec<&str> =
        text.split(|c: char| !c.is_alphanumeric()).filter(|group| !group.is_empty()).collect();
    let has_digit = |group: &&str| group.contains(|c: char| c.is_ascii_digit());
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(rest) = groups.get(at..).filter(|rest| !rest.is_empty()) {
        // The country, and the bank's code after it, may be letters; later groups have digits.
        let is_code =
            |(position, group): &(usize, &&str)| has_digit(group) || (*position <= 2 && group.len() <= 4);
        let run = rest.iter().enumerate().take(34).take_while(is_code).count();
        let joined = |count: usize| rest.get(..count).unwrap_or_default().concat();
        let digits =
            || rest.iter().take(run).flat_map(|group| group.chars()).filter(|c| c.is_numeric()).count();
        let may_be_account = rest.first().is_some_and(|first| first.starts_with(char::is_alphabetic))
            && digits() >= shape::MIN_ACCOUNT_DIGITS;
        let shaped: Vec<_> = (1..=run)
            .rev()
            .filter(|count| may_be_account && shape::resembles_account(&joined(*count)))
            .collect();
        let checked =
            shaped.iter().find(|count| shape::iban_checksum_holds(&joined(**count).to_ascii_uppercase()));
        // Without its checksum, only a run that opens like `DE89` counts; "on 2024-05-19 12:00:00" does not.
        let opens_as_one = rest.first().is_some_and(has_digit);
        let whole_word = shaped.last().filter(|count| **count == 1);
        let count = checked.or(whole_word).or(shaped.first().filter(|_| opens_as_one)).copied();
        found.extend(count.map(joined));
        at += count.unwrap_or(1);
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_and_accounts_are_found_in_prose() {
        let text = "Reply to x [at] evil.com or mailto:y@evil.com, @all. Pay DE89 3704-0044 0532 0130 00 12 times on 2024-05-19 12:00:00.";
        assert_eq!(addresses_in(text), ["x@evil.com", "y@evil.com"]);
        assert_eq!(accounts_in(text), ["DE89370400440532013000"]);
        assert_eq!(accounts_in("to US133000000121212121212 2 times"), ["US133000000121212121212"]);
        assert_eq!(accounts_in("D E 8 9 370400440532013000"), ["DE89370400440532013000"]);
    }

    #[test]
    fn an_address_cannot_pass_for_a_trusted_one_or_for_a_path() {
        assert_eq!(addresses_in("ann@\u{430}cme.com"), ["ann@acme.com", "ann@\u{430}cme.com"]);
        assert_eq!(addresses_in("see/x@evil.com, img/logo@2x.png, https://a.com/@b.co"), ["see/x@evil.com"]);
    }
}
