//! The web page on which people approve requests and see what happened. `docs/guide/console.md` describes it.

mod activity;
mod acts;
mod answered;
mod budgets;
mod drift;
mod findings;
mod graph;
mod history;
mod mandates;
mod on_file;
mod outcomes;
mod provider;
mod receipts;
mod requests;
mod routes;
mod search;
mod sessions;
mod sign_in;
mod step;
mod tenants;
mod tools;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use hyper::StatusCode;
use serde_json::Value;

use crate::approvals::ApprovalQueue;
use crate::config::Config;
use crate::deployment::Deployment;
use crate::store::StoreError;
use sign_in::SignIns;

pub(crate) struct Console {
    queue: ApprovalQueue,
    /// Without a config there are only the monitor's sessions and the machine's requests.
    deployment: Option<Deployment>,
    /// The one origin at which the page works, and the hosts under which a request may arrive.
    origin: String,
    hosts: Vec<String>,
    sign_ins: SignIns,
    /// How far each tenant's chain has been verified.
    chain_checks: Mutex<HashMap<String, crate::audit::Recheck>>,
}

/// Hands a fresh sign-in link to whoever started the console.
pub(crate) struct ShowLink {
    pub(crate) show: Box<dyn Fn(&str) + Send + Sync>,
    /// Otherwise the links may end up in a log, which an agent could read.
    pub(crate) is_on_terminal: bool,
}

impl Console {
    /// `aliases` are other origins of the same socket, under which a proxy may address it.
    pub(crate) fn new(
        queue: ApprovalQueue,
        deployment: Option<Deployment>,
        origin: String,
        aliases: &[String],
        show_link: Option<ShowLink>,
    ) -> std::io::Result<Arc<Self>> {
        let hosts =
            aliases.iter().chain([&origin]).filter_map(|origin| Some(origin.split_once("://")?.1.to_owned()));
        let sign_ins = SignIns::new(&origin, show_link)?;
        let console = Self {
            queue: queue.able_to_recover(),
            deployment,
            hosts: hosts.collect(),
            origin,
            sign_ins,
            chain_checks: Mutex::default(),
        };
        console.offer_config();
        Ok(Arc::new(console))
    }

    /// The deployment under its config as that is now, or as it was at the start while an edit is broken.
    fn deployment(&self) -> Result<Deployment, ApiError> {
        let missing = || ApiError::missing("Start the console with --config FILE to see this.");
        let deployment = self.deployment.clone().ok_or_else(missing)?;
        let config = Config::load(&deployment.config.path).map_or(deployment.config, Arc::new);
        Ok(Deployment { config, ..deployment })
    }

    /// An administrator who has only a passkey has no other way to learn of an unsigned config.
    fn offer_config(&self) {
        if let Ok(deployment) = self.deployment()
            && let Err(unsigned) = self.queue.require_signed(&deployment.config)
        {
            tracing::warn!("{unsigned}");
        }
    }
}

/// Why a request to the console failed, in words for the person.
struct ApiError(StatusCode, String);

type Reply = Result<Value, ApiError>;

impl ApiError {
    fn refused(reason: impl ToString) -> Self {
        Self(StatusCode::FORBIDDEN, reason.to_string())
    }

    fn missing(reason: &str) -> Self {
        Self(StatusCode::NOT_FOUND, reason.to_owned())
    }
}

impl From<miette::Report> for ApiError {
    fn from(report: miette::Report) -> Self {
        Self(StatusCode::CONFLICT, report.to_string())
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}

impl From<std::io::Error> for ApiError {
    fn from(error: std::io::Error) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}
