//! Answering the decision's queries from systems of record. A look-up sees only its mandate's records.

mod batch;
mod cell;
mod completeness;
mod csv;
mod deny_list;
mod error;
mod file;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod inspection;
mod json;
mod listing;
mod pages;
mod parameters;
mod patterns;
mod postgres;
mod project;
mod seen;
mod sqlite;
mod table;
mod tool;

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

pub(crate) use batch::Batch;
pub(crate) use error::SourceError;
pub(crate) use patterns::{host_matches, url_and_host};
pub(crate) use seen::{look_up_seen, yielded};
pub(crate) use tool::{NoTools, Tools, structured_content};

use crate::config::{Config, Location, Owner, Patterns, Person, ProjectPart, Registry, Role};
use crate::decide::{Column, Mandate, Normalize, Query, Record};
use error::ReadError;
use file::FileCache;
use patterns::Matcher;
use table::Table;

/// The most rows that one query or tool may give.
const MAX_ROWS: usize = 1_000_000;
const UNKNOWN_PARAMETER: &str =
    "the query may take only :key, :tenant, :principal and, for a fact, :arguments";
/// A table this small is indexed without leaving the async thread.
const SMALL_TABLE: usize = 256;

pub(crate) struct Sources {
    config: Arc<Config>,
    files: HashMap<String, Arc<FileCache>>,
    matchers: Mutex<HashMap<String, Arc<Matcher>>>,
    databases: postgres::Databases,
    tools: Arc<dyn Tools>,
    started_ms: i64,
}

/// What a query or a tool may be given.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Bindings {
    key: String,
    /// The call's, as JSON. Only a fact's look-up has them.
    arguments: Option<Arc<str>>,
    tenant: String,
    principal: String,
}

impl Bindings {
    fn get(&self, name: &str) -> Option<&str> {
        match name {
            ":key" => Some(&self.key),
            ":arguments" => self.arguments.as_deref(),
            ":tenant" => Some(&self.tenant),
            ":principal" => Some(&self.principal),
            _ => None,
        }
    }
}

impl Sources {
    pub(crate) fn new(config: Arc<Config>, tools: Arc<dyn Tools>) -> Self {
        let files = config.registries.keys().map(|name| (name.clone(), Arc::default())).collect();
        Self {
            config,
            files,
            matchers: Mutex::default(),
            databases: Default::default(),
            tools,
            started_ms: crate::host::now_ms(),
        }
    }

    /// The mandate's records that answer a query about a registry.
    pub(crate) async fn look_up(
        &self,
        mandate: &Mandate,
        query: &Query,
        batch: &Batch,
    ) -> Result<Vec<Record>, SourceError> {
        let &Query::Registry { ref name, ref column, normalize, ref key, ref arguments } = query else {
            return Ok(Vec::new());
        };
        let registry = self.registry(name)?;
        let search = async {
            if let Location::Patterns(patterns) = &registry.location {
                let matcher = self.matcher(name, patterns, registry)?;
                let is_uncovered = || !matcher.covers(key, registry.is_deny_list());
                if *column == Column::Any || (matches!(column, Column::Named(_)) && is_uncovered()) {
                    return Err(ReadError::NotCovered);
                }
                let is_visible = *column != Column::Id && self.owns(mandate, registry, |_| None);
                let mut admitted = matcher.admit(key);
                if let Some(part) =
                    patterns.project.filter(|part| admitted.is_none() && *part != ProjectPart::Folder)
                {
                    let (on_host, since_ms, key) =
                        (patterns.project_host.clone(), self.started_ms, key.to_owned());
                    admitted = off_thread(move || Ok(project::admit(part, &on_host, since_ms, &key))).await?;
                }
                let admitted = admitted.filter(|_| is_visible);
                return Ok(Vec::from_iter(admitted.map(|value| pattern_record(registry, value))));
            }
            let bindings = Bindings {
                key: if takes(registry, ":key") { key.clone() } else { String::new() },
                arguments: arguments.clone(),
                tenant: mandate.tenant.clone(),
                principal: mandate.principal.clone(),
            };
            let table = batch.read(name, bindings, |bindings| self.table(name, registry, bindings)).await?;
            let on_deny_list = registry.is_deny_list();
            let rows = match table.locate(column, registry)? {
                None if *column == Column::Any => table.rows().collect(),
                None => Vec::new(),
                Some(position) if table.len() <= SMALL_TABLE || table.is_indexed(position, normalize) => {
                    table.find(position, normalize, key, on_deny_list)
                }
                Some(position) => {
                    let (table, key) = (Arc::clone(&table), key.to_owned());
                    off_thread(move || Ok(table.find(position, normalize, &key, on_deny_list))).await?
                }
            };
            let is_visible = |row: &u32| {
                self.owns(mandate, registry, |name| table.position(name).map(|at| table.cell(*row, at)))
            };
            let records = rows.into_iter().filter(is_visible).map(|row| table.record(row, registry));
            Ok(match column {
                Column::Named(_) | Column::Any => records.collect(),
                Column::Value => records.filter_map(|record| trusted(record, normalize)).collect(),
                Column::Id => records.filter_map(|record| trusted(record, registry.compared_as)).collect(),
            })
        };
        self.in_time(name, registry, search).await
    }

