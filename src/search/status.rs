//! What became of a call.

use intentplane_readers::named_enum;

named_enum! {
    Status {
        Blocked = "blocked",
        Asked = "asked",
        /// It would have been blocked or asked about, and ran because the config is in trial mode.
        Trial = "ran_in_trial",
        /// It was let through, and we do not learn its result. In a filter: any call that was let through.
        Allowed = "allowed",
        UnderWay = "under_way",
        Done = "done",
        /// The server answered with an error. A charge stays.
        Failed = "failed",
        FailedAndRefunded = "failed_and_refunded",
        /// It never left, or a person found that it had no effect.
        Refunded = "refunded",
        Unknown = "unknown",
    }
}

impl Status {
    /// The status that a word in a search may mean.
    pub(super) fn of_word(word: &str) -> Option<Self> {
        match word {
            "deny" | "denied" | "refused" => Some(Self::Blocked),
            "ask" => Some(Self::Asked),
            "allow" => Some(Self::Allowed),
            "error" => Some(Self::Failed),
            "unsettled" => Some(Self::Unknown),
            _ => word.parse().ok(),
        }
    }

    pub(super) fn fits(self, wanted: Self) -> bool {
        match wanted {
            Self::Allowed => !matches!(self, Self::Blocked | Self::Asked),
            Self::Failed | Self::Refunded => self == wanted || self == Self::FailedAndRefunded,
            _ => self == wanted,
        }
    }
}
