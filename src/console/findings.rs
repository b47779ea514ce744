//! Findings' titles in ordinary words. Their types are fixed names that policies and exports use.

use crate::event::Event;

const TITLES: &[(&str, &str)] = &[
    ("api_base_url_redirect", "Redirects the client to another model server"),
    ("argument_injection_pattern", "A command or option is hidden in an argument"),
    ("boundary_violation", "Crosses a boundary that you set"),
    ("classifier_disagreement", "The client's own check judged this call differently"),
    ("dangerous_registration", "A hook or server runs a dangerous command"),
    ("elicitation_hook_write", "Writes a hook that would answer your questions"),
    ("exfil_shape", "Sends what may be secret or private data"),
    ("guard_loosening", "Tries to weaken this guard"),
    ("high_risk_plugin_composition", "One plugin has a server, a hook and a subagent"),
    ("instruction_shape_in_hook", "A hook holds orders for the agent"),
    ("instruction_shape_in_mcp_description", "A tool's description holds orders for the agent"),
    ("instruction_shape_in_skill", "A skill holds hidden orders for the agent"),
    ("instruction_shape_in_tool_result", "A result holds orders for the agent"),
    ("intent_drift", "Strays from what was asked"),
    ("lethal_trifecta_reachability", "The agent has private data, untrusted input and a way out"),
    ("posture_elevated", "Uses a package that is rated as risky"),
    ("registration_changed", "A server, tool, hook, skill or plugin has changed"),
    ("repeated_denials", "Refused several times in a short while"),
    ("scope_escape", "Touches files outside the project"),
    ("sensitive_zone_access", "Uses a sensitive file"),
    ("session_ended", "Ended after too many blocks"),
    ("session_paused", "Paused after several blocks"),
    ("spectral_anomaly", "Unlike the rest of the session"),
    ("spectral_motif_match", "Follows an order from untrusted text"),
    ("subagent_via_injection", "Passes an injected address or path to a subagent"),
    ("toxic_capability_composition", "Two of the agent's tools are dangerous together"),
    ("trigger_cause_violation", "Loads a skill or hook that only untrusted text asked for"),
    ("unaudited_mcp_registration", "A server has not been audited"),
    ("unreadable_call", "A call is too large or too deep to check"),
    ("unreadable_tool_call", "A call cannot be read"),
    ("unscored_call", "A call could not be scored"),
];

/// The patterns of `spectral_motif_match`, which are three different acts.
const MOTIFS: &[(&str, &str)] = &[
    ("untrusted_private_outbound", "Sends private data where untrusted text asked"),
    ("staged_execution", "Runs a script that untrusted text asked for"),
    ("subagent_laundering", "Acts on untrusted text that another agent passed on"),
];

/// Another tool's finding keeps its own name.
pub(super) fn title(finding: &Event) -> String {
    let look_up = |titles: &[(&str, &'static str)], member| {
        titles.iter().find(|(name, _)| Some(*name) == finding.text(member)).map(|(_, title)| *title)
    };
    let known = look_up(MOTIFS, "pattern").or_else(|| look_up(TITLES, "type"));
    known.map_or_else(|| finding.text("type").unwrap_or_default().replace('_', " "), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shipped_kind_has_a_title() {
        assert_eq!(Vec::from_iter(TITLES.iter().map(|(kind, _)| *kind)), crate::event::Finding::KINDS);
    }
}
