//! `intentplane receipts`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand};
use miette::{IntoDiagnostic, miette};
use serde_json::json;

use super::authorize::{self, DEFAULT_TENANT, MONITOR};
use super::main::Target;
use super::output;
use crate::audit::{self, ChainSource, Criteria, Erasure, StoredChain, VerifiedChain};
use crate::config::Period;
use crate::host;
use crate::identity::{Keys, PublicKey, Receipt, Selection};
use crate::json::Json;
use crate::search::{Calls, Filter, FoundCall, Query, Receipts};
use crate::store::Store;
use crate::text::{excerpt, printable, timestamp};

#[derive(Args)]
pub(super) struct Options {
    #[command(subcommand)]
    command: Command,
    /// Whose chain; the config's own tenant by default, and for `search` every tenant
    #[arg(long, global = true)]
    tenant: Option<String>,
    /// The chain of the monitor's commands, which belongs to no config
    #[arg(long, global = true, conflicts_with = "tenant")]
    monitor: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// List the latest receipts, oldest first; with --json, one to a line
    List {
        #[arg(long, short = 'n', default_value_t = 50)]
        limit: u32,
    },
    /// Find who made which call, passthrough ones included, oldest first; with --json, one to a line
    Search(Search),
    /// Show one receipt whole
    Show { seq: i64 },
    /// Check every hash, link and signature
    Verify(Verify),
    /// Print every receipt as CSV for a spreadsheet
    Export,
    /// Print a signed statement of where the chain ends, to keep somewhere else
    Checkpoint,
    /// Print the chain with a checkpoint, for an auditor to verify offline
    Bundle,
    /// Erase arguments, facts and results for good, from the store and the mirror; the chain still verifies
    Erase(Erase),
    /// Print the public key for an auditor: the first one, which vouches for all later ones
    Key,
    /// Sign with a new key from now on; old receipts still verify
    RotateKey,
}

#[derive(Args)]
struct Search {
    /// Words that the call must all have, in any letter case, or a status such as `blocked`
    words: Vec<String>,
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    #[arg(long, value_name = "SERVER.TOOL")]
    tool: Option<String>,
    /// Only calls of this last stretch of time, such as 7d
    #[arg(long, value_name = "TIME")]
    since: Option<Period>,
    #[arg(long, short = 'n', default_value_t = 1000)]
    limit: usize,
}

#[derive(Args)]
struct Verify {
    /// Verify this JSON Lines file and not the store; needs no config
    #[arg(long)]
    file: Option<PathBuf>,
    /// Verify this bundle and not the store; needs no config
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    bundle: Option<PathBuf>,
    /// Accept a bundle from which values were taken out before it was handed over
    #[arg(long, requires = "bundle")]
    values_withheld: bool,
    /// Trust only this public key, in hex; may be repeated
    #[arg(long = "key", value_name = "HEX")]
    keys: Vec<PublicKey>,
    /// Accept approvers' signatures only by the key with this fingerprint; may be repeated
    #[arg(long = "approver", value_name = "FINGERPRINT")]
    approvers: Vec<String>,
    /// Also check that the chain still holds the receipt of each checkpoint in this file
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
}

#[derive(Args)]
#[group(required = true, multiple = true)]
struct Erase {
    /// Receipts, by number
    seqs: Vec<i64>,
    /// Only receipts and events that hold this text, in any letter case
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    containing: Option<String>,
    /// Only those older than this, such as 90d
    #[arg(long, value_name = "TIME")]
    older_than: Option<Period>,
}

fn open(options: &Options) -> miette::Result<StoredChain> {
    if options.monitor {
        let dir = host::state_dir().into_diagnostic()?;
        let store = Store::open(&dir).into_diagnostic()?;
        return Ok(StoredChain {
            store,
            dir,
            deployment: MONITOR.to_owned(),
            tenant: DEFAULT_TENANT.to_owned(),
        });
    }
    let deployment = options.target.open()?;
    let tenant = deployment.account(options.tenant.as_deref()).tenant.to_owned();
    Ok(StoredChain { store: deployment.store, dir: deployment.dir, deployment: deployment.id, tenant })
}

