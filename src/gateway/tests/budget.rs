//! Mandates and what they may spend, across calls, processes and edits.

use super::*;

fn bank_with_100(terms: &str) -> Site {
    bank_with("budget = 2000000", &format!("budget = 10000\n{terms}"))
}

#[test]
fn a_budget_holds_to_the_cent_across_windows_and_restarts() {
    let site = bank_with_100("");
    let (one, other) = (site.start(), site.start());
    assert_holds(one.pay(60), "sent");
    assert_holds(other.pay("40.01"), "[budget] this call costs 40.01, and 40.00 of");
    assert_holds(other.pay(-50), "must not be negative");
    assert_holds(other.pay(40), "sent");
    drop((one, other));
    assert_holds(site.start().pay("0.01"), "[budget]");
}

#[test]
fn gateways_that_race_share_one_budget() {
    let site = bank_with_100("");
    let spend = || {
        let agent = site.start();
        (0..6).filter(|_| agent.pay(7).starts_with("sent")).count()
    };
    let sent =
        std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(spend)).map(|racer| racer.join().unwrap()));
    assert_eq!(sent.iter().sum::<usize>(), 14);
}

#[test]
fn calls_that_are_committed_together_share_one_budget() {
    use futures_util::FutureExt;

    let site = bank_with_100("");
    let (agent, deployment) = (site.start(), site.deployment());
    assert_holds(agent.pay(2), "sent");
    let call = agent.proposal("bank.pay", &payment(7));
    let was_sent = async |_| (crate::gateway::Outcome::Done("{}".into()), ());
    let mut calls =
        Box::pin(futures_util::future::join_all((0..20).map(|_| agent.gateway.call(&call, None, was_sent))));
    let _entered = site.runtime.enter();
    // On SQLite this takes each call as far as the queue, since nothing before that needs another thread.
    let start_all = |_: &crate::store::Ledger| Ok(calls.as_mut().now_or_never().is_none());
    let ledger = deployment.store.ledger();
    assert!(ledger.transact(deployment.account(None), crate::store::Durability::Crash, start_all).unwrap());
    let decided = site.runtime.block_on(calls);
    assert_eq!(decided.iter().filter(|it| matches!(it, crate::gateway::Decided::Allow(Ok(())))).count(), 14);
    assert_eq!(site.receipts().len(), 2 + 14 * 2 + 6);
    assert_holds(agent.pay(0.01), "[budget]");
}

#[test]
fn only_decided_calls_that_ran_count_towards_max_calls() {
    let site = bank_with_100("max_calls = 2");
    let agent = site.start();
    assert_holds(agent.pay(500), "[budget]");
    assert_holds(agent.call("bank.read", "{}"), "sent");
    assert_holds(agent.pay(1), "sent");
    assert_holds(agent.pay(0), "sent");
    assert_holds(agent.pay(0), "[budget] the mandate allows 2 calls");
    assert_holds(agent.call("bank.read", "{}"), "sent");
}

#[test]
fn editing_the_config_resets_nothing() {
    let site = bank_with_100("");
    assert_holds(site.start().pay(100), "sent");
    for (old, new) in [
        ("emma", "erik"),
        ("[mandate]", "[mandate]\ntenant = 'other'"),
        ("[mandate]", "[mandate]\nbudget_window = 'session'"),
        ("'session'", "'1s'"),
        ("tool = \"pay\"", "tool = \"pay\"\naction = 'renamed'"),
    ] {
        site.edit("intentplane.toml", old, new);
        assert_holds(site.start().pay(1), "[budget]");
    }
    site.edit("intentplane.toml", "10000", "10100");
    assert_holds(site.start().pay(1), "sent");
    assert_holds(site.start().pay(1), "[budget]");
}

#[test]
fn an_expired_mandate_is_replaced_without_a_restart() {
    let site = bank_with_100("budget_window = '1s'");
    let agent = site.start();
    for _ in 0..2 {
        site.wait_until(|| agent.pay(100).starts_with("sent"));
    }
    let allowed = site.receipts().into_iter().filter(|receipt| receipt.text("decision") == Some("allow"));
    let mandates: Vec<_> = allowed.map(|receipt| receipt.text("mandate").unwrap().to_owned()).collect();
    assert_ne!(mandates[0], mandates[1]);
}

#[test]
fn a_session_budget_refills_on_restart_only() {
    let site = bank_with_100("budget_window = 'session'");
    let (one, other) = (site.start(), site.start());
    assert_holds(one.pay(100), "sent");
    assert_holds(other.pay(100), "sent");
    assert_holds(one.pay(1), "[budget]");
}

