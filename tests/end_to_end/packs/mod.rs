//! The shipped packs, their examples, and the commands for those who write their own.

mod airline;
mod authoring;
mod demos;
mod explain;
mod payables;
mod proofs;
mod seen;

use std::path::Path;

use crate::harness::World;

const PROGRAM: &str = env!("CARGO_BIN_EXE_intentplane");

/// A world that holds a copy of one example.
fn example(name: &str) -> World {
    let world = World::empty();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name), &world.path(""));
    world
}

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for file in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        if file.path().is_dir() {
            copy(&file.path(), &to.join(file.file_name()));
        } else if !file.file_name().to_string_lossy().contains(".sqlite") {
            std::fs::copy(file.path(), to.join(file.file_name())).unwrap();
        }
    }
}

/// Runs `intentplane` with no config, and gives whether it succeeded and all that it printed.
fn run(world: &World, arguments: &[&str]) -> (bool, String) {
    let output = world.program(PROGRAM).args(arguments).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

#[track_caller]
fn assert_succeeds(world: &World, arguments: &[&str], saying: &[&str]) {
    let (succeeded, text) = run(world, arguments);
    assert!(succeeded, "{text}");
    assert_says(&text, saying);
}

#[track_caller]
fn assert_fails(world: &World, arguments: &[&str], saying: &[&str]) {
    let (succeeded, text) = run(world, arguments);
    assert!(!succeeded, "{text}");
    assert_says(&text, saying);
}

/// A world with a new pack in `gifts`.
fn with_new_pack() -> World {
    let world = World::empty();
    assert_succeeds(&world, &["pack", "new", "gifts"], &["gifts/policy.cedar"]);
    world
}

#[track_caller]
fn edit(world: &World, file: &str, old: &str, new: &str) {
    let text = std::fs::read_to_string(world.path(file)).unwrap();
    assert_says(&text, &[old]);
    world.write(file, &text.replacen(old, new, 1));
}
