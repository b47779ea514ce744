//! A source's records as a whole, for a person to compare a new value with.

use super::error::ReadError;
use super::{Bindings, SourceError, Sources, place, takes};
use crate::config::Location;
use crate::decide::{Mandate, Record};

impl Sources {
    /// The first `limit` records that the mandate may see.
    pub(crate) async fn list(
        &self,
        mandate: &Mandate,
        name: &str,
        limit: usize,
    ) -> Result<Vec<Record>, SourceError> {
        let registry = self.registry(name)?;
        if matches!(registry.location, Location::Patterns(_) | Location::Tool { .. })
            || takes(registry, ":key")
        {
            return Err(SourceError { place: place(name, registry), cause: ReadError::NotListable });
        }
        let (tenant, principal) = (mandate.tenant.clone(), mandate.principal.clone());
        let bindings = Bindings { tenant, principal, ..Bindings::default() };
        let table = self.in_time(name, registry, self.table(name, registry, bindings)).await?;
        let visible = |row: &u32| {
            self.owns(mandate, registry, |name| table.position(name).map(|at| table.cell(*row, at)))
        };
        Ok((0..)
            .take(table.len())
            .filter(visible)
            .take(limit)
            .map(|row| table.record(row, registry))
            .collect())
    }
}
