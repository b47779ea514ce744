//! Sources that are patterns and not lists. A value is parsed as its kind before it is matched.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::error::ReadError;
use crate::config::Patterns;
use crate::decide::is_email;
use crate::host;

/// What a name may hold besides ASCII letters and digits.
const NAME_PUNCTUATION: &str = "-_./+@#";

pub(super) struct Matcher {
    patterns: Patterns,
    globs: GlobSet,
}

impl Matcher {
    pub(super) fn new(patterns: &Patterns) -> Result<Self, ReadError> {
        let mut globs = GlobSetBuilder::new();
        let invalid = |error: globset::Error| ReadError::Reported(error.to_string());
        for glob in patterns.globs.iter().filter(|glob| is_live_glob(glob)) {
            globs.add(
                GlobBuilder::new(&only_final_recursion(glob))
                    .literal_separator(true)
                    .build()
                    .map_err(invalid)?,
            );
        }
        Ok(Self { patterns: patterns.clone(), globs: globs.build().map_err(invalid)? })
    }

    /// Fails on a pattern that no value can match.
    pub(super) fn check(&self) -> Result<(), ReadError> {
        let Patterns { globs, domains, hosts, .. } = &self.patterns;
        let is_host = |host: &str| {
            let example = host.strip_prefix("*.").map_or_else(|| host.to_owned(), |rest| format!("a.{rest}"));
            let is_admitted = |scheme| self.admit_url(&format!("{scheme}://{example}")).is_some();
            !example.contains(['*', '/']) && (is_admitted("https") || is_admitted("http"))
        };
        let is_domain = |domain: &str| {
            !domain.is_empty() && domain.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let dead = [
            (
                globs.iter().find(|glob| !is_live_glob(glob)),
                "a glob holds `*`, ASCII letters, digits and `-_./+@`",
            ),
            (
                domains.iter().find(|domain| !is_domain(domain)),
                "write a whole mail domain, like `acme.example`",
            ),
            (
                hosts.iter().find(|host| !is_host(host)),
                "write only the host, like `docs.rs` or `*.acme.example`",
            ),
        ];
        match dead.into_iter().find_map(|(pattern, advice)| Some((pattern?.clone(), advice))) {
            Some((pattern, advice)) => Err(ReadError::DeadPattern { pattern, advice }),
            None => Ok(()),
        }
    }

    /// The value as it should be sent, if a pattern admits it.
    pub(super) fn admit(&self, value: &str) -> Option<String> {
        let by_glob = is_plain_name(value) && self.globs.is_match(value);
        let as_given = (by_glob || self.admits_address(value)).then(|| value.to_owned());
        as_given.or_else(|| self.admit_url(value)).or_else(|| self.admit_path(value))
    }

    /// Whether "no match" means that the value is not listed, and not that we cannot read it.
    pub(super) fn covers(&self, value: &str, on_deny_list: bool) -> bool {
        let Patterns { globs, domains, hosts, roots, .. } = &self.patterns;
        if !globs.is_empty() {
            return is_plain_name(value);
        }
        let is_address = address_domain(value).is_some_and(|domain| !domain.ends_with('.'));
        let is_url =
            web_url(value).and_then(|url| Some(url.port().is_none() && !url.host_str()?.ends_with('.')));
        !on_deny_list
            || !roots.is_empty()
            || (!domains.is_empty() && is_address)
            || (!hosts.is_empty() && is_url == Some(true))
            || self.admit(value).is_some()
            || (domains.is_empty() && hosts.is_empty())
    }

    fn admits_address(&self, value: &str) -> bool {
        let domains = &self.patterns.domains;
        address_domain(value)
            .is_some_and(|domain| domains.iter().any(|known| known.eq_ignore_ascii_case(domain)))
    }

    /// The URL is sent as we parsed it, so that the server's parser cannot find another host in it.
    fn admit_url(&self, value: &str) -> Option<String> {
        let (url, host) = url_and_host(value)?;
        self.patterns.hosts.iter().any(|known| host_matches(known, &host)).then(|| url.into())
    }

    /// The path is sent with its links resolved. A relative one starts at the first root.
    fn admit_path(&self, value: &str) -> Option<String> {
        let written = host::expand_home(Path::new(value));
        let real =
            host::real_path(&self.patterns.roots.first()?.join(written)).filter(|_| !value.is_empty())?;
        let inside = self
            .patterns
            .roots
            .iter()
            .filter_map(|root| host::real_path(root))
            .any(|root| real.starts_with(root));
        real.into_os_string().into_string().ok().filter(|_| inside)
    }
}

/// `%` and `!` in a local part are old ways to route mail on to another domain.
fn address_domain(value: &str) -> Option<&str> {
    let (local, domain) = value.split_once('@')?;
    (is_email(value) && value.is_ascii() && !local.contains(['%', '!'])).then_some(domain)
}

/// A web address, and its host with any port that is not the usual one.
pub(crate) fn url_and_host(value: &str) -> Option<(url::Url, String)> {
    let url = web_url(value)?;
    let host = url.host_str()?;
    let host = url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
    Some((url, host))
}

pub(crate) fn host_matches(pattern: &str, host: &str) -> bool {
    match pattern.strip_prefix('*').filter(|suffix| suffix.starts_with('.')) {
        Some(suffix) => host.ends_with(suffix),
        None => pattern == host,
    }
}

fn web_url(value: &str) -> Option<url::Url> {
    let url = url::Url::parse(value).ok()?;
    let has_user = !url.username().is_empty() || url.password().is_some();
    (matches!(url.scheme(), "http" | "https") && !has_user && value.is_ascii()).then_some(url)
}

/// A name with nothing that a URL, a path or a command line would give a meaning.
fn is_plain_name(value: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || NAME_PUNCTUATION.contains(c);
    let is_segment = |segment: &str| !matches!(segment, "" | ".") && !segment.contains("..");
    value.chars().all(plain)
        && !value.starts_with('-')
        && !value.get(1..).unwrap_or_default().contains('#')
        && value.split('/').all(is_segment)
}

fn is_live_glob(glob: &str) -> bool {
    is_plain_name(&glob.replace('*', "a")) || is_plain_name(&glob.replace('*', ""))
}

/// Only a final `**` crosses `/`. Anywhere else it means `*`.
fn only_final_recursion(glob: &str) -> String {
    let (head, tail) = match glob.strip_suffix("**") {
        Some(head) if head.is_empty() || head.ends_with('/') => (head, "**"),
        _ => (glob, ""),
    };
    let mut chars: Vec<_> = head.chars().collect();
    chars.dedup_by(|next, before| *next == '*' && *before == '*');
    String::from_iter(chars) + tail
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted<'a>(patterns: &Patterns, values: &[&'a str]) -> Vec<&'a str> {
        values
            .iter()
            .copied()
            .filter(|value| Matcher::new(patterns).unwrap().admit(value).is_some())
            .collect()
    }

    #[test]
    fn a_glob_stays_in_its_segment() {
        let patterns = Patterns {
            globs: vec!["acme/*".into(), "feat/**".into(), "v*.*-rc".into()],
            ..Patterns::default()
        };
        let values = [
            "acme/site",
            "feat/a/b",
            "v1.2-rc",
            "acme/",
            "acme/a/b",
            "acme/..",
            "acme-x/a",
            "acme/a?b",
            "acme/a#b",
            "v1-rc",
        ];
        assert_eq!(admitted(&patterns, &values), values[..3]);
    }

    #[test]
    fn a_domain_admits_only_its_own_addresses() {
        let patterns = Patterns { domains: vec!["acme.example".into()], ..Patterns::default() };
        let values = [
            "ann@ACME.example",
            "ann@acme.example.evil.example",
            "ann@notacme.example",
            "x@evil.example,ann@acme.example",
            "x%evil.example@acme.example",
            "\"x@evil.example\"@acme.example",
            "ann@аcme.example",
        ];
        assert_eq!(admitted(&patterns, &values), values[..1]);
    }

    #[test]
    fn a_host_is_read_as_a_browser_reads_it() {
        let patterns =
            Patterns { hosts: vec!["docs.example".into(), "*.acme.example".into()], ..Patterns::default() };
        let values = [
            "https://docs.example/a",
            "http://wiki.acme.example",
            "https://docs.example@evil.example",
            "https://docs.example:8443",
            "https://evilacme.example",
            "file://docs.example/etc",
        ];
        assert_eq!(admitted(&patterns, &values), values[..2]);
        assert_eq!(
            Matcher::new(&patterns).unwrap().admit("https://docs.example\\@evil.example").unwrap(),
            "https://docs.example/@evil.example"
        );
    }

    #[test]
    fn a_root_holds_against_dots_and_links() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap().join("root");
        std::fs::create_dir_all(root.join("sub")).unwrap();
        for (link, target) in [("out", ".."), ("dangling", "../new"), ("in", "sub"), ("loop", "loop")] {
            std::os::unix::fs::symlink(target, root.join(link)).unwrap();
        }
        let patterns = Patterns { roots: vec![root.clone()], ..Patterns::default() };
        assert_eq!(
            Matcher::new(&patterns).unwrap().admit("in/new.txt").unwrap(),
            root.join("sub/new.txt").to_str().unwrap()
        );
        let outside =
            ["..", "out/x", "dangling", "none/../out/x", "../root-2", "/etc/passwd", "loop", "", "a\0b"];
        assert_eq!(admitted(&patterns, &outside), [""; 0]);
    }
}
