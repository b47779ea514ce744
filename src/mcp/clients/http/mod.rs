//! Clients over streamable HTTP, each request under its own mandate.

mod accounts;
mod authorization;
mod endpoint;
mod response;
mod sessions;

use std::sync::Arc;

use crate::listen::Listener;
use crate::mcp::Proxy;

/// Serves `/mcp` until it is dropped. Pages from `origins` may call it, and no others.
pub(crate) async fn serve(proxy: Arc<Proxy>, listener: Listener, mut origins: Vec<String>) {
    origins.extend(listener.local_origins());
    if let Some(provider) = proxy.gateway().provider() {
        // So that a mistaken issuer is in the log before anyone tries to sign in.
        tokio::spawn(async move { provider.keys().await.map(drop) });
    }
    let endpoint = Arc::new(endpoint::Endpoint::new(proxy, origins));
    let service = hyper::service::service_fn(move |request| {
        let endpoint = endpoint.clone();
        // Boxed, or each connection would keep room for it while its stream is open.
        Box::pin(async move { Ok(endpoint.answer(request).await) })
    });
    listener.serve(service).await;
}
