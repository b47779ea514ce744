//! Why a call does not run.

use std::fmt;

use super::SourceRef;
use intentplane_readers::named_enum;

named_enum! {
    Stage {
        Authn = "authn",
        Contract = "contract",
        Provenance = "provenance",
        Delegation = "delegation",
        Budget = "budget",
        Policy = "policy",
        Approval = "approval",
        Execution = "execution",
        Receipt = "receipt",
    }
}

named_enum! {
    /// Why a call was refused. Receipts record it by name.
    #[non_exhaustive]
    DenialCode {
        InvalidMandate = "invalid_mandate",
        MandateRevoked = "mandate_revoked",
        MandateExpired = "mandate_expired",
        ConfigWithdrawn = "config_withdrawn",
        ProviderUnavailable = "provider_unavailable",
        UnknownTool = "unknown_tool",
        MalformedArguments = "malformed_arguments",
        InvalidArgument = "invalid_argument",
        UndeclaredArgument = "undeclared_argument",
        CallTooLarge = "call_too_large",
        ProtectedFile = "protected_file",
        CredentialFile = "credential_file",
        Alarm = "alarm",
        UntrustedValue = "untrusted_value",
        UnknownReference = "unknown_reference",
        MissingFact = "missing_fact",
        SourceUnreadable = "source_unreadable",
        OutOfScope = "out_of_scope",
        OutsideRoles = "outside_roles",
        OtherTenant = "other_tenant",
        OverBudget = "over_budget",
        CallLimit = "call_limit",
        RateLimit = "rate_limit",
        AlreadyUsed = "already_used",
        CallInProgress = "call_in_progress",
        Forbidden = "forbidden",
        PolicyError = "policy_error",
        Rejected = "rejected",
        Declined = "declined",
        ApprovalPending = "approval_pending",
        CannotAsk = "cannot_ask",
        InvalidAnswer = "invalid_answer",
        UnsettledCall = "unsettled_call",
        NotSent = "not_sent",
        StoreFailed = "store_failed",
    }
}

impl DenialCode {
    pub fn stage(self) -> Stage {
        match self {
            Self::InvalidMandate
            | Self::MandateRevoked
            | Self::MandateExpired
            | Self::ConfigWithdrawn
            | Self::ProviderUnavailable => Stage::Authn,
            Self::UnknownTool
            | Self::MalformedArguments
            | Self::InvalidArgument
            | Self::UndeclaredArgument
            | Self::CallTooLarge
            | Self::ProtectedFile
            | Self::CredentialFile
            | Self::Alarm => Stage::Contract,
            Self::UntrustedValue | Self::UnknownReference | Self::MissingFact | Self::SourceUnreadable => {
                Stage::Provenance
            }
            Self::OutOfScope | Self::OutsideRoles | Self::OtherTenant => Stage::Delegation,
            Self::OverBudget
            | Self::CallLimit
            | Self::RateLimit
            | Self::AlreadyUsed
            | Self::CallInProgress => Stage::Budget,
            Self::Forbidden | Self::PolicyError => Stage::Policy,
            Self::Rejected
            | Self::Declined
            | Self::ApprovalPending
            | Self::CannotAsk
            | Self::InvalidAnswer => Stage::Approval,
            Self::UnsettledCall | Self::NotSent => Stage::Execution,
            Self::StoreFailed => Stage::Receipt,
        }
    }

    /// Trial mode tries out contracts, budgets and policies. It never opens our own files or another's tools.
    pub fn is_waived_in_trial_mode(self) -> bool {
        match self.stage() {
            Stage::Contract => {
                matches!(self, Self::InvalidArgument | Self::UndeclaredArgument | Self::CallTooLarge)
            }
            Stage::Budget => self != Self::RateLimit,
            Stage::Provenance | Stage::Policy | Stage::Approval => true,
            Stage::Authn | Stage::Delegation | Stage::Execution | Stage::Receipt => false,
        }
    }
}

/// The reason is shown to the agent, so it never holds a trusted value.
#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    pub code: DenialCode,
    pub reason: String,
    /// The `@id`s of the policies that decided.
    pub policies: Vec<String>,
    pub unresolved: Option<Box<Unresolved>>,
}

/// A critical value that none of its sources holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Unresolved {
    pub argument: String,
    pub value: String,
    pub sources: Vec<SourceRef>,
    pub secret: bool,
    /// The event in which the agent first read it, once the gateway has traced that.
    pub first_seen: Option<String>,
}

impl Denial {
    pub fn new(code: DenialCode, reason: impl Into<String>) -> Self {
        Self { code, reason: reason.into(), policies: Vec::new(), unresolved: None }
    }

    pub fn stage(&self) -> Stage {
        self.code.stage()
    }

    /// Adds the ways in which the person could make a refused value trusted, of those that its sources offer.
    pub fn with_remedies(mut self, is_addable: impl Fn(&str) -> bool) -> Self {
        let Some(Unresolved { sources, .. }) = self.unresolved.as_deref() else { return self };
        let can_name = sources.iter().any(|source| matches!(source, SourceRef::Request(_)));
        let can_add =
            sources.iter().any(|it| matches!(it, SourceRef::Registry { name, .. } if is_addable(name)));
        self.reason += match (can_name, can_add) {
            (true, true) => ", or ask the person to name this one in their request, or to add it",
            (true, false) => ", or ask the person to name this one in their request",
            (false, true) => ", or ask the person to add this one",
            (false, false) => "",
        };
        self
    }

    /// A fault in one argument.
    pub(super) fn of(code: DenialCode, argument: impl fmt::Display, fault: impl fmt::Display) -> Self {
        Self::new(code, format!("`{argument}` {fault}"))
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // The monitor words its own notices.
        if self.code == DenialCode::Alarm {
            return formatter.write_str(&self.reason);
        }
        write!(formatter, "Blocked by intentplane: [{}] {}", self.stage(), self.reason)
    }
}
