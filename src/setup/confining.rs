//! Which wrapped servers `setup` confines, and what `status` says about each server's sandbox.

use std::collections::{BTreeMap, BTreeSet};

use toml_edit::{DocumentMut, Item, Table};

use super::ServerEntry;
use super::clients::Scope;
use super::offers::{self, ServerOffer};
use crate::config::server::{Launch, ServerConfig, Transport};
use crate::config::{Config, ServerSandbox};
use crate::confinement::{self, Invocation};
use crate::deployment::Deployment;

const MAX_CAUSE_BYTES: usize = 400;
/// After `sandbox.enabled = false`. A later `setup` without the flag switches only these on again.
const DECLINED: &str = "  # setup --no-sandbox";

/// The edits to the config's `sandbox` tables, by server.
#[derive(Default)]
pub(crate) struct SandboxEdits {
    edits: BTreeMap<String, Edit>,
    /// The servers that lose their sandbox.
    pub(crate) switched_off: BTreeSet<String>,
    /// Why servers are left unconfined although that was not asked for.
    pub(crate) obstacle: Option<String>,
}

enum Edit {
    /// With these lines, unless the person has written their own.
    On(String),
    Off,
}

/// What the client would run, as far as that can be told here. `None` for a remote server.
fn invocation(entry: &ServerEntry) -> Option<Invocation> {
    let mut invocation = Invocation {
        program: "unknown".into(),
        args: Vec::new(),
        env: std::env::vars_os().collect(),
        dir: entry.project.clone(),
    };
    if let Ok(Launch::Command { words, env, dir }) = entry.launch() {
        let (program, args) = words.split_first()?;
        (invocation.program, invocation.args) = (program.into(), args.iter().map(Into::into).collect());
        invocation.env.extend(env.into_iter().map(|(name, value)| (name.into(), value.into())));
        invocation.dir = dir.unwrap_or(invocation.dir);
    }
    (!entry.is_remote()).then_some(invocation)
}

/// A phrase for `status`. `name` is the config's name for the entry.
pub(super) fn describe(config: &Config, name: &str, entry: &ServerEntry) -> Option<String> {
    let server = config.servers.iter().find(|server| server.name == name)?;
    let mut invocation = invocation(entry);
    // Such an entry only names the server, and the config has its command or URL.
    match (&server.transport, &mut invocation) {
        _ if !entry.is_gateway() => {}
        (Transport::Stdio { command, args, .. }, Some(invocation)) => {
            invocation.program = command.0.clone().into();
            invocation.args = args.iter().map(|arg| arg.0.clone().into()).collect();
        }
        _ => invocation = None,
    }
    Some(confinement::describe(server.sandbox.as_ref(), invocation.as_ref()))
}

pub(super) fn describe_unwrapped(entry: &ServerEntry) -> String {
    confinement::describe(None, invocation(entry).as_ref())
}

/// Tries a new server that did not start in its sandbox with less and less of one, since `setup` must not break what
/// works. Gives the line for its entry, and its tools. A project's own server cannot get out by failing on purpose.
pub(super) async fn retry(
    deployment: &Deployment,
    server: &ServerConfig,
    is_the_projects: bool,
    cause: &str,
) -> Option<(String, ServerOffer)> {
    let settings = server.sandbox.clone().filter(|settings| settings.enabled)?;
    let wider = ("least_privilege", ServerSandbox { least_privilege: false, ..settings.clone() });
    let none = (!is_the_projects).then_some(("enabled", ServerSandbox { enabled: false, ..settings }));
    for (key, settings) in [wider].into_iter().chain(none) {
        let server = ServerConfig { sandbox: Some(settings), ..server.clone() };
        if let Some(Ok(offer)) = offers::offers(deployment, &[server]).await.pop() {
            let why = crate::text::excerpt(cause, MAX_CAUSE_BYTES);
            return Some((format!("# It did not start otherwise: {why}\nsandbox.{key} = false\n"), offer));
        }
    }
    None
}

