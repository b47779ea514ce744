//! Getting an approver's signature at the command line.

use std::io::{BufRead, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use miette::{IntoDiagnostic, bail, miette};

use super::{output, request_view};
use crate::approvals::ApprovalQueue;
use crate::approvals::StoredRequest;
use crate::config::decode;
use crate::host;
use crate::identity::{Approver, ApproverKey, Credential, Proof, Request};
use crate::store::RequestState;
use crate::text::printable;

const NAME_VARIABLE: &str = "INTENTPLANE_APPROVER";
const FILE_VARIABLE: &str = "INTENTPLANE_PASSPHRASE_FILE";
const MAX_PASSPHRASE_BYTES: u64 = 4096;
/// How long a command waits for a signature from the console, and how often it looks.
const CONSOLE_WAIT_MS: i64 = 10 * 60 * 1000;
const CONSOLE_POLL: Duration = Duration::from_millis(250);

#[derive(Args, Default)]
pub(super) struct Signer {
    /// The approver who signs, if several could
    #[arg(long = "as", global = true, value_name = "NAME", env = NAME_VARIABLE)]
    signer: Option<String>,
    /// Read their passphrase from this file or pipe, which no agent may be able to read
    #[arg(long, global = true, value_name = "FILE", env = FILE_VARIABLE)]
    passphrase_file: Option<PathBuf>,
}

impl Signer {
    pub(super) fn from_environment() -> Self {
        Self {
            signer: host::variable(NAME_VARIABLE).map(|name| name.to_string_lossy().into_owned()),
            passphrase_file: host::variable(FILE_VARIABLE).map(PathBuf::from),
        }
    }

    /// Whether a person is there to be asked.
    pub(super) fn is_interactive(&self) -> bool {
        self.passphrase_file.is_none() && std::io::stdin().is_terminal()
    }

    /// False only if another signer was named.
    pub(super) fn could_be(&self, approver: &str) -> bool {
        self.signer.as_ref().is_none_or(|name| name.trim().to_lowercase() == approver.to_lowercase())
    }

    /// The keys of those who may grant at least one of the requests.
    fn candidates(&self, queue: &ApprovalQueue, requests: &[&Request]) -> miette::Result<Vec<Approver>> {
        let roster = queue.roster().into_diagnostic()?;
        if !roster.is_guarded() {
            bail!("nobody is enrolled; `intentplane approvers enrol NAME` enrols the first approver");
        }
        let is_named = |approver: &&Approver| self.signer.as_ref().is_none_or(|name| approver.terms.is(name));
        let named: Vec<_> = roster.approvers().filter(is_named).collect();
        let may =
            |approver: &&&Approver| requests.iter().any(|request| approver.terms.obstacle(request).is_none());
        let able: Vec<_> = named.iter().filter(may).map(|approver| (*approver).clone()).collect();
        let mut obstacles: Vec<_> =
            named.iter().filter_map(|approver| approver.terms.obstacle(requests.first()?)).collect();
        obstacles.dedup();
        match (named.is_empty(), able.is_empty()) {
            (true, _) => {
                bail!("no approver is named {}", printable(self.signer.as_deref().unwrap_or_default()))
            }
            (_, true) => bail!("this cannot be signed: {}", obstacles.join("; ")),
            _ => Ok(able),
        }
    }

    /// `None` if the one who signs has only a passkey.
    fn key_among(
        &self,
        queue: &ApprovalQueue,
        mut able: Vec<Approver>,
    ) -> miette::Result<Option<ApproverKey>> {
        let mut names: Vec<_> = able.iter().map(|approver| approver.terms.name.clone()).collect();
        names.sort();
        names.dedup();
        if names.len() > 1 && self.is_interactive() {
            let name = ask(&format!("Who signs ({})? ", names.join(", ")))?;
            able.retain(|approver| approver.terms.is(&name));
            if able.is_empty() {
                bail!("`{}` is not one of them", printable(&name));
            }
        }
        let has_passkey = able.iter().any(|approver| matches!(approver.key, Credential::Passkey(_)));
        able.retain(|approver| ApproverKey::is_kept_in(&queue.dir, &approver.key));
        let name = match able.first() {
            Some(first) => &first.terms.name,
            None if has_passkey => return Ok(None),
            None => bail!(
                "{} lacks the approver's file `approver-FINGERPRINT.json`. Sign on the host where they enrolled, or \
                 restore it from a backup of `keys` that was made after that",
                queue.dir.join(crate::identity::KEYS_FOLDER).display()
            ),
        };
        if able.iter().any(|other| other.terms.name != *name) {
            bail!("say who signs with --as NAME or {NAME_VARIABLE}: {}", names.join(", "));
        }
        let prompt = format!("Passphrase of {name}, to sign: ");
        let passphrase = secret(self.passphrase_file.as_deref(), &prompt, FILE_VARIABLE)?;
        let unlock = |approver: &Approver| ApproverKey::unlock(&queue.dir, name, &approver.key, &passphrase);
        able.iter().map(unlock).reduce(Result::or).transpose().into_diagnostic()
    }

    pub(super) fn unlock(&self, queue: &ApprovalQueue, requests: &[&Request]) -> miette::Result<ApproverKey> {
        let key = self.key_among(queue, self.candidates(queue, requests)?)?;
        key.ok_or_else(|| miette!("a passkey signs on the page; run `intentplane console`"))
    }

    /// Shows a request that is not filed yet, and has it signed here or else in the console.
    pub(super) fn obtain(&self, queue: &ApprovalQueue, request: &Request) -> miette::Result<Proof> {
        let able = self.candidates(queue, &[request])?;
        if self.passphrase_file.is_none() {
            let filed = StoredRequest { request: request.clone(), state: RequestState::Pending, proof: None };
            output::note(request_view::body(&queue.view(&filed).into_diagnostic()?));
        }
        let Some(key) = self.key_among(queue, able)? else { return from_console(queue, request) };
        let now_ms = host::now_ms();
        Ok(key.sign(request.item(request.usual_grant(), now_ms), now_ms))
    }
}

fn from_console(queue: &ApprovalQueue, request: &Request) -> miette::Result<Proof> {
    let expires_ms = request.created_ms + CONSOLE_WAIT_MS;
    queue.submit(&Request { expires_ms, ..request.clone() }).into_diagnostic()?;
    output::note(format_args!(
        "Waiting for a passkey: sign request {} in the console (`intentplane console`) within {} minutes.",
        request.id,
        CONSOLE_WAIT_MS / 60_000
    ));
    loop {
        std::thread::sleep(CONSOLE_POLL);
        let found = queue.find(&request.id);
        if found.is_err() && host::now_ms() >= expires_ms {
            bail!("nobody signed request {} in time, so nothing was done; run the command again", request.id);
        }
        match found?.1 {
            StoredRequest { state: RequestState::Pending, .. } => {}
            StoredRequest { state: RequestState::Approved, proof: Some(proof), .. } => return Ok(proof),
            StoredRequest { state, .. } => bail!("request {} was {state}", request.id),
        }
    }
}

/// The first line of a file, or else what is typed at the terminal unseen. `option` names the file.
pub(super) fn secret(file: Option<&Path>, prompt: &str, option: &str) -> miette::Result<String> {
    let Some(file) = file else {
        let typed = std::io::stdin().is_terminal().then(|| rpassword::prompt_password(prompt));
        let no_terminal =
            || miette!("this takes a passphrase; run it in a terminal, or name a file with {option}");
        return typed.ok_or_else(no_terminal)?.into_diagnostic();
    };
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(file).and_then(|file| file.take(MAX_PASSPHRASE_BYTES).read_to_end(&mut bytes));
    let text = read.map_err(|error| error.to_string()).and_then(|_| decode(bytes));
    let text = text.map_err(|fault| miette!("{}: {fault}", file.display()))?;
    Ok(text.lines().next().unwrap_or_default().to_owned())
}

/// A line from the person, trimmed.
pub(super) fn ask(prompt: &str) -> miette::Result<String> {
    let mut line = String::new();
    write!(std::io::stderr(), "{prompt}").into_diagnostic()?;
    std::io::stdin().lock().read_line(&mut line).into_diagnostic()?;
    Ok(line.trim().to_owned())
}
