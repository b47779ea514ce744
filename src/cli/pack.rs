//! `intentplane pack`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand};
use miette::Result;
use serde_json::json;

use super::output::{self, say};
use crate::authoring::{self, Cases, MutantOutcome, StandalonePack};
use crate::config::{Document, Pack};
use crate::text::printable;

#[derive(Args)]
pub(super) struct Options {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, one line for each pack
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// List the shipped packs and their actions
    List,
    /// Start a pack in a new folder
    New { dir: PathBuf },
    /// Check the policy against the contracts
    Check {
        #[command(flatten)]
        packs: Packs,
        /// Print the Cedar schema that the contracts imply
        #[arg(long, conflicts_with = "json")]
        schema: bool,
    },
    /// Run the cases
    Test(Packs),
    /// Weaken the policy in one place at a time, and fail if the cases do not notice
    Mutate(Packs),
    /// Prove the pack's claims for every possible request; needs cvc5
    Prove {
        #[command(flatten)]
        packs: Packs,
        /// Prove instead that the policy permits nothing that this older one did not
        #[arg(long, value_name = "FILE")]
        against: Option<PathBuf>,
    },
}

#[derive(Args)]
struct Packs {
    /// Shipped packs' names, or folders
    #[arg(value_name = "NAME|DIR", required_unless_present = "shipped")]
    names: Vec<String>,
    /// Every shipped pack
    #[arg(long)]
    shipped: bool,
}

/// What a command found about one pack.
struct PackReport {
    ok: bool,
    json: serde_json::Value,
    lines: Vec<String>,
}