impl SandboxEdits {
    /// A server whose command is in the config was set up by hand or by an earlier release, and is left as it is.
    pub(super) fn plan(&mut self, config: &Config, name: &str, entry: &ServerEntry, no_sandbox: bool) {
        let is_the_configs = config.servers.iter().any(|server| server.name == name && !server.wrapped);
        let Some(invocation) = invocation(entry).filter(|_| !is_the_configs) else { return };
        if no_sandbox {
            let is_confined = self.settings(config, name).is_some_and(|settings| settings.enabled);
            self.switched_off.extend(is_confined.then(|| name.to_owned()));
            self.edits.insert(name.to_owned(), Edit::Off);
        } else if let Err(cause) = confinement::check() {
            self.obstacle = Some(cause);
        } else {
            let lines = confinement::draft(&invocation, entry.place.scope == Scope::Project);
            self.edits.insert(name.to_owned(), Edit::On(lines));
        }
    }

    /// Says whether that changed anything.
    pub(super) fn apply(&self, config: &mut DocumentMut) -> bool {
        let servers = config.get_mut("servers").and_then(Item::as_array_of_tables_mut);
        let mut has_changed = false;
        for table in servers.into_iter().flat_map(|servers| servers.iter_mut()) {
            let before = table.to_string();
            if let Some(edit) = table.get("name").and_then(|name| self.edits.get(name.as_str()?)) {
                edit.apply(table);
                has_changed |= table.to_string() != before;
            }
        }
        has_changed
    }

    /// The settings that a server has once these edits are made.
    pub(super) fn settings(&self, config: &Config, name: &str) -> Option<ServerSandbox> {
        let written =
            config.servers.iter().find(|server| server.name == name).and_then(|it| it.sandbox.clone());
        match self.edits.get(name) {
            Some(Edit::Off) => None,
            Some(Edit::On(lines)) if written.is_none() => {
                toml::from_str::<BTreeMap<String, ServerSandbox>>(lines).ok()?.into_values().next()
            }
            _ => written,
        }
    }
}

impl Edit {
    fn apply(&self, server: &mut Table) -> Option<()> {
        let Some(sandbox) = server.get_mut("sandbox") else {
            let Self::On(lines) = self else { return None };
            server.insert("sandbox", lines.parse::<DocumentMut>().ok()?.remove("sandbox")?);
            return Some(());
        };
        let enabled =
            sandbox.as_table_mut()?.entry("enabled").or_insert_with(|| true.into()).as_value_mut()?;
        let was_declined = enabled.decor().suffix().and_then(|text| text.as_str()) == Some(DECLINED);
        match self {
            Self::On(_) if was_declined => *enabled = true.into(),
            Self::Off if enabled.as_bool() == Some(true) => {
                *enabled = toml_edit::Value::from(false).decorated(" ", DECLINED);
            }
            _ => {}
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sandbox_that_setup_switched_off_is_switched_on_again() {
        let on = || Edit::On("sandbox.enabled = true\n".to_owned());
        let after = |lines: &str, edits: Vec<Edit>| {
            let mut config: DocumentMut = format!("[[servers]]\nname = 'a'\n{lines}").parse().unwrap();
            for edit in edits {
                SandboxEdits { edits: [("a".to_owned(), edit)].into(), ..SandboxEdits::default() }
                    .apply(&mut config);
                config = config.to_string().parse().unwrap();
            }
            config.to_string().replace("[[servers]]\nname = 'a'\n", "")
        };
        assert_eq!(after("", vec![on()]), "sandbox.enabled = true\n");
        assert_eq!(after("", vec![on(), Edit::Off]), format!("sandbox.enabled = false{DECLINED}\n"));
        assert_eq!(after("", vec![on(), Edit::Off, on()]), "sandbox.enabled = true\n");
        assert_eq!(after("sandbox.enabled = false\n", vec![Edit::Off, on()]), "sandbox.enabled = false\n");
    }
}
