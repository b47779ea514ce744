//! What would let a call run that was asked about or refused.

use std::path::PathBuf;

use toml_edit::{Array, InlineTable, Table};

use crate::config::CLIENT;
use crate::decide::{DenialCode, Exception, Stage};
use crate::deployment::Deployment;
use crate::hosts;
use crate::identity::{DecisionReceipt, RecordedVerdict, Remedy};
use crate::json::Json;

/// The narrowest change under which a call would run unasked.
#[derive(Clone, PartialEq)]
pub(crate) enum Change {
    Host(String),
    Folder(PathBuf),
    Exception(Exception),
    /// Adds a value, such as a payee, to a registry.
    Trust {
        registry: String,
        value: String,
    },
}

impl Change {
    pub(crate) fn for_decision(deployment: &Deployment, decision: &DecisionReceipt) -> Option<Self> {
        // An exception would only take our warning out of the client's own question.
        let (config, remedy) = (&deployment.config, decision.remedy().filter(|_| !leaves_sandbox(decision))?);
        let hosts: Vec<_> = values_of(&remedy).into_iter().filter_map(hosts::of_url).collect();
        if !hosts.is_empty() && hosts::registry(config, hosts::REGISTRY).is_some() {
            let listed = hosts::list(deployment);
            if let Some(host) = hosts.into_iter().find(|host| !hosts::covers(&listed, host)) {
                return Some(Self::Host(host));
            }
        }
        let (registries, value) = match remedy {
            Remedy::Exception(exception) => return Some(Self::Exception(exception)),
            Remedy::Trust { registries, value } => (registries, value),
        };
        if let Some(folder) = registries.iter().find_map(|name| config.folder_to_allow(name, &value)) {
            return Some(Self::Folder(folder));
        }
        let is_addable = |name: &String| config.registries.get(name).is_some_and(|it| it.addable);
        Some(Self::Trust { registry: registries.into_iter().find(is_addable)?, value })
    }

    pub(crate) fn advice(&self) -> &'static str {
        match self {
            Self::Host(_) => "To allow this host from now on:",
            Self::Folder(_) => "To treat that folder as part of every project:",
            Self::Exception(_) => "To let it run unasked with these values (add --any-values for all):",
            Self::Trust { .. } => {
                "The agent chose this value. If you have checked it elsewhere, to trust it from now on:"
            }
        }
    }

    /// `seq` is the number of the decision's receipt.
    pub(crate) fn command(&self, deployment: &Deployment, seq: i64) -> String {
        let config = &deployment.config;
        match self {
            Self::Host(host) => config.command(&["allow", "host", host]),
            Self::Folder(folder) => config.command(&["allow", "folder", &folder.to_string_lossy()]),
            Self::Exception(_) => config.command(&["allow", "call", &seq.to_string()]),
            Self::Trust { registry, value } => {
                let value = format!("--value={value}");
                config.command(&["approvals", "trust", "--registry", registry, &value, "--for-good"])
            }
        }
    }
}

pub(super) fn values_of(remedy: &Remedy) -> Vec<&str> {
    match remedy {
        Remedy::Exception(exception) => {
            exception.params.iter().flat_map(|params| params.values().flatten()).map(String::as_str).collect()
        }
        Remedy::Trust { value, .. } => vec![value],
    }
}

/// The members of an exception's `[[exceptions]]` table.
pub(crate) fn exception_table(exception: &Exception) -> Table {
    let mut entry = Table::new();
    entry.insert("tool", toml_edit::value(&exception.tool));
    entry.insert("rules", toml_edit::value(Array::from_iter(&exception.rules)));
    if let Some(params) = &exception.params {
        let params = params.iter().map(|(name, values)| (name, Array::from_iter(values)));
        entry.insert("params", toml_edit::value(InlineTable::from_iter(params)));
    }
    entry
}

/// An answer of no is none, since the question before it has the reason.
pub(crate) fn is_interruption(decision: &DecisionReceipt) -> bool {
    let is_answer = decision.code.is_some_and(|code| code.stage() == Stage::Approval)
        && decision.policies.is_empty()
        && decision.code != Some(DenialCode::Rejected);
    decision.decision != RecordedVerdict::Allow && decision.trial != Some(true) && !is_answer
}

fn leaves_sandbox(decision: &DecisionReceipt) -> bool {
    decision.server == CLIENT
        && decision.values.proposal.as_ref().is_some_and(|call| call.get("leaves_sandbox").is_some())
}

/// A sentence, and the command that it introduces.
pub(crate) fn advice(
    deployment: &Deployment,
    seq: i64,
    decision: &DecisionReceipt,
) -> (&'static str, Option<String>) {
    let with = |advice, words: &[&str]| (advice, Some(deployment.config.command(words)));
    if let Some(change) = Change::for_decision(deployment, decision) {
        return (change.advice(), Some(change.command(deployment, seq)));
    }
    if let Some(request) = &decision.pending {
        return with("To let it run once:", &["approvals", "approve", request]);
    }
    match decision.code {
        Some(DenialCode::MandateRevoked | DenialCode::MandateExpired | DenialCode::CallLimit) => {
            with("To go on, with a fresh mandate:", &["mandate", "renew"])
        }
        Some(DenialCode::OutsideRoles) => with(
            "If this person should have the tool, add it to the `tools` of a role whose `groups` has one of theirs. \
             To see the roles:",
            &["check"],
        ),
        Some(DenialCode::OverBudget) if decision.groups.is_some() => {
            ("Raise that limit in the config. A role's is its `budget`, which is for each person.", None)
        }
        Some(DenialCode::NotSent) => with(
            "No rule refused it: the tool or its server was not available. A withheld tool needs `tools accept`, and \
             a `per_user` server the person's linked account. To see what is withheld:",
            &["tools", "list"],
        ),
        Some(DenialCode::OverBudget) => {
            with("Raise that limit in the config. To see what is spent:", &["mandate", "show"])
        }
        Some(DenialCode::UnsettledCall) => with("Say what became of the earlier call:", &["settle"]),
        Some(DenialCode::Rejected) => {
            with("To find the rejection, and lift it:", &["approvals", "list", "--all"])
        }
        Some(DenialCode::UnknownTool) => {
            with("To see which tools are hidden or withheld:", &["tools", "list"])
        }
        Some(DenialCode::Alarm) => {
            // The monitor's notice ends with it.
            let notice = decision.values.reason.as_ref().and_then(Json::as_str).unwrap_or_default();
            ("To overrule the monitor:", notice.lines().next_back().map(|line| line.trim().to_owned()))
        }
        Some(DenialCode::ProtectedFile) => {
            ("No command allows this, since the file governs the agent.", None)
        }
        _ if leaves_sandbox(decision) && decision.decision == RecordedVerdict::Ask => {
            ("No command allows this for good: the client asks whenever a command leaves its sandbox.", None)
        }
        _ if decision.session.as_ref().is_some_and(|session| session.alarmed) => (
            "The session has an alarm, and a new session starts without one. To see it:",
            Some("intentplane monitor findings".to_owned()),
        ),
        _ => with(
            "No command allows this for good. To see what would have to differ:",
            &["explain", &seq.to_string()],
        ),
    }
}
