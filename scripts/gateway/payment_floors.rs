//! `payment_floors DATABASE POLICY`: what no gateway can leave out of a payment. For each line of input it does
//! that work once, and prints the seconds of a durable commit, of two signatures and of a Cedar decision.

use std::hint::black_box;
use std::time::Instant;

use cedar_policy::{Authorizer, Context, Decision, Entities, EntityUid, PolicySet, Request, RestrictedExpression};
use ed25519_dalek::{Signer, SigningKey};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

fn seconds(work: impl FnOnce() -> Outcome<()>) -> Outcome<f64> {
    let started = Instant::now();
    work().map(|()| started.elapsed().as_secs_f64())
}

fn main() -> Outcome<()> {
    let argument = |position| std::env::args().nth(position).ok_or("usage: payment_floors DATABASE POLICY");
    let database = rusqlite::Connection::open(argument(1)?)?;
    database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE receipts (data TEXT)")?;
    let mut insert = database.prepare("INSERT INTO receipts VALUES (?)")?;
    let receipt = "x".repeat(1000);
    // A log that is still growing takes longer to flush than one that is being written over, as a gateway's is.
    for _ in 0..1000 {
        insert.execute([&receipt])?;
    }
    let key = SigningKey::from_bytes(&[7; 32]);
    let policies: PolicySet = std::fs::read_to_string(argument(2)?)?.parse()?;
    let [principal, action, resource]: [EntityUid; 3] =
        [r#"Principal::"user""#.parse()?, r#"Action::"payment.transfer""#.parse()?, r#"Resource::"bank""#.parse()?];

    for _ in std::io::stdin().lines() {
        let commit = seconds(|| Ok(insert.execute([&receipt]).map(drop)?))?;
        let signatures = seconds(|| Ok([[1; 87], [2; 87]].iter().for_each(|hash| _ = black_box(key.sign(hash)))))?;
        let cedar = seconds(|| {
            let params = RestrictedExpression::new_record([("amount".into(), RestrictedExpression::new_long(1250))])?;
            let level = RestrictedExpression::new_long(0);
            let context = Context::from_pairs([("params".into(), params), ("approval_level".into(), level)])?;
            let request = Request::new(principal.clone(), action.clone(), resource.clone(), context, None)?;
            let response = Authorizer::new().is_authorized(&request, &policies, &Entities::empty());
            Ok(assert_eq!(response.decision(), Decision::Allow))
        })?;
        println!("{commit} {signatures} {cedar}");
    }
    Ok(())
}
