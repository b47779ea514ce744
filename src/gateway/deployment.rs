//! One config with its state, and what its owner can do to it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::{IntoDiagnostic, miette};

use super::Notary;
use crate::config::Config;
use crate::host;
use crate::identity::{Issuers, Keys};
use crate::store::{Account, Store};

#[derive(Clone)]
pub(crate) struct Deployment {
    pub(crate) config: Arc<Config>,
    pub(crate) store: Store,
    pub(crate) keys: Arc<Keys>,
    pub(crate) notary: Arc<Notary>,
    /// The config file's real path, so that editing the file changes nothing here.
    pub(crate) id: String,
    /// The state folder.
    pub(crate) dir: PathBuf,
}

impl Deployment {
    pub(crate) fn open(config_path: &Path) -> miette::Result<Self> {
        Self::open_in(Config::load(config_path)?, host::state_dir().into_diagnostic()?)
    }

    pub(crate) fn open_in(config: Config, dir: PathBuf) -> miette::Result<Self> {
        let store = Store::open(&dir).into_diagnostic()?;
        let keys = Arc::new(Keys::open(&dir).into_diagnostic()?);
        Ok(Self::assemble(config, store, keys, dir))
    }

    /// The same deployment under an edited config.
    pub(super) fn with_config(&self, config: Config) -> Self {
        Self::assemble(config, self.store.clone(), Arc::clone(&self.keys), self.dir.clone())
    }

    fn assemble(config: Config, store: Store, keys: Arc<Keys>, dir: PathBuf) -> Self {
        let id = config.path.to_string_lossy().into_owned();
        let notary = Notary::new(store.clone(), Arc::clone(&keys), &id);
        let notary = Arc::new(notary.mirrored(config.receipts.clone(), &config.mandate.tenant));
        Self { config: Arc::new(config), store, keys, notary, id, dir }
    }

    /// The chain of `tenant`, or else of the config's own tenant.
    pub(crate) fn account<'a>(&'a self, tenant: Option<&'a str>) -> Account<'a> {
        Account { deployment: &self.id, tenant: tenant.unwrap_or(&self.config.mandate.tenant) }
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
