//! `intentplane check`.

use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;

use super::main::Target;
use super::output;
use crate::authoring::{ConfigReport, check_config};
use crate::config::Config;
use crate::host::block_on;
use crate::text::printable;

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    target: Target,
}

pub(super) fn run(Options { target }: &Options) -> miette::Result<ExitCode> {
    let report = match target.config_path().and_then(|path| Config::load(path)) {
        Ok(config) => block_on(check_config(Arc::new(config)))?,
        Err(error) if target.json => ConfigReport::of_unloadable(&error),
        Err(error) => return Err(error),
    };
    match target.json {
        true => output::json(&report)?,
        false => show(&report),
    }
    Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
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
    for source in &report.registries {
        let size = match source.records {
            None => "asked at each call".to_owned(),
            Some(1) => "1 record".to_owned(),
            Some(count) => format!("{count} records"),
        };
        line("source", &format!("{}: {size}", source.name));
    }
    report.warnings.iter().for_each(|warning| line("warning", warning));
    report.errors.iter().for_each(|error| output::note(format_args!("{:<12}{}", "error", printable(error))));
    match (report.ok, report.redundant_rules) {
        (true, 0) => output::say("The config is sound."),
        (true, _) => output::say("The config works, but it has a rule that never applies; see the warnings."),
        (false, _) => {}
    }
}
