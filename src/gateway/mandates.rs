//! Finding the mandate that a call runs under, and issuing the config's own when it is due.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use jiff::tz::TimeZone;
use miette::IntoDiagnostic;

use super::people::People;
use super::{conversation, store_failed};
use crate::audit::Transaction;
use crate::config::{Document, Window};
use crate::decide::{Denial, DenialCode, Mandate, VerifiedMandate};
use crate::deployment::Deployment;
use crate::host;
use crate::identity::{Issuers, ProviderToken};
use crate::store::{Durability, Issued, StoreError, blocking};

/// How many verified tokens are remembered.
const MAX_REMEMBERED: usize = 8192;
/// The holder of the mandate that `mandate renew` issues.
const RENEWAL: &str = "renewal";

pub(super) struct Mandates {
    deployment: Deployment,
    issuers: Issuers,
    pub(super) people: Option<People>,
    /// Empty unless each process has a mandate of its own.
    holder: String,
    own: Mutex<Option<VerifiedMandate>>,
    verified: Mutex<HashMap<String, VerifiedMandate>>,
}

impl Mandates {
    pub(super) fn new(deployment: &Deployment, process: &str) -> miette::Result<Self> {
        let per_process = deployment.config.mandate.budget_window == Window::Session;
        // A client's wrappers and its hook are several processes, and one session.
        let has_wrappers = per_process
            && !process.is_empty()
            && process != RENEWAL
            && deployment.config.servers.iter().any(|it| it.wrapped);
        let process = has_wrappers.then(super::sessions::client_process).flatten().unwrap_or(process);
        Ok(Self {
            deployment: deployment.clone(),
            issuers: deployment.issuers()?,
            people: People::of(&deployment.config),
            holder: if per_process { process.to_owned() } else { String::new() },
            own: Mutex::default(),
            verified: Mutex::default(),
        })
    }

    /// The mandate of a call that came with `token`, or without one.
    pub(super) async fn of_call(self: &Arc<Self>, token: Option<&str>) -> Result<VerifiedMandate, Denial> {
        if let Some(token) = token {
            return self.of_token(token).await;
        }
        let known = host::lock(&self.own).clone();
        if let Some(known) = known
            && let Ok(mandate) = self.in_force(known).await
        {
            return Ok(mandate);
        }
        let mandates = Arc::clone(self);
        let issued = blocking(move || Ok(mandates.of_config())).await.map_err(store_failed)?;
        self.with_conversation(self.in_force(issued?).await?).await
    }

    pub(super) async fn of_token(&self, token: &str) -> Result<VerifiedMandate, Denial> {
        let mandate = match &self.people {
            Some(people) if ProviderToken::is_one(token) => people.mandate(token).await?,
            _ => self.verify(token)?,
        };
        self.with_conversation(self.in_force(mandate).await?).await
    }

    /// Any request will do to note a turn, since the agent may call no tool in it.
    async fn with_conversation(&self, mandate: VerifiedMandate) -> Result<VerifiedMandate, Denial> {
        if mandate.conversation.is_none() {
            return Ok(mandate);
        }
        let deployment = self.deployment.clone();
        blocking(move || conversation::recall(&deployment, mandate)).await.map_err(store_failed)
    }

    fn verify(&self, token: &str) -> Result<VerifiedMandate, Denial> {
        let mut verified = host::lock(&self.verified);
        if let Some(mandate) = verified.get(token) {
            return Ok(mandate.clone());
        }
        let mandate = self.issuers.verify(token)?;
        if verified.len() == MAX_REMEMBERED {
            verified.clear();
        }
        verified.insert(token.to_owned(), mandate.clone());
        Ok(mandate)
    }

