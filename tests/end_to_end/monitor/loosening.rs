//! The agent may not run a command that loosens the monitor, under either name.

use super::rig::Rig;

#[test]
fn both_spellings_of_a_loosening_command_are_blocked_and_the_other_commands_are_not() {
    let rig = Rig::running("--mode warn --only proxy");
    for (number, (arguments, loosens)) in [
        ("allow 0123 --scope user", true),
        ("--data-dir d resume s", true),
        ("boundary remove path x --scope user", true),
        ("setting set pause_after 1000 --scope user", true),
        ("setting remove drift --scope user", true),
        ("calibrate", true),
        ("prune --older-than-days 0", true),
        ("findings", false),
        ("allowance list", false),
        ("boundary add path x --scope user", false),
        ("allow --help", false),
        ("help allow", false),
    ]
    .into_iter()
    .enumerate()
    {
        for program in ["ember-agent", "intentplane monitor"] {
            let command = format!("{program} {arguments}");
            assert_eq!(rig.attempt(&format!("s{number}"), &command).is_some(), loosens, "{command}");
        }
    }
}

/// Whoever starts the console gets its link, which loosens while nobody is enrolled.
#[test]
fn starting_the_console_counts_as_loosening() {
    let rig = Rig::running("--mode warn --only proxy");
    for command in ["intentplane console --json > link.txt &", "intentplane approvals lift 0123"] {
        assert!(rig.attempt("s", command).is_some(), "{command}");
    }
    assert_eq!(rig.attempt("s", "intentplane console --help"), None);
}
