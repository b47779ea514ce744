//! `--proxy`: pointing Claude Code's model traffic at the monitor, where that is safe.

use serde_json::Value;

use super::clients::Layers;
use super::hook_state::claude_hooks_off;
use crate::host;

pub(super) const BASE_URL: &str = "ANTHROPIC_BASE_URL";

/// What the person gives up, which they are told before they agree.
pub(crate) const PROXY_COSTS: &str =
    "--proxy sends Claude Code's model traffic through the monitor. That has costs:
  - Claude Code no longer fetches your organisation's server-managed settings, so company policy may lapse.
  - Remote Control is off.
  - While the monitor is down, Claude Code cannot reach its model.
  - A call that the proxy stops ends the agent's turn.
  - The Claude desktop app ignores the setting, and Codex's traffic is not rerouted.";

const OTHER_PROVIDERS: [&str; 3] =
    ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"];
/// With one of these Claude Code would send a loopback request to the company's proxy, or lose its certificate.
const NETWORK_SETTINGS: [&str; 6] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "NODE_EXTRA_CA_CERTS",
    "CLAUDE_CODE_CLIENT_CERT",
];

/// A variable as Claude Code will have it.
pub(super) fn variable(layers: &Layers, name: &str) -> Option<String> {
    let set = layers.get(&format!("/env/{name}")).map(|(_, value)| match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    });
    set.or_else(|| host::variable(name)?.into_string().ok()).filter(|value| !value.is_empty())
}

/// Why the proxy would see nothing, or would cut Claude Code off from its model.
pub(super) fn obstacle(layers: &Layers) -> Option<String> {
    let is_on =
        |name: &&str| variable(layers, name).is_some_and(|value| !["0", "false"].contains(&value.as_str()));
    if let Some(name) = OTHER_PROVIDERS.into_iter().find(is_on) {
        return Some(format!("{name} is set, so Claude Code does not use {BASE_URL}"));
    }
    if let Some(name) = NETWORK_SETTINGS.into_iter().find(is_on) {
        return Some(format!("{name} is set, and Claude Code would apply it to the monitor"));
    }
    if let Some((file, _)) =
        layers.managed.iter().find(|(_, it)| it.pointer(&format!("/env/{BASE_URL}")).is_some())
    {
        return Some(format!("{} sets {BASE_URL}", file.display()));
    }
    claude_hooks_off(layers).map(|why| format!("{why}, so nothing would restart the monitor"))
}
