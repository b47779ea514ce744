//! The one list of hosts, for fetch servers, WebFetch and the shell: the config's `[registries.hosts]`, and the
//! hosts that the person has added since.
//!
//! Additions are kept in the state folder, so that each process sees one at once and the config need not change.

mod address;
mod seed;

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use miette::IntoDiagnostic;

pub(crate) use address::Scope;
pub(crate) use seed::{Seed, seed};

use crate::config::{Config, Location, Registry};
use crate::decide::Mandate;
use crate::deployment::Deployment;
use crate::identity::ReceiptBody;
use crate::json::Json;
use crate::sources::{host_matches, url_and_host};
use crate::text::excerpt;
use crate::{atomic_file, host};

/// The registry's name in the config.
pub(crate) const REGISTRY: &str = "hosts";
/// In the state folder: a file of added hosts for each deployment.
pub(crate) const FOLDER: &str = "hosts";
/// What an addition is called in its receipt.
pub(crate) const ACT: &str = "allow host";

const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ADDED: usize = 10_000;
/// The longest name in the DNS, with a port.
const MAX_HOST_BYTES: usize = 253 + 6;

#[derive(Debug, thiserror::Error)]
pub(crate) enum InvalidHost {
    #[error("`{0}` is not a host; write one like `docs.example`, `*.acme.example` or `localhost:3000`")]
    Unreadable(String),
    #[error("`{0}` covers a whole top-level domain; name a domain, like `*.acme.example`")]
    TooWide(String),
    #[error("`{0}` is a link-local, metadata or reserved address, which cannot be allowed")]
    Forbidden(String),
}

/// A host as the list spells it, from a host or a URL as a person would type it.
pub(crate) fn entry(typed: &str) -> Result<String, InvalidHost> {
    let (typed, shown) = (typed.trim(), excerpt(typed.trim(), 80));
    let (prefix, rest) = typed.strip_prefix("*.").map_or(("", typed), |rest| ("*.", rest));
    let url = if rest.contains("://") { rest.to_owned() } else { format!("https://{rest}") };
    // The first parse turns an international name into ASCII.
    let found = url::Url::parse(&url).ok().and_then(|url| url_and_host(url.as_str()));
    let is_plain = |host: &str| {
        host.len() <= MAX_HOST_BYTES
            && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c))
    };
    let Some((url, host)) = found.filter(|(_, host)| is_plain(host)) else {
        return Err(InvalidHost::Unreadable(shown));
    };
    if !prefix.is_empty() && !url.domain().is_some_and(|name| name.trim_matches('.').contains('.')) {
        return Err(InvalidHost::TooWide(shown));
    }
    if Scope::of_host(&host) == Scope::Forbidden {
        return Err(InvalidHost::Forbidden(shown));
    }
    Ok(format!("{prefix}{}", host.strip_suffix(":80").unwrap_or(&host)))
}

/// The host that a URL names, if it is one that can be added.
pub(crate) fn of_url(url: &str) -> Option<String> {
    entry(&url_and_host(url)?.1).ok().filter(|host| !host.starts_with('*'))
}

pub(crate) fn covers(list: &[String], host: &str) -> bool {
    list.iter().any(|known| host_matches(known, host))
}

/// The config's list, if `source` is that list or a pack's name for it.
pub(crate) fn registry<'a>(config: &'a Config, source: &str) -> Option<&'a Registry> {
    let list = config.registries.get(REGISTRY).filter(|list| !list.is_deny_list())?;
    let is_same = source.rsplit('.').next() == Some(REGISTRY)
        && matches!(list.location, Location::Patterns(_))
        && config.registries.get(source)?.location == list.location;
    is_same.then_some(list)
}

/// Additions are the config's own person's, and hold for nobody else who uses the gateway.
pub(crate) fn is_for(config: &Config, mandate: &Mandate) -> bool {
    mandate.tenant == config.mandate.tenant && mandate.principal == config.mandate.principal
}

/// The hosts that the config itself names.
pub(crate) fn configured(config: &Config) -> &[String] {
    match registry(config, REGISTRY).map(|list| &list.location) {
        Some(Location::Patterns(patterns)) => &patterns.hosts,
        _ => &[],
    }
}

/// The whole list.
pub(crate) fn list(deployment: &Deployment) -> Vec<String> {
    let mut all = configured(&deployment.config).to_vec();
    all.extend(Added::of(deployment).read_or_warn());
    all.sort();
    all.dedup();
    all
}

/// Adds a host that the person chose in their client's dialog, with a receipt.
pub(crate) fn add(deployment: &Deployment, host: &str) -> miette::Result<()> {
    let host = entry(host).into_diagnostic()?;
    let details = Json::from(&serde_json::json!({"host": host, "chosen_in": "client"}));
    let receipt = ReceiptBody::Administration { act: ACT, signature: None, details: Some(&details) };
    deployment.receipts.record(&deployment.config.mandate.tenant, receipt).into_diagnostic()?;
    Added::of(deployment).insert(&host).into_diagnostic()?;
    // The gateway edits no client's settings, so the command line puts the host on the shells' lists.
    let mut command =
        std::process::Command::new(std::env::current_exe().into_diagnostic()?.with_file_name("intentplane"));
    command.args(["allow", "host", &host, "--config"]).arg(&deployment.config.path);
    if !command.env("INTENTPLANE_HOME", &deployment.dir).output().is_ok_and(|output| output.status.success())
    {
        tracing::warn!("the shell cannot reach {host} until `intentplane setup` is run");
    }
    Ok(())
}

