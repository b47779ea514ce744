//! Several gateways on one deployment's ledger.

use std::time::Duration;

use super::*;
use crate::deployment::Deployment;
use crate::gateway::{Outcome, Reply};
use crate::store::tests::server_url;

fn spent(site: &Site) -> i64 {
    let deployment = site.deployment();
    let mandate = deployment.current_mandate().unwrap().unwrap();
    deployment.store.ledger().usage(&deployment.id, &mandate.id).unwrap().spent
}

fn with_store(table: &str) -> Site {
    bank_with("[policy]", &format!("[store]\n{table}\n[policy]"))
}

fn share_keys(from: &Site, to: &Site) {
    std::fs::create_dir_all(to.state().join("keys")).unwrap();
    for key in std::fs::read_dir(from.state().join("keys")).unwrap().flatten() {
        std::fs::copy(key.path(), to.state().join("keys").join(key.file_name())).unwrap();
    }
}

#[test]
fn adding_changing_or_removing_a_name_resets_nothing() {
    let site = bank();
    site.start().pay(1);
    for (paid, (old, new)) in (2..).zip([
        ("[policy]", "[store]\ndeployment = 'one'\n[policy]"),
        ("'one'", "'two'"),
        ("deployment = 'two'", "# nameless"),
    ]) {
        site.edit("intentplane.toml", old, new);
        assert_holds(site.start().pay(1), "sent");
        assert_eq!(spent(&site), paid * 100);
    }
}

#[test]
fn a_config_cannot_take_over_another_deployment_s_ledger() {
    let site = with_store("deployment = 'ours'");
    site.start().pay(1);
    site.write("other.toml", site.read("intentplane.toml").replace("'ours'", "'theirs'"));
    Deployment::open_in(crate::config::Config::load(&site.path("other.toml")).unwrap(), site.state())
        .unwrap();
    site.edit("intentplane.toml", "'ours'", "'theirs'");
    let error = Deployment::open_in(site.config().unwrap(), site.state()).err().unwrap();
    assert_holds(error.to_string(), "`theirs` is the name of another deployment");
    site.edit("intentplane.toml", "deployment = 'theirs'", "");
    assert_eq!(spent(&site), 100);
}

#[test]
fn a_repeat_on_another_gateway_waits_to_hear_what_became_of_the_first() {
    let site = bank();
    let (one, two) = (site.start(), site.start());
    for (amount, outcome, verdict) in
        [(1, Outcome::Done("{}".into()), "sent"), (2, Outcome::Unknown("silence".into()), "[execution]")]
    {
        let under_way = one.clear("bank.pay", &payment(amount));
        std::thread::scope(|scope| {
            let repeat = scope.spawn(|| two.pay(amount));
            std::thread::sleep(Duration::from_millis(300));
            assert!(!repeat.is_finished());
            one.settle(under_way, outcome);
            assert_holds(repeat.join().unwrap(), verdict);
        });
    }
}

#[test]
fn on_postgres_replicas_share_nothing_but_the_database_and_the_keys() {
    let home = tempfile::tempdir().unwrap();
    let table = format!("url = '{}'", server_url!(home).0);
    let (here, there) = (with_store(&table), with_store(&table));
    let one = here.start();
    let error = Deployment::open_in(there.config().unwrap(), there.state()).err().unwrap();
    assert_holds(error.to_string(), "does not hold the keys");
    std::fs::create_dir_all(there.state().join("keys")).unwrap();
    std::fs::copy(here.state().join("keys/mandates.key"), there.state().join("keys/mandates.key")).unwrap();
    assert!(Deployment::open_in(there.config().unwrap(), there.state()).is_err());
    share_keys(&here, &there);
    crate::identity::Keys::rotate(&there.state(), |_| std::io::Result::Ok(())).unwrap();
    let two = there.start();

    let ticket = one.ticket("bank.pay", &payment(2000));
    assert_holds(two.answer("bank.pay", &payment(2000), &ticket, Reply::Confirmed), "sent");
    assert_holds(one.answer("bank.pay", &payment(2000), &ticket, Reply::Confirmed), "[approval]");
    let under_way = one.clear("bank.pay", &payment(1));
    assert_eq!((spent(&here), spent(&there)), (200_100, 200_100));
    assert!(there.deployment().unsettled_calls().unwrap().is_empty());
    one.settle(under_way, Outcome::Done("{}".into()));

    there.deployment().revoke_mandate(None).unwrap();
    for replica in [one, two] {
        assert_holds(replica.pay(1), "revoked");
        assert_holds(replica.call("bank.read", "{}"), "revoked");
    }
}
