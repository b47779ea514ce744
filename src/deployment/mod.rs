//! One config with its state, and what its owner can do to it.

mod copies;
mod loss;
mod origins;
mod revocation;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::{IntoDiagnostic, miette};

pub(crate) use loss::Loss;
pub(crate) use revocation::revoke_without_config;

use crate::audit::ReceiptWriter;
use crate::config::Config;
use crate::event::short_hash;
use crate::identity::{Issuers, Keys, Secret};
use crate::store::{Account, Store};
use crate::{atomic_file, host};
use copies::{Original, Profile};

/// In the state folder: the deployment that each config belongs to, and its profile.
pub(crate) const NAMES_FOLDER: &str = "deployments";

/// In the state folder: a folder for each client that was set up, whose name ends in a hash of its config's path.
pub(crate) const INSTALLS_FOLDER: &str = "installs";

type Failure = Box<dyn std::error::Error>;

#[derive(Clone)]
pub(crate) struct Deployment {
    pub(crate) config: Arc<Config>,
    pub(crate) store: Store,
    pub(crate) keys: Arc<Keys>,
    pub(crate) receipts: Arc<ReceiptWriter>,
    /// The key of its records: the config's real path or its `[store] deployment`, whichever came first.
    pub(crate) id: String,
    /// The state folder.
    pub(crate) dir: PathBuf,
}

impl Deployment {
    pub(crate) fn open(config_path: &Path) -> miette::Result<Self> {
        Self::open_in(Config::load(config_path)?, host::state_dir().into_diagnostic()?)
    }

    pub(crate) fn open_in(config: impl Into<Arc<Config>>, dir: PathBuf) -> miette::Result<Self> {
        let config = config.into();
        let store = Store::open_at(&dir, config.store.url.as_ref()).into_diagnostic()?;
        Self::with_store(config, store, dir)
    }

    pub(crate) fn with_store(
        config: impl Into<Arc<Config>>,
        store: Store,
        dir: PathBuf,
    ) -> miette::Result<Self> {
        let config = config.into();
        let keys = open_keys(&config, &store, &dir)?;
        let Some(original) = original_of(&config, &store, &keys, &dir)? else {
            return Self::new(config, store, keys, dir);
        };
        let (new, old) = (config.path.display(), original.path.display());
        let how = if original.was_moved { "moved" } else { "copied" };
        Err(miette!(
            "{new} seems to have been {how} from {old}, and would start with a full budget and no revocation. \
             To go on with that config's budget and receipts, run `intentplane store link --config {new}`. \
             To give it its own, run `intentplane store separate --config {new}`"
        ))
    }

    /// Opens a config with records of its own, even if it was moved or copied. Also gives the config that it came from.
    pub(crate) fn open_separately(config: Config, dir: PathBuf) -> miette::Result<(Self, Option<Original>)> {
        let store = Store::open_at(&dir, config.store.url.as_ref()).into_diagnostic()?;
        let keys = open_keys(&config, &store, &dir)?;
        let original = original_of(&config, &store, &keys, &dir)?;
        Ok((Self::new(config, store, keys, dir)?, original))
    }

    /// Has a moved or copied config use the records of the one that it came from, which this also gives.
    pub(crate) fn open_linked(config: Config, dir: PathBuf) -> miette::Result<(Self, Option<Original>)> {
        let store = Store::open_at(&dir, config.store.url.as_ref()).into_diagnostic()?;
        let keys = open_keys(&config, &store, &dir)?;
        let original = original_of(&config, &store, &keys, &dir)?;
        if let Some(original) = &original {
            write_note(&note_path(&dir, &config.path), &original.deployment).into_diagnostic()?;
            if original.was_moved {
                let _ = std::fs::remove_file(copies::profile_path(&dir, &original.path));
            }
        }
        Ok((Self::new(config, store, keys, dir)?, original))
    }

    fn new(
        config: impl Into<Arc<Config>>,
        store: Store,
        keys: Arc<Keys>,
        dir: PathBuf,
    ) -> miette::Result<Self> {
        let config = config.into();
        let id =
            identify(&config, &store, &dir).map_err(|fault| miette!("{}: {fault}", config.path.display()))?;
        save_profile(&config, &id, &keys, &dir);
        let receipts = ReceiptWriter::new(store.clone(), Arc::clone(&keys), &id);
        let receipts = Arc::new(receipts.mirrored(config.receipts.clone(), &config.mandate.tenant));
        Ok(Self { config, store, keys, receipts, id, dir })
    }

