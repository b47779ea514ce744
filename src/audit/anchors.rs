//! Sending signed checkpoints to places outside the store, and reading them back.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use super::stored_chain::checkpoint;
use super::{AuditError, ReceiptWriter};
use crate::config::{Config, decode, read_limited};
use crate::identity::Checkpoint;
use crate::store::blocking;
use crate::{host, webhook};

/// Years of one checkpoint a minute.
const MAX_CHECKPOINTS_BYTES: u64 = 1024 * 1024 * 1024;

impl ReceiptWriter {
    /// Anchors each chain that has grown. One whose checkpoint did not arrive is tried again next time.
    pub(crate) async fn anchor(self: &Arc<Self>, config: &Config) {
        if !config.audit.is_anchored() {
            return;
        }
        for tenant in self.take_grown() {
            if let Err(cause) = self.anchor_chain(config, &tenant).await {
                tracing::error!("a checkpoint was not anchored: {cause}");
                self.note_grown(&tenant);
            }
        }
    }

    async fn anchor_chain(self: &Arc<Self>, config: &Config, tenant: &str) -> Result<(), webhook::Failure> {
        let (writer, tenant) = (Arc::clone(self), tenant.to_owned());
        let signed =
            blocking(move || checkpoint(&writer.store, writer.account(&tenant), &writer.keys)).await?;
        let Some(signed) = signed else { return Ok(()) };
        let line = serde_json::to_string(&signed)?;
        let written = config.audit.anchor_file.as_ref().map_or(Ok(()), |path| {
            append_line(path, &line).map_err(|error| AuditError::at(path.display(), &error))
        });
        if let Some(url) = &config.audit.anchor_webhook {
            webhook::post(&url.expand()?, line).await?;
        }
        Ok(written?)
    }
}

fn append_line(path: &Path, line: &str) -> std::io::Result<()> {
    let mut file = host::private_file().append(true).create(true).open(path)?;
    file.write_all(format!("{line}\n").as_bytes())?;
    file.sync_data()
}

/// Also returns the numbers of the lines that are damaged: on write-once storage, a torn line stays for good.
pub(super) fn read_checkpoints(path: &Path) -> Result<(Vec<Checkpoint>, Vec<usize>), AuditError> {
    let unreadable =
        |cause: &dyn std::fmt::Display| AuditError::at(path.display(), &format!("not a checkpoint: {cause}"));
    let bytes = read_limited(path, MAX_CHECKPOINTS_BYTES).map_err(|error| unreadable(&error))?;
    let text = decode(bytes).map_err(|error| unreadable(&error))?;
    let cause = match serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<Vec<_>, _>>() {
        Ok(all) if all.is_empty() => return Err(unreadable(&"it is empty")),
        Ok(all) => return Ok((all, Vec::new())),
        Err(cause) => cause,
    };
    let (mut all, mut damaged) = (Vec::new(), Vec::new());
    for (line, number) in text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty()) {
        // The checkpoint that was appended after a torn one shares its line.
        let last = line.rfind("{\"deployment\"").and_then(|start| line.get(start..)).unwrap_or(line);
        let checkpoint = serde_json::from_str(last).ok();
        if checkpoint.is_none() || last != line {
            damaged.push(number);
        }
        all.extend(checkpoint);
    }
    if all.is_empty() { Err(unreadable(&cause)) } else { Ok((all, damaged)) }
}
