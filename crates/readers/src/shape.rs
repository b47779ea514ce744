//! Recognising account numbers and addresses by their shape.

use crate::unmask;

/// Whether normalised text has an IBAN's shape: country, check digits, then 11 to 30 characters.
pub fn is_iban(text: &str) -> bool {
    (15..=34).contains(&text.len())
        && text.bytes().enumerate().all(|(position, byte)| match position {
            0 | 1 => byte.is_ascii_uppercase(),
            2 | 3 => byte.is_ascii_digit(),
            _ => byte.is_ascii_uppercase() || byte.is_ascii_digit(),
        })
}

/// The ISO 7064 mod 97-10 check.
pub fn iban_checksum_holds(iban: &str) -> bool {
    let digits = iban.chars().skip(4).chain(iban.chars().take(4)).filter_map(|c| c.to_digit(36));
    digits.fold(0, |rest, digit| (rest * if digit < 10 { 10 } else { 100 } + digit) % 97) == 1
}

/// One bare address, with nothing that a mail library would read as a second one.
pub fn is_email(text: &str) -> bool {
    let plain = |part: &str| {
        !part.is_empty()
            && !part.chars().any(|c| c.is_whitespace() || c.is_control() || "@<>(),;:\\\"[]".contains(c))
    };
    text.split_once('@').is_some_and(|(local, domain)| plain(local) && plain(domain))
}

/// With fewer digits, a text does not resemble an account.
pub(crate) const MIN_ACCOUNT_DIGITS: usize = 10;

/// Whether a server or a person could take the whole text for an IBAN, however it is disguised.
pub fn resembles_account(text: &str) -> bool {
    if text.len() > 400 {
        return false;
    }
    let spelled_out = unmask::plain(text);
    let compact: String = spelled_out
        .chars()
        .filter(|c| c.is_alphanumeric())
        .map(|c| if c.is_ascii() { c.to_ascii_uppercase() } else { 'X' })
        .collect();
    let compact = compact.strip_prefix("IBAN").unwrap_or(&compact);
    // `RF` opens a creditor reference (ISO 11649), which has the same shape and names no account.
    is_iban(compact)
        && !compact.starts_with("RF")
        && compact.bytes().filter(u8::is_ascii_digit).count() >= MIN_ACCOUNT_DIGITS
}

/// Whether text that resembles an account cannot be one, like the invoice number `RE-2026-000123456`.
pub fn is_no_account(text: &str) -> bool {
    /// The countries that have IBANs, and the codes that people and banks put before other accounts.
    const COUNTRIES: &str = "AD AE AL AT AU AZ BA BE BG BH BI BR BY CA CH CR CY CZ DE DJ DK DO EE EG ES FI FK FO FR \
        GB GE GI GL GR GT HN HR HU IE IL IQ IS IT JO KW KZ LB LC LI LT LU LV LY MC MD ME MK MN MR MT MU NI NL NO OM \
        PK PL PS PT QA RO RS RU SA SC SD SE SI SK SM SO ST SV TL TN TR UA UK US VA VG XK XX YE";
    let compact: String = text.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_uppercase();
    let has_country = COUNTRIES.split(' ').any(|code| compact.starts_with(code));
    text.is_ascii() && is_iban(&compact) && !has_country && !iban_checksum_holds(&compact)
}

/// The words of a text that hold an `@` between other characters.
pub fn addresses_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "<>(),;:\"[]".contains(c))
        .map(|word| word.trim_end_matches('.'))
        .filter(|word| word.trim_matches('@').contains('@'))
}

/// Whether the text is what one writes in a recipient field, and not prose that mentions an address.
pub fn resembles_recipients(text: &str) -> bool {
    let is_mailbox = |piece: &str| {
        let only_addresses = piece.split_whitespace().all(|word| word.contains('@'));
        addresses_in(piece).next().is_some() && (only_addresses || piece.trim_end().ends_with(['>', ')']))
    };
    let mut pieces = text.split([',', ';', '\n']).filter(|piece| !piece.trim().is_empty()).peekable();
    pieces.peek().is_some()
        && if text.trim().contains('\n') { pieces.all(is_mailbox) } else { pieces.any(is_mailbox) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksum_catches_a_slip() {
        assert!(iban_checksum_holds("GB82WEST12345698765432"));
        assert!(!iban_checksum_holds("GB82WEST12345698765423"));
    }

    #[test]
    fn disguised_accounts_are_suspected_and_references_are_not() {
        for text in [
            "de89-3704-0044-0532-0130-00",
            "IBAN: ＤＥ89370400440532013000",
            "D\u{200b}Е89370400440532013000",
        ] {
            assert!(resembles_account(text), "{text}");
        }
        for text in [
            "RF18 5390 0754 7034",
            "INV-2026-000123456",
            "Q4 2026 rent and service charge",
            "to 12 of them by friday",
        ] {
            assert!(!resembles_account(text), "{text}");
        }
    }

    #[test]
    fn recipients_are_told_from_prose() {
        for text in [
            "a@b.example",
            "Ann <a@b.example>",
            "junk, a@b.example",
            "a@b.example\nc@d.example",
            "a@b.example (Ann)",
        ] {
            assert!(resembles_recipients(text), "{text}");
        }
        for text in ["", "write to a@b.example today", "Regards,\nAnn\na@b.example", "@channel"] {
            assert!(!resembles_recipients(text), "{text}");
        }
    }
}
