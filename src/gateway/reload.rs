//! All that follows from one version of the config, and loading the next.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

use miette::IntoDiagnostic;

use super::guard::{Guard, WatchedFile};
use super::mandates::Mandates;
use super::{Gateway, Tools};
use crate::approvals::ApprovalQueue;
use crate::config::Config;
use crate::deployment::Deployment;
use crate::file_changes::FileChanges;
use crate::host;
use crate::identity::{ReceiptBody, Secret};
use crate::sources::Sources;

/// How often the config's files are looked at while something is going on.
const WATCH_INTERVAL: Duration = Duration::from_millis(250);
/// How long a call waits for an edit to be loaded, or found unusable.
const MAX_EDIT_WAIT: Duration = Duration::from_secs(5);

pub(super) type Stamps = Vec<Option<(u64, i64, i64)>>;

pub(super) struct LoadedConfig {
    pub(super) deployment: Deployment,
    pub(super) queue: ApprovalQueue,
    pub(super) mandates: Arc<Mandates>,
    pub(super) sources: Sources,
    pub(super) guard: Guard,
    pub(super) ticket_key: Secret,
    /// Turns secret arguments into hashes.
    pub(super) secret_key: Secret,
    /// The store's count of signature changes when the config's signature was last found to hold.
    pub(super) signature_checked_at: AtomicI64,
}

impl LoadedConfig {
    pub(super) fn new(deployment: Deployment, tools: Arc<dyn Tools>, process: &str) -> miette::Result<Self> {
        deployment.prepare_records()?;
        deployment.receipts.catch_up(&deployment.config.mandate.tenant).into_diagnostic()?;
        let guard = Guard::new(&deployment.config, &deployment.dir, &deployment.keys);
        guard.watch.check(&WatchedFile::of_config(&deployment.config)).into_diagnostic()?;
        let queue = ApprovalQueue::of(&deployment);
        let signature_changes = deployment.store.approvals().read_signature_changes().into_diagnostic()?;
        queue.require_signed(&deployment.config)?;
        deployment.store.monitor().note_files_in_use(&deployment.config.files_in_use()).into_diagnostic()?;
        Ok(Self {
            queue,
            mandates: Arc::new(Mandates::new(&deployment, process)?),
            sources: Sources::new(Arc::clone(&deployment.config), tools),
            guard,
            ticket_key: deployment.keys.secret("ticket", &deployment.id),
            secret_key: deployment.concealing_key(),
            signature_checked_at: signature_changes.into(),
            deployment,
        })
    }
}

pub(super) struct NotifyOnDrop<'a>(pub(super) &'a tokio::sync::Notify);

impl Drop for NotifyOnDrop<'_> {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

fn report_unused(error: &miette::Report) {
    tracing::error!("the edited config is not in use, and the last good one stays: {error}");
}

fn stamps(files: &[PathBuf]) -> Stamps {
    files
        .iter()
        .map(|file| file.metadata().ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec())))
        .collect()
}

impl Gateway {
    /// Holds a call until the latest edit has been dealt with. The system does not report every edit, such as one to
    /// a file that is mounted into a container, or on a network file system.
    pub(super) async fn wait_for_edit(&self) {
        let is_current =
            |seen: &Option<Stamps>| seen.as_ref().is_none_or(|seen| *seen == stamps(&self.config().files));
        if is_current(&self.files_seen.borrow()) {
            return;
        }
        self.call_ended.notify_one();
        let mut seen = self.files_seen.subscribe();
        drop(tokio::time::timeout(MAX_EDIT_WAIT, seen.wait_for(is_current)).await);
    }

    /// Loads edits to the config and its policies for as long as it is awaited.
    pub(crate) async fn follow_config(self: Arc<Self>) {
        let (mut tried, mut seen, mut unsigned) = (Vec::new(), Vec::new(), None);
        // The last version that was reported as held. It is taken up once it has been accepted.
        let mut held = Vec::new();
        self.files_seen.send_replace(Some(stamps(&self.config().files)));
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            let changes = FileChanges::of(&self.config().files);
            let now = stamps(&self.config().files);
            // Files must stand still for a moment: the first half of a policy is often a valid one.
            let mut is_edited = now == seen && now != tried;
            // This also ends the watch on calls that timed out a while ago.
            let files = if is_edited { WatchedFile::of_config(&self.config()) } else { Vec::new() };
            if let Err(error) = self.loaded().guard.watch.check(&files) {
                is_edited = false;
                if std::mem::replace(&mut held, now.clone()) != now {
                    report_unused(&miette::miette!("{error}"));
                }
            }
            if is_edited || unsigned.is_some() {
                let (gateway, waiting) = (Arc::clone(&self), unsigned.take().filter(|_| !is_edited));
                tried = if is_edited { now.clone() } else { tried };
                match tokio::task::spawn_blocking(move || gateway.reload(waiting)).await {
                    Ok(Ok(still_unsigned)) => unsigned = still_unsigned,
                    Ok(Err(error)) => report_unused(&error),
                    Err(_) => {}
                }
            }
            if now == seen {
                self.files_seen.send_replace(Some(now.clone()));
            }
            if !is_edited && now == tried && unsigned.is_none() && !self.loaded().guard.watch.is_watching() {
                tokio::select! {
                    () = changes.wait() => {}
                    () = self.call_ended.notified() => {}
                }
                seen = stamps(&self.config().files);
                continue;
            }
            seen = now;
        }
    }

    /// Loads the config that was `waiting` for a signature, or else the one on the disk. Gives it back
    /// while it is unsigned.
    fn reload(&self, waiting: Option<Config>) -> miette::Result<Option<Config>> {
        let LoadedConfig { deployment: current, queue, .. } = &*self.loaded();
        let is_new = waiting.is_none();
        let load = || Config::load(&current.config.path)?.wrap(current.config.wrapping.clone());
        let config = waiting.map_or_else(load, Ok)?;
        if config.digest == current.config.digest {
            return Ok(None);
        }
        if !queue.config_is_signed(&config)? {
            is_new.then(|| queue.require_signed(&config).inspect_err(report_unused));
            return Ok(Some(config));
        }
        let digest = config.digest.clone();
        let receipt = ReceiptBody::Reload { digest: &digest };
        let loaded =
            LoadedConfig::new(current.with_config(config), Arc::clone(&self.tools), self.locks.process())?;
        loaded
            .deployment
            .receipts
            .record(&loaded.deployment.config.mandate.tenant, receipt)
            .into_diagnostic()?;
        *host::lock(&self.loaded) = Arc::new(loaded);
        self.reloaded.send_replace(());
        tracing::info!("loaded the edited config");
        Ok(None)
    }
}
