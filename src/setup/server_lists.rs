//! Claude Code's `allowedMcpServers` and `deniedMcpServers`.

use serde_json::Value;

use super::clients::Layers;
use super::entry::expand_as_claude;
use crate::config::server::Launch;

const NAME: &str = "serverName";
const COMMAND: &str = "serverCommand";
const URL: &str = "serverUrl";

pub(super) struct ServerLists<'a> {
    /// `None` admits every server.
    allowed: Option<Vec<&'a Value>>,
    denied: Vec<&'a Value>,
}

impl<'a> ServerLists<'a> {
    pub(super) fn of(layers: &'a Layers) -> Self {
        let merged = |key: &str, with_own: bool| {
            let files = layers.own.iter().filter(|_| with_own).chain(&layers.managed);
            let lists: Vec<_> = files.filter_map(|(_, settings)| settings.get(key)?.as_array()).collect();
            (!lists.is_empty()).then(|| lists.into_iter().flatten().collect::<Vec<_>>())
        };
        let is_managed_only = layers.managed_switch("allowManagedMcpServersOnly", "").is_some();
        Self {
            allowed: merged("allowedMcpServers", !is_managed_only),
            denied: merged("deniedMcpServers", true).unwrap_or_default(),
        }
    }

    /// Without a `name`, only the rules on commands and URLs count.
    pub(super) fn refuse(&self, name: Option<&str>, launch: &Launch) -> bool {
        let is_named = |rule: &&Value| name.is_some_and(|name| rule.get(NAME).is_some_and(|it| it == name));
        let is_launched = |rule: &&Value| matches_launch(rule, launch);
        if self.denied.iter().any(|rule| is_named(rule) || is_launched(rule)) {
            return true;
        }
        let Some(allowed) = &self.allowed else { return false };
        let kind = if matches!(launch, Launch::Url { .. }) { URL } else { COMMAND };
        if allowed.iter().any(|rule| rule.get(kind).is_some()) {
            !allowed.iter().any(is_launched)
        } else {
            name.is_some() && !allowed.iter().any(is_named)
        }
    }

    /// Whether a server of this name would be refused once its command is ours.
    pub(super) fn refuse_wrapper(&self, name: &str) -> bool {
        self.refuse(Some(name), &Launch::Command { words: Vec::new(), env: Default::default(), dir: None })
    }
}

fn matches_launch(rule: &Value, launch: &Launch) -> bool {
    match launch {
        Launch::Command { words, .. } => rule.get(COMMAND).and_then(Value::as_array).is_some_and(|wanted| {
            wanted
                .iter()
                .map(|word| expand_as_claude(word.as_str().unwrap_or_default()))
                .eq(words.iter().cloned())
        }),
        Launch::Url { url, .. } => {
            rule.get(URL).and_then(Value::as_str).is_some_and(|it| matches_url(&expand_as_claude(it), url))
        }
    }
}

/// `*` stands for any text. A host's case and last dot do not count, and a pattern with no path takes any.
fn matches_url(pattern: &str, url: &str) -> bool {
    let parts = |text: &str| {
        let (scheme, rest) = text.split_once("://").unwrap_or(("*", text));
        let (host, path) =
            rest.split_once('/').map_or((rest, None), |(host, path)| (host, Some(path.to_owned())));
        (format!("{scheme}://{}", host.trim_end_matches('.').replace(".:", ":")).to_lowercase(), path)
    };
    let fits = |pattern: &str, text: &str| {
        let pattern = format!("^{}$", regex::escape(pattern).replace(r"\*", ".*"));
        regex::Regex::new(&pattern).is_ok_and(|pattern| pattern.is_match(text))
    };
    let ((wanted_origin, wanted_path), (origin, path)) = (parts(pattern), parts(url));
    fits(&wanted_origin, &origin) && wanted_path.is_none_or(|wanted| fits(&wanted, &path.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_pattern_matches_as_claude_code_documents() {
        for pattern in ["https://mcp.example.com", "https://*.Example.com/*", "*://mcp.example.com./a*"] {
            assert!(matches_url(pattern, "https://MCP.example.com/api"), "{pattern}");
        }
        for pattern in ["https://example.com/*", "https://mcp.example.com/API", "http://*/*"] {
            assert!(!matches_url(pattern, "https://mcp.example.com/api"), "{pattern}");
        }
        assert!(!matches_url("https://*.example.com/*", "https://other.test/.example.com/"));
    }
}
