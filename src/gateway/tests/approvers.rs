//! Approvals by enrolled people, and the signed config.

use std::io::Read;

use super::*;
use crate::approvals::ApprovalQueue;
use crate::gateway::{Gateway, Reply};
use crate::identity::{Approver, ApproverKey, Chain, Change, Grant, Keys, Request, Terms};
use crate::json::Json;
use crate::sources::NoTools;

const PASSPHRASE: &str = "four unrelated test words";

/// Ada administers the site, and has signed its config.
pub(super) fn with_ada(site: &Site) -> (ApprovalQueue, ApproverKey) {
    let (deployment, terms) = (site.deployment(), Terms::new("ada", "default"));
    let queue = ApprovalQueue::of(&deployment);
    let key = queue.enrol_first(terms, PASSPHRASE).unwrap();
    queue.sign_config(&deployment.config, &key).unwrap();
    (queue, key)
}

pub(super) fn enrol(queue: &ApprovalQueue, terms: Terms, by: &ApproverKey) -> miette::Result<ApproverKey> {
    let key = ApproverKey::create(&queue.dir, &terms.name, PASSPHRASE).unwrap();
    queue.change_as(Change::Enrol(Approver { terms, key: key.credential().clone() }), by).map(|()| key)
}

#[track_caller]
pub(super) fn only_request(queue: &ApprovalQueue) -> Request {
    let [request] = queue.waiting().unwrap().try_into().unwrap();
    request
}

pub(super) fn approve(queue: &ApprovalQueue, key: &ApproverKey) -> String {
    let request = only_request(queue);
    queue
        .sign(&request, request.usual_grant(), key)
        .map_or_else(|error| error.to_string(), |()| "signed".to_owned())
}

/// What someone who can write the store, and nothing else, can do.
fn tamper(site: &Site, statement: &str) {
    crate::store::tests::tamper(&site.deployment().store, statement);
}

fn start_error(site: &Site) -> String {
    Gateway::new(site.deployment(), std::sync::Arc::new(NoTools)).err().unwrap().to_string()
}

#[test]
fn a_second_person_s_signature_runs_exactly_that_call_once_even_after_a_restart() {
    let site = bank();
    let (queue, ada) = with_ada(&site);
    let told = site.start().pay(9500);
    assert_holds(&told, &format!("waiting as request {}", only_request(&queue).id));
    assert_eq!(site.start().pay(9500), told);
    assert_eq!(approve(&queue, &ada), "signed");
    let agent = site.start();
    assert_holds(agent.pay(9501), "is waiting");
    assert_holds(agent.pay(9500), "sent");
    assert_holds(agent.pay(9500), "is waiting");
}

#[test]
fn the_signature_is_in_the_receipt_and_must_be_for_its_operation() {
    let site = bank();
    let (queue, ada) = with_ada(&site);
    site.start().pay(9500);
    approve(&queue, &ada);
    site.start().pay(9500);
    let (keys, receipts) = (Keys::all_public(&site.state()).unwrap(), site.receipts());
    let mut chain = Chain::new(&keys);
    receipts.iter().for_each(|receipt| chain.push(receipt).unwrap());
    assert_eq!(chain.signers[&ada.credential().id()], "ada");

    // Whoever holds the receipts' key can sign a receipt, but cannot move an approval into it.
    let allowed = receipts.iter().find(|receipt| receipt.text("decision") == Some("allow")).unwrap();
    let approvals = allowed.data.get("approvals").unwrap();
    assert_eq!(approvals.items()[0].get("channel"), Some(&"passphrase".into()));
    let forge = |operation: &str, approvals: String| {
        let draft = crate::identity::Draft::arbitrary(&Json::object([
            ("kind", "decision".into()),
            ("deployment", allowed.text("deployment").into()),
            ("operation", operation.into()),
            ("approvals", Json::parse(&approvals).unwrap()),
        ]));
        let receipt = draft.sign(None, crate::host::now_ms(), &site.deployment().keys).unwrap();
        Chain::new(&keys).push(&receipt).map_err(|fault| fault.to_string())
    };
    let (operation, genuine) = (allowed.text("operation").unwrap(), approvals.to_string());
    assert_eq!(forge(operation, genuine.clone()), Ok(()));
    assert_holds(forge("another", genuine.clone()).unwrap_err(), "for something else");
    assert_holds(forge(operation, genuine.replace("\"ada\"", "\"bob\"")).unwrap_err(), "does not verify");
    assert_holds(forge(operation, genuine.replace("proof", "none")).unwrap_err(), "lacks their signature");
}

