//! `intentplane mandate`.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use miette::{IntoDiagnostic, WrapErr, bail, miette};
use serde_json::json;

use super::authorize;
use super::main::Target;
use super::output::note;
use crate::config::{Period, Window};
use crate::decide::{Mandate, Request};
use crate::deployment::{Deployment, revoke_without_config};
use crate::host;
use crate::text::folded_principal;
use crate::text::{printable, timestamp};

const STOPPED: &str = "revoked; no call runs, with a token or without, until `intentplane mandate renew`";

#[derive(Args)]
pub(super) struct Options {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// Show the config's mandate and what it has spent
    Show,
    /// Replace it with a fresh one, which has its whole budget
    Renew {
        /// Let a revoked person back in, and change nothing else
        #[arg(long, value_name = "NAME", value_parser = name)]
        principal: Option<String>,
    },
    /// Stop every call under this config, with a token or without, until `renew`
    Revoke {
        /// Revoke only one token, for good: its id (`jti`), or the whole token
        #[arg(long, value_name = "ID|TOKEN", group = "whom")]
        id: Option<String>,
        /// Stop only this person, whoever issues their tokens, until `renew --principal`
        #[arg(long, value_name = "NAME", group = "whom", value_parser = name)]
        principal: Option<String>,
        /// Stop everyone; this is the default
        #[arg(long, group = "whom")]
        all: bool,
    },
    /// Print a token for a mandate of its own, on the config's terms unless told otherwise
    Issue(Issue),
}

#[derive(Args)]
struct Issue {
    /// Who the agent acts for. Another person gets none of the config's claims
    #[arg(long)]
    principal: Option<String>,
    #[arg(long)]
    tenant: Option<String>,
    /// What it covers: an action, SERVER.TOOL, SERVER.*, SERVER:resources, SERVER:prompts or `passthrough`; may be repeated
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// A group of the principal's, whose roles then narrow the token; may be repeated
    #[arg(long = "group", value_name = "GROUP")]
    groups: Vec<String>,
    /// A value that it trusts; may be repeated
    #[arg(long = "claim", value_name = "NAME=VALUE", value_parser = claim)]
    claims: Vec<(String, String)>,
    /// What the person asked for; its values are trusted under this mandate. `-` reads standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    request: Option<String>,
    /// In scaled units, such as cents
    #[arg(long, value_parser = clap::value_parser!(i64).range(0..))]
    budget: Option<i64>,
    #[arg(long, value_parser = clap::value_parser!(i64).range(0..))]
    max_calls: Option<i64>,
    /// How long it lasts
    #[arg(long, value_name = "TIME", default_value = "12h")]
    lasts: Period,
}

fn claim(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

fn name(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| !name.is_empty()).ok_or("the name is empty")
}

pub(super) fn run(Options { command, target }: &Options) -> miette::Result<ExitCode> {
    let deployment = match (target.open(), command) {
        (Err(error), Command::Revoke { id: None, principal, .. })
            if revoke_without_config(&target.config, principal.as_deref()).unwrap_or(false) =>
        {
            note(format_args!("The config cannot be used: {}", printable(&error.to_string())));
            let text = principal.as_deref().map_or_else(|| STOPPED.to_owned(), principal_stopped);
            return target.print(&json!({"state": "revoked"}), text);
        }
        (opened, _) => opened?,
    };
    match command {
        Command::Show => deployment.check_nothing_lost()?,
        Command::Renew { principal: Some(name) } => return renew_principal(&deployment, name, target),
        Command::Renew { .. } => {
            deployment.renew(None, |act, details| authorize::deployment(&deployment, act, details))?
        }
        Command::Revoke { principal: Some(name), .. } => return revoke_principal(&deployment, name, target),
        Command::Revoke { id: None, .. } => return revoke_all(&deployment, target),
        Command::Revoke { id: Some(given), .. } => return revoke_token(&deployment, given.trim(), target),
        Command::Issue(terms) => return issue(&deployment, terms, target),
    }
    show(&deployment, target)
}

fn revoke_all(deployment: &Deployment, target: &Target) -> miette::Result<ExitCode> {
    deployment.stop_all_calls()?;
    // Showing what was spent needs the store's lock, and the revocation holds without it.
    show(deployment, target).or_else(|_| target.print(&json!({"state": "revoked"}), STOPPED))
}

fn principal_stopped(name: &str) -> String {
    format!(
        "Revoked {}: none of their calls runs, with any token, until `intentplane mandate renew --principal`.",
        printable(name)
    )
}

