//! What the hook remembers of a session from one run to the next.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::payload::Payload;
use super::transcript::Cursor;
use crate::event::short_hash;
use crate::gateway::HOOK_FOLDER;
use crate::{host, notes};

/// How long a session's note is kept after its last use.
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// How many items each of its lists keeps. The oldest makes room.
pub(super) const MAX_ITEMS: usize = 1024;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SessionNote {
    /// For each prompt, when the agent began to work on it and when it was last seen to.
    turns: Vec<(i64, i64)>,
    prompt_id: Option<String>,
    pub(super) cursor: Cursor,
    /// Hashes of the files and folders that held the person's unsaved work when the agent edited or stashed them.
    pub(super) unsaved: Vec<String>,
    /// The folders outside the project in which the person has let the agent write.
    pub(super) folders: Vec<PathBuf>,
    /// The servers that the project's own settings started, whatever those say now.
    pub(super) unwrapped: Vec<String>,
    /// The ids of the calls that the client is asking the person about.
    pub(super) asked: Vec<String>,
}

pub(super) struct Session {
    path: Option<PathBuf>,
    pub(super) note: SessionNote,
}

impl Session {
    /// Also notes that the agent is at work, if the payload is about a call.
    pub(super) fn of(payload: &Payload) -> Self {
        let name = payload.session_id.as_ref().map(|id| short_hash(id.as_bytes()));
        let path = folder().ok().zip(name).map(|(folder, name)| folder.join(name));
        let mut session = Self { path, note: SessionNote::default() };
        let (now_ms, prompt_id) = (host::now_ms(), payload.prompt_id().map(str::to_owned));
        session.update(|note| match note.turns.last_mut() {
            _ if payload.tool_name().is_empty() => {}
            Some((_, last_ms)) if note.prompt_id == prompt_id => *last_ms = now_ms,
            _ => {
                note.prompt_id.clone_from(&prompt_id);
                push(&mut note.turns, (now_ms, now_ms));
            }
        });
        session
    }

    /// A note that cannot be written holds for this run alone, and the hook then asks more often.
    pub(super) fn update(&mut self, change: impl Fn(&mut SessionNote)) {
        let saved = self.path.as_ref().and_then(|path| {
            let failed = |error: &io::Error| tracing::warn!("{}: {error}", path.display());
            notes::update(path, &change).inspect_err(failed).ok()
        });
        match saved {
            Some(note) => self.note = note,
            None => change(&mut self.note),
        }
    }

    /// Whether the agent was at work at this time, so that a file from then is taken for its own.
    pub(super) fn was_working_at(&self, time: SystemTime) -> bool {
        let time_ms = host::unix_ms(time);
        self.note.turns.iter().any(|(first_ms, last_ms)| (*first_ms..=*last_ms).contains(&time_ms))
    }

    /// The same for a time that is known only to the second.
    pub(super) fn was_working_in(&self, second: i64) -> bool {
        self.note.turns.iter().any(|(first_ms, last_ms)| (first_ms / 1000..=last_ms / 1000).contains(&second))
    }

    pub(super) fn holds_unsaved_work(&self, file: &Path) -> bool {
        let unsaved = &self.note.unsaved;
        !unsaved.is_empty() && file.ancestors().any(|path| unsaved.contains(&file_key(path)))
    }
}

pub(super) fn file_key(file: &Path) -> String {
    short_hash(file.as_os_str().as_encoded_bytes())
}

pub(super) fn push<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.drain(..list.len().saturating_sub(MAX_ITEMS - 1));
        list.push(item);
    }
}

pub(super) fn folder() -> io::Result<PathBuf> {
    Ok(host::state_dir()?.join(HOOK_FOLDER).join("sessions"))
}

pub(super) fn remove_old_notes() {
    let is_old =
        |time| Duration::from_millis((host::now_ms() - host::unix_ms(time)).max(0) as u64) > LIFETIME;
    for entry in folder().and_then(std::fs::read_dir).into_iter().flatten().flatten() {
        if entry.metadata().and_then(|file| file.modified()).is_ok_and(is_old) {
            drop(std::fs::remove_file(entry.path()));
        }
    }
}
