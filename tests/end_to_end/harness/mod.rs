//! A temporary home with a config in it, a client for the built gateway, and servers to put behind it.

mod client;
pub(crate) mod console;
pub(crate) mod http;
mod mock;
mod mock_transports;
pub(crate) mod provider;
pub(crate) mod scripted;

use std::fmt::Write;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub(crate) use client::{Client, stateless_meta};
pub(crate) use mock::{Mock, Probe, tool};

/// Only a failing test waits this long.
pub(crate) const WAIT_LIMIT: Duration = Duration::from_secs(60);

pub(crate) const ON_FILE: &str = "DE89370400440532013000";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lifecycle {
    Handshake,
    Stateless,
}

pub(crate) const ERAS: [Lifecycle; 2] = [Lifecycle::Handshake, Lifecycle::Stateless];

/// Every pairing of a client's era with a server's.
pub(crate) fn era_pairs() -> impl Iterator<Item = (Lifecycle, Lifecycle)> {
    ERAS.into_iter().flat_map(|client| ERAS.map(|server| (client, server)))
}

#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + WAIT_LIMIT;
    loop {
        if let Some(found) = condition() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The text of a tool's result.
#[track_caller]
pub(crate) fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {result}"))
}

#[track_caller]
pub(crate) fn assert_ran(result: &Value) {
    assert!(result["content"].is_array() && result["isError"] != true, "{result}");
}

#[track_caller]
pub(crate) fn assert_failed(result: &Value, saying: &str) {
    assert!(result["isError"] == true && text(result).contains(saying), "expected `{saying}` in {result}");
}

/// Arguments for `pay`. The mock acts on some references; see `Mock`.
pub(crate) fn payment(amount: u32, reference: &str) -> Value {
    json!({"iban": ON_FILE, "amount": amount, "reference": reference})
}

/// Under `scripts/with-postgres`, the URL of a new schema on its server.
pub(crate) fn test_server() -> Option<String> {
    use std::hash::BuildHasher;
    let server = std::env::var("INTENTPLANE_TEST_POSTGRES").ok()?;
    Some(format!("{server}?schema=t{:x}", std::hash::RandomState::new().hash_one(std::process::id())))
}

/// Has a new state folder keep its records on that server, if there is one.
pub(crate) fn use_test_server(state: &std::path::Path) {
    use std::os::unix::fs::DirBuilderExt;
    if let Some(url) = test_server() {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(state).unwrap();
        std::fs::write(state.join("store.toml"), format!("url = {url:?}")).unwrap();
    }
}

pub(crate) struct World {
    folder: tempfile::TempDir,
}

const HEAD: &str = r#"
[mandate]
budget = 500000

[registries.payees]
file = "payees.json"
normalize = "iban"

[policy]
file = "policy.cedar"
"#;

const PAY: &str = r#"
tool = "pay"
budget_param = "amount"
params.iban = { critical = true, sources = ["registry:payees"], normalize = "iban" }
params.amount = { type = "number", scale = 100 }
params.reference = {}
"#;

const POLICY: &str = r#"
@id("small") permit (principal, action, resource) when { context.params.amount <= 100000 };
@id("confirmed") permit (principal, action, resource) when { context.approval_level >= 1 };
"#;

impl World {
    pub(crate) fn empty() -> Self {
        let world = Self { folder: tempfile::tempdir().unwrap() };
        use_test_server(&world.state());
        world
    }

    /// Whichever store the other tests use.
    pub(crate) fn on_sqlite(self) -> Self {
        let _ = std::fs::remove_file(self.state().join("store.toml"));
        self
    }

    pub(crate) fn state(&self) -> PathBuf {
        self.path("home/.local/state/intentplane")
    }

    /// A config for these servers. `pay` goes to the account on file, asks above 1,000 and stops at 5,000
    /// in all; `hidden` is not named; all other tools pass through.
    pub(crate) fn with(servers: &[&Mock]) -> Self {
        let (mut config, mut passthrough) = (HEAD.to_owned(), Vec::new());
        for server in servers {
            config += &server.entry();
            for tool in server.tool_names() {
                match tool.as_str() {
                    "pay" => write!(config, "[[tools]]\nserver = {:?}{PAY}", server.name()).unwrap(),
                    "hidden" => {}
                    _ => passthrough.push(format!("{}.{tool}", server.name())),
                }
            }
        }
        Self::configured(&config, &passthrough)
    }

    /// The same with every server `wrapped`.
    pub(crate) fn wrapping(servers: &[&Mock]) -> Self {
        let world = Self::with(servers);
        servers.iter().for_each(|server| world.edit(&server.state().address, "wrapped = true"));
        world
    }

    /// The gateway as a client's entry launches it for this server.
    pub(crate) fn wrapper(&self, server: &Mock) -> Command {
        let entry: toml::Table = server.state().address.parse().unwrap();
        let mut command = self.gateway();
        command.args(["--server", &server.name()]);
        match entry.get("url") {
            Some(url) => command.args(["--url", url.as_str().unwrap()]),
            None => command
                .args(["--", entry["command"].as_str().unwrap()])
                .args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap())),
        };
        command
    }

    /// The same for one server named `bank`, with the tools `pay` and `echo` and these keys in its entry.
    pub(crate) fn with_entry(keys: &str) -> Self {
        let config = format!("{HEAD}[[servers]]\nname = 'bank'\n{keys}\n[[tools]]\nserver = 'bank'{PAY}");
        Self::configured(&config, &["bank.echo".to_owned()])
    }

    fn configured(config: &str, passthrough: &[String]) -> Self {
        let world = Self::empty();
        world.write("intentplane.toml", &format!("{config}\n[defaults]\npassthrough = {passthrough:?}\n"));
        world.write("payees.json", &json!({"acme": ON_FILE}).to_string());
        world.write("policy.cedar", POLICY);
        world
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Replaces a file in one step, so that a running gateway never reads half of it.
    pub(crate) fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path("draft"), text).unwrap();
        std::fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    #[track_caller]
    pub(crate) fn edit(&self, old: &str, new: &str) {
        let config = std::fs::read_to_string(self.path("intentplane.toml")).unwrap();
        assert!(config.contains(old), "no `{old}` in {config}");
        self.write("intentplane.toml", &config.replacen(old, new, 1));
    }

    /// Adds a `[[servers]]` entry that runs a shell script.
    pub(crate) fn add_script(&self, name: &str, script: &str) {
        let entry = format!("[[servers]]\nname = {name:?}\ncommand = 'sh'\nargs = ['-c', {script:?}]");
        self.edit("[defaults]", &format!("{entry}\n[defaults]"));
    }

    /// One of our programs, which sees no home but this one.
    pub(crate) fn program(&self, path: &str) -> Command {
        let mut command = Command::new(path);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.path("home"));
        command.current_dir(self.folder.path());
        command
    }

    pub(crate) fn gateway(&self) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_intentplane-mcp"));
        command.args(["--config", "intentplane.toml"]);
        command
    }

    pub(crate) fn connect(&self, lifecycle: Lifecycle) -> Client {
        Client::start(self.gateway(), lifecycle)
    }

    /// `intentplane ARGUMENTS --config …`.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_intentplane"));
        command.args(arguments).args(["--config", "intentplane.toml"]);
        command
    }

    /// What the command prints, which must succeed.
    #[track_caller]
    pub(crate) fn run(&self, arguments: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        let stdout = String::from_utf8(stdout).unwrap();
        assert!(status.success(), "{arguments:?}: {stdout}{}", String::from_utf8_lossy(&stderr));
        stdout
    }
}