fn revoke_principal(deployment: &Deployment, name: &str, target: &Target) -> miette::Result<ExitCode> {
    if name.starts_with("eyJ") && name.split('.').count() == 3 {
        bail!("that is a token and not a name, so nothing was revoked; use `--id` for a token");
    }
    // Before the search, which may be slow. A person who has made no call yet must be stopped too.
    deployment.revoke_principal(name).into_diagnostic().wrap_err("nothing was revoked")?;
    let (known, folded) = (deployment.known_principals().into_diagnostic()?, folded_principal(name));
    if known.contains(&folded) {
        return target.print(&json!({"principal": name, "state": "revoked"}), principal_stopped(name));
    }
    let similar = similar_names(&folded, known.iter());
    let text = format!(
        "{}\nNo call under that name is on record, so check its spelling.{}",
        principal_stopped(name),
        did_you_mean(&similar)
    );
    target.print(&json!({"principal": name, "state": "unseen", "similar": similar}), text)
}

fn renew_principal(deployment: &Deployment, name: &str, target: &Target) -> miette::Result<ExitCode> {
    if !deployment.is_principal_revoked(name).into_diagnostic()? {
        let revoked = deployment.revoked_principals().into_diagnostic()?;
        let similar = similar_names(&folded_principal(name), revoked.iter());
        bail!(
            "`{}` is not revoked; `intentplane mandate show` lists who is.{}",
            printable(name),
            did_you_mean(&similar)
        );
    }
    deployment.renew(Some(name), |act, details| authorize::deployment(deployment, act, details))?;
    if deployment.is_stopped()? {
        note("This config is revoked too, so nothing runs until `intentplane mandate renew`.");
    }
    let text = format!("{} may call again, also with earlier tokens that have not expired.", printable(name));
    target.print(&json!({"principal": name, "state": "active"}), text)
}

/// A few names that contain `name`, and the one that is spelled most like it.
fn similar_names<'a>(name: &str, names: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
    let (longer, others): (Vec<_>, Vec<_>) =
        names.map(String::as_str).partition(|other| other.contains(name));
    longer.into_iter().take(3).chain(similar::get_close_matches(name, &others, 1, 0.75)).collect()
}

fn did_you_mean(names: &[&str]) -> String {
    if names.is_empty() {
        String::new()
    } else {
        format!(" Did you mean {}?", printable(&names.join(" or ")))
    }
}

fn revoke_token(deployment: &Deployment, given: &str, target: &Target) -> miette::Result<ExitCode> {
    // A whole token taken for an id would stay valid, and be copied into a receipt.
    let token = given.split_whitespace().find(|word| word.starts_with("eyJ"));
    let id = match token {
        Some(token) if crate::identity::ProviderToken::is_one(token) => {
            bail!(
                "that is an identity provider's token, so nothing was revoked; stop its holder with `--principal NAME`"
            )
        }
        Some(token) => {
            deployment.issuers()?.verify(token).map_err(|denial| miette!("{}", denial.reason))?.id.clone()
        }
        None if given.is_empty() => bail!("`--id` is empty, so nothing was stopped"),
        None => given.to_owned(),
    };
    // Before the search, which may be slow, and also covers a token of which no record is left.
    deployment.revoke_mandate(Some(&id)).into_diagnostic().wrap_err("nothing was revoked")?;
    let shown = printable(&id);
    if token.is_some() || deployment.knows_mandate(&id).into_diagnostic()? {
        return target.print(&json!({"id": id, "state": "revoked"}), format_args!("Revoked {shown}."));
    }
    let unknown = format!(
        "No mandate with the id `{shown}` is on record; a token with that `jti` would now be refused. \
         A principal's name is not an id: use `--principal` for a person, or `--all` to stop every call."
    );
    // Only an outside issuer can have made a token that we have not seen.
    if deployment.config.mandate.issuers.is_empty() {
        bail!(unknown);
    }
    target.print(&json!({"id": id, "state": "unseen"}), unknown)
}