pub(super) fn run(options: &Options) -> miette::Result<ExitCode> {
    let target = &options.target;

    match &options.command {
        Command::List { limit } => list(&open(options)?, *limit, target),
        Command::Search(_) if options.monitor => miette::bail!("only a config's calls can be searched"),
        Command::Search(request) => search(request, options.tenant.as_deref(), target),
        Command::Show { seq } => {
            let chain = open(options)?;
            let receipt = chain.store.receipts().get(chain.account(), *seq).into_diagnostic()?;
            let receipt = receipt.ok_or_else(|| miette!("there is no receipt {seq}"))?;
            let pretty = serde_json::to_string_pretty(&receipt).into_diagnostic()?;
            target.print(&receipt, pretty.lines().map(printable).collect::<Vec<_>>().join("\n"))
        }
        Command::Verify(request) => match verify(request, options) {
            Err(error) if target.json => {
                output::json(&json!({"ok": false, "error": error.to_string()})).map(|()| ExitCode::FAILURE)
            }
            outcome => outcome,
        },
        Command::Export => export(options),
        Command::Checkpoint => output::json(&open(options)?.checkpoint()?).map(|()| ExitCode::SUCCESS),
        Command::Bundle => {
            open(options)?.write_bundle(std::io::BufWriter::new(std::io::stdout().lock()))?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Erase(_) if options.monitor => miette::bail!("only a config's receipts can be erased"),
        Command::Erase(request) => erase(request, options.tenant.as_deref(), target),
        Command::RotateKey => rotate_key(target),
        Command::Key => {
            let lineage = host::state_dir().and_then(|dir| Keys::open(&dir)?.lineage(&dir));
            let (first, _) = lineage.into_diagnostic()?;
            target.print(&json!({"id": first.id(), "key": first.to_string()}), first)
        }
    }
}

fn list(chain: &StoredChain, limit: u32, target: &Target) -> miette::Result<ExitCode> {
    let receipts = chain.store.receipts().before(chain.account(), i64::MAX, limit).into_diagnostic()?;
    if receipts.is_empty() && !target.json {
        output::say("No receipts yet.");
    }
    receipts.iter().rev().try_fold(ExitCode::SUCCESS, |_, receipt| target.print(receipt, summary(receipt)))
}

fn search(request: &Search, tenant: Option<&str>, target: &Target) -> miette::Result<ExitCode> {
    let deployment = target.open()?;
    let query = Query::new(Filter {
        text: request.words.join(" "),
        person: request.principal.clone().unwrap_or_default(),
        tool: request.tool.clone().unwrap_or_default(),
        since_ms: request.since.map(|age| host::now_ms() - age.as_ms()),
        ..Filter::default()
    })?;
    let sees = |of: &str| tenant.is_none_or(|wanted| wanted == of);
    let calls = Calls {
        store: &deployment.store,
        deployment: Some(&deployment),
        sees: Some(&sees),
        one_per_session: false,
    };
    let (mut found, mut before) = (Vec::new(), None);
    while found.len() <= request.limit {
        let step = calls.step(&query, before, request.limit.saturating_add(1) - found.len())?;
        found.extend(step.items);
        before = step.next;
        if before.is_none() {
            break;
        }
    }
    if found.len() > request.limit {
        found.truncate(request.limit);
        output::note(format_args!("Only the latest {} calls are shown; -n shows more.", request.limit));
    } else if found.is_empty() && !target.json {
        output::say("No call in the log fits that.");
    }
    found.reverse();
    found.sort_by_key(|call| call.time_ms);
    found.iter().try_fold(ExitCode::SUCCESS, |_, call| target.print(call, call_summary(call)))
}

fn call_summary(call: &FoundCall) -> String {
    let [principal, tenant, tool] = [&call.principal, &call.tenant, &call.tool]
        .map(|name| excerpt(name.as_deref().unwrap_or_default(), 80));
    let arguments = Vec::from_iter(call.arguments.iter().map(|(name, value)| format!("{name}={value}")));
    let (time, status) = (timestamp(call.time_ms), call.status.map_or("sent", |status| status.name()));
    format!("{time}  {principal} ({tenant})  {tool}  {status}  {}", excerpt(&arguments.join(" "), 300))
}

fn export(options: &Options) -> miette::Result<ExitCode> {
    let deployment = (!options.monitor).then(|| options.target.open()).transpose()?;
    let receipts = Receipts { chain: &open(options)?, deployment: deployment.as_ref() };
    receipts.write_csv(&Query::new(Filter::default())?, std::io::stdout().lock()).map(|_| ExitCode::SUCCESS)
}

fn summary(receipt: &Receipt) -> String {
    let first = |names: &[&str]| names.iter().find_map(|name| receipt.text(name)).unwrap_or_default();
    let detail = match (receipt.text("stage"), receipt.value("reason").and_then(Json::as_str)) {
        (Some(stage), reason) => format!("[{stage}] {}", reason.unwrap_or_default()),
        (None, Some(reason)) => reason.to_owned(),
        (None, None) => {
            receipt.value("proposal").or(receipt.value("details")).map(Json::to_string).unwrap_or_default()
        }
    };
    let (time, what) = (timestamp(receipt.ts.saturating_mul(1000)), first(&["decision", "outcome", "kind"]));
    let line = format!(
        "{:>5}  {time}  {what:<8}  {}  {}",
        receipt.seq,
        excerpt(first(&["action", "tool", "act", "principal"]), 60),
        excerpt(&detail, 100)
    );
    line.trim_end().to_owned()
}

fn verify(request: &Verify, options: &Options) -> miette::Result<ExitCode> {
    let source = match (&request.file, &request.bundle) {
        (Some(path), _) => ChainSource::File(path),
        (_, Some(path)) => ChainSource::Bundle { path, values_withheld: request.values_withheld },
        _ => ChainSource::Store(open(options)?),
    };
    let mut keys = request.keys.clone();
    if keys.is_empty() {
        keys = (host::state_dir().and_then(|dir| Keys::all_public(&dir))).map_err(|error| {
            miette!("this machine's public keys cannot be read ({error}); give one with --key")
        })?;
    }
    let verified = audit::verify(&source, &keys, request.checkpoint.as_deref(), &request.approvers)?;
    options.target.print(&verified, describe(&verified, request).join("\n"))
}

fn describe(chain: &VerifiedChain, request: &Verify) -> Vec<String> {
    let mut lines = match &chain.selection {
        Some(selection) => describe_selection(selection, chain.receipts),
        None => vec![format!("{} receipts verify.", chain.receipts)],
    };
    if chain.receipts > 0 && (request.file.is_some() || request.bundle.is_some()) {
        let (tenant, deployment) = (printable(&chain.tenant), printable(&chain.deployment));
        lines.push(format!("They are those of the tenant {tenant} in {deployment}."));
    }
    if let Some(seq) = chain.anchored_to {
        lines.push(format!("The checkpoints vouch for them up to receipt {seq}."));
    }
    if !chain.damaged_checkpoint_lines.is_empty() {
        let numbers = format!("{:?}", chain.damaged_checkpoint_lines);
        lines.push(format!(
            "Damaged lines among the checkpoints were passed over: {}.",
            excerpt(&numbers, 100)
        ));
    }
    if !chain.approvers.is_empty() {
        let signers = chain.approvers.iter().map(|(key, name)| format!("{} (key {key})", printable(name)));
        lines.push(format!("The signatures of {} verify.", signers.collect::<Vec<_>>().join(", ")));
    }
    if chain.erased > 0 {
        lines.push(format!("{} of them have had their values erased.", chain.erased));
    }
    if chain.withheld > 0 {
        lines.push(format!(
            "{} of them lack their values in this copy, with no erasure receipt.",
            chain.withheld
        ));
    }
    if chain.foreign_lines > 0 {
        lines.push(format!(
            "{} lines are another writer's: unsigned by us, and unchanged since we took the file over.",
            chain.foreign_lines
        ));
    }
    if chain.began_elsewhere {
        lines.push("The chain began before this file; its earlier receipts are in the store.".to_owned());
    }
    if request.checkpoint.is_none() && request.bundle.is_none() {
        lines.push(
            "Only a checkpoint (--checkpoint) proves that no receipts were cut off the end.".to_owned(),
        );
    }
    lines
}

fn describe_selection(selection: &Selection, receipts: u64) -> Vec<String> {
    let mut lines = vec![
        format!("This is a selection, not a whole chain: {receipts} of the receipts up to {}.", selection.last_seq),
        format!(
            "It was exported at {}, from the search {}.",
            timestamp(selection.ts.saturating_mul(1000)),
            excerpt(&selection.selection.to_string(), 300)
        ),
        "Each is genuine and unchanged, and none was added or removed since the export.".to_owned(),
        "It does not prove that the chain is sound, or that no other receipt fits the search. A whole bundle does."
            .to_owned(),
    ];
    if !selection.without_values.is_empty() {
        lines.push(format!(
            "{} of them had no values any more at the export.",
            selection.without_values.len()
        ));
    }
    lines
}

fn erase(request: &Erase, tenant: Option<&str>, target: &Target) -> miette::Result<ExitCode> {
    let deployment = target.open()?;
    let tenant = deployment.account(tenant).tenant;
    let criteria = Criteria {
        seqs: &request.seqs,
        containing: request.containing.as_deref(),
        before_ms: request.older_than.map(|age| host::now_ms() - age.as_ms()),
    };
    let erasure =
        Erasure::select(&deployment.receipts, &deployment.config, tenant, criteria).into_diagnostic()?;
    let is_empty = erasure.is_empty();
    if !is_empty {
        // The text that was searched for is what must go, so it is not recorded.
        let details =
            json!({"tenant": tenant, "receipts": erasure.receipts.len(), "events": erasure.events.len()});
        authorize::deployment(&deployment, "receipts erase", details)?;
    }
    let report = erasure.run()?;
    let left: String =
        report.still_in.iter().map(|place| format!("\nNot erased from {}.", printable(place))).collect();
    if is_empty {
        miette::bail!("no receipt that still has values, and no event, fits that{left}");
    }
    let text = format!(
        "Erased the values of {} receipts with their calls' events, and {} other records; the chain still verifies. \
         Backups, bundles and exports keep their copies.{left}",
        report.erased.len(),
        report.other_records
    );
    target.print(&report, text)
}

fn rotate_key(target: &Target) -> miette::Result<ExitCode> {
    let deployment = target.open()?;
    authorize::deployment(&deployment, "receipts rotate-key", json!({}))?;
    let next = audit::rotate_key(&deployment.store, &deployment.keys, &deployment.dir).into_diagnostic()?;
    let text =
        format!("{next}\nRestart each gateway to sign with it; give replicas the new `keys` folder first.");
    target.print(&json!({"id": next.id(), "key": next.to_string()}), text)
}
