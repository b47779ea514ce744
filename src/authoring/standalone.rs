//! A pack outside any deployment. The usual loader binds all its actions and sources to a stand-in server.

use std::path::Path;
use std::sync::Arc;

use miette::{IntoDiagnostic, miette};
use toml::{Table, Value};

use super::list_mutation::{PassingChange, passing_changes};
use super::mutation::{Mutant, mutate};
use super::proof::{Proof, Prover};
use super::schema::Contexts;
use super::{Cases, validate};
use crate::config::{Config, Document, Pack, parse_policy};
use crate::decide::{Contract, Policy};
use crate::host::block_on;

/// The server that stands for the pack's own. Its tools have the actions' names.
pub(super) const SERVER: &str = "server";

pub(crate) struct StandalonePack {
    pub(crate) pack: Pack,
    pub(super) policy: Policy,
    pub(super) contracts: Vec<Arc<Contract>>,
    pub(super) contexts: Contexts,
}

impl StandalonePack {
    /// A shipped pack by its name, or a folder.
    pub(crate) fn open(name: &str) -> miette::Result<Self> {
        Self::new(Pack::load(name, Path::new(""))?)
    }

    pub(super) fn new(pack: Pack) -> miette::Result<Self> {
        let config = bind(&pack, Table::new(), Table::new())?;
        let contexts = Contexts::of(config.contracts().map(Arc::as_ref));
        Ok(Self {
            policy: parse_policy(&pack.policy)?,
            contracts: config.contracts().cloned().collect(),
            contexts,
            pack,
        })
    }

    /// Decides the pack's cases.
    pub(crate) fn test(&self) -> miette::Result<Cases> {
        self.require_valid()?;
        block_on(Cases::run(self))?
    }

    pub(crate) fn mutate(&self) -> miette::Result<(Vec<Mutant>, Vec<PassingChange>)> {
        let (cases, name) = (self.test()?, &self.pack.manifest.name);
        if cases.failed().next().is_some() {
            return Err(miette!(help = "see `intentplane pack test`", "`{name}` must pass its cases first"));
        }
        block_on(async { Ok((mutate(self, &cases).await?, passing_changes(&self.pack, &cases).await?)) })?
    }

    /// Proves the pack's claims or, given an older policy, that this one permits nothing more.
    pub(crate) fn prove(&self, older: Option<&Document>) -> miette::Result<Vec<Proof>> {
        self.require_valid()?;
        block_on(async {
            let mut prover = Prover::start(self)?;
            match older {
                Some(older) => prover.compare(older).await,
                None => prover.prove_claims().await,
            }
        })?
    }

    /// Cases and proofs mean little while the policy does not fit the contracts.
    fn require_valid(&self) -> miette::Result<()> {
        validate(self)?.errors.into_iter().next().map_or(Ok(()), Err)
    }

    /// The Cedar schema of what the policy is asked.
    pub(crate) fn schema_text(&self) -> String {
        self.contexts.to_string()
    }
}

/// `mandate` and `sources` are as in a config. A source that is not given is empty.
pub(super) fn bind(pack: &Pack, mandate: Table, mut sources: Table) -> miette::Result<Config> {
    let manifest = &pack.manifest;
    for name in manifest.sources.keys() {
        let source = sources.entry(name).or_insert(Value::Array(Vec::new()));
        if source.is_array() {
            *source = table([("values", source.clone())]).into();
        }
    }
    let actions = manifest.actions.keys().map(|name| name.get_ref().as_str());
    let actions = table(actions.map(|name| (name, table([("tool", name.into())]).into())));
    let entry = table([
        ("use", manifest.name.as_str().into()),
        ("server", SERVER.into()),
        ("sources", sources.into()),
        ("actions", actions.into()),
    ]);
    let server = table([("name", SERVER.into()), ("command", "false".into())]);
    let config =
        table([("mandate", mandate.into()), ("servers", vec![server].into()), ("packs", vec![entry].into())]);
    let name = format!("the binding of `{}` for its cases", manifest.name);
    let document = Document::new(name, &toml::to_string(&config).into_diagnostic()?);
    let folder = pack.folder.as_deref().unwrap_or(Path::new("/"));
    let folder = folder.canonicalize().map_err(|error| miette!("{}: {error}", folder.display()))?;
    Config::from_document(&document, folder.join("cases.toml"), &|_, _| Ok(pack.clone()))
}

fn table<'a>(members: impl IntoIterator<Item = (&'a str, Value)>) -> Table {
    members.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}
