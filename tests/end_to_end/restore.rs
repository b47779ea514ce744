//! The folder of keys as a secret that is mounted read-only, and what a restore with the wrong one says.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::accidents::{assert_refuses, bank, database, remove_store, session};
use crate::approvals::with_ada;
use crate::commands::ask;
use crate::harness::console::Console;
use crate::harness::*;
use crate::stored::copy_files;

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn signed(world: &World, arguments: &[&str]) -> Command {
    let mut command = world.command(arguments);
    command.env("INTENTPLANE_PASSPHRASE_FILE", "ada.txt");
    command
}

fn run_signed(world: &World, arguments: &[&str]) {
    let output = signed(world, arguments).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
}

fn keys_id(world: &World, folder: &Path) -> String {
    world.run(&["store", "keys", folder.to_str().unwrap()]).trim().to_owned()
}

/// Lays the folder out as Kubernetes mounts a secret: links into a hidden folder, whose files the group may read.
fn as_mounted_secret(keys: &Path) {
    let files = names(keys);
    fs::create_dir(keys.join("..2026_01_01")).unwrap();
    symlink("..2026_01_01", keys.join("..data")).unwrap();
    for name in files {
        let real = keys.join("..2026_01_01").join(&name);
        fs::rename(keys.join(&name), &real).unwrap();
        fs::set_permissions(real, fs::Permissions::from_mode(0o440)).unwrap();
        symlink(Path::new("..data").join(&name), keys.join(&name)).unwrap();
    }
}

/// `intentplane ARGUMENTS`, for which `keys` cannot be written. Root ignores permissions, so it gets a read-only mount.
fn with_read_only_keys(world: &World, arguments: &[&str]) -> Command {
    let keys = world.state().join("keys");
    let unshare = ["--map-root-user", "--mount"];
    if !Command::new("unshare").args(unshare).arg("true").status().is_ok_and(|it| it.success()) {
        fs::set_permissions(&keys, fs::Permissions::from_mode(0o550)).unwrap();
        return signed(world, arguments);
    }
    let mut command = world.program("unshare");
    command.args(unshare).args(["sh", "-c", "mount --bind -o ro \"$0\" \"$0\" && exec \"$@\""]).arg(&keys);
    command
        .arg(env!("CARGO_BIN_EXE_intentplane"))
        .args(arguments)
        .args(["--config", "intentplane.toml"])
        .env("INTENTPLANE_PASSPHRASE_FILE", "ada.txt");
    command
}

fn make_writable(world: &World) {
    fs::set_permissions(world.state().join("keys"), fs::Permissions::from_mode(0o700)).unwrap();
}

#[test]
fn the_keys_are_only_secrets_and_a_replica_needs_nothing_else_even_read_only() {
    let bank = bank();
    let world = with_ada(&bank);
    session(&world, |client| assert_ran(&client.call("pay", payment(1, "first"))));
    let first_key = world.run(&["receipts", "key"]);
    run_signed(&world, &["receipts", "rotate-key"]);
    let keys = world.state().join("keys");
    let files = names(&keys);
    assert!(files[0].starts_with("approver-") && files[1..] == ["mandates.key", "receipts.key"], "{files:?}");

    fs::remove_dir_all(world.state().join("public-keys")).unwrap();
    fs::remove_file(world.state().join("heads/approvers.head")).unwrap();
    as_mounted_secret(&keys);
    let mut client = Client::start(with_read_only_keys(&world, &["serve"]), Lifecycle::Handshake);
    assert_ran(&client.call("pay", payment(2, "second")));
    for arguments in [&["receipts", "verify"][..], &["mandate", "renew"]] {
        assert!(with_read_only_keys(&world, arguments).output().unwrap().status.success(), "{arguments:?}");
    }
    assert_eq!(
        with_read_only_keys(&world, &["receipts", "key"]).output().unwrap().stdout,
        first_key.as_bytes()
    );
    assert_refuses(with_read_only_keys(&world, &["receipts", "rotate-key"]), "read-only");
    make_writable(&world);
}

#[test]
fn the_keys_of_format_1_work_read_only_and_are_tidied_once_they_can_be_written() {
    let world = crate::stored::restore(1);
    let keys = world.state().join("keys");
    let before = names(&keys);
    let mut client = Client::start(with_read_only_keys(&world, &["serve"]), Lifecycle::Handshake);
    assert_ran(&client.call("pay", json!({"iban": ON_FILE, "amount": 1})));
    assert_eq!(names(&keys), before);

    make_writable(&world);
    assert_eq!(ask(&world, &["receipts", "verify"])["ok"], true);
    assert_eq!(ask(&world, &["approvers", "list"])[0]["name"], "ada");
    assert_eq!(names(&keys), ["approver-27ed0e5cb0b8a34c.json", "mandates.key", "receipts.key"]);
    database(&world).execute_batch("DELETE FROM roster").unwrap();
    assert_refuses(world.gateway(), "has lost changes");
}

