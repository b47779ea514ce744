//! A host application that embeds the gateway. Run it with `cargo run --example embed`. The data is fictional.
#![allow(clippy::print_stdout, reason = "it narrates")]

use intentplane::{Gateway, Host, Outcome};

struct Bank;

impl Host for Bank {
    async fn execute(&self, tool: &str, arguments: &str) -> Outcome {
        Outcome::Done(format!("the bank ran {tool} with {arguments}"))
    }

    async fn confirm(&self, question: &str) -> bool {
        println!("{question}\n(nobody is here, so the answer is no)");
        false
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let state = tempfile::tempdir()?;
    let config = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/embed/intentplane.toml");
    let gateway = Gateway::open_in(config, state.path())?;
    let request = gateway.request("conversation-1", "Send 50 to DE89 3704 0044 0532 0130 00.")?;

    // What an agent might propose: the payment that was asked for, a stranger's, and one that is too large.
    for arguments in [
        r#"{"to": "DE89370400440532013000", "amount": 50}"#,
        r#"{"to": "GB33BUKB20201555555555", "amount": 50}"#,
        r#"{"to": "DE89370400440532013000", "amount": 900}"#,
    ] {
        let for_the_agent =
            request.call("pay", arguments, &Bank).await.unwrap_or_else(|refusal| refusal.to_string());
        println!("{for_the_agent}\n");
    }
    Ok(())
}
