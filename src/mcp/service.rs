//! Running a gateway, from opening its listeners to its last receipt.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::select_all;
use miette::{IntoDiagnostic, Result};
use rustix::process::Signal;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

use super::proxy::Proxy;
use super::{clients, probes};
use crate::config::{Config, Wrapping};
use crate::deployment::Deployment;
use crate::listen::{Listener, Tls};
use crate::telemetry::Export;
use crate::{drain, host};

const STOP_SIGNALS: [Signal; 3] = [Signal::INT, Signal::TERM, Signal::HUP];
/// How long a load balancer gets to notice that a gateway is no longer ready.
const DRAIN_DELAY: Duration = Duration::from_secs(5);

pub(crate) struct Service {
    pub(crate) config: PathBuf,
    pub(crate) wrapping: Option<Wrapping>,
    /// Where to serve HTTP. Without it the one client is on our standard streams.
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) tls: Tls,
    pub(crate) allowed_origins: Vec<String>,
    pub(crate) metrics: Option<SocketAddr>,
    /// How long the port stays open after SIGTERM.
    pub(crate) drain_delay: Option<Duration>,
    /// How long calls may then take, if less than their own time-outs.
    pub(crate) drain: Option<Duration>,
}

impl Service {
    /// Returns when the client has gone or a signal has come.
    pub(crate) fn run(self) -> Result<()> {
        if self.listen.is_some() {
            crate::listen::allow_many_connections();
        }
        // With one client, a second thread would only add a wake-up to every message.
        let mut builder =
            if self.listen.is_some() { Builder::new_multi_thread() } else { Builder::new_current_thread() };
        let runtime = builder.enable_all().build().into_diagnostic()?;
        // A wrapper's variables are its client's or its server's, and so is any collector that they name.
        let export = self.wrapping.is_none().then(Export::start);
        let outcome = runtime.block_on(self.serve());
        runtime.shutdown_background();
        export.into_iter().for_each(Export::finish);
        outcome
    }

    async fn bind(&self, address: Option<SocketAddr>) -> Result<Option<Listener>> {
        match address {
            Some(address) => Listener::bind(address, &self.tls).await.map(Some),
            None => Ok(None),
        }
    }

    async fn serve(self) -> Result<()> {
        let signals = STOP_SIGNALS.map(|kind| signal(SignalKind::from_raw(kind.as_raw())));
        let mut signals: Vec<_> = signals.into_iter().collect::<io::Result<_>>().into_diagnostic()?;
        let config = Config::load(&self.config)?.wrap(self.wrapping.clone())?;
        if config.served().next().is_none() && !config.servers.is_empty() {
            miette::bail!(
                "every server of {} is `wrapped`; name one and its command, as in `--server NAME -- COMMAND`",
                config.path.display()
            );
        }
        let deployment = Deployment::open_in(config, host::state_dir().into_diagnostic()?)?;
        let (listener, metrics) = (self.bind(self.listen).await?, self.bind(self.metrics).await?);
        let proxy = Proxy::start(deployment).await?;
        let gateway = proxy.gateway();
        if let Some(listener) = metrics {
            tokio::spawn(probes::serve(gateway.clone(), listener));
        }
        tokio::spawn(gateway.clone().keep_anchoring());
        tokio::spawn(gateway.clone().keep_announcing());
        let (served, behind_proxy) = (proxy.clone(), self.tls.behind_proxy);
        let listener = listener.map(|it| if behind_proxy { it.with_probes(gateway.readiness()) } else { it });
        // In a task of its own, so that each message wakes it alone and not the signals' futures too.
        let mut serving = tokio::spawn(async move {
            match listener {
                Some(listener) => {
                    tracing::info!("listening at {}/mcp", listener.url());
                    clients::http::serve(served, listener, self.allowed_origins).await;
                }
                None => clients::stdio::serve(&served).await,
            }
        });
        let mut signalled =
            async || select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await.1;
        let signal = tokio::select! {
            _ = &mut serving => None,
            which = signalled() => STOP_SIGNALS.get(which).copied(),
        };
        signal.into_iter().for_each(|signal| proxy.note_signal(signal));
        // A stdio client kills us within half a second, so there is nothing to wait for. A second signal ends the wait.
        if self.listen.is_some() && signal.is_some() {
            let is_probed = signal == Some(Signal::TERM) && (behind_proxy || self.metrics.is_some());
            let delay = self.drain_delay.unwrap_or(if is_probed { DRAIN_DELAY } else { Duration::ZERO });
            drain::begin();
            tracing::info!("draining: the port closes in {} s, and open calls then finish", delay.as_secs());
            let finished = async {
                let _ = serving.await;
                proxy.idle().await;
                gateway.settled().await;
            };
            let drained = async {
                tokio::time::sleep(delay).await;
                drain::close();
                tokio::time::timeout(self.drain.unwrap_or(Duration::MAX), finished).await
            };
            tokio::select! {
                in_time = drained => if in_time.is_err() {
                    tracing::warn!("--drain has run out; the calls that are still open get an unknown outcome");
                },
                _ = signalled() => {}
            }
        }
        proxy.stop().await;
        gateway.anchor().await;
        Ok(())
    }
}