fn issue(deployment: &Deployment, terms: &Issue, target: &Target) -> miette::Result<ExitCode> {
    let now_ms = host::now_ms();
    let id = host::random_id().into_diagnostic()?;
    let usual = deployment.config.mandate(id, now_ms / 1000, (now_ms + terms.lasts.as_ms() + 999) / 1000);
    let mut mandate = Mandate {
        principal: terms.principal.clone().unwrap_or_else(|| usual.principal.clone()),
        tenant: terms.tenant.clone().unwrap_or_else(|| usual.tenant.clone()),
        groups: terms.groups.iter().cloned().collect(),
        budget: terms.budget.or(usual.budget),
        max_calls: terms.max_calls.or(usual.max_calls),
        ..usual.clone()
    };
    if let Some(unknown) = terms.scopes.iter().find(|scope| !deployment.config.knows_scope(scope)) {
        bail!(
            "`{}` is no tool's action and no passthrough tool; `intentplane check` lists them",
            printable(unknown)
        );
    }
    if !terms.scopes.is_empty() {
        mandate.scopes = terms.scopes.iter().cloned().collect();
        if mandate.scopes.iter().eq(&deployment.config.whole_config_scopes()) {
            mandate.scopes.insert(crate::decide::NO_PASSTHROUGH_SCOPE.to_owned());
        }
    }
    let is_config_s_person = (&mandate.principal, &mandate.tenant) == (&usual.principal, &usual.tenant);
    mandate
        .claims
        .retain(|name, _| is_config_s_person && !terms.claims.iter().any(|(given, _)| given == name));
    for (name, value) in &terms.claims {
        mandate.claims.entry(name.clone()).or_default().push(value.clone());
    }
    authorize::for_tenant(deployment, &mandate.tenant, "mandate issue", json!(mandate))?;
    // After the receipt, since a request can hold a secret.
    let read = |text: &String| {
        if text == "-" { std::io::read_to_string(std::io::stdin()) } else { Ok(text.clone()) }
    };
    let request = terms.request.as_ref().map(read).transpose().into_diagnostic()?;
    mandate.request = request.map(|text| Request::read(mandate.id.clone(), &text));
    let token = deployment.issuers()?.issue(&mandate);
    if deployment.is_stopped()? {
        note("This config is revoked, so the token works only after `intentplane mandate renew`.");
    }
    if deployment.is_principal_revoked(&mandate.principal).into_diagnostic()? {
        note(
            "This person is revoked, so the token works only after `intentplane mandate renew --principal`.",
        );
    }
    if !target.json {
        note(format_args!("`intentplane mandate revoke --id {}` takes it back.", mandate.id));
    }
    target
        .print(&json!({"token": token, "id": mandate.id, "expires": timestamp(mandate.expires_ms())}), &token)
}

fn show(deployment: &Deployment, target: &Target) -> miette::Result<ExitCode> {
    let current = deployment.current_mandate()?;
    let terms = current.clone().unwrap_or_else(|| deployment.config.mandate(String::new(), 0, 0));
    let usage = deployment.store.ledger().usage_of(&deployment.id, &terms).into_diagnostic()?;
    let revoked_principals = deployment.revoked_principals().into_diagnostic()?;
    let expires = current.as_ref().map(|mandate| timestamp(mandate.expires_ms()));
    let (state, in_words) = match &expires {
        _ if deployment.is_stopped()? => ("revoked", STOPPED.to_owned()),
        _ if usage.is_principal_revoked => ("revoked", principal_stopped(&terms.principal)),
        Some(_) if usage.revoked && deployment.config.mandate.token_file.is_some() => {
            ("revoked", "revoked; put a new token in `token_file`".to_owned())
        }
        None if deployment.config.mandate.budget_window == Window::Session => {
            ("per_session", "each gateway process takes one of its own".to_owned())
        }
        None => ("due", "a fresh one is issued at the next call".to_owned()),
        Some(_) if usage.revoked => {
            ("revoked", "revoked; `intentplane mandate renew` starts a new one".to_owned())
        }
        Some(time) if terms.expires_ms() <= host::now_ms() => ("expired", format!("expired at {time}")),
        Some(time) => ("active", format!("in force until {time}")),
    };
    let of = |used: i64, most: Option<i64>| {
        most.map_or_else(|| format!("{used} (no limit)"), |most| format!("{used} of {most}"))
    };
    let spent = deployment.spent_under(&terms)?;
    let of_budget = |spent: &crate::decide::Money| match terms.budget {
        Some(units) => format!("{spent} of {}", crate::decide::Money { units, ..spent.clone() }),
        None => format!("{spent} (no limit)"),
    };
    let lines = [
        ("mandate", in_words),
        ("principal", format!("{} of tenant {}", terms.principal, terms.tenant)),
        ("spent", spent.iter().map(of_budget).collect::<Vec<_>>().join("; ")),
        ("calls", of(usage.calls, terms.max_calls)),
        ("scopes", terms.scopes.iter().cloned().collect::<Vec<_>>().join(", ")),
    ];
    let claims =
        terms.claims.iter().map(|(name, values)| ("claim", format!("{name} = {}", values.join(", "))));
    let text: Vec<_> = lines
        .into_iter()
        .chain(claims)
        .chain(revoked_principals.iter().map(|name| ("revoked", name.clone())))
        .map(|(label, text)| format!("{label:<11}{}", printable(&text)))
        .collect();
    let report = json!({
        "id": current.map(|mandate| mandate.id),
        "state": state,
        "expires": expires,
        "principal": terms.principal,
        "tenant": terms.tenant,
        "scopes": terms.scopes,
        "claims": terms.claims,
        "budget": terms.budget,
        "spent": spent.iter().map(|money| money.units).max(),
        "spent_by_currency": spent,
        "max_calls": terms.max_calls,
        "calls": usage.calls,
        "revoked_principals": revoked_principals,
    });
    target.print(&report, text.join("\n"))
}
