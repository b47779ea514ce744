//! Signing in: as an approver with a passkey, or with the link that the console prints when it starts.

use std::collections::VecDeque;
use std::sync::Mutex;

use hyper::StatusCode;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{ApiError, Console, Reply, ShowLink};
use crate::host;
use crate::identity::{Approver, Assertion, Credential, Passkey, Registration, Statement};
use crate::provider::PendingLogin;

const SESSION_MS: i64 = 12 * 60 * 60 * 1000;
/// How long a person has to touch their passkey.
const CEREMONY_MS: i64 = 5 * 60 * 1000;
/// For how long after the start a link that was not printed on a terminal shows who started the console.
const STARTER_LINK_MS: i64 = 10 * 60 * 1000;
/// How many sessions, and how many passkey ceremonies, are kept. Past that the oldest is dropped.
const MAX_TOKENS: usize = 4096;

/// Values under secret tokens that expire. Only hashes are compared, so timing reveals no token.
pub(super) struct ExpiringTokens<T>(Mutex<VecDeque<([u8; 32], i64, T)>>);

impl<T: Clone> ExpiringTokens<T> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn put(&self, secret: &str, lifetime_ms: i64, value: T) {
        let mut kept = host::lock(&self.0);
        if kept.len() == MAX_TOKENS {
            kept.pop_front();
        }
        kept.push_back((Sha256::digest(secret).into(), host::now_ms().saturating_add(lifetime_ms), value));
    }

    /// Keeps the value under a fresh secret, and gives that.
    pub(super) fn issue(&self, lifetime_ms: i64, value: T) -> std::io::Result<String> {
        host::random::<32>().map(hex::encode).inspect(|secret| self.put(secret, lifetime_ms, value))
    }

    pub(super) fn find(&self, secret: &str, use_up: bool) -> Option<T> {
        let (hash, mut kept): ([u8; 32], _) = (Sha256::digest(secret).into(), host::lock(&self.0));
        let at = kept.iter().rposition(|(key, ..)| *key == hash)?;
        let (_, until_ms, value) = if use_up { kept.remove(at) } else { kept.get(at).cloned() }?;
        (host::now_ms() < until_ms).then_some(value)
    }
}

#[derive(Clone)]
pub(super) enum SignedIn {
    Link {
        started_console: bool,
    },
    /// By this key, or through the identity provider.
    Approver(Credential),
}

pub(super) struct SignIns {
    origin: String,
    show_link: Option<ShowLink>,
    /// With the time until which each shows who started the console.
    links: ExpiringTokens<i64>,
    challenges: ExpiringTokens<()>,
    pub(super) logins: ExpiringTokens<PendingLogin>,
    sessions: ExpiringTokens<SignedIn>,
    /// What each session's passkey is being asked to sign.
    statements: ExpiringTokens<Statement>,
}

pub(super) struct Viewer {
    token: String,
    /// None for whoever started the console, who reads everything and signs nothing.
    pub(super) approver: Option<Approver>,
    /// They could run any command, so while nobody is enrolled they may do here what a command may.
    pub(super) started_console: bool,
    /// `store accept` is waiting, so they may have been removed since the backup. They see only its request.
    pub(super) is_recovering: bool,
}

impl Viewer {
    pub(super) fn sees_all(&self) -> bool {
        !self.is_recovering && self.approver.as_ref().is_none_or(|approver| approver.terms.admin)
    }

    pub(super) fn sees(&self, tenant: &str) -> bool {
        let serves = |approver: &Approver| !self.is_recovering && approver.terms.serves(tenant);
        self.sees_all() || self.approver.as_ref().is_some_and(serves)
    }

    pub(super) fn unless_recovering(self) -> Result<Self, ApiError> {
        let reason =
            "`store accept` is waiting for a signature under Approvals. Nothing else can be done until then.";
        if self.is_recovering { Err(ApiError::refused(reason)) } else { Ok(self) }
    }

    /// Sessions and tools belong to no one tenant.
    pub(super) fn must_see_all(&self) -> Result<(), ApiError> {
        self.sees_all().then_some(()).ok_or_else(|| ApiError::refused("Only an administrator sees this."))
    }
}

impl SignIns {
    pub(super) fn new(origin: &str, show_link: Option<ShowLink>) -> std::io::Result<Self> {
        let (links, challenges, sessions, statements) =
            (ExpiringTokens::new(), ExpiringTokens::new(), ExpiringTokens::new(), ExpiringTokens::new());
        let sign_ins = Self {
            origin: origin.to_owned(),
            show_link,
            links,
            challenges,
            logins: ExpiringTokens::new(),
            sessions,
            statements,
        };
        sign_ins.renew_link(host::now_ms() + STARTER_LINK_MS).map(|()| sign_ins)
    }

    fn renew_link(&self, starter_until_ms: i64) -> std::io::Result<()> {
        if let Some(ShowLink { show, is_on_terminal }) = &self.show_link {
            let until_ms = if *is_on_terminal { i64::MAX } else { starter_until_ms };
            show(&format!("{}/#/sign-in/{}", self.origin, self.links.issue(i64::MAX, until_ms)?));
        }
        Ok(())
    }

