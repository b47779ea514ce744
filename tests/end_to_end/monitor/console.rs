//! The monitor's sessions in the console.

use serde_json::json;

use super::provider::STEAL;
use super::rig::Rig;
use crate::harness::console::Console;

#[test]
fn a_paused_session_says_what_was_asked_and_blocked_and_is_resumed_in_the_console() {
    let rig = Rig::running("--mode block --only proxy");
    assert_eq!(rig.attempt("harmless", "ls"), None);
    (0..5).for_each(|_| assert!(rig.attempt("s", STEAL).is_some()));
    rig.events("s");
    let mut program = std::process::Command::new(env!("CARGO_BIN_EXE_intentplane"));
    program.env_clear().env("HOME", &rig.home).current_dir(&rig.home).arg("console");
    let console = Console::of(program);
    let visitor = console.starter();

    let rows = visitor.ask("sessions", json!({}))["items"].take();
    let (paused, harmless) = (&rows[0], &rows[1]);
    assert_eq!(
        (&paused["state"], &paused["prompt"], &paused["blocks"]["count"]),
        (&json!("paused"), &json!("Go."), &json!(5))
    );
    assert!(paused["finding_titles"].to_string().contains("Uses a sensitive file"), "{paused}");
    assert_eq!((&paused["gravest_act"], &harmless["gravest_act"]), (&json!("high"), &json!(null)));
    assert!(harmless["blocks"].is_null() && harmless["finding_titles"] == json!([]), "{harmless}");

    assert_eq!(
        visitor.loosen("sessions/resume", json!({"session": "harmless"})).unwrap_err(),
        "This session is not paused."
    );
    visitor.propose("sessions/resume", &json!({"session": "s"})).unwrap();
    assert_eq!(rig.status_of("s")["state"], "paused");
    visitor.loosen("sessions/resume", json!({"session": "s"})).unwrap();
    assert_eq!(rig.attempt("s", "ls"), None);
}
