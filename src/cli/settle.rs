//! `intentplane settle`.

use std::process::ExitCode;

use clap::Args;
use miette::bail;
use serde_json::json;

use super::authorize;
use super::main::Target;
use crate::gateway::OpenCall;
use crate::text::timestamp;

#[derive(Args)]
pub(super) struct Options {
    /// The call, as the list or the agent names it
    call: Option<String>,
    /// It took effect: it stays charged
    #[arg(long, requires = "call", group = "outcome")]
    happened: bool,
    /// It had no effect: it is refunded, and may be made again
    #[arg(long, requires = "call", group = "outcome")]
    did_not_happen: bool,
    /// The standing order that it set up has ended: no further payments count against the budgets
    #[arg(long, requires = "call", group = "outcome")]
    ended: bool,
    /// List the standing orders that count against the budgets
    #[arg(long, conflicts_with = "call")]
    orders: bool,
    #[command(flatten)]
    target: Target,
}

pub(super) fn run(options: &Options) -> miette::Result<ExitCode> {
    let (target, deployment) = (&options.target, options.target.open()?);
    let Some(id) = &options.call else {
        if options.orders {
            let advice = "When one has ended, run `intentplane settle CALL --ended`.";
            return list(
                target,
                &deployment.standing_orders()?,
                advice,
                "No standing order is being counted.",
            );
        }
        let advice = "Ask the server's own records, then run `intentplane settle CALL --happened` or `--did-not-happen`.";
        return list(target, &deployment.calls_to_settle()?, advice, "No call is waiting to be settled.");
    };
    if options.ended {
        let order = deployment.standing_order(id)?;
        authorize::for_tenant(&deployment, &order.record.tenant, "settle", order.details(("ended", true)))?;
        deployment.end_standing_order(&order.record)?;
        return target
            .print(&json!({"call": id, "ended": true}), "Ended: no further payments of it are counted.");
    }
    let (call, happened) = (deployment.call_to_settle(id)?, options.happened);
    if !happened && !options.did_not_happen {
        bail!("give the outcome: --happened or --did-not-happen");
    }
    deployment.settle_call(&call, happened, |tenant, details| {
        authorize::for_tenant(&deployment, tenant, "settle", details)
    })?;
    let text = if happened { "Settled: it stays charged." } else { "Settled: it is refunded." };
    target.print(&json!({"call": id, "happened": happened}), text)
}

fn list(target: &Target, calls: &[OpenCall], advice: &str, if_none: &str) -> miette::Result<ExitCode> {
    let line = |call: &OpenCall| {
        let (record, time) = (&call.record, timestamp(call.record.time_ms));
        let arguments: String =
            call.arguments.iter().map(|(name, value)| format!("  > {name} = {value}\n")).collect();
        format!("{}  {time}  {}  receipt {}\n{arguments}", record.id, call.summary(), record.receipt)
    };
    let lines: String = calls.iter().map(line).collect();
    target.print(&calls, lines + if calls.is_empty() { if_none } else { advice })
}
