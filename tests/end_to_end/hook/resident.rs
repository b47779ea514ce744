//! The process that answers a session's hooks must answer as a hook that decides alone would.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use super::*;

impl Session {
    fn socket(&self) -> Option<PathBuf> {
        let entries = fs::read_dir(self.path(".local/state/intentplane/hook/sessions")).ok()?.flatten();
        entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_socket())).map(|it| it.path()).next()
    }

    /// Makes calls until the process runs and has kept what it read.
    fn with_resident() -> Self {
        let (session, started) = (Self::of_claude(), Instant::now());
        let session = Self { world: session.world.on_sqlite(), ..session };
        while session.socket().is_none() {
            assert!(started.elapsed() < Duration::from_secs(120), "no resident process was started");
            assert_eq!(session.bash("ls"), "proceed");
        }
        for _ in 0..3 {
            assert_eq!(session.bash("ls"), "proceed");
        }
        session
    }
}

#[test]
fn an_edited_policy_and_a_revocation_apply_to_the_next_call() {
    let session = Session::with_resident();
    session
        .world
        .write("policy.cedar", "@id(\"no\") @reason(\"not today\") forbid (principal, action, resource);");
    assert_is(session.bash("ls"), "deny", "not today");
    session.world.write("policy.cedar", "");
    assert_eq!(session.bash("ls"), "proceed");
    session.world.run(&["mandate", "revoke"]);
    assert_is(session.bash("ls"), "deny", "revoked");
}

#[test]
fn a_new_secret_in_the_settings_and_a_deleted_store_are_noticed() {
    let session = Session::with_resident();
    let read = || session.decide("Read", json!({"file_path": session.path("shop/.mcp.json")}));
    session.write("shop/.mcp.json", r#"{"mcpServers": {}}"#);
    assert_eq!([read(), read(), read()], ["proceed"; 3]);
    let server = json!({"command": "db", "env": {"DB_PASSWORD": "made-up-8f3a1c9e77"}});
    session.write("shop/.mcp.json", &json!({"mcpServers": {"db": server}}).to_string());
    assert_is(read(), "deny", "credentials");
    fs::remove_file(session.path(".local/state/intentplane/store.sqlite")).unwrap();
    assert_is(session.bash("ls"), "deny", "deleted");
}

#[test]
fn a_hook_with_other_variables_is_not_answered_by_it() {
    let session = Session::with_resident();
    let write = json!({"file_path": session.path("notes/a.txt"), "content": "a"});
    session.write("notes/keep.txt", "");
    assert_is(session.decide("Write", write.clone()), "ask", "");
    session.variables.set(Some(("CLAUDE_PROJECT_DIR", session.path("notes"))));
    assert_eq!(session.decide("Write", write), "proceed");
}

#[test]
fn a_call_that_it_took_and_never_answered_is_refused() {
    use std::io::Read;
    let session = Session::with_resident();
    let socket = session.socket().unwrap();
    assert_eq!(socket.parent().unwrap().metadata().unwrap().mode() & 0o077, 0);
    let (mut real, mut greeting) = (std::os::unix::net::UnixStream::connect(&socket).unwrap(), [0; 256]);
    let length = real.read(&mut greeting).unwrap();
    fs::remove_file(&socket).unwrap();
    let dying = UnixListener::bind(&socket).unwrap();
    std::thread::spawn(move || {
        let mut stream = dying.accept().unwrap().0;
        stream.write_all(&greeting[..length]).unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
    });
    assert_is(session.bash("ls"), "deny", "cannot be decided");
}
