//! A wrapper beside the hook and our commands.

use std::sync::Arc;

use super::{Agent, Site, assert_holds};
use crate::config::Wrapping;
use crate::deployment::Deployment;
use crate::gateway::{Gateway, Outcome, Reply, edit_config};
use crate::sources::NoTools;

const CONFIG: &str = r#"
policy.file = "policy.cedar"
servers = [{ name = "notes", command = "unused" }]
tools = [{ server = "notes", tool = "delete", params.name = {} }]
"#;
const ASKS: &str = r#"permit (principal, action, resource) when { context.params.name == "draft" || context.approval_level > 0 };"#;

fn site() -> Site {
    Site::new(&[("intentplane.toml", CONFIG), ("policy.cedar", ASKS)])
}

fn wrapper(site: &Site) -> Agent<'_> {
    let wrapping = Wrapping { server: "notes".to_owned(), launch: None };
    let deployment = Deployment::open_in(site.config().unwrap().wrap(Some(wrapping)).unwrap(), site.state());
    let mut agent = site.start();
    agent.gateway = Gateway::new(deployment.unwrap(), Arc::new(NoTools)).unwrap();
    agent
}

#[test]
fn a_call_whose_prompt_the_client_skipped_runs_only_on_a_yes() {
    let site = site();
    let (hook, call) = (site.start(), r#"{"name":"plans"}"#);
    let takes_over = |arguments| {
        site.runtime.block_on(hook.gateway.take_over_question(&hook.proposal("notes.delete", arguments)))
    };
    assert!(!takes_over(r#"{"name":"draft"}"#) && takes_over(call));
    assert!(site.receipts().is_empty());
    let asking = wrapper(&site);
    assert_holds(
        asking.answer("notes.delete", call, &asking.ticket("notes.delete", call), Reply::Confirmed),
        "sent",
    );

    assert!(takes_over(call));
    site.write("policy.cedar", "permit (principal, action, resource);");
    let lenient = wrapper(&site);
    assert_holds(lenient.call("notes.delete", call), "nobody was asked");
    assert_holds(lenient.call("notes.delete", call), "sent");
}

#[test]
fn the_hook_does_not_foresee_a_question_about_an_untracked_file() {
    let work = tempfile::tempdir().unwrap();
    let draft = work.path().join("draft.txt");
    std::fs::write(&draft, "written before the hook started").unwrap();
    std::fs::File::open(&draft).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let config = format!(
        "servers = [{{ name = 'files', command = 'unused' }}]\n[[packs]]\nuse = 'files'\nserver = 'files'\n\
         sources.writable.roots = [{:?}]\nsources.untracked.project = 'untracked'",
        work.path()
    );
    let site = Site::new(&[("intentplane.toml", &config)]);
    let (hook, call) = (site.start(), serde_json::json!({"path": draft, "content": ""}).to_string());
    assert!(
        !site.runtime.block_on(hook.gateway.take_over_question(&hook.proposal("files.write_file", &call)))
    );
    assert_holds(hook.call("files.write_file", &call), "git could not restore");
}

#[test]
fn our_own_edit_during_a_call_is_not_held_and_does_not_clear_the_agent_s() {
    let site = site();
    let (agent, policy) = (wrapper(&site), site.path("policy.cedar"));
    let edit = |comment: &str| {
        edit_config(&site.state(), &[&policy], || {
            site.write("policy.cedar", format!("{ASKS} // {comment}"));
            Ok(())
        })
    };
    let running = agent.clear("notes.delete", r#"{"name":"draft"}"#);
    edit("first").unwrap();
    edit("second").unwrap();
    agent.settle(running, Outcome::Done("{}".into()));

    let agent = wrapper(&site);
    let running = agent.clear("notes.delete", r#"{"name":"draft"}"#);
    site.write("policy.cedar", "permit (principal, action, resource);");
    agent.settle(running, Outcome::Done("{}".into()));
    assert_holds(edit("third").unwrap_err().to_string(), "is not trusted");
}
