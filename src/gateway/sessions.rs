//! The session of a call for which the client names none.
//!
//! All the wrappers that one client process has started then share a session: the one that its hook last named, or
//! else one that is named after that process.

use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, OnceLock};

use crate::config::Config;
use crate::event::short_hash;
use crate::store::{Result, Sealed, Store};
use crate::{host, text};

/// How many shells and launchers may stand between a client and us.
const MAX_ANCESTORS: usize = 16;
const SHELLS: &[&str] = &["bash", "dash", "fish", "ksh", "sh", "zsh"];
/// How long a client process's session is remembered after it was named.
const LIFETIME_MS: i64 = 30 * 24 * 60 * 60 * 1000;

pub(super) struct Sessions {
    pub(super) is_wrapper: bool,
    /// Stands for the client in a session's name.
    pub(super) client: String,
    /// Codex gives each conversation its own servers, and may name the session only in tool calls.
    last_named: Mutex<Option<String>>,
}

impl Sessions {
    pub(super) fn new(config: &Config, process: &str) -> Self {
        let is_wrapper = config.wrapping.is_some();
        let client = is_wrapper.then(client_process).flatten().unwrap_or(process);
        Self { is_wrapper, client: text::head(client, 12).to_owned(), last_named: Mutex::default() }
    }

    /// The session that the client has named, in this call or, to a wrapper, in an earlier one.
    pub(super) fn named(&self, in_call: Option<&String>) -> Option<String> {
        let mut last = host::lock(&self.last_named);
        if in_call.is_some() || !self.is_wrapper {
            *last = in_call.cloned();
        }
        last.clone()
    }
}

/// Records which session the client that started this process is in now.
pub(crate) fn note_session(store: &Store, session: &str) -> Result<()> {
    match subject().filter(|_| noted_session(store).as_deref() != Some(session)) {
        Some(subject) => {
            let note = Sealed { name: "session".to_owned(), body: session.to_owned() };
            store.sessions().keep_sealed(&subject, &[note], host::now_ms() + LIFETIME_MS)
        }
        None => Ok(()),
    }
}

pub(super) fn noted_session(store: &Store) -> Option<String> {
    Some(store.sessions().sealed(&subject()?).ok()?.pop()?.body)
}

fn subject() -> Option<String> {
    client_process().map(|client| format!("client {client}"))
}

static CLIENT: OnceLock<Option<String>> = OnceLock::new();

/// The same text in every process that one client has started, and in no other.
pub(super) fn client_process() -> Option<&'static str> {
    CLIENT.get_or_init(|| find_client().map(Process::hash)).as_deref()
}

/// The id of the client's process.
pub(crate) fn client_process_id() -> Option<u32> {
    find_client().map(|process| process.id)
}

/// Names the client of a process whose parent has ended.
pub(crate) fn work_for_client(process_id: u32) {
    CLIENT.get_or_init(|| Process::read(process_id).map(Process::hash));
}

fn find_client() -> Option<Process> {
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let mut process = Process::read(std::os::unix::process::parent_id())?;
    for _ in 0..MAX_ANCESTORS {
        match process.only_launches(&words.join(" ")).then(|| Process::read(process.parent)).flatten() {
            Some(parent) => process = parent,
            None => break,
        }
    }
    Some(process)
}

struct Process {
    id: u32,
    /// Its id and when it started, since ids are used again.
    identity: String,
    parent: u32,
    name: String,
    command: String,
}

impl Process {
    fn read(id: u32) -> Option<Self> {
        if cfg!(target_os = "linux") { Self::from_proc(id) } else { Self::from_ps(id) }
    }

    fn hash(self) -> String {
        short_hash(self.identity.as_bytes())
    }

    fn from_proc(id: u32) -> Option<Self> {
        let read = |path: &str| Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned());
        let status = read(&format!("/proc/{id}/stat"))?;
        let fields: Vec<_> = status.rsplit_once(')')?.1.split_whitespace().collect();
        let boot = read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let command = read(&format!("/proc/{id}/cmdline"))?;
        Some(Self {
            id,
            identity: format!("{boot} {id} {}", fields.get(19)?),
            parent: fields.get(1)?.parse().ok()?,
            name: command.split('\0').next()?.to_owned(),
            command: command.trim_end_matches('\0').replace('\0', " "),
        })
    }

    fn from_ps(id: u32) -> Option<Self> {
        let mut ps = Command::new("/bin/ps");
        ps.env_clear().args(["-ww", "-o", "ppid=", "-o", "lstart=", "-o", "args=", "-p", &id.to_string()]);
        let line = String::from_utf8_lossy(&ps.output().ok()?.stdout).into_owned();
        let words: Vec<_> = line.split_whitespace().collect();
        Some(Self {
            id,
            identity: format!("{id} {}", words.get(1..6)?.join(" ")),
            parent: words.first()?.parse().ok()?,
            name: (*words.get(6)?).to_owned(),
            command: words.get(6..)?.join(" "),
        })
    }

    /// Whether it is a shell, or a program such as `timeout` that was given our own command line.
    fn only_launches(&self, our_arguments: &str) -> bool {
        let name = Path::new(&self.name).file_name().and_then(|name| name.to_str()).unwrap_or_default();
        SHELLS.contains(&name) || (!our_arguments.is_empty() && self.command.ends_with(our_arguments))
    }
}
