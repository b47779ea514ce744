//! Where a source's records live: a `[registries.NAME]` or `[packs.sources.NAME]` table.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use super::pages::{Pages, PagesEntry};
use super::server::Template;
use super::values::{Literal, Period, Texts};
use crate::decide::{ArgPath, Normalize};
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
    /// Those of them that hold a list.
    pub(crate) sets: Vec<String>,
    pub(crate) owner: Owner,
    pub(crate) normalize: Normalize,
    pub(crate) timeout: Period,
    /// Whether its file is held when it changes during a call.
    pub(crate) watch: bool,
    /// Whether an approver may add values to it.
    pub(crate) addable: bool,
    /// Whether the person may add a host to it in their client's dialog.
    pub(crate) remember: bool,
    pub(crate) role: Role,
    /// How parameters compare their values with its own.
    pub(crate) compared_as: Normalize,
    /// Fields beside its records that say nothing of missing ones.
    pub(crate) ignore: Vec<String>,
}

/// What a missing record does to a decision.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Role {
    /// It can only make it stricter, so a row that cannot be read is left out.
    Lookup,
    /// The latest record counts, or records are added up, so a missing one can change the answer either way.
    History,
    /// It lets a call through, so every entry must be understood.
    DenyList(Vec<DenyKey>),
}

/// A column by which a deny list is searched.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DenyKey {
    pub(crate) column: String,
    pub(crate) normalize: Normalize,
    /// The lengths of the starts of values that are also looked for.
    pub(crate) prefixes: BTreeSet<usize>,
}

/// Whose a record is when it does not say so itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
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
    Tool { server: String, tool: String, arguments: Json, rows: Option<ArgPath>, pages: Option<Pages> },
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
    pub(crate) project: Option<ProjectPart>,
    /// What the host of a project's remote must have in its name.
    pub(crate) project_host: String,
}

/// What a source takes from the project that the person has opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ProjectPart {
    /// Paths inside it.
    Folder,
    /// Its remotes, as `owner/name`.
    Repositories,
    /// Its local and remote branches.
    Branches,
    /// Its local branches, less the main line.
    TopicBranches,
    /// Files that git could not restore, and that have not changed since the gateway started.
    Untracked,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RegistryEntry {
    /// A JSON or CSV file.
    file: Option<PathBuf>,
    /// The records themselves.
    values: Option<Literal>,
    /// An SQLite file, with `query`.
    sqlite: Option<PathBuf>,
    /// A PostgreSQL URL, with `query`.
    postgres: Option<Template>,
    /// SQL, which may take `:key`, `:tenant`, `:principal` and, for a fact, `:arguments`.
    query: Option<String>,
    /// A read-only MCP tool, as `SERVER.TOOL`.
    tool: Option<String>,
    /// The tool's arguments.
    arguments: Option<Literal>,
    /// The path to the records in the tool's result.
    rows: Option<String>,
    /// How to ask the tool for further pages.
    pages: Option<PagesEntry>,
    /// Names like `acme/*`.
    globs: Option<Texts>,
    /// Mail domains.
    domains: Option<Texts>,
    /// Hosts of URLs, like `*.acme.example`.
    hosts: Option<Texts>,
    /// Folders.
    roots: Option<Texts>,
    /// A part of the open project.
    project: Option<ProjectPart>,
    /// With `project = "repositories"`, only remotes whose host has this in its name.
    project_host: Option<String>,
    /// From our name for a column to the source's.
    #[serde(default)]
    pub(super) columns: BTreeMap<String, String>,
    owner: Option<Owner>,
    normalize: Option<Normalize>,
    /// For one look-up.
    timeout: Option<Period>,
    /// `false` trusts the file even if it changed during an agent's call. For one that other programs write all the time.
    watch: Option<bool>,
    /// Whether an approver may add values.
    #[serde(default)]
    addable: bool,
    /// For `[registries.hosts]`: a question about a new host also offers to add it.
    #[serde(default)]
    remember: bool,
    /// Fields beside a deny list's records that say nothing of missing ones.
    #[serde(default)]
    ignore: Vec<String>,
}

impl RegistryEntry {
    /// A source that holds nothing but what approvers add.
    pub(super) fn only_added() -> Self {
        Self { values: Some(Literal(Json::List(Vec::new()))), addable: true, ..Self::default() }
    }

