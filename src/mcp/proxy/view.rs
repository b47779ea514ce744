//! What one client may see of the servers.

use std::sync::Arc;
use std::time::Duration;

use super::{INSTRUCTIONS_WAIT, Proxy};
use crate::config::Person;
use crate::config::server::Feature;
use crate::decide::{Denial, Mandate, Target};
use crate::host::lock;
use crate::mcp::clients::ClientRequest;
use crate::mcp::servers::{Catalog, START_WAIT, Server};
use crate::mcp::wire::{self, Object, code};

/// The catalog under one mandate.
pub(super) struct View {
    pub(super) catalog: Arc<Catalog>,
    pub(super) mandate: Mandate,
}

impl Proxy {
    pub(super) async fn view(&self, request: &ClientRequest, catalog: Arc<Catalog>) -> Result<View, Object> {
        let mandate = self.gateway.mandate_for_listing(request.token.as_deref()).await.map_err(refused)?;
        lock(&request.session.state).person = Some(Person::of(&mandate));
        let wait = match request.method.as_str() {
            "tools/list" | "tools/call" => START_WAIT,
            "initialize" | "server/discover" => INSTRUCTIONS_WAIT,
            _ => Duration::ZERO,
        };
        let catalog = self.servers.as_seen_by(catalog, &mandate, wait, request.method == "tools/list").await;
        Ok(View { catalog, mandate })
    }
}

impl View {
    /// The servers whose resources, or else prompts, this client may use.
    pub(super) fn servers(&self, feature: Feature) -> impl Iterator<Item = &Arc<Server>> {
        self.catalog.relaying(feature).filter(move |server| self.check(server, feature).is_ok())
    }

    pub(super) fn check(&self, server: &Server, feature: Feature) -> Result<(), Object> {
        self.access(server, feature).map_err(refused)
    }

    pub(super) fn access(&self, server: &Server, feature: Feature) -> Result<(), Denial> {
        let target = if feature == Feature::Resources { Target::Resources } else { Target::Prompts };
        self.catalog.config.check_target(&self.mandate, server.name(), target)
    }
}

fn refused(denial: Denial) -> Object {
    wire::error(code::INTERNAL_ERROR, denial.to_string())
}