#[test]
fn a_restore_with_missing_foreign_or_older_keys_names_the_backup_that_matches() {
    let bank = bank();
    let (world, elsewhere) = (with_ada(&bank), with_ada(&bank));
    let keys = world.state().join("keys");
    copy_files(&keys, &world.path("older"));
    run_signed(&world, &["receipts", "rotate-key"]);
    session(&world, |client| assert_ran(&client.call("pay", payment(1, "first"))));
    copy_files(&keys, &world.path("matching"));
    let id = keys_id(&world, &world.path("matching"));
    assert_ne!(id, keys_id(&world, &world.path("older")));

    let restore = |from: Option<&Path>| {
        for folder in ["keys", "public-keys", "heads"] {
            let _ = fs::remove_dir_all(world.state().join(folder));
        }
        from.inspect(|from| copy_files(from, &keys));
    };
    for wrong in [None, Some(elsewhere.state().join("keys")), Some(world.path("older"))] {
        restore(wrong.as_deref());
        let output = world.gateway().output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && said.contains(&id) && !said.contains("approvers"), "{said}");
        assert_eq!(keys.exists(), wrong.is_some());
    }
    restore(Some(&elsewhere.state().join("keys")));
    assert_refuses(world.command(&["approvers", "list"]), &id);
    restore(Some(&world.path("matching")));
    assert_ran(&world.connect(Lifecycle::Handshake).call("pay", payment(2, "second")));
}

#[test]
fn an_older_store_goes_on_under_newer_keys_and_keeps_its_approvers() {
    let bank = bank();
    let world = World::with(&[&bank]).on_sqlite();
    world.write("ada.txt", "four unrelated test words");
    world.run(&["approvers", "enrol", "ada", "--new-passphrase-file", "ada.txt"]);
    session(&world, |client| assert_ran(&client.call("pay", payment(1, "first"))));
    database(&world).execute("VACUUM INTO ?", [world.path("backup").to_str()]).unwrap();
    run_signed(&world, &["approvers", "enrol", "bob", "--new-passphrase-file", "ada.txt"]);
    run_signed(&world, &["receipts", "rotate-key"]);
    remove_store(&world);
    fs::copy(world.path("backup"), world.state().join("store.sqlite")).unwrap();

    assert_refuses(world.gateway(), "a backup that has it was made after 20");
    assert_refuses(world.command(&["store", "accept"]), "takes a passphrase");
    assert_refuses(world.command(&["approvers", "list"]), "intentplane store accept");
    run_signed(&world, &["store", "accept"]);
    assert_eq!(ask(&world, &["approvers", "list"]).as_array().unwrap().len(), 1);
    assert_ran(&world.connect(Lifecycle::Handshake).call("pay", payment(2, "second")));
    world.write("bundle.jsonl", &world.run(&["receipts", "bundle"]));
    let key = world.run(&["receipts", "key"]);
    world.run(&["receipts", "verify", "--bundle", "bundle.jsonl", "--key", key.trim()]);
}

/// Starts a command, and gives the id of the request for which it waits.
fn waiting_for_passkey(mut command: Command) -> (Child, String) {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    let id = lines.find_map(|line| Some(line.split_once("sign request ")?.1[..12].to_owned()));
    (child, id.unwrap())
}

#[test]
fn a_passkey_accepts_the_loss_of_an_enrolment_and_nothing_is_forgotten_before_it_signs() {
    let bank = bank();
    let world = World::with(&[&bank]).on_sqlite();
    let console = Console::start(&world);
    let (address, lena) = (console.host.clone(), console.approver(&world, "lena", &["--admin"]));
    let sign = |admin: &crate::harness::console::Visitor, words: &[&str]| {
        let (mut command, id) = waiting_for_passkey(world.command(words));
        admin.approve(&id, None);
        assert!(command.wait().unwrap().success(), "{words:?}");
    };
    sign(&lena, &["approvals", "sign-config"]);
    let (mut renewal, unsigned) = waiting_for_passkey(world.command(&["mandate", "renew"]));
    renewal.kill().and_then(|()| renewal.wait()).unwrap();
    database(&world).execute("VACUUM INTO ?", [world.path("backup").to_str()]).unwrap();
    sign(&lena, &["approvers", "enrol", "noah", "--passkey"]);
    session(&world, |client| assert_ran(&client.call("pay", payment(1, "first"))));
    drop(console);
    remove_store(&world);
    fs::copy(world.path("backup"), world.state().join("store.sqlite")).unwrap();

    let console = Console::listening(world.command(&["console"]), &address);
    let is_refused = || console.returning("lena").err().is_some_and(|error| error.contains("store accept"));
    assert!(is_refused());
    let (mut abandoned, _) = waiting_for_passkey(world.command(&["store", "accept"]));
    assert_refuses(world.command(&["approvers", "list"]), "has lost changes");
    let lena = console.returning("lena").unwrap();
    assert_eq!(lena.ask("requests", json!({}))["count"], 1);
    assert_eq!(lena.ask("answered", json!({}))["items"], json!([]));
    for (path, input) in [
        ("budgets", json!({})),
        ("requests/reject", json!({"id": "a"})),
        ("mandates/renew", json!({"input": {}})),
    ] {
        assert!(lena.try_ask(path, input).unwrap_err().contains("Nothing else can be done"), "{path}");
    }
    let other = lena.try_ask("request", json!({"id": unsigned, "brief": true}));
    assert!(other.unwrap_err().contains("for other approvers"));
    abandoned.kill().and_then(|()| abandoned.wait()).unwrap();
    assert!(is_refused());

    let (mut accepting, id) = waiting_for_passkey(world.command(&["store", "accept"]));
    assert_eq!(lena.ask("pulse", json!({}))["waiting"], json!([id]));
    lena.approve(&id, None);
    assert!(accepting.wait().unwrap().success());
    assert_eq!(ask(&world, &["approvers", "list"]).as_array().unwrap().len(), 1);
    assert_ran(&world.connect(Lifecycle::Handshake).call("pay", payment(2, "second")));
    world.run(&["receipts", "verify", "--monitor"]);
}