pub(super) fn run(Options { command, json }: &Options) -> Result<ExitCode> {
    let passed = match command {
        Command::List => {
            Packs { names: Vec::new(), shipped: true }.each(*json, |standalone| Ok(list(standalone)))?
        }
        Command::New { dir } => {
            let files = authoring::scaffold(dir)?;
            match json {
                true => output::json(&json!({"files": files}))?,
                false => {
                    say(format_args!("{}\nNext: intentplane pack test {}", files.join("\n"), dir.display()))
                }
            }
            true
        }
        Command::Check { packs, schema: false } => {
            packs.each(*json, |standalone| check(standalone, *json))?
        }
        Command::Check { packs, schema: true } => {
            packs.names().try_for_each(|name| {
                StandalonePack::open(name).map(|standalone| say(standalone.schema_text()))
            })?;
            true
        }
        Command::Test(packs) => packs.each(*json, |standalone| Ok(test(standalone, &standalone.test()?)))?,
        Command::Mutate(packs) => packs.each(*json, mutate)?,
        Command::Prove { packs, against } => {
            let older = against.as_deref().map(Document::read).transpose()?;
            packs.each(*json, |standalone| prove(standalone, older.as_ref()))?
        }
    };
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Packs {
    fn names(&self) -> impl Iterator<Item = &str> {
        let shipped = Pack::shipped_names().filter(|_| self.shipped).map(|name| -> &str { name });
        shipped.chain(self.names.iter().map(String::as_str))
    }

    fn each(&self, as_json: bool, examine: impl Fn(&StandalonePack) -> Result<PackReport>) -> Result<bool> {
        let mut passed = true;
        for name in self.names() {
            match StandalonePack::open(name).and_then(|standalone| examine(&standalone)) {
                Ok(PackReport { ok, mut json, lines }) => {
                    passed &= ok;
                    if let Some(members) = json.as_object_mut().filter(|_| as_json) {
                        members.extend([("pack".to_owned(), name.into()), ("ok".to_owned(), ok.into())]);
                        output::json(members)?;
                    } else {
                        lines.iter().for_each(|line| say(printable(line)));
                    }
                }
                Err(error) if as_json => {
                    passed = false;
                    output::json(&json!({"pack": name, "ok": false, "errors": [error.to_string()]}))?;
                }
                Err(error) => {
                    passed = false;
                    output::report(&error);
                }
            }
        }
        Ok(passed)
    }
}

fn list(standalone: &StandalonePack) -> PackReport {
    let manifest = &standalone.pack.manifest;
    let actions: Vec<_> = manifest.actions.keys().map(|name| name.get_ref().as_str()).collect();
    PackReport {
        ok: true,
        json: json!({"description": manifest.description, "actions": actions}),
        lines: vec![
            format!("{:<11}{}", manifest.name, manifest.description),
            format!("{:<13}{}", "", actions.join(", ")),
        ],
    }
}

fn check(standalone: &StandalonePack, as_json: bool) -> Result<PackReport> {
    let (validation, manifest) = (authoring::validate(standalone)?, &standalone.pack.manifest);
    validation.errors.iter().filter(|_| !as_json).for_each(output::report);
    let texts = |reports: &[miette::Report]| reports.iter().map(ToString::to_string).collect::<Vec<_>>();
    let warnings = [texts(&validation.warnings), texts(&validation.redundant)].concat();
    let summary = match validation.errors.len() {
        0 => {
            format!("{}: the policy fits the contracts", manifest.name)
        }
        count => format!("{}: mistakes: {count}", manifest.name),
    };
    Ok(PackReport {
        ok: validation.errors.is_empty(),
        json: json!({"errors": texts(&validation.errors), "warnings": warnings}),
        lines: warnings.iter().map(|warning| format!("warning     {warning}")).chain([summary]).collect(),
    })
}

fn test(standalone: &StandalonePack, cases: &Cases) -> PackReport {
    let mut lines = Vec::new();
    for result in cases.failed() {
        lines.push(format!("FAILED      {}: {} ({})", result.place, result.name, result.action));
        lines.extend(result.failure.iter().map(|failure| format!("{:<12}{failure}", "")));
    }
    let (all, failed) = (cases.results.len(), cases.failed().count());
    lines.push(format!("{}: {} of {all} cases pass", standalone.pack.manifest.name, all - failed));
    PackReport { ok: failed == 0, json: json!({"cases": cases.results}), lines }
}

fn mutate(standalone: &StandalonePack) -> Result<PackReport> {
    let ((mutants, changes), name) = (standalone.mutate()?, &standalone.pack.manifest.name);
    let (mut lines, mut caught, mut survived) = (Vec::new(), 0, 0);
    for mutant in &mutants {
        match &mutant.fate {
            MutantOutcome::Caught { .. } => caught += 1,
            MutantOutcome::Equivalent { because } => {
                lines.push(format!("equivalent  {} ({because})", mutant.name))
            }
            MutantOutcome::Survived => {
                survived += 1;
                lines.push(format!("SURVIVED    {}", mutant.name));
            }
        }
    }
    lines.extend(changes.iter().map(|it| {
        format!(
            "{:<12}{}.{} with {} (from \"{}\")",
            it.decision.name(),
            it.action,
            it.list,
            it.change,
            it.case
        )
    }));
    if !changes.is_empty() {
        lines.push(
            "The lists above were changed and not refused; add a rule for any that should be.".to_owned(),
        );
    }
    lines.push(format!("{name}: the cases catch {caught} of {} mutants", mutants.len()));
    if survived > 0 {
        lines.push(
            "Add a case for each survivor, or list it under [equivalent] in cases.toml and say why."
                .to_owned(),
        );
    }
    Ok(PackReport { ok: survived == 0, json: json!({"mutants": mutants, "passing_changes": changes}), lines })
}

fn prove(standalone: &StandalonePack, older: Option<&Document>) -> Result<PackReport> {
    let proofs = standalone.prove(older)?;
    let mut lines = Vec::new();
    for proof in &proofs {
        let verdict = if proof.counterexample.is_some() { "FALSE" } else { "proved" };
        lines.push(format!("{verdict:<12}{}: {}", proof.id, proof.statement));
        if let Some(example) = &proof.counterexample {
            lines.push(format!("{:<12}for example {}, with", "", example.action));
            lines.extend(example.request.iter().map(|(name, value)| format!("{:<14}{name} = {value}", "")));
        }
    }
    let proved = proofs.iter().filter(|proof| proof.counterexample.is_none()).count();
    lines.push(format!("{}: {proved} of {} claims proved", standalone.pack.manifest.name, proofs.len()));
    Ok(PackReport { ok: proved == proofs.len(), json: json!({"claims": proofs}), lines })
}
