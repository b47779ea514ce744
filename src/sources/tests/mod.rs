//! Look-ups in each kind of source.

mod deny_lists;
mod files;
mod generated;
mod live;
mod owners;
mod pages;
mod payees;

use super::*;
use crate::gateway::tests::{Site, assert_holds};

fn report(site: &Site, sources: &Sources, name: &str) -> String {
    let found = match site.runtime.block_on(sources.inspect(name)) {
        Ok(found) => found,
        Err(error) => return format!("error {error}"),
    };
    let errors = found.errors.iter().map(|error| format!("error {error}\n"));
    errors.chain(found.warnings.iter().map(|warning| format!("warning {warning}\n"))).collect()
}

/// The registry `r`, in a config of `emma` at the tenant `north`.
struct Fixture {
    site: Site,
    sources: Sources,
    mandate: Mandate,
}

impl Fixture {
    fn new(keys: &str) -> Self {
        Self::with_tools(keys, Arc::new(NoTools))
    }

    fn with_tools(keys: &str, tools: Arc<dyn Tools>) -> Self {
        let head = "servers = [{ name = 'erp', command = 'erp' }]\nmandate = { principal = 'emma', tenant = 'north' }";
        let tool = "policy.file = 'policy.cedar'\n\
            tools = [{ server = 'erp', tool = 'pay', params.to = { critical = true, sources = ['registry:r'] } }]";
        let config = format!("{head}\n{tool}\n[registries.r]\n{keys}");
        let site = Site::new(&[("intentplane.toml", &config), ("policy.cedar", "")]);
        let config = Arc::new(site.config().unwrap());
        Self { mandate: config.mandate("m".to_owned(), 0, 0), sources: Sources::new(config, tools), site }
    }

    /// The records as `ID=VALUE`, or the error.
    fn find_by(&self, column: &Column, key: &str) -> String {
        let normalize = if *column == Column::Id {
            Normalize::Exact
        } else {
            self.sources.config.registries["r"].normalize
        };
        let shown = |record: &Record| {
            format!("{}={}", record.id.as_deref().unwrap_or_default(), record.value.as_deref().unwrap())
        };
        let found = self.site.runtime.block_on(self.sources.look_up(
            &self.mandate,
            &query("r", column, normalize, key),
            &Batch::default(),
        ));
        found.map_or_else(
            |error| error.to_string(),
            |records| records.iter().map(shown).collect::<Vec<_>>().join(" "),
        )
    }

    /// What `check` says, a line for each error and warning.
    fn report(&self) -> String {
        report(&self.site, &self.sources, "r")
    }

    fn find(&self, key: &str) -> String {
        self.find_by(&Column::Value, key)
    }
}

fn query(name: &str, column: &Column, normalize: Normalize, key: &str) -> Query {
    Query::Registry { name: name.into(), column: column.clone(), normalize, key: key.into(), arguments: None }
}