    fn registry(&self, name: &str) -> Result<&Registry, SourceError> {
        let unknown = || SourceError { place: format!("the source `{name}`"), cause: ReadError::Unknown };
        self.config.registries.get(name).ok_or_else(unknown)
    }

    async fn in_time<T>(
        &self,
        name: &str,
        registry: &Registry,
        work: impl Future<Output = Result<T, ReadError>>,
    ) -> Result<T, SourceError> {
        let outcome = tokio::time::timeout(registry.timeout.0, work).await;
        outcome.unwrap_or(Err(ReadError::TimedOut(registry.timeout.0))).map_err(|cause| SourceError {
            place: place(name, registry),
            cause: match cause {
                ReadError::NotCovered | ReadError::KeyNotPlain => cause,
                _ if registry.is_deny_list() => ReadError::InDenyList(Box::new(cause)),
                _ => cause,
            },
        })
    }

    fn matcher(
        &self,
        name: &str,
        patterns: &Patterns,
        registry: &Registry,
    ) -> Result<Arc<Matcher>, ReadError> {
        let mut matchers = crate::host::lock(&self.matchers);
        if let Some(matcher) = matchers.get(name) {
            return Ok(Arc::clone(matcher));
        }
        let matcher = Arc::new(Matcher::new(patterns)?);
        if registry.is_deny_list() {
            matcher.check()?;
        }
        matchers.insert(name.to_owned(), Arc::clone(&matcher));
        Ok(matcher)
    }

    async fn table(
        &self,
        name: &str,
        registry: &Registry,
        bindings: Bindings,
    ) -> Result<Arc<Table>, ReadError> {
        let timeout = registry.timeout.0;
        let to_run = |query: &String| match registry.is_deny_list() {
            true => deny_list::whole_query(query, registry.deny_keys()),
            false => Ok(query.clone()),
        };
        let table = match &registry.location {
            Location::File(path) => return self.file_table(name, path, registry).await,
            Location::Inline(values) => json::read(&values.to_string(), registry)?,
            Location::Sqlite { file, query } => {
                let (file, query) = (file.clone(), to_run(query)?);
                off_thread(move || sqlite::query(&file, &query, &bindings, timeout)).await?
            }
            Location::Postgres { url, query } => {
                self.databases.query(url, &to_run(query)?, &bindings, timeout).await?
            }
            Location::Tool { server, tool, arguments, rows, pages } => {
                let Some(arguments) = tool::bind(arguments, &bindings) else {
                    let has_no_record = registry.role == Role::Lookup;
                    return if has_no_record { Ok(Arc::default()) } else { Err(ReadError::KeyNotPlain) };
                };
                let (rows, pages) = (rows.as_ref(), pages.as_ref());
                let person = Person { tenant: bindings.tenant, principal: bindings.principal };
                let listing = pages::Listing { tools: &*self.tools, server, tool, arguments, person, rows };
                tool::read(&listing.read(pages, registry).await?, rows, pages, registry)?
            }
            Location::Patterns(_) => Table::default(),
        };
        table.check_columns(registry)?;
        deny_list::check(&table, registry)?;
        Ok(Arc::new(table))
    }

