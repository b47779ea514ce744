//! Stopping every call of a config and letting calls run again, for the commands and the console alike.

use miette::{IntoDiagnostic, Result, WrapErr, bail};
use serde_json::{Value, json};

use crate::deployment::Deployment;
use crate::store::ALL_MANDATES;

impl Deployment {
    pub(crate) fn is_stopped(&self) -> Result<bool> {
        Ok(self.store.ledger().usage(&self.id, ALL_MANDATES).into_diagnostic()?.revoked)
    }

    /// The token in `token_file` is revoked by its id too, so a renewal does not bring it back.
    pub(crate) fn stop_all_calls(&self) -> Result<()> {
        self.revoke_mandate(None).into_diagnostic().wrap_err("nothing was revoked")?;
        if self.config.mandate.token_file.is_some()
            && let Ok(Some(token)) = self.current_mandate()
        {
            self.revoke_mandate(Some(&token.id)).into_diagnostic()?;
        }
        Ok(())
    }

    /// Lets a revoked principal back in or, with no name, lifts the stop on all calls and starts a fresh mandate.
    pub(crate) fn renew(
        &self,
        principal: Option<&str>,
        authorize: impl FnOnce(&str, Value) -> Result<()>,
    ) -> Result<()> {
        let Some(name) = principal else {
            if self.config.mandate.token_file.is_some() && !self.is_stopped()? {
                bail!("this config takes its mandate from `token_file`; ask its issuer for a new token")
            }
            authorize("mandate renew", json!({}))?;
            return self.renew_mandate();
        };
        // So that the revocation's receipt comes first.
        self.try_recording_revocations();
        authorize("mandate renew", json!({"principal": name}))?;
        self.renew_principal(name).into_diagnostic()
    }
}
