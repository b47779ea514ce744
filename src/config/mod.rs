pub(crate) mod detection;
pub(crate) mod server;
