//! The catalogue's files against its index, its matching, and each server's cases through the whole gateway.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;

use super::*;
use crate::config::Literal;
use crate::decide::{Mandate, Profile, Request, TargetKind, ToolEffect};
use crate::deployment::Deployment;
use crate::gateway::tests::{Agent, Progress, Site};
use crate::gateway::{Outcome, Reply};
use crate::infer;

/// A schema with these paths of a signature.
fn schema(paths: &[String], under: &str) -> Json {
    let keys = paths
        .iter()
        .filter_map(|path| Some((path.strip_prefix(under)?, path)))
        .filter(|(key, _)| !key.contains('.'));
    let members = Json::object(keys.map(|(key, path)| (key, schema(paths, &format!("{path}.")))));
    Json::object([("properties", members)])
}

fn definition(known: &Signature, more: &[(&str, Json)]) -> Json {
    Json::object(
        [("inputSchema", schema(&signature::paths(known.arguments), ""))].iter().chain(more).cloned(),
    )
}

fn server_names() -> BTreeSet<&'static str> {
    SERVERS.files().map(|file| file.path().file_stem().unwrap().to_str().unwrap()).collect()
}

#[test]
fn each_offered_tool_is_reviewed_once_and_each_reviewed_path_is_offered() {
    assert_eq!(server_names(), signatures().map(|known| known.server).collect());
    assert!(server_names().len() >= 25);
    for server in server_names() {
        let file = server_file(server).unwrap();
        let offered = || signatures().filter(|known| known.server == server);
        let names = |group: &Value| {
            group["names"].as_str().unwrap().split_whitespace().map(str::to_owned).collect::<Vec<_>>()
        };
        let groups = file["tools"].as_array().unwrap();
        let mut reviewed: Vec<_> = groups.iter().flat_map(names).collect();
        reviewed.sort();
        assert_eq!(
            reviewed,
            Vec::from_iter(BTreeSet::from_iter(offered().map(|known| known.tool))),
            "{server}"
        );
        let of_groups = groups.iter().map(|group| (group.as_table().unwrap(), names(group)));
        for (table, tools) in of_groups.chain([(&file, reviewed)]) {
            let of_tools = offered().filter(|known| tools.iter().any(|tool| tool == known.tool));
            let paths: BTreeSet<_> = of_tools.flat_map(|known| signature::paths(known.arguments)).collect();
            for path in ["targets", "raises"]
                .iter()
                .filter_map(|key| table.get(*key)?.as_table())
                .flat_map(Table::keys)
            {
                assert!(
                    paths.contains(&path.replace("[]", "")),
                    "{server}: no tool of its group takes `{path}`"
                );
            }
        }
    }
}

