//! Adding a result to its session's index of origins.

use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::journal::CallContext;
use super::live::Live;
use super::seen::Seen;
use super::{Body, NoReply, Via};
use crate::config::{CLIENT, Config, ToolRule};
use crate::decide::{Mandate, Marks, ResultOf, Results, Sighting, Sightings};
use crate::deployment::Deployment;
use crate::infer;
use crate::json::Json;
use crate::store::{OriginEntry, Result, blocking};

/// How much of a result [`entry_of_values`] reads.
pub(super) const MAX_EXPLAINING_BYTES: usize = 64 * 1024;

impl Live<'_> {
    /// Indexes a result and keeps what it yields, before the agent sees it.
    pub(super) async fn record_result(&self, result: Body, succeeded: bool) -> Result<(), NoReply> {
        let (config, call) = (&self.loaded.deployment.config, self.call);
        if !config.traces_values() && config.yields.of_tool(&call.server, &call.tool).is_empty() {
            return Ok(());
        }
        let answered = AnsweredCall {
            server: call.server.clone(),
            tool: call.tool.clone(),
            arguments: call.arguments.clone().unwrap_or(Json::Null),
            definition: call.definition.clone(),
            rule: self.rule.clone(),
            mandate: self.mandate.as_ref().ok().map(|mandate| mandate.terms()),
            is_built_in: call.server == CLIENT && call.caller.via != Via::Gateway,
        };
        let (loaded, context) = (Arc::clone(&self.loaded), Arc::clone(&self.context));
        context.is_indexed.store(true, Ordering::Relaxed);
        let indexed =
            blocking(move || answered.index(&loaded.deployment, &context, &result.text(), succeeded));
        indexed.await.map_err(|error| {
            tracing::error!("a result is withheld: {error}");
            NoReply::Unrecorded
        })
    }
}

/// A call that has a result, with all that is needed to index that on another thread.
pub(super) struct AnsweredCall {
    pub(super) server: String,
    pub(super) tool: String,
    pub(super) arguments: Json,
    pub(super) definition: Option<Arc<Json>>,
    pub(super) rule: Option<ToolRule>,
    pub(super) mandate: Option<Arc<Mandate>>,
    /// A client's own tools show files, pages and what commands print. None of that is a record, whatever its form.
    pub(super) is_built_in: bool,
}

impl AnsweredCall {
    fn marks<E>(
        &self,
        mut read: impl FnMut(&[String]) -> std::result::Result<Vec<Sighting>, E>,
        result: &str,
        succeeded: bool,
    ) -> std::result::Result<Marks, E> {
        let Self { server, tool, arguments, .. } = self;
        let mut profile = Config::profile_of(self.rule.as_ref(), tool, self.definition.as_deref(), arguments);
        if self.is_built_in {
            profile.results = Results::Text;
        }
        let request = self.mandate.as_ref().and_then(|mandate| mandate.request.as_ref());
        let call = ResultOf { profile: &profile, server, tool, arguments, request, succeeded };
        let selection = Sightings::settle(&mut read, |seen| call.selection(seen))?;
        let mut marks = call.marks(&selection, &infer::parts_of(result, profile.results));
        let rivalry = Sightings::settle(read, |seen| marks.rivalry(seen))?;
        marks.extend(rivalry);
        Ok(marks)
    }

    fn index(
        &self,
        deployment: &Deployment,
        context: &CallContext,
        result: &str,
        succeeded: bool,
    ) -> Result<()> {
        let session = context.session(deployment);
        if let Some(mandate) = self.mandate.as_deref().filter(|_| succeeded) {
            let rules = deployment.config.yields.of_tool(&self.server, &self.tool);
            let rules = [rules, self.rule.as_ref().map_or(&[], |rule| &rule.yields)].concat();
            if let Err(error) = (Seen { deployment, mandate, session }).remember(&rules, result) {
                tracing::error!("what a result yields could not be kept, so it is not trusted: {error}");
            }
        }
        let origins = deployment.origins(session);
        let marks = self.marks(|terms| origins.sightings(terms), result, succeeded)?;
        deployment.store.sessions().add_origins(vec![origins.entry(
            &marks,
            &context.tool_name,
            &context.call_id,
        )])
    }
}

/// The index of a dry run's session.
#[derive(Clone, Debug, Default)]
pub(super) struct MemoryOrigins(HashMap<String, Sighting>);

impl MemoryOrigins {
    pub(super) fn sightings(&self, terms: &[String]) -> Vec<Sighting> {
        terms.iter().map(|term| self.0.get(term).cloned().unwrap_or_default()).collect()
    }

    pub(super) fn add(&mut self, call: &AnsweredCall, result: &str) {
        let Ok(marks) = call.marks(|terms| Ok::<_, Infallible>(self.sightings(terms)), result, true);
        for (term, (marks, author)) in marks.terms {
            let author = author
                .map(|author| BuildHasherDefault::<DefaultHasher>::new().hash_one(author).cast_signed());
            let first = || Sighting { marks, tool: format!("{}.{}", call.server, call.tool), author };
            self.0.entry(term).or_insert_with(first).marks |= marks;
        }
    }
}

/// Where no call is decided by origins, the index only explains refusals, and is filled off the reply's path.
pub(super) fn entry_of_values(deployment: &Deployment, context: &CallContext, text: &str) -> OriginEntry {
    let marks = Marks::of_values(crate::text::head(text, MAX_EXPLAINING_BYTES));
    deployment.origins(context.session(deployment)).entry(&marks, &context.tool_name, &context.call_id)
}
