//! Where a source's records live: a `[registries.NAME]` or `[packs.sources.NAME]` table.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::server::Template;
use super::values::{Literal, Period, Texts};
use crate::decide::Normalize;
use crate::json::Json;

const LOOKUP_TIMEOUT: Period = Period::seconds(10);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Registry {
    pub(crate) location: Location,
    /// The columns that hold a record's `{"ref": id}` and its trusted value, if they are named.
    pub(crate) id: Option<String>,
    pub(crate) value: Option<String>,
    /// The columns that say whose record it is.
    pub(crate) tenant: String,
    pub(crate) principal: String,
    /// Further columns that a pack needs.
    pub(crate) needs: Vec<String>,
    pub(crate) owner: Owner,
    pub(crate) normalize: Normalize,
    pub(crate) timeout: Period,
    /// Whether an approver may add values to it.
    pub(crate) addable: bool,
}

/// Whose a record is when it does not say so itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Owner {
    /// Everyone's, like a sanctions list.
    Everyone,
    /// The config's tenant's.
    #[default]
    Tenant,
    /// The config's principal's.
    Principal,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Location {
    File(PathBuf),
    Inline(Json),
    Sqlite { file: PathBuf, query: String },
    Postgres { url: Template, query: String },
    Tool { server: String, tool: String, arguments: Json, rows: Option<String> },
    Patterns(Patterns),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Patterns {
    /// Like `acme/*`.
    pub(crate) globs: Vec<String>,
    /// Mail domains, without their `@`.
    pub(crate) domains: Vec<String>,
    /// Hosts of URLs, like `docs.rs` or `*.acme.com`.
    pub(crate) hosts: Vec<String>,
    pub(crate) roots: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RegistryEntry {
    file: Option<PathBuf>,
    values: Option<Literal>,
    sqlite: Option<PathBuf>,
    postgres: Option<Template>,
    query: Option<String>,
    tool: Option<String>,
    arguments: Option<Literal>,
    rows: Option<String>,
    globs: Option<Texts>,
    domains: Option<Texts>,
    hosts: Option<Texts>,
    roots: Option<Texts>,
    /// From our name for a column to the source's.
    #[serde(default)]
    pub(super) columns: BTreeMap<String, String>,
    owner: Option<Owner>,
    normalize: Option<Normalize>,
    timeout: Option<Period>,
    #[serde(default)]
    addable: bool,
}

impl RegistryEntry {
    /// A source that holds nothing but what approvers add.
    pub(super) fn only_added() -> Self {
        Self { values: Some(Literal(Json::List(Vec::new()))), addable: true, ..Self::default() }
    }
    pub(super) fn column(&self, name: &str) -> String {
        column_name(self.columns.get(name).map_or(name, String::as_str))
    }

    /// `fields` are the names that `columns` may map besides our own four.
    pub(super) fn build(
        &self,
        dir: &Path,
        servers: &[&str],
        fields: &[&str],
        owner: Owner,
    ) -> Result<Registry, String> {
        let known: Vec<_> = fields.iter().copied().chain(["id", "value", "tenant", "principal"]).collect();
        if let Some(unknown) = self.columns.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(format!("`columns` maps `{unknown}`, which is not one of {}", known.join(", ")));
        }
        let named = |name| self.columns.contains_key(name).then(|| self.column(name));
        Ok(Registry {
            location: self.location(dir, servers)?,
            id: named("id"),
            value: named("value"),
            tenant: self.column("tenant"),
            principal: self.column("principal"),
            needs: ["tenant", "principal"].into_iter().filter_map(named).collect(),
            owner: self.owner.unwrap_or(owner),
            normalize: self.normalize.unwrap_or_default(),
            timeout: self.timeout.unwrap_or(LOOKUP_TIMEOUT),
            addable: self.addable,
        })
    }

    fn location(&self, dir: &Path, servers: &[&str]) -> Result<Location, String> {
        let query = || self.query.clone().ok_or("a database needs a `query`");
        let mut found = Vec::new();
        found.extend(self.file.as_ref().map(|file| Location::File(path(dir, file))));
        found.extend(self.values.clone().map(|values| Location::Inline(values.0)));
        found.extend(self.patterns(dir).map(Location::Patterns));
        if let Some(file) = &self.sqlite {
            found.push(Location::Sqlite { file: path(dir, file), query: query()? });
        }
        if let Some(url) = &self.postgres {
            found.push(Location::Postgres { url: url.clone(), query: query()? });
        }
        if let Some(name) = &self.tool {
            let (server, tool) = super::split_tool(name, servers)?;
            let arguments = self.arguments.clone().map_or(Json::Object(Vec::new()), |arguments| arguments.0);
            found.push(Location::Tool { server, tool, arguments, rows: self.rows.clone() });
        }
        if self.query.is_some() && self.sqlite.is_none() && self.postgres.is_none() {
            return Err("`query` goes with `sqlite` or `postgres`".to_owned());
        }
        if self.tool.is_none() && (self.arguments.is_some() || self.rows.is_some()) {
            return Err("`arguments` and `rows` go with `tool`".to_owned());
        }
        let expected = "give exactly one of `file`, `values`, `sqlite`, `postgres`, `tool`, or patterns \
                        (`globs`, `domains`, `hosts`, `roots`)";
        found.pop().filter(|_| found.is_empty()).ok_or_else(|| expected.to_owned())
    }

    fn patterns(&self, dir: &Path) -> Option<Patterns> {
        let each = |texts: &Option<Texts>| texts.clone().unwrap_or_default().0.into_iter();
        [&self.globs, &self.domains, &self.hosts, &self.roots].iter().any(|texts| texts.is_some()).then(
            || Patterns {
                globs: each(&self.globs).collect(),
                domains: each(&self.domains)
                    .map(|domain| domain.trim_start_matches('@').to_ascii_lowercase())
                    .collect(),
                hosts: each(&self.hosts).map(|host| host.to_ascii_lowercase()).collect(),
                roots: each(&self.roots).map(|root| path(dir, root.as_ref())).collect(),
            },
        )
    }
}

impl Registry {
    /// The file that holds the records, if there is one.
    pub(crate) fn file(&self) -> Option<&Path> {
        match &self.location {
            Location::File(file) | Location::Sqlite { file, .. } => Some(file),
            _ => None,
        }
    }
}

/// The form in which column names are compared: `Vendor ID` is `vendor_id`.
pub(crate) fn column_name(header: &str) -> String {
    header
        .split(|c: char| c.is_whitespace() || c == '-')
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
        .to_lowercase()
}

/// A path of the config: relative to its folder, or to the home folder after `~/`.
pub(super) fn path(dir: &Path, written: &Path) -> PathBuf {
    dir.join(crate::host::expand_home(written))
}
