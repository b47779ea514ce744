//! The config's name for each wrapped server. Two launches never share one, so their pins and contracts never mix.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use miette::{IntoDiagnostic, miette};

use super::ServerEntry;
use super::clients::Scope;
use super::installation::{self, replace};
use super::settings::on_disk;
use crate::config::Config;
use crate::event::short_hash;
use crate::host;

pub(super) struct ServerNames {
    /// The config holds no command, so the names are remembered here. They outlast `uninstall`, as the config does.
    file: PathBuf,
    by_launch: BTreeMap<String, String>,
    taken: BTreeSet<String>,
}

impl ServerNames {
    pub(super) fn of(config: &Config) -> miette::Result<Self> {
        let name = format!("{}.json", short_hash(config.path.as_os_str().as_encoded_bytes()));
        let file = installation::root()?.with_file_name("server-names").join(name);
        let saved =
            on_disk(&file)?.map(|bytes| serde_json::from_slice::<BTreeMap<_, String>>(&bytes)).transpose();
        let by_launch = saved.map_err(|error| miette!("{}: {error}", file.display()))?.unwrap_or_default();
        // A wrapped server that the person wrote into the config is there to be claimed.
        let others = config.servers.iter().filter(|server| !server.wrapped).map(|server| &server.name);
        let taken = others.chain(by_launch.values()).cloned().collect();
        Ok(Self { file, by_launch, taken })
    }

    /// Notes the name under which the entry runs already.
    pub(super) fn keep(&mut self, entry: &ServerEntry, name: &str) {
        self.taken.insert(name.to_owned());
        self.by_launch.insert(entry.launch_digest(), name.to_owned());
    }

    pub(super) fn name_for(&mut self, entry: &ServerEntry) -> String {
        if let Some(name) = self.by_launch.get(&entry.launch_digest()) {
            return name.clone();
        }
        let own = entry.config_name();
        let place = match entry.project.file_name().filter(|_| entry.place.scope != Scope::User) {
            Some(folder) => super::entry::plain_name(&folder.to_string_lossy()),
            None => entry.place.client.id().to_owned(),
        };
        let numbered = (2..).map(|count| format!("{own}-{place}-{count}"));
        let mut choices = [own.clone(), format!("{own}-{place}")].into_iter().chain(numbered);
        let name = choices.find(|name| !self.taken.contains(name)).unwrap_or_default();
        self.keep(entry, &name);
        name
    }

    pub(super) fn save(&self) -> miette::Result<()> {
        host::create_private_dir(self.file.parent().unwrap_or(&self.file)).into_diagnostic()?;
        replace(&self.file, &Some(serde_json::to_vec_pretty(&self.by_launch).into_diagnostic()?))
    }
}
