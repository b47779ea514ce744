//! The store's interfaces, one for each kind of record.

use super::Store;

/// Mandates, revocations and permitted calls. Charges are made in [`LedgerStore::transact`].
pub(crate) struct LedgerStore<'a> {
    pub(super) store: &'a Store,
}

/// The chains of receipts. They grow only in a ledger transaction.
pub(crate) struct ReceiptLog<'a> {
    pub(super) store: &'a Store,
}

/// Events, with their findings and scores.
pub(crate) struct EventLog<'a> {
    pub(super) store: &'a Store,
}

/// Each session's summary and state.
pub(crate) struct SessionStore<'a> {
    pub(super) store: &'a Store,
}

/// Requests for approval and the list of approvers. They change only in a ledger transaction.
pub(crate) struct ApprovalStore<'a> {
    pub(super) store: &'a Store,
}

/// The person's boundaries and settings, and the files that the monitor watches.
pub(crate) struct MonitorStore<'a> {
    pub(super) store: &'a Store,
}

/// The pinned definitions of tools.
pub(crate) struct PinStore<'a> {
    pub(super) store: &'a Store,
}

/// People's sign-ins at servers.
pub(crate) struct LinkedAccountStore<'a> {
    pub(super) store: &'a Store,
}

/// The deployments and their names.
pub(crate) struct DeploymentIndex<'a> {
    pub(super) store: &'a Store,
}

impl Store {
    pub(crate) fn ledger(&self) -> LedgerStore<'_> {
        LedgerStore { store: self }
    }

    pub(crate) fn receipts(&self) -> ReceiptLog<'_> {
        ReceiptLog { store: self }
    }

    pub(crate) fn events(&self) -> EventLog<'_> {
        EventLog { store: self }
    }

    pub(crate) fn sessions(&self) -> SessionStore<'_> {
        SessionStore { store: self }
    }

    pub(crate) fn approvals(&self) -> ApprovalStore<'_> {
        ApprovalStore { store: self }
    }

    pub(crate) fn monitor(&self) -> MonitorStore<'_> {
        MonitorStore { store: self }
    }

    pub(crate) fn pins(&self) -> PinStore<'_> {
        PinStore { store: self }
    }

    pub(crate) fn linked_accounts(&self) -> LinkedAccountStore<'_> {
        LinkedAccountStore { store: self }
    }

    pub(crate) fn deployments(&self) -> DeploymentIndex<'_> {
        DeploymentIndex { store: self }
    }
}