    pub(super) fn admit(&self, signed_in: SignedIn) -> Reply {
        Ok(json!({"token": self.sessions.issue(SESSION_MS, signed_in)?}))
    }

    /// Remembers what a viewer is about to sign, and gives the challenge that stands for it.
    pub(super) fn expect(&self, viewer: &Viewer, statement: Statement) -> String {
        let challenge = hex::encode(statement.challenge());
        self.statements.put(&format!("{}{challenge}", viewer.token), CEREMONY_MS, statement);
        challenge
    }

    pub(super) fn expected(&self, viewer: &Viewer, challenge: &str) -> Option<Statement> {
        self.statements.find(&format!("{}{challenge}", viewer.token), true)
    }
}

impl Console {
    /// Removing an approver also signs them out.
    pub(super) fn viewer(&self, token: &str) -> Result<Viewer, ApiError> {
        let unknown = || ApiError(StatusCode::UNAUTHORIZED, "Sign in first.".to_owned());
        let was_recovering = self.queue.is_recovering();
        let (approver, started_console) =
            match self.sign_ins.sessions.find(token, false).ok_or_else(unknown)? {
                SignedIn::Approver(key) => {
                    let member = self.queue.roster()?.members.into_iter().find(|member| member.key == key);
                    (Some(member.ok_or_else(unknown)?), false)
                }
                SignedIn::Link { started_console } => (None, started_console),
            };
        let is_recovering = was_recovering || self.queue.is_recovering();
        Ok(Viewer { token: token.to_owned(), approver, started_console, is_recovering })
    }
}

#[derive(Deserialize)]
pub(super) struct Code {
    code: String,
}

pub(super) fn by_link(console: &Console, Code { code }: Code) -> Reply {
    let used = || ApiError::refused("This link has been used. The console's terminal shows a fresh one.");
    let starter_until_ms = console.sign_ins.links.find(&code, true).ok_or_else(used)?;
    console.sign_ins.renew_link(i64::MIN)?;
    console.sign_ins.admit(SignedIn::Link { started_console: host::now_ms() < starter_until_ms })
}

pub(super) fn challenge(console: &Console, _: IgnoredAny) -> Reply {
    Ok(json!({"challenge": console.sign_ins.challenges.issue(CEREMONY_MS, ())?}))
}

#[derive(Deserialize)]
pub(super) struct Answer {
    pub(super) challenge: String,
    credential: String,
    pub(super) assertion: Assertion,
}

pub(super) fn by_passkey(console: &Console, answer: Answer) -> Reply {
    console
        .sign_ins
        .challenges
        .find(&answer.challenge, true)
        .ok_or_else(|| ApiError::refused("That took too long; try again."))?;
    let challenge = hex::decode(&answer.challenge).map_err(ApiError::refused)?;
    let mut fault = "this passkey is not an approver's";
    for Approver { key, .. } in console.queue.roster()?.members {
        if let Credential::Passkey(passkey) = &key
            && passkey.id == answer.credential
        {
            match passkey.verify(&answer.assertion, &challenge) {
                Ok(()) => return console.sign_ins.admit(SignedIn::Approver(key)),
                Err(cause) => fault = cause,
            }
        }
    }
    Err(ApiError::refused(fault))
}

pub(super) fn sign_out(console: &Console, viewer: &Viewer, _: IgnoredAny) -> Reply {
    console.sign_ins.sessions.find(&viewer.token, true);
    Ok(json!({}))
}

pub(super) fn invitation(console: &Console, Code { code }: Code) -> Reply {
    let (terms, _) = console.queue.invitation(&code)?;
    Ok(
        json!({"name": terms.name, "terms": terms.to_string(), "challenge": hex::encode(Sha256::digest(code))}),
    )
}

#[derive(Deserialize)]
pub(super) struct Acceptance {
    code: String,
    registration: Registration,
}

pub(super) fn accept_invitation(console: &Console, Acceptance { code, registration }: Acceptance) -> Reply {
    let (_, invitation) = console.queue.invitation(&code)?;
    let passkey =
        Passkey::register(registration, &console.origin, &Sha256::digest(code)).map_err(ApiError::refused)?;
    console.queue.accept_invitation(&invitation, passkey.clone())?;
    console.offer_config();
    console.sign_ins.admit(SignedIn::Approver(Credential::Passkey(passkey)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_in_ends_with_its_time_or_when_it_is_the_oldest_of_too_many() {
        let kept = ExpiringTokens::new();
        assert_eq!(kept.find(&kept.issue(0, ()).unwrap(), true), None);
        let secrets: Vec<_> = (0..=MAX_TOKENS).map(|_| kept.issue(SESSION_MS, ()).unwrap()).collect();
        assert_eq!([0, 1].map(|at| kept.find(&secrets[at], false)), [None, Some(())]);
    }
}
