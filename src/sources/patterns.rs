//! Sources that are rules and not lists. Each kind knows its values, so a pattern cannot be outwitted by spelling.

use std::path::Path;

use crate::config::Patterns;
use crate::decide::is_email;
use crate::host;

impl Patterns {
    /// The value as it should be sent, if a pattern admits it.
    pub(super) fn admit(&self, value: &str) -> Option<String> {
        let by_glob = is_plain_name(value) && self.globs.iter().any(|glob| glob_matches(glob, value));
        let as_given = (by_glob || self.admits_address(value)).then(|| value.to_owned());
        as_given.or_else(|| self.admit_url(value)).or_else(|| self.admit_path(value))
    }

    /// Whether "no match" means something for this value. Where patterns are a deny list, it must.
    pub(super) fn can_judge(&self, value: &str) -> bool {
        self.globs.is_empty() || is_plain_name(value)
    }

    /// `%` and `!` in a local part are old ways to route mail on to another domain.
    fn admits_address(&self, value: &str) -> bool {
        let parts = value
            .split_once('@')
            .filter(|(local, _)| is_email(value) && value.is_ascii() && !local.contains(['%', '!']));
        parts.is_some_and(|(_, domain)| self.domains.iter().any(|known| known.eq_ignore_ascii_case(domain)))
    }

    /// The URL is sent as we parsed it, so that the server's parser cannot find another host in it.
    fn admit_url(&self, value: &str) -> Option<String> {
        let url = url::Url::parse(value).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let host = url
            .host_str()
            .filter(|_| url.username().is_empty() && url.password().is_none() && value.is_ascii())?;
        let host = url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
        let admits = |known: &String| match known.strip_prefix('*').filter(|suffix| suffix.starts_with('.')) {
            Some(suffix) => host.ends_with(suffix),
            None => *known == host,
        };
        self.hosts.iter().any(admits).then(|| url.into())
    }

    /// The path is sent with its links resolved. A relative one starts at the first root.
    fn admit_path(&self, value: &str) -> Option<String> {
        let written = host::expand_home(Path::new(value));
        let real = host::real_path(&self.roots.first()?.join(written)).filter(|_| !value.is_empty())?;
        let inside =
            self.roots.iter().filter_map(|root| host::real_path(root)).any(|root| real.starts_with(root));
        real.into_os_string().into_string().ok().filter(|_| inside)
    }
}

/// A name with nothing that a URL, a path or a command line would give a meaning.
fn is_plain_name(value: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./+@#".contains(c);
    let is_segment = |segment: &str| !matches!(segment, "" | ".") && !segment.contains("..");
    value.chars().all(plain)
        && !value.starts_with('-')
        && !value.get(1..).unwrap_or_default().contains('#')
        && value.split('/').all(is_segment)
}

/// `*` stays within one `/`-separated segment; a final `**` takes one or more of them.
fn glob_matches(glob: &str, value: &str) -> bool {
    let mut segments = value.split('/');
    let mut patterns = glob.split('/').peekable();
    while let Some(pattern) = patterns.next() {
        match segments.next() {
            Some(_) if pattern == "**" && patterns.peek().is_none() => return true,
            Some(segment) if segment_matches(pattern, segment) => {}
            _ => return false,
        }
    }
    segments.next().is_none()
}

fn segment_matches(pattern: &str, segment: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == segment };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = segment.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail));
    inner.is_some_and(|inner| {
        middle.split('*').try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted<'a>(patterns: &Patterns, values: &[&'a str]) -> Vec<&'a str> {
        values.iter().copied().filter(|value| patterns.admit(value).is_some()).collect()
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
            patterns.admit("https://docs.example\\@evil.example").unwrap(),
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
        assert_eq!(patterns.admit("in/new.txt").unwrap(), root.join("sub/new.txt").to_str().unwrap());
        let outside =
            ["..", "out/x", "dangling", "none/../out/x", "../root-2", "/etc/passwd", "loop", "", "a\0b"];
        assert_eq!(admitted(&patterns, &outside), [""; 0]);
    }
}