    /// True of some that do not, such as a query with the word in a comment.
    pub(super) fn may_take_arguments(&self) -> bool {
        let arguments = self.arguments.as_ref().map(|arguments| arguments.0.to_string());
        self.query.iter().chain(&arguments).any(|text| text.contains(":arguments"))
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
        // No command calls the tool to see its columns, so at least their form is checked.
        for column in self.columns.values().filter(|_| self.tool.is_some()) {
            if ArgPath::parse(column).map_err(|error| error.to_string())?.is_plural() {
                return Err(format!("the column `{column}` lies in a list; lead to that list with `rows`"));
            }
        }
        let named = |name| self.columns.contains_key(name).then(|| self.column(name));
        Ok(Registry {
            location: self.location(dir, servers)?,
            id: named("id"),
            value: named("value"),
            tenant: self.column("tenant"),
            principal: self.column("principal"),
            needs: ["tenant", "principal"].into_iter().filter_map(named).collect(),
            sets: Vec::new(),
            owner: self.owner.unwrap_or(owner),
            normalize: self.normalize.unwrap_or_default(),
            timeout: self.timeout.unwrap_or(LOOKUP_TIMEOUT),
            watch: self.watch.unwrap_or(true),
            addable: self.addable,
            remember: self.remember,
            role: Role::Lookup,
            compared_as: self.normalize.unwrap_or_default(),
            ignore: self.ignore.clone(),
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
            let rows = self.rows.as_deref().map(ArgPath::parse_in_result).transpose();
            let rows = rows.map_err(|error| format!("`rows`: {error}"))?;
            let pages = self.pages.as_ref().map(|pages| pages.build(&arguments)).transpose();
            let pages = pages.map_err(|cause| format!("`pages`: {cause}"))?;
            found.push(Location::Tool { server, tool, arguments, rows, pages });
        }
        if self.query.is_some() && self.sqlite.is_none() && self.postgres.is_none() {
            return Err("`query` goes with `sqlite` or `postgres`".to_owned());
        }
        if self.tool.is_none() && (self.arguments.is_some() || self.rows.is_some() || self.pages.is_some()) {
            return Err("`arguments`, `rows` and `pages` go with `tool`".to_owned());
        }
        if self.project_host.is_some() && self.project != Some(ProjectPart::Repositories) {
            return Err("`project_host` goes with `project = \"repositories\"`".to_owned());
        }
        let expected = "give exactly one of `file`, `values`, `sqlite`, `postgres`, `tool`, or patterns \
                        (`globs`, `domains`, `hosts`, `roots`, `project`)";
        found.pop().filter(|_| found.is_empty()).ok_or_else(|| expected.to_owned())
    }

    fn patterns(&self, dir: &Path) -> Option<Patterns> {
        let each = |texts: &Option<Texts>| texts.clone().unwrap_or_default().0.into_iter();
        let has_texts =
            [&self.globs, &self.domains, &self.hosts, &self.roots].iter().any(|texts| texts.is_some());
        let opened = (self.project == Some(ProjectPart::Folder)).then(crate::project::folders);
        (has_texts || self.project.is_some()).then(|| Patterns {
            globs: each(&self.globs).collect(),
            domains: each(&self.domains)
                .map(|domain| domain.trim_start_matches('@').to_ascii_lowercase())
                .collect(),
            hosts: each(&self.hosts).map(|host| host.to_ascii_lowercase()).collect(),
            roots: (opened.into_iter().flatten())
                .chain(each(&self.roots).map(|root| path(dir, root.as_ref())))
                .collect(),
            project: self.project,
            project_host: self.project_host.as_deref().unwrap_or_default().to_ascii_lowercase(),
        })
    }
}

impl Registry {
    pub(crate) fn is_deny_list(&self) -> bool {
        matches!(self.role, Role::DenyList(_))
    }

    pub(crate) fn holds_open_project(&self) -> bool {
        matches!(&self.location, Location::Patterns(patterns) if patterns.project == Some(ProjectPart::Folder))
    }

    /// Whether what it holds depends on when this process started.
    pub(crate) fn depends_on_start_time(&self) -> bool {
        matches!(&self.location, Location::Patterns(patterns) if patterns.project == Some(ProjectPart::Untracked))
    }

    /// Empty unless it is a deny list.
    pub(crate) fn deny_keys(&self) -> &[DenyKey] {
        if let Role::DenyList(keys) = &self.role { keys } else { &[] }
    }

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
        .nfc()
        .collect()
}

/// A path of the config: relative to its folder, or to the home folder after `~/`.
pub(super) fn path(dir: &Path, written: &Path) -> PathBuf {
    dir.join(crate::host::expand_home(written))
}
