//! `intentplane approvers`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Subcommand};
use miette::{IntoDiagnostic, bail};
use serde_json::json;

use super::main::Target;
use super::output;
use super::signer::{self, Signer};
use crate::approvals::{ApprovalQueue, NewKey};
use crate::config::ConsoleUrl;
use crate::deployment::Deployment;
use crate::host;
use crate::identity::{Approver, Change, Limit, Terms, check_passphrase};

#[derive(Args)]
pub(super) struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    signer: Signer,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// List who is enrolled, with each key's fingerprint (the default)
    List,
    /// Enrol a person, or another key of theirs. The first is an administrator; later ones need one's signature
    #[command(alias = "enroll")]
    Enrol(Enrol),
    /// Remove a person. Whatever they signed stops counting
    Remove {
        name: String,
        /// Only the key with this fingerprint
        #[arg(long)]
        key: Option<String>,
    },
}

#[derive(Args, Default)]
struct Enrol {
    /// If agents act for this person too, the name that their mandates give as `principal`
    name: String,
    /// Whose requests they answer; may be repeated. The config's tenant by default
    #[arg(long = "tenant", value_name = "TENANT")]
    tenants: Vec<String>,
    /// The most that a call they approve may charge, like "20000 EUR"; one for each currency
    #[arg(long = "limit", value_name = "AMOUNT")]
    limits: Vec<Limit>,
    /// Let them also sign configs, enrolments and commands that loosen anything
    #[arg(long)]
    admin: bool,
    /// Print a link at which they create a passkey, in place of asking for a passphrase
    #[arg(long, conflicts_with = "new_passphrase_file")]
    passkey: bool,
    /// Where that link leads, if not to the config's `[approvals] console`
    #[arg(long, requires = "passkey", value_name = "URL")]
    url: Option<ConsoleUrl>,
    /// Read their new passphrase from this file or pipe
    #[arg(long, value_name = "FILE")]
    new_passphrase_file: Option<PathBuf>,
}

/// Approvers belong to the state folder, so the config need not exist.
pub(super) fn open(config: Option<&Path>) -> miette::Result<(Option<Deployment>, ApprovalQueue)> {
    let deployment = config.map(Deployment::open).transpose()?;
    let queue = match &deployment {
        Some(deployment) => ApprovalQueue::of(deployment),
        None => ApprovalQueue::of_machine(&host::state_dir().into_diagnostic()?)?,
    };
    Ok((deployment, queue))
}

pub(super) fn run(Options { command, signer, target }: &Options) -> miette::Result<ExitCode> {
    let (deployment, queue) = open(target.optional_config()?)?;
    match command.as_ref().unwrap_or(&Command::List) {
        Command::List => {
            let members = queue.roster().into_diagnostic()?.members;
            let line = |Approver { terms, key }: &Approver| {
                format!("{}  {:<10}  {}: {terms}", key.id(), key.channel(), terms.name)
            };
            let text = match members.is_empty() {
                true => "Nobody is enrolled; `intentplane approvers enrol NAME` enrols the first approver."
                    .to_owned(),
                false => members.iter().map(line).collect::<Vec<_>>().join("\n"),
            };
            target.print(&members.iter().map(report).collect::<Vec<_>>(), text)
        }
        Command::Enrol(options) => {
            let (report, text) = enrol(options, deployment.as_ref(), &queue, signer)?;
            target.print(&report, text)
        }
        Command::Remove { name, key } => {
            let removal = Change::Remove { name: name.clone(), key: key.clone() };
            if let Some(deployment) = &deployment
                && queue.would_unsign(&deployment.config, &removal).into_diagnostic()?
            {
                output::note(
                    "No other key has signed this config, so its gateways will stop. To avoid that, first have \
                     another administrator run `intentplane approvals sign-config --as NAME`.",
                );
            }
            queue.change_with(removal, &|queue, request| signer.obtain(queue, request))?;
            let text = "Removed. A value that only this key signed must be signed again. So must such a config, \
                        whose gateways refuse every call until then.";
            target.print(&json!({"removed": name}), text)
        }
    }
}

fn report(Approver { terms, key }: &Approver) -> serde_json::Value {
    let Terms { name, tenants, limits, admin } = terms;
    json!({"name": name, "tenants": tenants, "limits": limits, "admin": admin, "kind": key.channel(), "key": key.id()})
}

fn enrol(
    options: &Enrol,
    deployment: Option<&Deployment>,
    queue: &ApprovalQueue,
    signer: &Signer,
) -> miette::Result<(serde_json::Value, String)> {
    let config = deployment.map(|deployment| &*deployment.config);
    let terms =
        queue.enrolment_terms(config, &options.name, &options.tenants, &options.limits, options.admin)?;
    let key = if options.passkey { NewKey::Passkey } else { NewKey::Passphrase(new_passphrase(options)?) };
    let enrolled = queue.enrol(config, terms, key, &|queue, request| signer.obtain(queue, request))?;

    let Approver { terms, key } = &enrolled.approver;
    let (mut report, name) = (report(&enrolled.approver), &terms.name);
    let mut text = format!("Enrolled {name} ({terms}) with the key {}.", key.id());
    if let Some(code) = &enrolled.invitation_code {
        let link =
            format!("{}/#/join/{code}", options.url.as_ref().unwrap_or(&queue.settings.console).origin());
        text = format!(
            "With `intentplane console` running, {name} ({terms}) creates a passkey at this link. It works once, for \
             a day, and for whoever has it, so send it over a channel that no agent can read.\n\n  {link}\n"
        );
        report.as_object_mut().map(|report| report.insert("link".to_owned(), link.into()));
    }
    if enrolled.is_first {
        text += "\nFrom then on a changed config or policy needs `intentplane approvals sign-config`, and commands \
                 that loosen anything need a signature.";
    }
    if let Some(deployment) = deployment.filter(|_| enrolled.signed_config) {
        text += &format!(
            "\nSigned {} as it stands, in {}.",
            deployment.id,
            deployment.config.signature_file.display()
        );
    }
    Ok((report, text))
}

fn new_passphrase(options: &Enrol) -> miette::Result<String> {
    let file = options.new_passphrase_file.as_deref();
    let read = |prompt: &str| signer::secret(file, prompt, "--new-passphrase-file");
    let passphrase = read(&format!("New passphrase of {}: ", options.name))?;
    check_passphrase(&passphrase).into_diagnostic()?;
    if file.is_none() && read("Once more: ")? != passphrase {
        bail!("the two passphrases differ, so nobody was enrolled");
    }
    Ok(passphrase)
}

/// Offers to enrol the first approver, if there is a terminal and nobody is enrolled. Says whether it did.
pub(super) fn offer_first(config: Option<&Path>) -> miette::Result<bool> {
    let ((deployment, queue), signer) = (open(config)?, Signer::default());
    if !signer.is_interactive() || queue.roster().into_diagnostic()?.is_guarded() {
        return Ok(false);
    }
    output::note(
        "An approver's passphrase keeps an agent from changing its own config or approving its own calls.",
    );
    if !matches!(
        signer::ask("Enrol yourself as the first approver now? [y/N] ")?.to_lowercase().as_str(),
        "y" | "yes"
    ) {
        return Ok(false);
    }
    let name = match &deployment {
        Some(deployment) => deployment.config.mandate.principal.clone(),
        None => signer::ask("Your name: ")?,
    };
    let (_, text) = enrol(&Enrol { name, ..Enrol::default() }, deployment.as_ref(), &queue, &signer)?;
    output::say(text);
    Ok(true)
}