#[test]
fn four_eyes_is_another_person_of_that_tenant_within_their_limit() {
    let site = bank();
    let (queue, ada) = with_ada(&site);
    let limited =
        |name, limit: &str| Terms { limits: vec![limit.parse().unwrap()], ..Terms::new(name, "default") };
    site.start().pay(9500);
    for (terms, outcome) in [
        (Terms::new("Emma", "default"), "needs a second person"),
        (Terms::new("olaf", "other"), "does not approve for the tenant default"),
        (limited("lena", "9499.99"), "beyond lena's limit"),
        (limited("yuki", "99999 JPY"), "beyond yuki's limit"),
        (limited("mia", "9500"), "signed"),
    ] {
        assert_holds(approve(&queue, &enrol(&queue, terms, &ada).unwrap()), outcome);
    }
    queue.change_as(Change::Remove { name: "mia".to_owned(), key: None }, &ada).unwrap();
    assert_holds(site.start().pay(9500), "is waiting");
}

#[test]
fn a_step_up_goes_to_an_approver_when_the_client_cannot_ask_or_gets_no_answer() {
    let site = bank();
    let mut agent = site.start();
    let (queue, ada) = with_ada(&site);
    let ticket = agent.ticket("bank.pay", &payment(2000));
    assert_holds(agent.answer("bank.pay", &payment(2000), &ticket, Reply::Unanswered), "is waiting");
    agent.caller.can_ask = false;
    assert_holds(agent.pay(2000), "is waiting");
    approve(&queue, &enrol(&queue, Terms::new("emma", "default"), &ada).unwrap());
    assert_holds(agent.pay(2000), "sent");
}

#[test]
fn a_request_ends_with_a_yes_in_the_client_and_a_rejection_ends_the_asking() {
    let site = bank();
    let ((queue, _), agent) = (with_ada(&site), site.start());
    let answer = |amount, reply| {
        agent.answer("bank.pay", &payment(amount), &agent.ticket("bank.pay", &payment(amount)), reply)
    };
    assert_holds(answer(2000, Reply::Unanswered), "is waiting");
    assert_holds(answer(2000, Reply::Confirmed), "sent");
    assert!(queue.waiting().unwrap().is_empty());

    assert_holds(answer(3000, Reply::Unanswered), "is waiting");
    queue.reject(&only_request(&queue), None).unwrap();
    assert_holds(agent.pay(3000), "an approver rejected this call");
}

#[test]
fn nobody_is_a_second_person_until_the_first_is_named() {
    let site = bank_with("principal = \"emma\"", "");
    let (queue, ada) = with_ada(&site);
    site.start().pay(9500);
    assert_holds(approve(&queue, &ada), "`[mandate] principal`");
}

#[test]
fn a_no_stands_and_a_yes_can_be_taken_back() {
    let site = bank();
    let (queue, ada) = with_ada(&site);
    let agent = site.start();
    agent.pay(9500);
    let request = only_request(&queue);
    queue.reject(&request, None).unwrap();
    assert_holds(agent.pay(9500), "an approver rejected this call");
    assert_holds(queue.sign(&request, Grant::FourEyes, &ada).unwrap_err().to_string(), "it was rejected");
    queue.lift(&queue.liftable(&request.id).unwrap(), |_, _| Ok(())).unwrap();
    assert_holds(agent.pay(9500), "is waiting");
    let request = only_request(&queue);
    queue.sign(&request, Grant::FourEyes, &ada).unwrap();
    queue.reject(&request, None).unwrap();
    assert_holds(agent.pay(9500), "an approver rejected this call");
}

#[test]
fn an_approval_expires_by_its_signed_time() {
    let site = bank();
    let (queue, ada) = with_ada(&site);
    site.start().pay(9500);
    let five_days_ago = crate::host::now_ms() - 5 * 86_400_000;
    let stale = ada.sign(only_request(&queue).item(Grant::FourEyes, five_days_ago), five_days_ago);
    tamper(
        &site,
        &format!(
            "UPDATE requests SET state = 'approved', proof = '{}' WHERE kind = 'call'",
            Json::of(&stale)
        ),
    );
    assert_holds(site.start().pay(9500), "is waiting");
    tamper(&site, "UPDATE requests SET expires_ms = 1 WHERE kind = 'call'");
    assert!(queue.waiting().unwrap().is_empty());
}

