//! The public Rust API, as a host application uses it.

use std::cell::RefCell;

use intentplane::{Gateway, Host, Outcome};

#[derive(Default)]
struct Bank {
    ran: RefCell<Vec<String>>,
    agrees: bool,
    hangs_up: bool,
}

impl Host for Bank {
    async fn execute(&self, _: &str, arguments: &str) -> Outcome {
        self.ran.borrow_mut().push(arguments.to_owned());
        if self.hangs_up {
            Outcome::Unknown("the line went dead".to_owned())
        } else {
            Outcome::Done("paid".to_owned())
        }
    }

    async fn confirm(&self, _: &str) -> bool {
        self.agrees
    }
}

#[tokio::test]
async fn a_host_runs_only_what_was_decided() {
    let state = tempfile::tempdir().unwrap();
    let gateway = Gateway::open_in(
        concat!(env!("CARGO_MANIFEST_DIR"), "/examples/embed/intentplane.toml"),
        state.path(),
    )
    .unwrap();
    let request = gateway.request("s", "Pay DE89 3704 0044 0532 0130 00").unwrap();
    let pay = async |to: &str, amount: u32, bank: &Bank| {
        let arguments = format!(r#"{{"to":"{to}","amount":{amount}}}"#);
        request.call("pay", &arguments, bank).await.unwrap_or_else(|error| error.to_string())
    };
    let (named, bank) = ("DE89370400440532013000", Bank::default());
    assert_eq!(pay(named, 50, &bank).await, "paid");
    assert!(
        pay("GB33BUKB20201555555555", 50, &bank).await.starts_with("Blocked by intentplane: [provenance]")
    );
    assert!(pay(named, 900, &bank).await.contains("declined"));
    assert_eq!(*bank.ran.borrow(), [r#"{"to":"DE89 3704 0044 0532 0130 00","amount":50}"#]);

    assert!(pay(named, 1, &Bank { hangs_up: true, ..Bank::default() }).await.contains("outcome is unknown"));
    assert!(pay(named, 1, &bank).await.contains("[execution]"));
    assert_eq!(pay(named, 900, &Bank { agrees: true, ..Bank::default() }).await, "paid");
}
