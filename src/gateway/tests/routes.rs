//! Who may approve which call.

use super::approvers::{approve, enrol, only_request, with_ada};
use super::*;
use crate::approvals::ApprovalQueue;
use crate::gateway::Reply;
use crate::identity::Terms;

const BY_ACTION: &str = "[approvals.routes.hr]\nactions = ['bank.pay']\napprovers = ['Hanna']\n[policy]";

#[test]
fn only_the_route_s_approvers_settle_a_step_up_and_the_client_is_not_asked() {
    let site = bank_with("[policy]", BY_ACTION);
    let (queue, ada) = with_ada(&site);
    assert_holds(site.start().pay(2000), "it is for hr (Hanna), and none of them is enrolled");
    let hanna = enrol(&queue, Terms::new("hanna", "default"), &ada).unwrap();
    let agent = site.start();
    assert_holds(agent.pay(5), "sent");
    assert_holds(agent.pay(2000), "it has gone to hr (Hanna)");
    assert_holds(approve(&queue, &ada), "it goes to hr (Hanna), and not to ada");
    assert_eq!(approve(&queue, &hanna), "signed");
    assert_holds(agent.pay(2000), "sent");
}

#[test]
fn a_yes_from_before_the_route_does_not_count() {
    let site = bank();
    let ticket = site.start().ticket("bank.pay", &payment(2000));
    let (queue, ada) = with_ada(&site);
    assert_holds(site.start().pay(9500), "is waiting");
    assert_eq!(approve(&queue, &ada), "signed");

    site.edit("intentplane.toml", "[policy]", BY_ACTION);
    queue.sign_config(&site.deployment().config, &ada).unwrap();
    let agent = site.start();
    assert_holds(agent.pay(9500), "is waiting");
    assert_eq!(only_request(&queue).route_name(), Some("hr"));
    assert_holds(
        agent.answer("bank.pay", &payment(2000), &ticket, Reply::Confirmed),
        "no longer be approved in the client",
    );
}

#[test]
fn with_nobody_enrolled_no_code_approves_a_routed_call() {
    let site = bank_with("[policy]", BY_ACTION);
    assert_holds(site.start().pay(2000), "is waiting");
    let queue = ApprovalQueue::of(&site.deployment());
    let request = only_request(&queue);
    assert!(queue.approve_with_code(&request, &queue.code(&request.id)).is_err());
}

#[test]
fn a_waiting_request_follows_the_config_in_force() {
    let site = bank_with("[policy]", BY_ACTION);
    let (queue, ada) = with_ada(&site);
    assert_holds(site.start().pay(2000), "is waiting");
    site.edit("intentplane.toml", "['Hanna']", "['Hanna', 'ada']");
    // The edit is not signed, and no gateway runs it.
    assert_holds(approve(&ApprovalQueue::of(&site.deployment()), &ada), "and not to ada");
    queue.sign_config(&site.deployment().config, &ada).unwrap();
    assert_holds(site.start().pay(2000), "it has gone to hr (Hanna, ada)");
    assert_eq!(approve(&queue, &ada), "signed");
    assert_holds(site.start().pay(2000), "sent");
}

#[test]
fn the_asker_s_group_chooses_the_route() {
    let site = bank_with(
        "[policy]",
        "[approvals.routes.leads]\ngroups = ['interns']\napprovers = ['ada']\n[policy]",
    );
    let (queue, _) = with_ada(&site);
    let intern = site.token("a", |mandate| mandate.groups = ["interns".to_owned()].into());
    assert_holds(site.start().under(&intern).pay(2000), "it has gone to leads (ada)");
    assert_eq!(only_request(&queue).route_name(), Some("leads"));
    assert!(!site.start().under(&site.token("b", |_| {})).ticket("bank.pay", &payment(3000)).is_empty());
}

#[test]
fn the_route_that_names_a_call_most_closely_is_taken_whatever_the_order() {
    let routes = [
        ("all", ""),
        ("sales", "groups = 'sales'"),
        ("audit", "groups = 'audit'"),
        ("bank", "actions = 'bank.*'"),
        ("pay", "actions = 'bank.pay'"),
        ("board", "actions = 'bank.pay'\ngroups = 'board'"),
    ];
    let tables = routes.map(|(name, keys)| format!("[approvals.routes.{name}]\napprovers = 'ada'\n{keys}\n"));
    let config = bank_with("[policy]", &format!("{}[policy]", tables.concat())).config().unwrap();
    let route = |server, tool, groups: &[&str]| {
        let groups = groups.iter().map(|group| (*group).to_owned()).collect();
        config.approval_route((server, tool), None, &groups).unwrap().name
    };
    assert_eq!(route("bank", "pay", &["sales"]), "pay");
    assert_eq!(route("bank", "pay", &["sales", "board"]), "board");
    assert_eq!(route("bank", "other", &["sales"]), "bank");
    assert_eq!(route("banking", "pay", &["audit", "sales"]), "sales");
    assert_eq!(route("mail", "send", &[]), "all");
}

#[test]
fn a_route_that_no_call_could_take_is_a_mistake() {
    for (keys, saying) in [
        ("actions = ['bank.pya']\napprovers = ['a']", "`bank.pya` names no call"),
        ("actions = ['bank.read']\napprovers = ['a']", "`bank.read` names no call"),
        ("actions = []\napprovers = ['a']", "`actions` is empty"),
        ("groups = []\napprovers = ['a']", "`groups` is empty"),
        ("approvers = []", "nobody could answer"),
    ] {
        let site = bank_with("[policy]", &format!("[approvals.routes.hr]\n{keys}\n[policy]"));
        assert_holds(site.config().unwrap_err().to_string(), saying);
    }
}