/// Refuses a host that leads to an address which the person has not named. The error says what they can do.
pub(crate) fn check_addresses(list: &[String], host: &str, addresses: &[SocketAddr]) -> Result<(), String> {
    let is_named_as_private = Scope::of_host(host) == Scope::Private;
    for address in addresses {
        let url = format!("{}://{address}", if address.port() == 80 { "http" } else { "https" });
        match (Scope::of(address.ip()), of_url(&url)) {
            (Scope::Public, _) => {}
            (Scope::Private, Some(own)) if is_named_as_private || covers(list, &own) => {}
            (Scope::Private, Some(own)) => {
                return Err(format!(
                    "{host} leads to the private address {own}. If that is their own server, the person can allow \
                     it with `{}`",
                    command(&own)
                ));
            }
            _ => return Err(format!("{host} leads to a link-local, metadata or reserved address")),
        }
    }
    Ok(())
}

/// The same for a URL that another program is about to fetch. A name that does not resolve here is left to it.
pub(crate) async fn check_url(deployment: &Deployment, url: &str) -> Result<(), String> {
    let Some((url, host)) = url_and_host(url) else { return Ok(()) };
    check_addresses(&list(deployment), &host, &resolve(&url).await.unwrap_or_default())
}

pub(crate) async fn resolve(url: &url::Url) -> io::Result<Vec<SocketAddr>> {
    let (name, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    Ok(tokio::time::timeout(RESOLVE_TIMEOUT, tokio::net::lookup_host(format!("{name}:{port}")))
        .await??
        .collect())
}

/// The command that adds a host, ready for a shell.
pub(crate) fn command(host: &str) -> String {
    let quote = if host.contains(['[', '*']) { "'" } else { "" };
    format!("intentplane {ACT} {quote}{host}{quote}")
}

/// The hosts that were added to one deployment's list: a file with one on each line.
pub(crate) struct Added(PathBuf);

impl Added {
    pub(crate) fn of(deployment: &Deployment) -> Self {
        Self::at(&deployment.dir, &deployment.id)
    }

    pub(crate) fn at(state_dir: &Path, deployment: &str) -> Self {
        Self(state_dir.join(FOLDER).join(crate::event::short_hash(deployment.as_bytes())))
    }

    pub(crate) fn read(&self) -> io::Result<Vec<String>> {
        match std::fs::read_to_string(&self.0) {
            Ok(text) => Ok(text.lines().map(str::to_owned).collect()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(io::Error::other(format!("{}: {error}", self.0.display()))),
        }
    }

    /// A file that cannot be read allows nothing.
    pub(crate) fn read_or_warn(&self) -> Vec<String> {
        self.read().inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default()
    }

    /// The caller has recorded the addition.
    pub(crate) fn insert(&self, host: &str) -> io::Result<()> {
        self.edit(host, true)
    }

    pub(crate) fn remove(&self, host: &str) -> io::Result<()> {
        self.edit(host, false)
    }

    fn edit(&self, host: &str, is_allowed: bool) -> io::Result<()> {
        let folder = self.0.parent().unwrap_or(&self.0);
        host::create_private_dir(folder)?;
        let lock = File::open(folder)?;
        lock.lock()?;
        let mut hosts = self.read()?;
        hosts.retain(|known| known != host);
        hosts.extend(is_allowed.then(|| host.to_owned()));
        if hosts.len() > MAX_ADDED {
            return Err(io::Error::other(format!("{MAX_ADDED} hosts have been added already; remove some")));
        }
        atomic_file::write(&self.0, hosts.iter().flat_map(|host| [host.as_str(), "\n"]).collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_taken_as_people_type_it() {
        for (typed, listed) in [
            (" Docs.Example ", "docs.example"),
            ("https://docs.example/a?b", "docs.example"),
            ("docs.example:443", "docs.example"),
            ("docs.example:80", "docs.example"),
            ("http://localhost:3000/", "localhost:3000"),
            ("[::1]:3000", "[::1]:3000"),
            ("*.acme.example", "*.acme.example"),
            ("bücher.example", "xn--bcher-kva.example"),
        ] {
            assert_eq!(entry(typed).unwrap(), listed);
        }
        for typed in [
            "",
            "*",
            "*.com",
            "a b",
            "a.example,b.example",
            "me@a.example",
            "ftp://a.example",
            "169.254.169.254",
        ] {
            assert!(entry(typed).is_err(), "{typed}");
        }
        assert_eq!(of_url("https://*.acme.example/"), None);
    }

    #[test]
    fn a_name_reaches_a_private_address_only_if_that_address_is_listed() {
        let check = |list: &[&str], host, addresses: &[&str]| {
            let list: Vec<_> = list.iter().map(ToString::to_string).collect();
            check_addresses(&list, host, &Vec::from_iter(addresses.iter().map(|it| it.parse().unwrap())))
        };
        assert!(check(&[], "a.example", &["8.8.8.8:443"]).is_ok());
        let refusal = check(&["a.example"], "a.example", &["8.8.8.8:443", "10.0.0.5:443"]).unwrap_err();
        assert!(refusal.contains("`intentplane allow host 10.0.0.5`"), "{refusal}");
        assert!(check(&["10.0.0.5"], "a.example", &["10.0.0.5:443"]).is_ok());
        assert!(check(&["10.0.0.5"], "a.example:81", &["10.0.0.5:81"]).is_err());
        assert!(check(&[], "localhost:3000", &["127.0.0.1:3000", "[::1]:3000"]).is_ok());
        assert!(check(&["169.254.169.254"], "a.example", &["169.254.169.254:80"]).is_err());
    }
}