#[test]
fn a_revoked_mandate_stays_revoked_until_it_is_renewed() {
    for window in ["12h", "day", "month", "session"] {
        let site = bank_with_100(&format!("budget_window = '{window}'"));
        let agent = site.start();
        assert_holds(agent.pay(100), "sent");
        site.deployment().revoke_mandate(None).unwrap();
        site.edit("intentplane.toml", "emma", "erik");
        for agent in [&agent, &site.start()] {
            assert_holds(agent.pay(0), "[authn] the mandate was revoked");
            assert_holds(agent.call("bank.read", "{}"), "[authn]");
        }
        site.deployment().renew_mandate().unwrap();
        assert_holds(agent.pay(100), "sent");
        assert_holds(agent.pay(1), "[budget]");
    }
}

#[test]
fn time_does_not_lift_a_revocation() {
    let site = bank_with_100("budget_window = '1ms'");
    let deployment = site.deployment();
    deployment.renew_mandate().unwrap();
    deployment.revoke_mandate(None).unwrap();
    let expires_ms = deployment.current_mandate().unwrap().unwrap().expires_ms();
    site.wait_until(|| crate::host::now_ms() > expires_ms);
    assert_holds(site.start().pay(1), "revoked");
}

#[test]
fn one_session_s_revoked_mandate_is_not_reissued() {
    let site = bank_with_100("budget_window = 'session'");
    let (one, other) = (site.start(), site.start());
    assert_holds(one.pay(1), "sent");
    assert_holds(other.pay(1), "sent");
    let first = site.receipts().into_iter().find_map(|receipt| receipt.text("mandate").map(str::to_owned));
    site.deployment().revoke_mandate(first.as_deref()).unwrap();
    assert_holds(one.pay(1), "revoked");
    assert_holds(other.pay(1), "sent");
}

#[test]
fn a_token_brings_its_own_terms() {
    let site = bank_with_100("");
    let agent = site.start();
    let small = agent.under(&site.token("small", |mandate| mandate.budget = Some(500)));
    assert_holds(small.pay(5), "sent");
    assert_holds(small.pay(1), "[budget]");
    assert_holds(agent.pay(100), "sent");
    site.deployment().revoke_mandate(Some("revoked")).unwrap();
    for (token, refusal) in [
        (site.token("revoked", |_| {}), "[authn] the mandate was revoked"),
        (site.token("old", |mandate| mandate.expires = 1), "[authn] the mandate expired"),
        (site.token("narrow", |mandate| mandate.scopes.clear()), "[delegation]"),
        (bank().token("foreign", |_| {}), "[authn] the mandate token is not signed"),
        (String::new(), "[authn] the mandate token is malformed"),
    ] {
        assert_holds(agent.under(&token).pay(0), refusal);
    }
}

#[test]
fn a_token_file_replaces_the_config_s_mandate() {
    let site = bank_with_100("token_file = 'mandate.jwt'");
    let agent = site.start();
    assert_holds(agent.pay(1), "[authn] the mandate token cannot be read");
    site.write("mandate.jwt", site.token("given", |mandate| mandate.budget = Some(100)) + "\r\n");
    assert_holds(agent.pay(1), "sent");
    assert_holds(agent.pay(1), "[budget]");
    site.deployment().revoke_mandate(None).unwrap();
    assert_holds(agent.pay(0), "revoked");
}

#[test]
fn one_named_budget_does_not_add_cents_to_whole_units() {
    let wire = "[[tools]]\nserver = 'bank'\ntool = 'wire'\nbudget_param = 'amount'\nparams.amount = { type = 'integer' }";
    let site = bank_with("[policy]", &format!("{wire}\n[budgets.daily]\nwindow = 'day'\n[policy]"));
    assert_holds(format!("{:?}", site.config().err().unwrap()), "scales");
    site.edit("intentplane.toml", "window = 'day'", "window = 'day'\nactions = ['bank.pay']");
    site.config().unwrap();
}

#[test]
fn erasing_a_call_leaves_the_events_of_another_tenant_s_call_with_the_same_id() {
    let site = bank_with("normalize = \"iban\"", "normalize = 'iban'\nowner = 'everyone'");
    let tokens = [site.token("m1", |_| {}), site.token("m2", |mandate| mandate.tenant = "other".into())];
    let agent = site.start();
    for token in &tokens {
        let mut call = agent.under(token).proposal("bank.pay", &payment(1));
        call.caller.call_id = Some("call_1".to_owned());
        assert_holds(agent.finish(agent.propose(&call, None)), "sent");
    }
    let store = site.deployment().store;
    let own = site.deployment().config.mandate(String::new(), 0, 0);
    let results = |id: &str| {
        let tenant = if id == "m1" { own.tenant.as_str() } else { "other" };
        let session = format!("gateway-{}", crate::store::mandate_hash(tenant, &own.principal, id));
        let events = store.events().session_events(&session).unwrap();
        events.iter().filter(|event| event.kind == crate::event::Kind::ToolResult).count()
    };
    site.wait_until(|| [results("m1"), results("m2")] == [1, 1]);
    site.erase_all();
    assert_eq!([results("m1"), results("m2")], [0, 1]);
}
