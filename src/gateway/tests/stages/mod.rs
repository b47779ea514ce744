//! The stages, on contracts written as a config writes them and a world held in memory.

mod arguments;
mod lists;
mod policy;
mod provenance;
mod signed_yes;
mod verdict;

use std::sync::Arc;

use crate::decide::*;
use crate::gateway::tests::Site;
use crate::identity::{Issuers, Secret};
use crate::json::Json;
use signed_yes::SignedYes;

const ACME: &str = "DE89370400440532013000";
const MALLORY: &str = "GB33BUKB20201555555555";
const NOW_MS: i64 = 1_800_000_000_000;
const PERMIT_ALL: &str = "permit(principal, action, resource);";

const CONFIG: &str = r#"
policy.file = "policy.cedar"
servers = [{ name = "bank", command = "bank" }]
registries.payees = { file = "unread", normalize = "iban" }
registries.people = { file = "unread", normalize = "email" }

[mandate]
principal = "emma"
claims = { boss = "Kim@Acme.example", rooms = [7, 12] }

[[tools]]
server = "bank"
tool = "act"
"#;

/// Registry, id and value.
const RECORDS: &[(&str, &str, &str)] = &[
    ("payees", "acme", ACME),
    ("people", "ann", "Ann@Acme.example"),
    ("people", "twin", "one@acme.example"),
    ("people", "twin", "two@acme.example"),
];

/// Everything that goes into a decision but the arguments.
struct Case {
    contract: Arc<Contract>,
    mandate: Mandate,
    /// By default the tool lists whatever top-level arguments it is given.
    schema: Option<Json>,
    ledger: LedgerState,
    signals: Signals,
    approvals: Vec<SignedYes>,
}

impl Case {
    /// `terms` are the rest of a `[[tools]]` entry.
    fn new(terms: &str, policy: &str) -> Self {
        let site = Site::new(&[("intentplane.toml", &format!("{CONFIG}{terms}")), ("policy.cedar", policy)]);
        let config = site.config().unwrap();
        Self {
            contract: Arc::clone(config.contracts().next().unwrap()),
            mandate: config.mandate("m".to_owned(), 0, NOW_MS / 1000 + 1),
            schema: None,
            ledger: LedgerState::default(),
            signals: Signals::default(),
            approvals: Vec::new(),
        }
    }

    fn resolve(&self, arguments: &str) -> Result<Resolved, Denial> {
        self.resolve_under(&self.verified()?, arguments)
    }

    fn verified(&self) -> Result<VerifiedMandate, Denial> {
        let issuers = Issuers { local: Secret::new([1; 32]), external: Vec::new(), audience: None };
        let mandate = issuers.verify(&issuers.issue(&self.mandate))?;
        mandate.check_in_force(false, 0).map(|()| mandate)
    }

    fn resolve_under(&self, mandate: &VerifiedMandate, arguments: &str) -> Result<Resolved, Denial> {
        let arguments = Json::parse(&arguments.replace("ACME", ACME).replace("MALLORY", MALLORY)).unwrap();
        let listed = arguments.members().iter().map(|(key, _)| (key, Json::Bool(true)));
        let schema =
            self.schema.clone().unwrap_or_else(|| Json::object([("properties", Json::object(listed))]));
        let mandate = mandate.terms();
        let checked = check(&mandate, &self.contract, &arguments, Some(&schema))?;
        let mut evidence = Evidence::default();
        loop {
            match checked.resolve(&evidence) {
                Ok(resolved) => return Ok(resolved),
                Err(Stop::Deny(denial)) => return Err(denial),
                Err(Stop::Needs(queries)) => {
                    queries.into_iter().for_each(|query| evidence.add(query.clone(), records(&query)));
                }
            }
        }
    }

    /// `run ARGUMENTS`, `ask LEVEL` or `[STAGE] REASON`.
    fn decide(&self, arguments: &str) -> String {
        let judge = || -> Result<String, Denial> {
            let mandate = self.verified()?;
            let call = self.resolve_under(&mandate, arguments)?;
            let approvals: Vec<_> = self.approvals.iter().filter_map(SignedYes::verify).collect();
            let (ledger, signals, operation) = (&self.ledger, &self.signals, &call.operation(b"key"));
            let snapshot = Snapshot { ledger, signals, operation, approvals: &approvals, now_ms: NOW_MS };
            Ok(match call.check_budget(&snapshot)?.check_policy()?.check_approval() {
                Verdict::Ask(ruling) => format!("ask {}", ruling.level as u8),
                Verdict::Allow(allowed) => {
                    format!("run {}", allowed.permit(&mandate)?.into_call().arguments).replace(ACME, "ACME")
                }
            })
        };
        judge().unwrap_or_else(|denial| format!("[{}] {}", denial.stage(), denial.reason))
    }

    /// Each call's verdict must start as given.
    #[track_caller]
    fn expect(&self, table: &[(&str, &str)]) {
        for (arguments, start) in table {
            let verdict = self.decide(arguments);
            assert!(verdict.starts_with(start), "{arguments}: expected {start:?}, got {verdict:?}");
        }
    }
}

fn records(query: &Query) -> Vec<Record> {
    let Query::Registry { name, column, normalize, key, .. } = query else { return Vec::new() };
    let found = RECORDS.iter().filter(|(registry, id, value)| {
        let cell = if *column == Column::Id { id } else { value };
        registry == name && normalize.apply(cell).is_some_and(|cell| cell == *key)
    });
    found
        .map(|(_, id, value)| Record {
            id: Some((*id).into()),
            value: Some((*value).into()),
            ..Record::default()
        })
        .collect()
}