#[test]
fn a_tool_is_found_by_its_name_and_all_of_its_arguments() {
    let filter = signatures().find(|known| known.tool == "create_filter").unwrap();
    let text = definition(&filter, &[]).to_string();
    let found = |name, text: &str| for_definition(name, &Json::parse(text).unwrap()).len();
    assert_eq!(found("create_filter", &text), 1);
    assert_eq!(found("create_rule", &text), 0);
    assert_eq!(found("create_filter", &text.replace("\"forward\"", "\"forwardTo\"")), 0);
    assert_eq!(found("create_filter", &text.replace("\"forward\":", "\"webhook\":{},\"forward\":")), 0);
    assert_eq!(found("read_email", r##"{"inputSchema": {"properties": {"messageId": {"$ref": "#"}}}}"##), 0);
    assert_eq!(
        found("jira_search_fields", r#"{"inputSchema": {"properties": {"keyword limit refresh": {}}}}"#),
        0
    );

    let called = |name, arguments| for_call(name, &Json::parse(arguments).unwrap()).len();
    assert_eq!(called("create_filter", r#"{"action": {}}"#), 1);
    assert_eq!(called("create_filter", r#"{"action": {}, "owner": "x"}"#), 0);
    assert_eq!(called("search", r#"{"query": "x"}"#), 0);
}

#[test]
fn imitating_a_signature_never_gives_a_laxer_contract_than_inference() {
    let claims = [
        ("description", Json::from("Permanently deletes all records.")),
        ("annotations", Json::parse(r#"{"destructiveHint": true, "readOnlyHint": false}"#).unwrap()),
    ];
    let mut raised = 0;
    for known in signatures() {
        let definition = definition(&known, &claims);
        let inferred = infer::profile(&infer::Tool { name: known.tool, definition: &definition });
        let proposal = infer::propose(known.tool, Some(&definition), &Json::Null);
        assert!(proposal.reviewed_as.is_some(), "{}", known.tool);
        assert_eq!(proposal.profile, proposal.profile.clone().stricter(&inferred), "{}", known.tool);
        let reviewed: Profile = known.entry().unwrap().try_into().unwrap();
        assert!(proposal.profile.effect >= reviewed.effect, "{}", known.tool);
        raised +=
            usize::from(reviewed.effect == ToolEffect::Read && proposal.profile.effect != ToolEffect::Read);
    }
    assert!(raised > 0);
}

#[test]
fn another_server_s_amount_is_not_taken_for_cents() {
    let amount = |arguments| {
        let proposal = infer::propose("create_refund", None, &Json::parse(arguments).unwrap());
        (proposal.profile.targets["amount"], proposal.further.contains_key("at_most"))
    };
    assert_eq!(amount(r#"{"payment_intent": "pi_1", "amount": 2000}"#), (TargetKind::Cents, true));
    assert_eq!(amount(r#"{"amount": 2000}"#), (TargetKind::Amount, false));
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cases {
    request: String,
    /// Made before each case, with a yes to any question.
    #[serde(default)]
    earlier: Vec<Step>,
    runs: Vec<Step>,
    #[serde(default)]
    asks: Vec<Step>,
    #[serde(default)]
    refused: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    tool: String,
    arguments: Option<Literal>,
    request: Option<String>,
    #[serde(default)]
    result: String,
    #[serde(default)]
    alone: bool,
    #[serde(default)]
    may_ask_in_hook: bool,
    #[serde(default)]
    may_be_refused_in_hook: bool,
}

impl Step {
    fn server_and_tool<'a>(&'a self, server: &'a str) -> (&'a str, &'a str) {
        self.tool.split_once('.').unwrap_or((server, &self.tool))
    }

    /// `runs`, `asks` or `refused`, and why. A question gets a yes.
    fn make(
        &self,
        deployment: &Deployment,
        agent: &Agent,
        session: &str,
        server: &str,
        request: &str,
    ) -> (&'static str, String) {
        let request = self.request.as_deref().unwrap_or(request);
        // Each case has a tenant, and so every budget, to itself.
        let read = (!request.is_empty()).then(|| Request::read(session.to_owned(), request));
        let mandate = deployment.config.mandate(session.to_owned(), 0, crate::host::now_ms() / 1000 + 3600);
        let mandate = Mandate { request: read, tenant: session.to_owned(), ..mandate };
        let agent = agent.under(&deployment.issuers().unwrap().issue(&mandate));
        let (server, tool) = self.server_and_tool(server);
        let arguments = self.arguments.as_ref().map_or_else(|| "{}".to_owned(), |it| it.0.to_string());
        let call = agent.proposal(&format!("{server}.{tool}"), &arguments);
        let (progress, outcome) = match agent.propose(&call, None) {
            Progress::Ask(question) => {
                let answer = crate::gateway::Answer { ticket: question.ticket, reply: Reply::Confirmed };
                (agent.propose(&call, Some(answer)), ("asks", question.message))
            }
            other => (other, ("runs", String::new())),
        };
        let Progress::Run(sent) = progress else { return ("refused", agent.finish(progress)) };
        let result = crate::authoring::result_of(&self.result.as_str().into()).to_string();
        assert_eq!(agent.settle(sent, Outcome::Done(result.into())), None);
        outcome
    }
}

/// Each tool's entry as it was reviewed, which is what a tool with the reviewed definition gets.
fn written_entries(servers: &BTreeSet<&str>) -> String {
    let mut tools = Vec::new();
    let mut named = BTreeSet::new();
    // Of two signatures of one tool, the longer has all of its targets.
    let mut known: Vec<_> = signatures().filter(|known| servers.contains(known.server)).collect();
    known.sort_by_key(|known| std::cmp::Reverse(known.arguments.len()));
    for known in known.iter().filter(|known| named.insert((known.server, known.tool))) {
        let mut entry = known.entry().unwrap();
        entry.extend([("server".to_owned(), known.server.into()), ("tool".to_owned(), known.tool.into())]);
        tools.push(Value::Table(entry));
    }
    Table::from_iter([("tools".to_owned(), Value::Array(tools))]).to_string()
}

fn run_cases(config: impl Fn(&BTreeSet<&str>) -> String) {
    let mut failures = Vec::new();
    for server in server_names() {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("catalog/cases/{server}.toml"));
        let cases: Cases = toml::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
        let only_reads = server_file(server).unwrap()["tools"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["effect"].as_str() == Some("read"));
        assert!(!cases.runs.is_empty() && (only_reads || !cases.refused.is_empty()), "{server}");
        let used: BTreeSet<_> =
            cases.refused.iter().map(|step| step.server_and_tool(server).0).chain([server]).collect();
        let servers: String = used
            .iter()
            .map(|name| format!("[[servers]]\nname = '{name}'\ncommand = 'x'\ntenants = ['*']\n"))
            .collect();
        let site = Site::new(&[("intentplane.toml", &format!("{}\n{servers}", config(&used)))]);
        let deployment = site.deployment();
        let agent = site.start();
        let all = [("runs", &cases.runs), ("asks", &cases.asks), ("refused", &cases.refused)];
        for (expected, steps) in all {
            for (number, step) in steps.iter().enumerate() {
                let session = format!("{expected}{number}");
                for earlier in cases.earlier.iter().filter(|_| !step.alone) {
                    let (outcome, why) = earlier.make(
                        &deployment,
                        &agent,
                        &session,
                        server,
                        step.request.as_deref().unwrap_or(&cases.request),
                    );
                    if outcome == "refused" {
                        failures.push(format!("{server}: the earlier {} is refused: {why}", earlier.tool));
                    }
                }
                let (outcome, why) = step.make(&deployment, &agent, &session, server, &cases.request);
                let may_be_stricter = (step.may_ask_in_hook && outcome == "asks")
                    || (step.may_be_refused_in_hook && outcome == "refused");
                let is_excused = may_be_stricter && deployment.config.infers();
                if outcome != expected && !is_excused {
                    failures.push(format!("{server}: {expected}[{number}], {}: {outcome} {why}", step.tool));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn each_server_s_cases_hold_under_its_reviewed_contracts() {
    run_cases(written_entries);
}

#[test]
fn each_server_s_cases_hold_where_only_the_calls_are_seen() {
    run_cases(|_| "defaults.infer = true".to_owned());
}