    /// The same deployment under an edited config.
    pub(crate) fn with_config(&self, config: Config) -> Self {
        if config.store != self.config.store {
            tracing::warn!("a change to `[store]` takes effect at the next start");
        }
        save_profile(&config, &self.id, &self.keys, &self.dir);
        let receipts = Arc::new(self.receipts.mirrored(config.receipts.clone(), &config.mandate.tenant));
        Self { config: Arc::new(config), receipts, ..self.clone() }
    }

    /// The chain of `tenant`, or else of the config's own tenant.
    pub(crate) fn account<'a>(&'a self, tenant: Option<&'a str>) -> Account<'a> {
        Account { deployment: &self.id, tenant: tenant.unwrap_or(&self.config.mandate.tenant) }
    }

    /// For the hashes that stand in for secrets and payees.
    pub(crate) fn concealing_key(&self) -> Secret {
        self.keys.secret("conceal", &self.id)
    }

    pub(crate) fn issuers(&self) -> miette::Result<Issuers> {
        let terms = &self.config.mandate;
        let unusable = |fault| miette!("{}: `[mandate] issuers`: {fault}", self.config.path.display());
        Ok(Issuers {
            local: self.keys.secret("mandate", &self.id),
            external: terms
                .issuers
                .iter()
                .map(|key| key.parse())
                .collect::<Result<_, _>>()
                .map_err(unusable)?,
            audience: terms.audience.clone(),
        })
    }
}

/// Whether a client on this machine was set up with the config at this path.
pub(crate) fn is_installed(dir: &Path, config: &Path) -> bool {
    let ending = short_hash(config.as_os_str().as_encoded_bytes());
    let mut folders = std::fs::read_dir(dir.join(INSTALLS_FOLDER)).into_iter().flatten().flatten();
    folders.any(|folder| folder.file_name().to_string_lossy().ends_with(&ending))
}

fn open_keys(config: &Config, store: &Store, dir: &Path) -> miette::Result<Arc<Keys>> {
    let keys = Arc::new(store.open_keys(dir).into_diagnostic()?);
    if store.is_remote() || config.store.url.is_some() {
        store.check_shared_keys(&keys, dir).into_diagnostic()?;
    }
    Ok(keys)
}

/// Only a config that has no records yet can be a copy.
fn original_of(config: &Config, store: &Store, keys: &Keys, dir: &Path) -> miette::Result<Option<Original>> {
    let find = || -> Result<_, Failure> {
        let is_known = note_path(dir, &config.path).exists()
            || store.deployments().has_records(&config.path.to_string_lossy())?
            || config.store.name().map_or(Ok(false), |name| store.deployments().knows_name(name))?;
        if is_known { Ok(None) } else { copies::find_original(config, store, keys, dir) }
    };
    find().map_err(|fault| miette!("{}: {fault}", config.path.display()))
}

/// A full disk must not keep a person from revoking a mandate, so a failure is only logged.
fn save_profile(config: &Config, deployment: &str, keys: &Keys, dir: &Path) {
    if let Err(error) = Profile::of(config, deployment, keys).save(dir) {
        tracing::warn!("{}: {error}", dir.join(NAMES_FOLDER).display());
    }
}

/// A config keeps the records that it has had, whether its name is added, changed or taken out.
fn identify(config: &Config, store: &Store, dir: &Path) -> Result<String, Failure> {
    let path = config.path.to_string_lossy().into_owned();
    let note = note_path(dir, &config.path);
    let noted = match std::fs::read_to_string(&note) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        read => Some(read.map_err(|error| format!("{}: {error}", note.display()))?),
    };
    let Some(name) = config.store.name() else { return Ok(noted.unwrap_or(path)) };
    let earlier = match &noted {
        None if store.deployments().has_records(&path)? && !store.deployments().has_name(&path)? => {
            Some(path)
        }
        noted => noted.clone(),
    };
    let id = store.deployments().name_deployment(name, earlier.as_deref().unwrap_or(name))?;
    if earlier.is_some_and(|earlier| earlier != id) {
        return Err(format!(
            "`{name}` is the name of another deployment, and this config already has its own budget and \
             receipts; give it another `[store] deployment`"
        )
        .into());
    }
    if noted.is_none() {
        write_note(&note, &id)?;
    }
    Ok(id)
}

/// The file that names a config's deployment, where that is not its path.
fn note_path(dir: &Path, config: &Path) -> PathBuf {
    dir.join(NAMES_FOLDER).join(short_hash(config.to_string_lossy().as_bytes()))
}

fn write_note(path: &Path, text: &str) -> io::Result<()> {
    host::create_private_dir(path.parent().unwrap_or(path))?;
    atomic_file::write(path, text)
}
