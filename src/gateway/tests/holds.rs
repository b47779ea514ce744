//! Money moves once, and a no stands: in every session, under every config, whatever the free text.

use super::approvers::{only_request, with_ada};
use super::*;
use crate::approvals::ApprovalQueue;
use crate::gateway::{Outcome, Reply};
use crate::identity::{ApproverKey, Grant};

const PERMIT_ALL: &str = "permit(principal, action, resource);";
const MAIL: &str = "[[tools]]\nserver = 'bank'\ntool = 'mail'\nfree = ['body']\nparams.to = { critical = true, sources = ['registry:payees'] }\n[policy]";
const ASK_ALL: &str = "permit(principal, action, resource) when { context.approval_level > 0 };";

fn with_memo(amount: impl std::fmt::Display, memo: &str) -> String {
    format!(r#"{{"to":"{ACME}","amount":{amount},"memo":"{memo}"}}"#)
}

fn unattended(site: &Site) -> Agent<'_> {
    let mut agent = site.start();
    agent.caller.can_ask = false;
    agent
}

/// The policy would now let every call run unasked.
fn permit_all(site: &Site, queue: &ApprovalQueue, ada: &ApproverKey) {
    site.write("policy.cedar", PERMIT_ALL);
    queue.sign_config(&site.config().unwrap(), ada).unwrap();
}

/// Edits after which the same payment has other names, with the call that then makes it.
const RENAMINGS: &[(&str, &str, &str, &str)] = &[
    ("tool = \"pay\"", "tool = \"pay\"\naction = 'renamed'", "bank.pay", "to"),
    ("\"bank", "\"giro", "giro.pay", "to"),
    ("tool = \"pay\"", "tool = \"wire\"", "bank.wire", "to"),
    ("params.to", "params.iban", "bank.pay", "iban"),
    ("scale = 100", "scale = 1000", "bank.pay", "to"),
    ("critical = true, ", "", "bank.pay", "to"),
    ("budget_param = \"amount\"", "", "bank.pay", "to"),
    ("\"emma\"", "'erik'\ntenant = 'other'", "bank.pay", "to"),
];

#[test]
fn a_rejected_call_stays_rejected_until_it_is_lifted() {
    let site = bank_with("[policy]", "[approvals]\nexpires = '1h'\n[policy]");
    let (queue, ada) = with_ada(&site);
    unattended(&site).call("bank.pay", &with_memo(2000, "Invoice 17"));
    let request = only_request(&queue);
    queue.reject(&request, None).unwrap();
    permit_all(&site, &queue, &ada);
    let in_a_year = crate::host::now_ms() + 365 * 86_400_000;
    let deployment = site.deployment();
    let expire = |ledger: &crate::store::Ledger| {
        ledger.drop_expired_holds(in_a_year).and_then(|()| ledger.drop_expired_requests(in_a_year))
    };
    deployment
        .store
        .ledger()
        .transact(deployment.account(None), crate::store::Durability::Crash, expire)
        .unwrap();
    assert!(queue.find(&request.id).is_ok());
    site.erase_all();

    let agent = site.start();
    let colleague = agent.under(&site.token("m", |mandate| mandate.principal = "noah".into()));
    for call in [with_memo(2000, "Invoice 17"), with_memo("2e3", "something else"), payment("2000.00")] {
        assert_holds(agent.call("bank.pay", &call), "an approver rejected this call");
        assert_holds(colleague.call("bank.pay", &call), "an approver rejected this call");
    }
    assert_holds(agent.pay(2001), "sent");
    queue.lift(&queue.liftable(&request.id).unwrap(), |_, _| Ok(())).unwrap();
    assert_holds(agent.pay(2000), "sent");
}

#[test]
fn a_call_of_unknown_outcome_holds_back_the_same_payment_under_any_text_and_name() {
    for (old, new, tool, argument) in RENAMINGS {
        let site = bank();
        let agent = site.start();
        agent.settle(
            agent.clear("bank.pay", &with_memo(5, "Invoice 17")),
            Outcome::Unknown("timed out".into()),
        );
        for memo in ["Invoice 17 ", "invoice 17", "", "Second attempt"] {
            assert_holds(agent.call("bank.pay", &with_memo("5.0", memo)), "outcome is unknown");
        }
        site.write("intentplane.toml", BANK.replace(old, new));
        let again = payment(5).replace("\"to\"", &format!("\"{argument}\""));
        assert_holds(site.start().call(tool, &again), "outcome is unknown");
    }
}

