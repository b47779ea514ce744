//! `intentplane check`.

use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use miette::{IntoDiagnostic, ensure};

use super::main::Target;
use super::output;
use crate::approvals::{ApprovalQueue, SignatureFile, Standing};
use crate::authoring::{ConfigReport, check_config};
use crate::config::Config;
use crate::deployment::Deployment;
use crate::host::{self, block_on};
use crate::identity::Proof;
use crate::store::Store;
use crate::text::printable;

#[derive(Args)]
pub(super) struct Options {
    /// Also fail unless the signature file is a trusted administrator's, on the config as it is now
    #[arg(long)]
    signed: bool,
    /// Trust the key with this fingerprint, and need no store; may be repeated
    #[arg(long = "approver", value_name = "FINGERPRINT", requires = "signed", value_delimiter = ',')]
    approvers: Vec<String>,
    #[command(flatten)]
    target: Target,
}

pub(super) fn run(Options { signed, approvers, target }: &Options) -> miette::Result<ExitCode> {
    let report = match target.config_path().and_then(|path| Config::load(path)) {
        Ok(config) => {
            let config = Arc::new(config);
            let mut report = block_on(check_config(Arc::clone(&config), approvers.is_empty()))?;
            if approvers.is_empty() && !report.routes.is_empty() {
                match route_faults(&config) {
                    Ok(faults) => report.add_unusable(faults),
                    Err(error) => {
                        report.warnings.push(format!("the routes' approvers were not checked: {error}"))
                    }
                }
            }
            if *signed {
                report.add_signers(signers(&config, approvers));
            }
            report
        }
        Err(error) if target.json => ConfigReport::of_unloadable(&error),
        Err(error) => return Err(error),
    };
    match target.json {
        true => output::json(&report)?,
        false => show(&report),
    }
    Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// By the approvers of this machine's store. A check makes no store.
fn route_faults(config: &Config) -> miette::Result<Vec<String>> {
    let dir = host::state_dir().into_diagnostic()?;
    ensure!(Store::exists(&dir), "this machine has no store");
    ApprovalQueue::of_machine(&dir)?.route_faults(config).into_diagnostic()
}

/// Who has signed the config, of those whose keys are `trusted` or else enrolled in this machine's store.
fn signers(config: &Config, trusted: &[String]) -> miette::Result<Vec<String>> {
    let named = |proofs: &[Proof]| -> Vec<_> {
        proofs.iter().map(|proof| format!("{} (key {})", proof.statement.approver, proof.key.id())).collect()
    };
    let (mut proofs, path) = (SignatureFile::genuine_signatures(config)?, config.signature_file.display());
    let in_file = named(&proofs).join(", ");
    if !trusted.is_empty() {
        proofs.retain(|proof| trusted.iter().any(|key| key.trim().eq_ignore_ascii_case(&proof.key.id())));
        ensure!(!proofs.is_empty(), "{path} is signed by {in_file}, and by no key that --approver names");
        return Ok(named(&proofs));
    }
    ensure!(
        host::state_dir().is_ok_and(|dir| Store::exists(&dir)),
        "this machine has no store to say whose signature counts. Name each administrator's key with --approver \
         FINGERPRINT, from `intentplane approvers list`"
    );
    let queue = ApprovalQueue::of(&Deployment::open(&config.path)?);
    let standing = queue.config_standing(config)?;
    ensure!(
        standing != Standing::Withdrawn,
        "{path}: the signature was withdrawn, or the signer's key removed"
    );
    let counting = queue.config_signatures().into_diagnostic()?;
    proofs.retain(|proof| counting.iter().any(|signature| signature.proof == *proof));
    ensure!(
        !proofs.is_empty(),
        "{path} is signed by {in_file}, which does not count in {}; to trust a key without that store, name it \
         with --approver FINGERPRINT",
        queue.store
    );
    Ok(named(&proofs))
}

fn show(report: &ConfigReport) {
    let line = |label: &str, text: &str| output::say(format_args!("{label:<12}{}", printable(text)));
    for tool in &report.tools {
        let mut parts = vec![format!("{} as {}", tool.tool, tool.action)];
        parts.extend(tool.effect.map(|effect| format!("{effect}, by the origin of its values")));
        if !tool.targets.is_empty() {
            parts.push(format!("targets: {}", tool.targets.join(", ")));
        }
        if !tool.critical.is_empty() {
            parts.push(format!("critical: {}", tool.critical.join(", ")));
        } else if tool.effect.is_none() {
            parts.push("critical: none".to_owned());
        }
        line("decided", &parts.join("; "));
    }
    report.passthrough.iter().for_each(|tool| line("passthrough", tool));
    if let Some(issuer) = &report.issuer {
        line("sign-in", &format!("at {issuer}; not tried here, but by `intentplane doctor`"));
    }
    report.routes.iter().for_each(|route| line("route", route));
    report.roles.iter().for_each(|role| line("role", role));
    for source in &report.registries {
        let size = match source.records {
            None => "asked at each call".to_owned(),
            Some(1) => "1 record".to_owned(),
            Some(count) => format!("{count} records"),
        };
        line("source", &format!("{}: {size}", source.name));
    }
    report.signed_by.iter().for_each(|signer| line("signed by", signer));
    report.warnings.iter().for_each(|warning| line("warning", warning));
    report.errors.iter().for_each(|error| output::note(format_args!("{:<12}{}", "error", printable(error))));
    match (report.ok, report.redundant_rules) {
        (true, _) if report.unusable_parts > 0 => {
            output::say("The config loads, but a part of it cannot be used yet; see the warnings.");
        }
        (true, 0) => output::say("The config is sound."),
        (true, _) => output::say("The config works, but it has a rule that never applies; see the warnings."),
        (false, _) => {}
    }
}
