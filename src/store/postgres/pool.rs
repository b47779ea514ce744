//! A bounded set of connections, handed out first come, first served.

use std::sync::Mutex;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::host;

pub(crate) struct Pool<T> {
    idle: Mutex<Vec<T>>,
    places: Semaphore,
}

/// Leave to use one connection. One that is not given back is closed, so that none is reused in an unknown state.
pub(crate) struct Lease<'a, T> {
    pool: &'a Pool<T>,
    _place: Option<SemaphorePermit<'a>>,
}

impl<T> Pool<T> {
    pub(crate) fn new(size: usize) -> Self {
        Self { idle: Mutex::default(), places: Semaphore::new(size) }
    }

    pub(crate) async fn lease(&self) -> Lease<'_, T> {
        Lease { pool: self, _place: self.places.acquire().await.ok() }
    }
}

impl<T> Lease<'_, T> {
    /// A connection that was given back. It may have died since.
    pub(crate) fn reuse(&self) -> Option<T> {
        host::lock(&self.pool.idle).pop()
    }

    pub(crate) fn give_back(self, connection: T) {
        host::lock(&self.pool.idle).push(connection);
    }
}
