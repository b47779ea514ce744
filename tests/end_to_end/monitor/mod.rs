//! `ember-agent`, between a client and a provider that the tests play.

mod added_text;
mod commands;
mod console;
mod hooks;
mod intervention;
mod loosening;
mod meaning;
mod passing;
mod provider;
mod reply_forms;
mod rig;
mod stored_history;
mod warnings;
mod watching;