#[test]
fn a_row_is_no_approval_and_no_request() {
    let site = bank();
    let (queue, _) = with_ada(&site);
    let (agent, now_ms) = (site.start(), crate::host::now_ms());
    agent.pay(9500);
    let impostor = ApproverKey::create(&site.state(), "ada", PASSPHRASE).unwrap();
    let forged = Json::of(&impostor.sign(only_request(&queue).item(Grant::FourEyes, now_ms), now_ms));
    for proof in ["NULL", "(SELECT proof FROM requests WHERE kind = 'config')", &format!("'{forged}'")] {
        tamper(
            &site,
            &format!("UPDATE requests SET state = 'approved', proof = {proof} WHERE kind = 'call'"),
        );
        assert_holds(agent.pay(9500), "is waiting");
    }
    tamper(&site, "UPDATE requests SET body = replace(body, '9500', '95') WHERE kind = 'call'");
    assert!(queue.waiting().unwrap().is_empty());
}

#[test]
fn a_row_neither_enrols_nor_removes_anyone() {
    let (elsewhere, site) = (bank(), bank());
    with_ada(&elsewhere);
    site.start();
    let copy = "SELECT position || ', ''' || entry || '''' FROM roster";
    for row in crate::store::tests::peek(&elsewhere.deployment().store, copy) {
        tamper(&site, &format!("INSERT INTO roster VALUES ({row})"));
    }
    assert_holds(start_error(&site), "that nobody signed here");

    let running = elsewhere.start();
    tamper(&elsewhere, "DELETE FROM roster");
    assert_holds(start_error(&elsewhere), "has lost changes");
    std::fs::remove_file(elsewhere.state().join("heads/approvers.head")).unwrap();
    assert_holds(running.pay(9500), "[receipt]");
}

#[test]
fn only_an_administrator_changes_who_approves() {
    let site = bank();
    let (queue, ada) = with_ada(&site);
    let bob = enrol(&queue, Terms::new("bob", "default"), &ada).unwrap();
    assert_holds(enrol(&queue, Terms::new("eve", "default"), &bob).err().unwrap().to_string(), "may make it");
    assert!(queue.enrol_first(Terms::new("eve", "default"), PASSPHRASE).is_err());
    assert_holds(
        queue.sign_config(&site.config().unwrap(), &bob).unwrap_err().to_string(),
        "not an administrator",
    );
    let removal = Change::Remove { name: "ada".to_owned(), key: None };
    assert_holds(queue.change_as(removal, &ada).unwrap_err().to_string(), "no administrator");
}

#[test]
fn a_changed_policy_is_used_only_once_it_is_signed() {
    let site = bank();
    let (queue, ada) = with_ada(&site);
    let agent = site.start();
    site.runtime.spawn(agent.gateway.clone().follow_config());
    site.edit("policy.cedar", "> 100000 ", "> 800000 ");
    site.wait_until(|| !queue.waiting().unwrap().is_empty());
    assert_holds(start_error(&site), "approvals sign-config");
    assert_holds(agent.pay(2000), "asked");
    let changes = queue.view(&queue.find(&only_request(&queue).id).unwrap().1).unwrap().changes;
    assert!(changes.iter().any(|line| line.starts_with('+') && line.contains("800000")), "{changes:?}");
    approve(&queue, &ada);
    site.wait_until(|| agent.pay(2000).starts_with("sent"));
    site.edit("policy.cedar", "> 800000 ", "> 900000 ");
    assert_holds(start_error(&site), "is not signed");
}

#[test]
fn an_edit_cannot_hide_from_its_reviewer_behind_a_credential() {
    let site = bank();
    let (queue, _) = with_ada(&site);
    site.write(
        "policy.cedar",
        format!("{POLICY}// -----BEGIN PRIVATE KEY-----\npermit(principal, action, resource);"),
    );
    start_error(&site);
    assert_holds(
        queue.view(&queue.find(&only_request(&queue).id).unwrap().1).unwrap().warnings.concat(),
        "Read the file",
    );
}

#[test]
fn the_webhook_hears_of_a_request_and_of_none_of_its_arguments() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let site = bank_with(
        "[policy]",
        &format!("[approvals]\nwebhook = \"http://{}/hook\"\n[policy]", listener.local_addr().unwrap()),
    );
    site.start().pay(9500);
    let (mut heard, mut stream) = (String::new(), listener.accept().unwrap().0);
    while !heard.ends_with('}') {
        let mut buffer = [0; 4096];
        let length = stream.read(&mut buffer).unwrap();
        assert_ne!(length, 0, "{heard}");
        heard += &String::from_utf8_lossy(&buffer[..length]);
    }
    assert_holds(&heard, &format!("/#/requests/{}", only_request(&ApprovalQueue::of(&site.deployment())).id));
    assert!(heard.starts_with("POST /hook") && !heard.contains(ACME), "{heard}");
}
