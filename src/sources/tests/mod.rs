//! Look-ups in each kind of source.

mod files;
mod live;
mod owners;

use super::*;
use crate::gateway::tests::{Site, assert_holds};

/// The registry `r`, in a config of `emma` at the tenant `north`.
struct Desk {
    site: Site,
    sources: Sources,
    mandate: Mandate,
}

impl Desk {
    fn new(keys: &str) -> Self {
        Self::with_tools(keys, Arc::new(NoTools))
    }

    fn with_tools(keys: &str, tools: Arc<dyn Tools>) -> Self {
        let head = "servers = [{ name = 'erp', command = 'erp' }]\nmandate = { principal = 'emma', tenant = 'north' }";
        let site = Site::new(&[("intentplane.toml", &format!("{head}\n[registries.r]\n{keys}"))]);
        let config = Arc::new(site.config().unwrap());
        Self { mandate: config.mandate("m".to_owned(), 0, 0), sources: Sources::new(config, tools), site }
    }

    /// The records as `ID=VALUE`, or the fault.
    fn find_by(&self, column: &Column, key: &str) -> String {
        let normalize = if *column == Column::Id {
            Normalize::Exact
        } else {
            self.sources.config.registries["r"].normalize
        };
        let shown = |record: &Record| {
            format!("{}={}", record.id.as_deref().unwrap_or_default(), record.value.as_deref().unwrap())
        };
        let found =
            self.site.runtime.block_on(self.sources.look_up(&self.mandate, "r", column, normalize, key));
        found.map_or_else(|fault| fault, |records| records.iter().map(shown).collect::<Vec<_>>().join(" "))
    }

    fn find(&self, key: &str) -> String {
        self.find_by(&Column::Value, key)
    }
}