    pub(super) async fn in_force(&self, mandate: VerifiedMandate) -> Result<VerifiedMandate, Denial> {
        let (store, id, terms) = (&self.deployment.store, self.deployment.id.clone(), mandate.terms());
        let usage =
            store.look_up(move |store| store.ledger().usage_of(&id, &terms)).await.map_err(store_failed)?;
        if usage.is_principal_revoked {
            return Err(mandate.principal_revoked());
        }
        mandate.check_in_force(usage.revoked, host::now_ms())?;
        Ok(mandate)
    }

    /// The config's token, or else its own mandate, which is issued now if one is due.
    fn of_config(&self) -> Result<VerifiedMandate, Denial> {
        let Deployment { config, receipts, .. } = &self.deployment;
        if let Some(file) = &config.mandate.token_file {
            let unreadable = |error| {
                Denial::new(DenialCode::InvalidMandate, format!("the mandate token cannot be read: {error}"))
            };
            return self.verify(Document::read(file).map_err(unreadable)?.text.trim());
        }
        self.deployment.try_recording_revocations();
        let seal = receipts.transact(&config.mandate.tenant, Durability::Crash, |tx| {
            match tx.issued(&self.holder, host::now_ms())? {
                Issued::Live { seal, .. } => Ok(seal),
                Issued::Due => self.issue(tx, &self.holder),
            }
        });
        // Only a token becomes a verified mandate, so the gateway issues itself one.
        let mandate =
            self.issuers.verify(&self.issuers.issue(&self.unseal(&seal.map_err(store_failed)?)?))?;
        *host::lock(&self.own) = Some(mandate.clone());
        Ok(mandate)
    }

    /// The id and lifetime come from the seal and the terms from the config, so an edit resets nothing.
    fn unseal(&self, seal: &str) -> Result<Mandate, Denial> {
        let sealed = self.sealer().verify(seal)?;
        Ok(self.deployment.config.mandate(sealed.id.clone(), sealed.issued, sealed.expires))
    }

    /// A key of its own keeps a seal in the store from serving as a bearer token.
    fn sealer(&self) -> Issuers {
        Issuers {
            local: self.deployment.keys.secret("seal", &self.deployment.id),
            external: Vec::new(),
            audience: None,
        }
    }

    fn issue(&self, tx: &Transaction, holder: &str) -> Result<String, StoreError> {
        let (config, now_ms) = (&self.deployment.config, host::now_ms());
        let expires =
            config.mandate.budget_window.end(now_ms, TimeZone::system).map_err(std::io::Error::other)?;
        let mandate = config.mandate(host::random_id()?, now_ms / 1000, expires);
        let seal = self.sealer().issue(&Mandate { claims: Default::default(), ..mandate.clone() });
        tx.add_config_mandate(&mandate, holder, &seal)?;
        Ok(seal)
    }
}

impl Deployment {
    /// The mandate that the config's calls run under, if there is one yet. Issues nothing.
    pub(crate) fn current_mandate(&self) -> miette::Result<Option<Mandate>> {
        let mandates = Mandates::new(self, "")?;
        let mandate = match &self.config.mandate.token_file {
            Some(_) => mandates.of_config().map(|mandate| Some(Mandate::clone(&mandate))),
            None => match self.store.ledger().issued(&self.id, "", host::now_ms()).into_diagnostic()? {
                Issued::Live { seal, .. } => mandates.unseal(&seal).map(Some),
                Issued::Due => Ok(None),
            },
        };
        mandate.map_err(|denial| miette::miette!("{}", denial.reason))
    }

    /// Lifts a revocation. Also ends the config's own mandate and starts a fresh one, with a whole budget.
    pub(crate) fn renew_mandate(&self) -> miette::Result<()> {
        // Under `session` nobody holds this one: it lifts a revocation, and each process then takes its own.
        let mandates = Mandates::new(self, RENEWAL)?;
        let renew = |tx: &Transaction| {
            tx.lift_stop(crate::store::ALL_MANDATES)?;
            tx.revoke_config_mandates()?;
            mandates.issue(tx, &mandates.holder).map(drop)
        };
        self.after_recording_revocations(renew).into_diagnostic()
    }
}
