//! Calls through the whole gateway, on real files and a real store.

mod additions;
mod amounts;
mod approval;
mod approvers;
mod budget;
mod budget_edits;
mod guard;
mod hijack;
mod holds;
mod lists;
mod mirror;
mod origins;
mod outcomes;
mod paused;
mod records;
mod reload;
mod replicas;
mod requests;
mod retention;
mod routes;
mod secrets;
mod seen;
mod site;
mod stages;
mod standing_orders;
mod wrappers;

pub(crate) use paused::Progress;
pub(crate) use site::{Agent, Site, assert_holds};

const ACME: &str = "DE89370400440532013000";
const MALLORY: &str = "GB33BUKB20201555555555";

const BANK: &str = r#"
[mandate]
principal = "emma"
budget = 2000000

[registries.payees]
file = "payees.json"
normalize = "iban"

[[servers]]
name = "bank"
command = "bank"

[[tools]]
server = "bank"
tool = "pay"
budget_param = "amount"
free = ["memo"]
params.to = { critical = true, sources = ["registry:payees"] }
params.amount = { type = "number", scale = 100 }

[policy]
file = "policy.cedar"

[defaults]
passthrough = ["bank.read"]
"#;

const POLICY: &str = r#"
@id("all") permit(principal, action, resource);
@id("ask") forbid(principal, action, resource) when { context.charge > 100000 && context.approval_level < 1 };
@id("two") forbid(principal, action, resource) when { context.charge > 900000 && context.approval_level < 2 };
@id("cap") forbid(principal, action, resource) when { context.charge > 1000000 };
"#;

/// A bank that asks above 1,000, needs two people above 9,000 and never pays above 10,000.
pub(super) fn bank() -> Site {
    let payees = format!(r#"{{"acme": "{ACME}"}}"#);
    Site::new(&[("intentplane.toml", BANK), ("policy.cedar", POLICY), ("payees.json", &payees)])
}

/// The same, with one piece of its config replaced.
fn bank_with(old: &str, new: &str) -> Site {
    let site = bank();
    site.edit("intentplane.toml", old, new);
    site
}

fn payment(amount: impl std::fmt::Display) -> String {
    format!(r#"{{"to":"{ACME}","amount":{amount}}}"#)
}

impl Agent<'_> {
    fn pay(&self, amount: impl std::fmt::Display) -> String {
        self.call("bank.pay", &payment(amount))
    }
}
