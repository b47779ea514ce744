//! The port for operators' tools: `/metrics`, beside the listener's own `/healthz` and `/readyz`.

use std::convert::Infallible;
use std::sync::Arc;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};

use crate::gateway::Gateway;
use crate::listen::{self, Listener};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn serve(gateway: Arc<Gateway>, listener: Listener) {
    tracing::info!("metrics at {}/metrics", listener.url());
    let listener = listener.with_probes(gateway.readiness()).open_until_exit();
    let service = hyper::service::service_fn(move |request: hyper::Request<_>| {
        let response = match request.uri().path() {
            "/metrics" => {
                let mut response = Response::new(gateway.metrics());
                response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(OPEN_METRICS));
                response
            }
            _ => listen::plain(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz"),
        };
        std::future::ready(Ok::<_, Infallible>(response))
    });
    listener.serve(service).await;
}
