//! `intentplane approvals sign-config`, `signatures` and `withdraw`.

use std::collections::BTreeSet;
use std::process::ExitCode;

use clap::Args;
use miette::{IntoDiagnostic, bail};
use serde_json::json;

use super::main::Target;
use super::signer::Signer;
use crate::approvals::{ApprovalQueue, ConfigSignature, VERSION_DIGITS, version_name};
use crate::config::Config;
use crate::text::{printable, timestamp};

#[derive(Args)]
#[group(required = true)]
pub(super) struct Withdraw {
    /// A version, as `approvals signatures` lists it
    version: Option<String>,
    /// Every version that was signed before the one on the disk
    #[arg(long)]
    earlier: bool,
}

pub(super) fn sign(
    queue: &ApprovalQueue,
    config: &Config,
    signer: &Signer,
    target: &Target,
) -> miette::Result<ExitCode> {
    if !queue.roster().into_diagnostic()?.is_guarded() {
        let report = json!({"digest": config.digest, "signed": false});
        return target.print(&report, "Nobody is enrolled, so the config needs no signature.");
    }
    // This takes in a signature that only the file has.
    queue.config_standing(config)?;
    let suffices = |it: &ConfigSignature| {
        it.is_for(config) && it.is_portable() && signer.could_be(&it.proof.statement.approver)
    };
    if !queue.config_signatures().into_diagnostic()?.iter().any(suffices) {
        let request = queue.config_request(config)?;
        let proof = signer.obtain(queue, &request)?;
        // One that was signed in the console is on file already.
        if queue.find(&request.id).is_err() {
            queue.submit(&request).into_diagnostic()?;
            queue.approve(&request, &proof)?;
        }
    }
    queue.write_signature_file(config)?;
    let signatures = queue.config_signatures().into_diagnostic()?;
    let others: BTreeSet<_> =
        signatures.iter().filter(|it| !it.is_for(config)).map(|it| version_name(&it.digest)).collect();
    let (version, file) = (version_name(&config.digest), config.signature_file.to_string_lossy());
    let mut text = format!(
        "The config is signed, as version {version}. Running gateways take it up by themselves.\n\
         The signature is in {}; keep that with the config.",
        printable(&file)
    );
    let before = queue.versions_before(config).into_diagnostic()?;
    let earlier = before.iter().filter(|digest| others.contains(version_name(digest))).count();
    if earlier > 0 {
        text += &format!(
            "\nEarlier versions that still start: {earlier}. `intentplane approvals withdraw --earlier` ends that."
        );
    }
    let report = json!({"digest": config.digest, "signed": true, "version": version, "file": file, "also_signed": others});
    target.print(&report, text)
}

pub(super) fn list(queue: &ApprovalQueue, config: &Config, target: &Target) -> miette::Result<ExitCode> {
    queue.config_standing(config)?;
    let describe = |signature: &ConfigSignature| {
        let ConfigSignature { request, proof, digest } = signature;
        let (version, time) = (version_name(digest), timestamp(proof.statement.time_ms));
        let (approver, key, is_current) =
            (&proof.statement.approver, proof.key.id(), signature.is_for(config));
        let mark = if is_current { "  (on the disk)" } else { "" };
        let line =
            format!("{version}  {time}  {} (key {key})  request {}{mark}", printable(approver), request.id);
        let report = json!({
            "version": version, "digest": digest, "signed": time, "approver": approver, "key": key,
            "request": request.id, "current": is_current,
        });
        (report, line)
    };
    let (report, lines): (Vec<_>, Vec<_>) =
        queue.config_signatures().into_diagnostic()?.iter().map(describe).unzip();
    target
        .print(&report, if lines.is_empty() { "No version is signed.".to_owned() } else { lines.join("\n") })
}

pub(super) fn withdraw(
    queue: &ApprovalQueue,
    config: &Config,
    options: &Withdraw,
    target: &Target,
) -> miette::Result<ExitCode> {
    let (tenant, is_signed) = (&config.mandate.tenant, queue.config_is_signed(config)?);
    let mut later = BTreeSet::new();
    let withdrawn = match &options.version {
        Some(given) => {
            let given = given.trim().to_ascii_lowercase();
            if given.len() < VERSION_DIGITS || !given.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                bail!(
                    "a version is {VERSION_DIGITS} hex digits; `intentplane approvals signatures` lists them"
                );
            }
            let withdrawn = queue.withdraw_versions(tenant, |digest| digest.starts_with(&given), None)?;
            if withdrawn.is_empty() {
                queue.bar_version(tenant, &given).into_diagnostic()?;
                bail!(
                    "no version {given} is signed here, so no gateway was stopped; a signature file for it will be \
                     refused. `intentplane approvals signatures` lists the signed ones"
                );
            }
            withdrawn
        }
        None if !is_signed => bail!(
            "{} is not signed, so this would stop every gateway; sign it first, or name a version",
            config.path.display()
        ),
        None => {
            let earlier = queue.versions_before(config).into_diagnostic()?;
            let withdrawn = queue.withdraw_versions(tenant, |digest| earlier.contains(digest), None)?;
            let signatures = queue.config_signatures().into_diagnostic()?;
            let left = signatures.iter().filter(|it| !it.is_for(config));
            later.extend(left.map(|it| version_name(&it.digest).to_owned()));
            withdrawn
        }
    };
    let mut text = match withdrawn.is_empty() {
        true => "No earlier version is signed.".to_owned(),
        false => {
            format!("Withdrawn: {}. Gateways on a withdrawn version refuse every call.", withdrawn.join(", "))
        }
    };
    if !later.is_empty() {
        text += &format!(
            "\nSigned after the version on the disk, and still in force: {}. To withdraw one, name it.",
            Vec::from_iter(later.iter().map(String::as_str)).join(", ")
        );
    }
    target.print(&json!({"withdrawn": withdrawn, "later": later}), text)
}
