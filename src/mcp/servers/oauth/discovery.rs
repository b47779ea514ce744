//! From a server's address to its authorization server's endpoints (RFC 9728, RFC 8414).

use miette::{Result, bail, miette};
use regex::Regex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::{Host, Url};

use super::tokens::fetch;
use crate::config::server::OAuth;
use crate::text::excerpt;

#[derive(Deserialize)]
struct Resource {
    resource: String,
    authorization_servers: Vec<String>,
    scopes_supported: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
pub(super) struct Issuer {
    pub(super) issuer: String,
    pub(super) authorization_endpoint: String,
    pub(super) token_endpoint: String,
    pub(super) registration_endpoint: Option<String>,
    pub(super) revocation_endpoint: Option<String>,
    pub(super) scopes_supported: Option<Vec<String>>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    code_challenge_methods_supported: Option<Vec<String>>,
    #[serde(default)]
    pub(super) client_id_metadata_document_supported: bool,
    #[serde(default)]
    pub(super) authorization_response_iss_parameter_supported: bool,
}

impl Issuer {
    /// Where MCP 2025-03-26 puts the endpoints of a server that publishes no metadata.
    fn with_default_endpoints(origin: &str) -> Self {
        Self {
            issuer: origin.to_owned(),
            authorization_endpoint: format!("{origin}/authorize"),
            token_endpoint: format!("{origin}/token"),
            registration_endpoint: Some(format!("{origin}/register")),
            ..Self::default()
        }
    }

    /// RFC 8414 wants the issuer to be the address that was asked, and many large services name another one.
    ///
    /// The danger is metadata that claims an honest issuer in order to receive its codes. That cannot happen while
    /// the token endpoint is on the issuer's own origin.
    fn is_trustworthy(&self, asked: &Url) -> bool {
        let (Ok(issuer), Ok(token_endpoint)) = (Url::parse(&self.issuer), Url::parse(&self.token_endpoint))
        else {
            return false;
        };
        issuer == *asked || issuer.origin() == token_endpoint.origin()
    }
}

pub(super) struct Discovered {
    pub(super) issuer: Issuer,
    pub(super) resource: String,
    pub(super) scopes: Vec<String>,
}

pub(super) async fn discover(server: &Url, challenge: &str, config: &OAuth) -> Result<Discovered> {
    let places = match parameter(challenge, "resource_metadata") {
        Some(place) => vec![place],
        None => [server.path(), ""].map(|path| well_known(server, "oauth-protected-resource", path)).into(),
    };
    // Servers from before there was such a document are their own authorization server.
    let published: Option<Resource> = first(server, &places).await?;
    let has_resource_metadata = published.is_some();
    let resource = published.unwrap_or_else(|| Resource {
        resource: format!("{}{}", server.origin().ascii_serialization(), server.path().trim_end_matches('/')),
        authorization_servers: vec![server.origin().ascii_serialization()],
        scopes_supported: None,
    });
    if config.resource.is_none() && !Url::parse(&resource.resource).is_ok_and(|named| covers(&named, server))
    {
        bail!(
            help = "if that is right, set it as `resource` under [servers.oauth]",
            "the server asks for a token for `{}`, which is not its address",
            excerpt(&resource.resource, 200)
        );
    }

    let name = resource
        .authorization_servers
        .first()
        .ok_or_else(|| miette!("the server names no authorization server"))?;
    let url = endpoint(server, name)?;
    let mut places = Vec::from(
        ["oauth-authorization-server", "openid-configuration"].map(|it| well_known(&url, it, url.path())),
    );
    places.push(format!("{}/.well-known/openid-configuration", url.as_str().trim_end_matches('/')));
    places.dedup();
    let mut issuer: Issuer = match first(server, &places).await? {
        Some(issuer) => issuer,
        None if has_resource_metadata => bail!("{url} publishes no OAuth metadata"),
        None => Issuer::with_default_endpoints(name),
    };
    if !issuer.is_trustworthy(&url) && config.issuer.as_ref() != Some(&issuer.issuer) {
        bail!(
            help = "if you trust that, set it as `issuer` under [servers.oauth]",
            "the metadata at {url} belongs to another issuer, `{}`",
            excerpt(&issuer.issuer, 200)
        );
    }
    // Some servers support PKCE without saying so. We always use it.
    if issuer
        .code_challenge_methods_supported
        .as_ref()
        .is_some_and(|all| !all.iter().any(|method| method == "S256"))
    {
        bail!("{url} does not support PKCE with S256, which MCP requires");
    }
    for place in [&issuer.authorization_endpoint, &issuer.token_endpoint]
        .into_iter()
        .chain(&issuer.registration_endpoint)
    {
        endpoint(server, place)?;
    }
    issuer.revocation_endpoint.take_if(|place| endpoint(server, place).is_err());
    let challenged =
        parameter(challenge, "scope").map(|scope| scope.split_whitespace().map(str::to_owned).collect());
    Ok(Discovered {
        issuer,
        resource: config.resource.clone().unwrap_or(resource.resource),
        scopes: challenged.or(resource.scopes_supported).unwrap_or_default(),
    })
}

async fn first<T: DeserializeOwned>(server: &Url, places: &[String]) -> Result<Option<T>> {
    for place in places {
        if let Ok(document) =
            fetch(hyper::Request::get(endpoint(server, place)?.as_str()), String::new()).await
        {
            return Ok(Some(document));
        }
    }
    Ok(None)
}

fn well_known(base: &Url, document: &str, path: &str) -> String {
    format!("{}/.well-known/{document}{}", base.origin().ascii_serialization(), path.trim_end_matches('/'))
}

fn covers(resource: &Url, server: &Url) -> bool {
    let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    resource.origin() == server.origin() && folder(server).starts_with(&folder(resource))
}

/// An address that the server has named. It must be HTTPS; only a local server may name a local one.
fn endpoint(server: &Url, named: &str) -> Result<Url> {
    let is_allowed = |url: &Url| match url.scheme() {
        "http" | "https" if is_local(url) => is_local(server),
        scheme => scheme == "https",
    };
    let refused = || {
        miette!("signing in would go through `{}`, which is not a remote HTTPS address", excerpt(named, 200))
    };
    Url::parse(named).ok().filter(is_allowed).ok_or_else(refused)
}

fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

/// A parameter of a `WWW-Authenticate` challenge.
fn parameter(challenge: &str, name: &str) -> Option<String> {
    let pairs = Regex::new(r#"([A-Za-z_]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]+))"#).ok()?;
    let pair = pairs
        .captures_iter(challenge)
        .find(|pair| pair.get(1).is_some_and(|key| key.as_str().eq_ignore_ascii_case(name)))?;
    Some(pair.get(2).or(pair.get(3))?.as_str().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_is_not_found_inside_the_value_of_another() {
        let challenge = r#"Bearer error_description="needs scope=\"admin\"", scope="a b", error=x"#;
        assert_eq!(parameter(challenge, "scope").unwrap(), "a b");
        assert_eq!(parameter(challenge, "error").unwrap(), "x");
    }

    #[test]
    fn a_remote_server_can_name_only_remote_https_addresses() {
        let server = Url::parse("https://mcp.example/mcp").unwrap();
        assert!(endpoint(&server, "https://id.example/token").is_ok());
        for named in ["http://id.example/token", "https://localhost/x", "http://[::1]/x", "file:///x", "-x"] {
            assert!(endpoint(&server, named).is_err(), "{named}");
        }
    }
}
