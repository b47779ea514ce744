//! Erasing what a receipt's call left in the store. The receipt itself stays, and still verifies.

use super::sql::params;
use super::{Account, Books, Result};
use crate::identity::Receipt;

impl Books<'_> {
    /// Removes the receipt's values, the call's events, and the request for its approval.
    pub(crate) fn erase(&self, receipt: &Receipt) -> Result<()> {
        let Account { deployment, tenant } = self.account;
        let update = "UPDATE receipts SET erasable = NULL WHERE deployment = ? AND tenant = ? AND seq = ?";
        self.run(update, params![deployment, tenant, receipt.seq])?;
        self.run("DELETE FROM events WHERE call_id = ?", params![receipt.text("tool_use_id")])?;
        let requests = "DELETE FROM requests WHERE deployment = ? AND tenant = ? AND (lookup = ? OR id = ?)";
        self.run(requests, params![deployment, tenant, receipt.text("operation"), receipt.text("request")])
            .map(drop)
    }
}
