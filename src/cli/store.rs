//! `intentplane store`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Subcommand};
use miette::{IntoDiagnostic, miette};
use serde_json::{Value, json};

use super::authorize;
use super::main::Target;
use crate::approvals::ApprovalQueue;
use crate::audit::verify_store;
use crate::config::Config;
use crate::deployment::{Deployment, Loss};
use crate::host;
use crate::identity::{KEYS_FOLDER, Keys};
use crate::store::{NotedHead, Store};
use crate::text::printable;

#[derive(Args)]
pub(super) struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// Connect, and show where a config's records are kept
    Status,
    /// Move this state folder's records from SQLite to the config's `[store] url`
    Migrate,
    /// Let a moved or copied config go on with the budget, revocations and receipts of the original
    Link,
    /// Give a moved or copied config a budget and receipts of its own
    Separate,
    /// Go on after the store was deleted or replaced by an older copy; what it lost is forgotten
    Accept,
    /// Print the id of a `keys` folder, to name a backup or to find the one that a store needs
    Keys {
        /// By default, the state folder's
        folder: Option<PathBuf>,
    },
}

pub(super) fn run(options: &Options) -> miette::Result<ExitCode> {
    match &options.command {
        Command::Status => status(&options.target),
        Command::Migrate => migrate(&options.target),
        Command::Link => link(&options.target),
        Command::Separate => separate(&options.target),
        Command::Accept => accept(&options.target),
        Command::Keys { folder } => keys(folder.as_deref(), &options.target),
    }
}

const FORGOTTEN: &str = "Spending, revocations, withdrawn signatures, changes to the approvers and used \
                         approvals that were lost are forgotten.";
const NOT_A_COPY: &str = "this config is not held as a moved or copied one, so nothing was changed";

fn link(target: &Target) -> miette::Result<ExitCode> {
    let (config, dir) = (Config::load(target.config_path()?)?, host::state_dir().into_diagnostic()?);
    let (deployment, original) = Deployment::open_linked(config, dir)?;
    let original = original.ok_or_else(|| miette!(NOT_A_COPY))?.path;
    let text =
        format!("This config now has the budget and receipts of {}.", printable(&original.to_string_lossy()));
    target.print(&json!({"deployment": deployment.id}), text)
}

fn separate(target: &Target) -> miette::Result<ExitCode> {
    let (config, dir) = (Config::load(target.config_path()?)?, host::state_dir().into_diagnostic()?);
    let (deployment, original) = Deployment::open_separately(config, dir)?;
    let original = original.ok_or_else(|| miette!(NOT_A_COPY))?.path;
    authorize::deployment(&deployment, "store separate", json!({"from": original.to_string_lossy()}))?;
    target
        .print(&json!({"deployment": deployment.id}), "This config now has a budget and receipts of its own.")
}

fn accept(target: &Target) -> miette::Result<ExitCode> {
    let config = target.optional_config()?.map(Config::load).transpose()?;
    let (dir, url) = (host::state_dir().into_diagnostic()?, config.and_then(|config| config.store.url));
    let loss = Loss::find(&dir, url.as_ref())?;
    let queue = ApprovalQueue::without_config(loss.store.clone(), loss.keys.clone(), dir.clone());
    let report = queue.recover(|queue, lost_approvers| {
        miette::ensure!(lost_approvers || !loss.is_empty(), "the store has lost nothing");
        let report = json!({
            "chains_cut_short": loss.heads, "new_master_key": loss.master_key, "approvers_cut_short": lost_approvers,
        });
        authorize::store_loss(queue, loss_to_sign(&loss, lost_approvers, queue)?).map(|()| report)
    })?;
    loss.accept().into_diagnostic()?;
    let text = format!(
        "Gateways can start again. {FORGOTTEN} Check `intentplane mandate show`, `approvers list` and \
         `approvals signatures`, and do again what should stay done (see docs/guide/backup.md)."
    );
    target.print(&report, text)
}

/// What the administrator reads and signs.
fn loss_to_sign(loss: &Loss, lost_approvers: bool, queue: &ApprovalQueue) -> miette::Result<Value> {
    let roster = queue.roster().into_diagnostic()?;
    let names: BTreeSet<_> = roster.approvers().map(|approver| approver.terms.name.as_str()).collect();
    let mut losses = Vec::new();
    if lost_approvers {
        losses.push("the list of approvers lacks enrolments or removals".to_owned());
    }
    if loss.master_key {
        losses.push("the keys are not those that the store was written with".to_owned());
    }
    losses.extend(loss.heads.iter().map(NotedHead::in_words));
    let mut details = vec![
        ("about".to_owned(), FORGOTTEN.to_owned()),
        ("approvers afterwards".to_owned(), Vec::from_iter(names).join(", ")),
    ];
    details.extend(losses.into_iter().zip(1..).map(|(loss, number)| (format!("loss {number}"), loss)));
    Ok(details.into_iter().collect())
}

fn keys(folder: Option<&Path>, target: &Target) -> miette::Result<ExitCode> {
    let folder = match folder {
        Some(folder) => folder.to_owned(),
        None => host::state_dir().into_diagnostic()?.join(KEYS_FOLDER),
    };
    let id = Keys::read(&folder).into_diagnostic()?.id();
    target.print(&json!({"id": id}), &id)
}

fn status(target: &Target) -> miette::Result<ExitCode> {
    let deployment = target.open()?;
    deployment.store.check_keys(&deployment.keys, &deployment.dir).into_diagnostic()?;
    deployment.check_nothing_lost()?;
    ApprovalQueue::of(&deployment).roster().into_diagnostic()?;
    let Deployment { store, id, dir, .. } = deployment;
    let text = format!(
        "store         {}\ndeployment    {}\nstate folder  {}",
        printable(&store.to_string()),
        printable(&id),
        printable(&dir.to_string_lossy())
    );
    target.print(
        &json!({"store": store.to_string(), "deployment": id, "state_folder": dir.to_string_lossy()}),
        text,
    )
}

fn migrate(target: &Target) -> miette::Result<ExitCode> {
    let (config, dir) = (Config::load(target.config_path()?)?, host::state_dir().into_diagnostic()?);
    let url = config.store.url.clone().ok_or_else(|| {
        miette!(
            help = "add `[store]` with `url = \"postgres://…\"`",
            "{} names no database",
            config.path.display()
        )
    })?;
    if !Store::exists(&dir) {
        return Err(miette!(
            "{} has no records to move; a gateway can use the database as it is",
            dir.display()
        ));
    }
    let old = Store::open(&dir).into_diagnostic()?;
    let admit = |destination: &Store| -> Result<(), String> {
        let admitted = Deployment::with_store(config, old.clone(), dir.clone()).and_then(|deployment| {
            authorize::deployment(&deployment, "store migrate", json!({"to": destination.to_string()}))
        });
        admitted.map_err(|error| error.to_string())
    };
    let new = old.move_to(&dir, &url, admit).into_diagnostic()?;
    let (chains, receipts) = verify_store(&new, &Keys::all_public(&dir).into_diagnostic()?)
        .map_err(|fault| miette!("the records are now in {new}, but {}", printable(&fault.to_string())))?;
    let text = format!(
        "Moved to {new}. All receipts verify there (receipts: {receipts}, chains: {chains}).\n\
         Restart the gateways and the monitor, and give each replica a copy of {}.\n\
         {old} takes no more writes; keep it as a backup, or remove it.",
        dir.join(KEYS_FOLDER).display()
    );
    target.print(&json!({"store": new.to_string(), "chains": chains, "receipts": receipts}), text)
}
