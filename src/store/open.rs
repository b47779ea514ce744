//! Which store a state folder uses. It keeps to one, so that no edit of a config refills a budget.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::heads::{Heads, NotedHead};
use super::postgres::{self, Address};
use super::{Backend, Result, Store, StoreError, sqlite};
use crate::config::Document;
use crate::config::server::Template;
use crate::file_cache::FileCache;
use crate::{atomic_file, host};

/// In a state folder whose store is in PostgreSQL, this file says where.
pub(crate) const POINTER_FILE: &str = "store.toml";

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Pointer {
    /// As it was written, so that a password in a `${VARIABLE}` stays there.
    url: String,
    /// The store that was found there.
    id: Option<String>,
}

impl Store {
    /// Opens the store of a state folder. That is a SQLite file, made on first use, unless the folder has joined another.
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        Self::open_at(dir, None)
    }

    /// The same, for a config that may name a database. A folder with no records of its own joins that one.
    pub(crate) fn open_at(dir: &Path, url: Option<&Template>) -> Result<Self> {
        #[cfg(test)]
        super::tests::point_at_test_server(dir, url)?;
        let heads = Heads::in_state_folder(dir);
        let store = match (Pointer::read(dir)?, url) {
            (None, None) => Self::open_sqlite(dir, !heads.exist()),
            (None, Some(url)) => {
                let store = Self::connect(url)?;
                if Self::has_file(dir) && !Self::open_file(dir)?.retire_if_empty()? {
                    return Err(failure(
                        dir.display(),
                        "this state folder has records of its own. Move them with `intentplane store migrate`, \
                         or give this config another INTENTPLANE_HOME",
                    ));
                }
                store.write_store_pointer(dir, url).map(|()| store)
            }
            (Some(pointer), url) => {
                let url = url.cloned().unwrap_or_else(|| Template(pointer.url.clone()));
                let store = Self::connect(&url)?;
                if pointer.id.is_some() && pointer.id != store.fact("id")? {
                    let cause = format!(
                        "this is not the store that {} has used; it goes with {}",
                        dir.display(),
                        store.matching_keys()?
                    );
                    return Err(failure(&store, StoreError::Lost(cause)));
                }
                if pointer.id.is_none() || pointer.url != url.0 {
                    store.write_store_pointer(dir, &url)?;
                }
                Ok(store)
            }
        }?;
        heads.create().map_err(|error| failure(dir.display(), error))?;
        Ok(Self { heads: Some(heads), ..store })
    }

    /// Opens the store as it is now, however much it has lost. Others refuse it until [`Self::accept_loss`].
    pub(crate) fn open_after_loss(dir: &Path, url: Option<&Template>) -> Result<Self> {
        match Pointer::read(dir)? {
            Some(pointer) => Self::connect(url.unwrap_or(&Template(pointer.url))),
            None if url.is_some() => Ok(Self::open_at(dir, url)?.ignoring_losses()),
            None => Self::open_file(dir),
        }
    }

    /// The same store, in whose chains receipts can be written although they were cut short.
    pub(crate) fn ignoring_losses(&self) -> Self {
        Self { heads: None, ..self.clone() }
    }

    /// Makes this the store of `dir`, with whatever records it has.
    pub(crate) fn accept_loss(&self, dir: &Path, url: Option<&Template>, lost: &[NotedHead]) -> Result<()> {
        if let Some(pointer) = Pointer::read(dir)? {
            self.write_store_pointer(dir, url.unwrap_or(&Template(pointer.url)))?;
        }
        let heads = Heads::in_state_folder(dir);
        Ok(lost.iter().try_for_each(|noted| heads.remove(noted.account()))?)
    }

    /// The receipts that `dir` has seen committed and that this store lacks, of one deployment or of all.
    pub(crate) fn lost_heads(&self, dir: &Path, deployment: Option<&str>) -> Result<Vec<NotedHead>> {
        let mut lost = Vec::new();
        for noted in Heads::in_state_folder(dir).list(deployment)? {
            if !self.receipts().holds_receipt(noted.account(), &noted.head)? {
                lost.push(noted);
            }
        }
        Ok(lost)
    }

    /// Whether `dir` has a store, for a reader that should not create one.
    pub(crate) fn exists(dir: &Path) -> bool {
        Self::has_file(dir) || dir.join(POINTER_FILE).exists()
    }

    fn has_file(dir: &Path) -> bool {
        dir.join(sqlite::FILE_NAME).exists()
    }

    pub(super) fn open_file(dir: &Path) -> Result<Self> {
        Self::open_sqlite(dir, true)
    }

    fn open_sqlite(dir: &Path, may_create: bool) -> Result<Self> {
        static OPEN: FileCache<PathBuf, Arc<sqlite::Database>> = FileCache::new();
        let file = dir.join(sqlite::FILE_NAME);
        let database = OPEN.of_file(&file, || sqlite::Database::open(dir, may_create).map(Arc::new));
        let database = database.map_err(|error| failure(file.display(), error))?;
        Ok(Self::new(Backend::Sqlite(database)))
    }

    pub(super) fn connect(url: &Template) -> Result<Self> {
        let address = url.expand().map_err(|unset| unset.to_string()).and_then(|url| Address::parse(&url));
        let address = address.map_err(|fault| failure("the store's `url`", fault))?;
        let place = address.to_string();
        let database = postgres::Database::open(address).map_err(|error| failure(place, error))?;
        Ok(Self::new(Backend::Postgres(Arc::new(database))))
    }

    pub(super) fn id(&self) -> Result<String> {
        self.first_value("id", &host::random_id()?)
    }

    pub(super) fn write_store_pointer(&self, dir: &Path, url: &Template) -> Result<()> {
        let pointer = Pointer { url: url.0.clone(), id: Some(self.id()?) };
        pointer.write(dir).map_err(|error| failure(dir.join(POINTER_FILE).display(), error))
    }
}

impl Pointer {
    fn read(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(POINTER_FILE);
        if !path.try_exists().map_err(|error| failure(dir.display(), error))? {
            return Ok(None);
        }
        let document = Document::read(&path).map_err(|error| failure("the store", error))?;
        toml::from_str(&document.text).map_err(|error| failure(path.display(), error.message()))
    }

    fn write(&self, dir: &Path) -> std::io::Result<()> {
        host::create_private_dir(dir)?;
        atomic_file::write(&dir.join(POINTER_FILE), toml::to_string(self).map_err(std::io::Error::other)?)
    }
}

/// Where it is, without credentials.
impl std::fmt::Display for Store {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.backend {
            Backend::Sqlite(database) => database.path.display().fmt(formatter),
            Backend::Postgres(database) => database.address.fmt(formatter),
        }
    }
}

pub(super) fn failure(place: impl ToString, cause: impl ToString) -> StoreError {
    StoreError::Open { place: place.to_string(), cause: cause.to_string() }
}