#[test]
fn a_call_of_unknown_outcome_holds_back_no_other_payee_or_amount() {
    let site = bank();
    site.write("payees.json", format!(r#"["{ACME}", "{MALLORY}"]"#));
    let agent = site.start();
    agent.settle(agent.clear("bank.pay", &with_memo(5, "rent")), Outcome::Unknown("timed out".into()));
    assert_holds(agent.call("bank.pay", &with_memo(5, "rent").replace(ACME, MALLORY)), "sent");
    assert_holds(agent.call("bank.pay", &with_memo("5.01", "rent")), "sent");
}

#[test]
fn a_waiting_call_is_paid_at_most_once() {
    let site = bank();
    let (queue, ada) = with_ada(&site);
    unattended(&site).call("bank.pay", &with_memo(2000, "Invoice 17"));
    let old = only_request(&queue);
    assert_holds(
        unattended(&site).call("bank.pay", &with_memo(2000, "No. 17")),
        &format!("as request {}", old.id),
    );
    assert_eq!(only_request(&queue), old);

    permit_all(&site, &queue, &ada);
    let agent = unattended(&site);
    assert_holds(agent.call("bank.pay", &with_memo(2000, "Invoice 17")), "is waiting");
    queue.waiting().unwrap().iter().for_each(|request| queue.sign(request, Grant::StepUp, &ada).unwrap());
    assert_holds(agent.call("bank.pay", &with_memo(2000, "Invoice 17")), "sent");

    // Back under the old policy, the old approval would fit again.
    site.write("policy.cedar", POLICY);
    queue.sign_config(&site.config().unwrap(), &ada).unwrap();
    assert_holds(unattended(&site).call("bank.pay", &with_memo(2000, "Invoice 17")), "is waiting");
}

#[test]
fn a_call_that_waits_for_a_second_person_goes_on_needing_one() {
    let site = bank();
    let (queue, ada) = with_ada(&site);
    site.start().pay(9500);
    permit_all(&site, &queue, &ada);
    assert_holds(site.start().pay(9500), "needs a second person");
}

#[test]
fn a_yes_to_an_older_question_does_not_pay_again() {
    let site = bank();
    let agent = site.start();
    let calls = [with_memo(2000, "a"), with_memo(2000, "b")];
    let tickets = calls.each_ref().map(|call| agent.ticket("bank.pay", call));
    assert_holds(agent.answer("bank.pay", &calls[1], &tickets[1], Reply::Confirmed), "sent");
    assert_holds(agent.answer("bank.pay", &calls[0], &tickets[0], Reply::Confirmed), "call again to ask");
}

#[test]
fn a_call_that_the_person_declined_runs_only_after_their_yes() {
    let site = bank();
    let agent = site.start();
    agent.answer("bank.pay", &payment(2000), &agent.ticket("bank.pay", &payment(2000)), Reply::Declined);
    site.write("policy.cedar", PERMIT_ALL);
    assert_holds(unattended(&site).pay(2000), "[approval]");
    let (agent, call) = (site.start(), with_memo(2000, "again"));
    assert_holds(agent.call("bank.pay", &call), "you declined");
    assert_holds(agent.answer("bank.pay", &call, &agent.ticket("bank.pay", &call), Reply::Confirmed), "sent");
    assert_holds(agent.pay(2000), "sent");
}

#[test]
fn a_rejected_mail_with_other_text_goes_back_to_the_approver() {
    let site = bank_with("[policy]", MAIL);
    site.write("policy.cedar", ASK_ALL);
    let (queue, ada) = with_ada(&site);
    let mail = |body: &str| format!(r#"{{"to":"{ACME}","body":"{body}"}}"#);
    unattended(&site).call("bank.mail", &mail("The payroll"));
    queue.reject(&only_request(&queue), None).unwrap();
    permit_all(&site, &queue, &ada);
    let agent = site.start();
    assert_holds(agent.call("bank.mail", &mail("the  payroll ")), "an approver rejected this call");
    assert_holds(agent.call("bank.mail", &mail("Lunch?")), "is waiting");
    assert_holds(only_request(&queue).because.concat(), "an approver rejected a call with these values");
    queue.sign(&only_request(&queue), Grant::StepUp, &ada).unwrap();
    assert_holds(agent.call("bank.mail", &mail("Lunch?")), "sent");
    assert_holds(agent.call("bank.mail", &mail("The payroll")), "an approver rejected this call");
    assert_holds(agent.pay(5), "sent");
}

#[test]
fn a_payment_that_the_client_sends_again_under_its_id_asks() {
    let site = bank();
    let mut agent = site.start();
    agent.caller.call_id = Some("toolu_1".to_owned());
    assert_holds(agent.pay(5), "sent");
    assert_holds(agent.pay(5), "has already run");
    agent.caller.call_id = Some("toolu_2".to_owned());
    assert_holds(agent.pay(5), "sent");
}

#[test]
fn a_repeat_is_one_in_any_letter_case_and_spacing() {
    let site = bank_with("free =", "ask_on_repeat = true\nfree =");
    let agent = site.start();
    assert_holds(agent.call("bank.pay", &with_memo(5, "Invoice 17")), "sent");
    assert_holds(agent.call("bank.pay", &with_memo(5, "invoice 17 ")), "because of repeat");
    assert_holds(agent.call("bank.pay", &with_memo(5, "Invoice 18")), "sent");
}

/// Two tools are refused the same stranger, which leaves two requests.
fn two_requests_for_one_value() -> (Site, ApprovalQueue, ApproverKey) {
    let site = bank_with("[policy]", MAIL);
    site.edit("intentplane.toml", "normalize = \"iban\"", "normalize = 'iban'\naddable = true");
    let (queue, ada) = with_ada(&site);
    site.start().call("bank.pay", &payment(5).replace(ACME, MALLORY));
    site.start().call("bank.mail", &format!(r#"{{"to":"{MALLORY}"}}"#));
    (site, queue, ada)
}

#[test]
fn taking_back_a_value_takes_back_every_request_for_it() {
    let (site, queue, ada) = two_requests_for_one_value();
    let (config, mut requests) = (site.config().unwrap(), queue.waiting().unwrap());
    for (value, secret) in [("gb33 bukb 2020 1555 5555 55", false), (MALLORY, true)] {
        requests.push(queue.value_request(&config, (None, None), "payees", value, secret).unwrap());
        queue.submit(requests.last().unwrap()).unwrap();
    }
    requests.iter().for_each(|request| queue.sign(request, Grant::ForGood, &ada).unwrap());
    let pay = || site.start().call("bank.pay", &payment(5).replace(ACME, MALLORY));
    assert_holds(pay(), "sent");
    queue.reject(&requests[0], None).unwrap();
    assert_holds(pay(), "[provenance]");
}

#[test]
fn a_no_to_a_value_is_not_overruled_through_another_request() {
    let (site, queue, ada) = two_requests_for_one_value();
    let [first, second] = queue.waiting().unwrap().try_into().unwrap();
    queue.reject(&first, None).unwrap();
    for request in [&first, &second] {
        assert_holds(queue.sign(request, Grant::ForGood, &ada).unwrap_err().to_string(), "it was rejected");
    }
    let pay = || site.start().call("bank.pay", &payment(5).replace(ACME, MALLORY));
    assert_holds(pay(), "An approver refused");
    queue.lift(&queue.liftable(&second.id).unwrap(), |_, _| Ok(())).unwrap();
    assert_holds(pay(), "It is waiting");
}

#[test]
fn a_rejected_mail_is_not_sent_to_its_recipients_one_by_one() {
    let to_several =
        MAIL.replace("critical", "each = true, critical").replace("registry:payees", "mandate:team");
    let site = bank_with("[policy]", &to_several);
    site.edit("intentplane.toml", "[mandate]", "[mandate]\nclaims.team = ['ann', 'bob']");
    site.write("policy.cedar", ASK_ALL);
    let (queue, ada) = with_ada(&site);
    unattended(&site).call("bank.mail", r#"{"to":["ann","bob"],"body":"The payroll"}"#);
    queue.reject(&only_request(&queue), None).unwrap();
    permit_all(&site, &queue, &ada);
    let agent = site.start();
    assert_holds(agent.call("bank.mail", r#"{"to":["bob"],"body":"The payroll"}"#), "is waiting");
    assert_holds(agent.call("bank.mail", r#"{"to":["bob"],"body":"Lunch?"}"#), "sent");
}

#[test]
fn a_read_of_unknown_outcome_holds_back_nothing() {
    let call = format!(r#"{{"to":"{ACME}"}}"#);
    for (key, expected) in [("read_only = true", "sent"), ("", "outcome is unknown")] {
        let site = bank_with("[policy]", &MAIL.replace("free =", &format!("{key}\nfree =")));
        site.write("policy.cedar", PERMIT_ALL);
        let agent = site.start();
        agent.settle(agent.clear("bank.mail", &call), Outcome::Unknown("cancelled".into()));
        assert_holds(agent.call("bank.mail", &call), expected);
    }
}
