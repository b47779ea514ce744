//! The look-ups of one round of one call. Those that would ask a source the same thing share one read.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;

use super::Bindings;
use super::error::ReadError;
use super::table::Table;

type SharedRead = Arc<OnceCell<Arc<Table>>>;

/// It must not outlive its round: facts are read again once their records are locked.
#[derive(Default)]
pub(crate) struct Batch(Mutex<HashMap<(String, Bindings), SharedRead>>);

impl Batch {
    pub(super) async fn read<F: Future<Output = Result<Arc<Table>, ReadError>>>(
        &self,
        source: &str,
        bindings: Bindings,
        read: impl FnOnce(Bindings) -> F,
    ) -> Result<Arc<Table>, ReadError> {
        // No other look-up has this key, so its table need not be kept.
        if !bindings.key.is_empty() {
            return read(bindings).await;
        }
        let shared =
            Arc::clone(crate::host::lock(&self.0).entry((source.to_owned(), bindings.clone())).or_default());
        shared.get_or_try_init(|| read(bindings)).await.cloned()
    }
}
