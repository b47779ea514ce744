//! What `intentplane monitor setting` can change, and the values that each thing takes.

use crate::detect::meaning::Method;
use crate::store::{Control, ControlKind, Reach};
use intentplane_readers::named_enum;

named_enum! {
    Setting {
        /// Blocks in a row that pause a session.
        PauseAfter = "pause_after",
        /// Blocks in all that end it.
        EndAfter = "end_after",
        /// What the client's hook does about a call with an alarm.
        Hook = "hook",
        Drift = "drift",
        DriftThreshold = "drift_threshold",
        Spectral = "spectral",
        SpectralThreshold = "spectral_threshold",
    }
}

named_enum! {
    /// What the hook, or a method that needs the encoder, does.
    MethodMode {
        Off = "off",
        /// Scores a call after it has gone on.
        Report = "report",
        /// Holds a call until it is scored.
        Block = "block",
    }
}

impl Setting {
    pub(crate) const ALL: [Self; 7] = [
        Self::PauseAfter,
        Self::EndAfter,
        Self::Hook,
        Self::Drift,
        Self::DriftThreshold,
        Self::Spectral,
        Self::SpectralThreshold,
    ];

    /// The setting that holds a method's [`MethodMode`], if it has one.
    pub(super) fn mode_setting(method: Method) -> Option<Self> {
        match method {
            Method::Rules | Method::Motifs => None,
            Method::Drift => Some(Self::Drift),
            Method::Spectral => Some(Self::Spectral),
        }
    }

    /// `scripts/detection/README.md` says how the thresholds were chosen.
    pub(crate) fn default_value(self) -> &'static str {
        match self {
            Self::PauseAfter => "5",
            Self::EndAfter => "20",
            Self::Hook => MethodMode::Block.name(),
            Self::Drift => MethodMode::Report.name(),
            Self::DriftThreshold => "0.7",
            Self::Spectral => MethodMode::Off.name(),
            Self::SpectralThreshold => "0.9",
        }
    }

    pub(crate) fn check(self, value: &str) -> Result<(), String> {
        let (fits, expected) = match self {
            Self::PauseAfter | Self::EndAfter => (
                value.parse().is_ok_and(|count: u32| (1..=1000).contains(&count)),
                "a whole number from 1 to 1000",
            ),
            Self::Hook | Self::Drift | Self::Spectral => {
                (value.parse::<MethodMode>().is_ok(), "off, report or block")
            }
            Self::DriftThreshold | Self::SpectralThreshold => (
                value.parse().is_ok_and(|score: f64| score > 0.0 && score <= 1.0),
                "a number above 0, up to 1",
            ),
        };
        if fits { Ok(()) } else { Err(format!("{self} takes {expected}")) }
    }

    pub(crate) fn control(self, reach: Reach, value: String) -> Control {
        Control { reach, kind: ControlKind::Setting, name: self.name().to_owned(), value }
    }
}
