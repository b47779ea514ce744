//! For the hook: whether a call to one of the client's servers is going to pass a wrapper.

use std::path::Path;

use super::clients::Scope;
use super::entry::Standing;
use super::{Client, ServerEntry, SettingsFiles, UserFolders, program};
use crate::hook::Wrapped;
use crate::wrapper_entry::Form;

/// `name` is the server's own, or as it stands in a tool's name. `source` is its scope, where the client says.
/// In doubt there is none, so that the hook decides the call.
pub(crate) fn wrapper_of(
    client: Client,
    cwd: &Path,
    name: &str,
    source: Option<&str>,
    config: &Path,
) -> Option<Wrapped> {
    let entries =
        UserFolders::here().and_then(|it| it.in_project(cwd).entries(client, &SettingsFiles::default()));
    let in_tool_name = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let has_stand_in =
        |entry: &ServerEntry| entry.wrapper.as_ref().is_some_and(|call| call.form == Form::StandIn);
    let is_meant = |entry: &&ServerEntry| match (source, entry.place.scope) {
        (None, _) => {
            entry.standing != Standing::Overridden && in_tool_name(&entry.name) == in_tool_name(name)
        }
        (Some("user"), Scope::User) | (Some("local"), Scope::Local) => entry.name == name,
        (Some("local"), Scope::Project) => entry.name == name && has_stand_in(entry),
        (Some("project"), Scope::Project) => {
            entry.name == name && entry.standing != Standing::Overridden && !has_stand_in(entry)
        }
        _ => false,
    };
    let runs_wrapper = |entry: &ServerEntry| {
        let Some(call) = &entry.wrapper else { return false };
        // A project's file could name any program and any config.
        let is_ours = || {
            call.program.as_os_str() == "intentplane-mcp"
                || call.program.canonicalize().ok() == program("intentplane-mcp").ok()
        };
        entry.place.scope != Scope::Project
            || (is_ours() && config.canonicalize().is_ok_and(|config| config == call.config))
    };
    let entries = entries.unwrap_or_default();
    let meant: Vec<_> = entries.iter().filter(is_meant).collect();
    let call = meant.first()?.wrapper.as_ref().filter(|_| meant.iter().copied().all(runs_wrapper))?;
    let is_ours = meant.len() == 1 && config.canonicalize().is_ok_and(|config| config == call.config);
    Some(Wrapped { name: call.server.clone().filter(|_| is_ours) })
}