    async fn file_table(
        &self,
        name: &str,
        path: &Path,
        registry: &Registry,
    ) -> Result<Arc<Table>, ReadError> {
        let cache = self.files.get(name).cloned().unwrap_or_default();
        if let Some(table) = cache.current(path) {
            return Ok(table);
        }
        let (path, registry) = (path.to_owned(), registry.clone());
        off_thread(move || cache.load(&path, &registry)).await
    }

    /// Whether the source's server answers for one tenant or principal, by their account or by this name in a header.
    fn is_told(&self, registry: &Registry, name: &str) -> bool {
        let Location::Tool { server, .. } = &registry.location else { return false };
        self.config.servers.iter().any(|entry| entry.name == *server && entry.is_told(name))
    }

    /// `cell` gives a record's cell in a column, or `None` if the source has no such column.
    fn owns<'a>(
        &self,
        mandate: &Mandate,
        registry: &Registry,
        cell: impl Fn(&str) -> Option<Option<&'a str>>,
    ) -> bool {
        if registry.is_deny_list() {
            // Only a column that the config names limits an entry to one tenant or principal.
            let applies = |column: &String, owner: &str| match cell(column).flatten() {
                Some(named) if registry.needs.contains(column) && !cell::is_placeholder(named) => {
                    named.trim().eq_ignore_ascii_case(owner)
                }
                _ => true,
            };
            return applies(&registry.tenant, &mandate.tenant)
                && applies(&registry.principal, &mandate.principal);
        }
        let own = &self.config.mandate;
        // On everyone's list, a record that names no owner must not vanish.
        let cell = |name| cell(name).filter(|cell| cell.is_some() || registry.owner != Owner::Everyone);
        let by_tenant = match cell(&registry.tenant) {
            Some(tenant) => tenant == Some(&mandate.tenant),
            None => {
                registry.owner == Owner::Everyone
                    || mandate.tenant == own.tenant
                    || takes(registry, ":tenant")
                    || self.is_told(registry, "{tenant}")
            }
        };
        let by_principal = match cell(&registry.principal) {
            Some(principal) => principal == Some(&mandate.principal),
            None => {
                registry.owner != Owner::Principal
                    || mandate.principal == own.principal
                    || takes(registry, ":principal")
                    || self.is_told(registry, "{principal}")
            }
        };
        by_tenant && by_principal
    }
}

/// The record with its value as it is to be sent, unless that is no value of its kind.
fn trusted(record: Record, kind: Normalize) -> Option<Record> {
    let value = cell::trusted_value(record.value.as_deref()?, kind).ok()?.into_owned();
    Some(Record { value: Some(value), ..record })
}

/// What messages call a source.
fn place(name: &str, registry: &Registry) -> String {
    registry.file().map_or_else(|| format!("the source `{name}`"), |file| file.display().to_string())
}

/// Whether the source's query or tool is given this parameter.
fn takes(registry: &Registry, parameter: &str) -> bool {
    match &registry.location {
        Location::Sqlite { query, .. } | Location::Postgres { query, .. } => {
            parameters::numbered(query).1.contains(&parameter)
        }
        Location::Tool { arguments, .. } => {
            let mut found = false;
            arguments.each_string(&mut |text| {
                found |= text == parameter || (parameter == ":key" && text.contains(parameter))
            });
            found
        }
        _ => false,
    }
}

/// A pattern's one field is the value that it admitted.
fn pattern_record(registry: &Registry, value: String) -> Record {
    let fields = registry
        .needs
        .iter()
        .chain(&registry.value)
        .map(|name| (name.as_str().into(), value.clone()))
        .collect();
    Record { id: None, value: Some(value), fields, added: false }
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ReadError> + Send + 'static,
) -> Result<T, ReadError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}
