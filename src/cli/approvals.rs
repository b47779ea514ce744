//! `intentplane approvals`.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use miette::{IntoDiagnostic, bail};
use serde::Serialize;
use serde_json::json;

use super::main::Target;
use super::signer::{self, Signer};
use super::{authorize, output, request_view, signatures};
use crate::approvals::{ApprovalQueue, Background, RequestView, Sender, StoredRequest};
use crate::config::CLIENT;
use crate::deployment::Deployment;
use crate::host::block_on;
use crate::identity::{Grant, Subject};
use crate::store::RequestState;

#[derive(Args)]
pub(super) struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    signer: Signer,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// List the requests that are waiting (the default)
    List {
        /// Also those that were answered and have not expired, and the values added for good
        #[arg(long)]
        all: bool,
    },
    /// Show all that a signature on a request would cover
    Show { id: String },
    /// Sign requests, each by itself, with one passphrase. With none named, go through them one by one
    Approve {
        ids: Vec<String>,
        /// Every call that is waiting
        #[arg(long, conflicts_with = "ids")]
        all: bool,
    },
    /// Refuse requests, or take back an unused approval or an added value
    Reject {
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Undo a rejection, so that the call or value is decided afresh. This approves nothing
    Lift { id: String },
    /// Add a value to a source that has `addable = true`
    Trust(Trust),
    /// Show how the config and its policy changed, and sign them as they are now
    SignConfig,
    /// List the signed versions of the config, any of which a gateway starts on
    Signatures,
    /// Withdraw the signatures on a version of the config, which stops its gateways at once
    Withdraw(signatures::Withdraw),
}

#[derive(Args)]
struct Trust {
    /// The request that a refused call left
    #[arg(required_unless_present = "registry", conflicts_with_all = ["registry", "principal", "tenant", "secret"])]
    id: Option<String>,
    /// For every later call, and not just for one
    #[arg(long)]
    for_good: bool,
    /// With a request: sign only if it is about exactly this value
    #[arg(long)]
    value: Option<String>,
    /// Without a request: the source to add --value to
    #[arg(long, value_name = "NAME")]
    registry: Option<String>,
    /// Keep only a hash of the value, and ask for it if it is not given
    #[arg(long)]
    secret: bool,
    /// Whose agent may use it; the config's by default
    #[arg(long)]
    principal: Option<String>,
    #[arg(long)]
    tenant: Option<String>,
}

#[derive(Serialize)]
struct RequestReport {
    #[serde(flatten)]
    view: RequestView,
    #[serde(flatten)]
    background: Background,
}

struct Commands<'a> {
    deployment: Deployment,
    queue: ApprovalQueue,
    signer: &'a Signer,
    target: &'a Target,
}

pub(super) fn run(Options { command, signer, target }: &Options) -> miette::Result<ExitCode> {
    let deployment = target.open()?;
    let commands = Commands { queue: ApprovalQueue::of(&deployment), deployment, signer, target };
    let command = command.as_ref().unwrap_or(&Command::List { all: false });
    let outcome = match command {
        Command::List { all } => commands.list(*all),
        Command::Show { id } => {
            let shown = commands.shown(&commands.queue.find(id)?.1)?;
            target.print(&shown, request_view::whole(&shown.view, &shown.background))
        }
        Command::Approve { ids, all } => commands.approve(ids, *all),
        Command::Reject { ids } => {
            let reject = |(queue, filed): &(ApprovalQueue, StoredRequest)| {
                for other in queue.reject(&filed.request, None)? {
                    output::note(format_args!("Request {other} is for the same value, and is rejected too."));
                }
                Ok(())
            };
            commands.answer_each(&commands.queue.find_all(ids)?, "rejected", reject)
        }
        Command::Lift { id } => {
            let no = commands.queue.liftable(id)?;
            commands.queue.lift(&no, |act, details| {
                authorize::record(&commands.queue, signer, &no.tenant, act, &details)
            })?;
            target.print(
                &json!({"id": no.id, "state": "lifted"}),
                "Lifted. It is decided afresh when it comes again.",
            )
        }
        Command::Trust(trust) => commands.trust(trust),
        Command::SignConfig => signatures::sign(&commands.queue, &commands.deployment.config, signer, target),
        Command::Signatures => signatures::list(&commands.queue, &commands.deployment.config, target),
        Command::Withdraw(options) => {
            signatures::withdraw(&commands.queue, &commands.deployment.config, options, target)
        }
    };
    if !matches!(command, Command::List { .. } | Command::Show { .. }) {
        // A gateway would send them too, but none may be running.
        block_on(commands.queue.send_events(Sender::Command))?;
    }
    outcome
}

impl Commands<'_> {
    fn shown(&self, filed: &StoredRequest) -> miette::Result<RequestReport> {
        let background = block_on(self.deployment.background(&filed.request))?;
        let roster = self.queue.roster().into_diagnostic()?;
        let view =
            self.queue.checked_view(filed, &roster, Some(&self.deployment.config)).into_diagnostic()?;
        Ok(RequestReport { view, background })
    }

    fn present(&self, filed: &StoredRequest) -> miette::Result<()> {
        if !self.target.json {
            let RequestReport { view, background } = self.shown(filed)?;
            output::say(request_view::whole(&view, &background) + "\n");
        }
        Ok(())
    }

    fn list(&self, all: bool) -> miette::Result<ExitCode> {
        let requests = self.queue.all_requests((!all).then_some(RequestState::Pending))?;
        let (roster, config) = (self.queue.roster().into_diagnostic()?, &*self.deployment.config);
        let sheets = requests
            .iter()
            .map(|(queue, filed)| queue.checked_view(filed, &roster, Some(config)).into_diagnostic());
        let sheets = sheets.collect::<miette::Result<Vec<_>>>()?;
        let lines: Vec<_> = sheets.iter().map(request_view::line).collect();
        self.target.print(
            &sheets,
            if lines.is_empty() { "Nothing is waiting.".to_owned() } else { lines.join("\n") },
        )
    }

    fn approve(&self, ids: &[String], all: bool) -> miette::Result<ExitCode> {
        let one_by_one = ids.is_empty() && !all;
        if one_by_one && !self.signer.is_interactive() {
            bail!("name the requests to approve, or give --all");
        }
        let mut chosen = Vec::new();
        for (queue, filed) in self.queue.to_approve(ids)? {
            self.present(&filed)?;
            let choice = one_by_one
                .then(|| signer::ask("Approve, reject, or leave it waiting? [a/r/L] "))
                .transpose()?;
            match choice.map(|choice| choice.to_lowercase()).as_deref() {
                None | Some("a" | "approve") => chosen.push((queue, filed)),
                Some("r" | "reject") => drop(queue.reject(&filed.request, None)?),
                Some(_) => {}
            }
        }
        if chosen.is_empty() {
            return self.target.print(&json!([]), "There is no call to approve.");
        }
        let takes_code = |(queue, filed): &(ApprovalQueue, StoredRequest)| {
            queue.takes_code(&filed.request).unwrap_or(false)
        };
        let report: Vec<_> =
            chosen.iter().map(|(_, filed)| json!({"id": filed.request.id, "state": "approved"})).collect();
        if chosen.iter().all(takes_code) {
            chosen = self.approve_with_codes(chosen)?;
        }
        if chosen.is_empty() {
            return self
                .target
                .print(&report, "Approved. Go on in the client, or have the agent make the call again.");
        }
        let key = self
            .signer
            .unlock(&self.queue, &chosen.iter().map(|(_, filed)| &filed.request).collect::<Vec<_>>())?;
        self.answer_each(&chosen, "approved", |(queue, StoredRequest { request, .. })| {
            queue.sign(request, request.usual_grant(), &key)
        })
    }

    /// With nobody enrolled, approves each call by the code that the client showed. Gives back those that had none,
    /// once the person has enrolled to sign them.
    fn approve_with_codes(
        &self,
        calls: Vec<(ApprovalQueue, StoredRequest)>,
    ) -> miette::Result<Vec<(ApprovalQueue, StoredRequest)>> {
        let mut chosen = Vec::new();
        for (queue, filed) in calls {
            // A hook has no dialog in which to show one.
            if matches!(&filed.request.subject, Subject::Call(call) if call.server == CLIENT) {
                chosen.push((queue, filed));
                continue;
            }
            let id = &filed.request.id;
            match signer::ask(&format!(
                "To approve {id}, type the code that your client shows (if it shows none, press Enter): "
            ))? {
                code if code.is_empty() => chosen.push((queue, filed)),
                code => queue.approve_with_code(&filed.request, &code)?,
            }
        }
        if !chosen.is_empty() && !super::approvers::offer_first(Some(&self.deployment.config.path))? {
            bail!(
                "nobody is enrolled, and without a code only a passphrase tells you from the agent. Choose one with \
                 `intentplane approvers enrol NAME` and approve again, or see `intentplane why` for a command that \
                 allows the call for good"
            );
        }
        Ok(chosen)
    }

    /// A failure on one request does not stop the others.
    fn answer_each(
        &self,
        requests: &[(ApprovalQueue, StoredRequest)],
        done: &str,
        answer: impl Fn(&(ApprovalQueue, StoredRequest)) -> miette::Result<()>,
    ) -> miette::Result<ExitCode> {
        let outcomes: Vec<_> = requests.iter().map(|each| (&each.1.request.id, answer(each).err())).collect();
        let report = outcomes.iter().map(|(id, error)| match error {
            None => (json!({"id": id, "state": done}), format!("Request {id} is {done}.")),
            Some(error) => (json!({"id": id, "error": error.to_string()}), format!("Not {done}: {error}.")),
        });
        let (report, lines): (Vec<_>, Vec<_>) = report.unzip();
        self.target.print(&report, lines.join("\n"))?;
        Ok(if outcomes.iter().all(|(_, error)| error.is_none()) {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }

    fn trust(&self, trust: &Trust) -> miette::Result<ExitCode> {
        let filed = match &trust.id {
            Some(id) => self.queue.find(id)?.1,
            None => self.request_for_given_value(trust)?,
        };
        let request = &filed.request;
        let Subject::Value(addition) = &request.subject else {
            bail!("request {0} is not about a value; see `intentplane approvals show {0}`", request.id);
        };
        self.present(&filed)?;
        let must_type = addition.secret && trust.id.is_some() && self.signer.is_interactive();
        let prompt = "It is stored only as a hash. Type the secret that you expect: ";
        let expected = match &trust.value {
            None if must_type => Some(signer::secret(None, prompt, "--value")?),
            given => given.clone(),
        };
        if expected.is_some_and(|expected| !self.queue.is_about(addition, &expected)) {
            bail!("that is not the value that the agent gave, so nothing was added");
        }
        let key = self.signer.unlock(&self.queue, &[request])?;
        let (grant, span) =
            if trust.for_good { (Grant::ForGood, "for good") } else { (Grant::Once, "for one call") };
        self.queue.trust(request, grant, &key)?;
        let text =
            format!("It is trusted {span}. `intentplane approvals reject {}` takes that back.", request.id);
        self.target.print(&json!({"id": request.id, "state": "approved", "grant": grant}), text)
    }

    fn request_for_given_value(&self, trust: &Trust) -> miette::Result<StoredRequest> {
        let config = &self.deployment.config;
        let value = match &trust.value {
            Some(value) => value.clone(),
            None if trust.secret && self.signer.is_interactive() => {
                signer::secret(None, "The secret: ", "--value")?
            }
            None => bail!("give the value with --value"),
        };
        let registry = trust.registry.as_deref().unwrap_or_default();
        let owner = (trust.tenant.as_deref(), trust.principal.as_deref());
        let request = self.queue.value_request(config, owner, registry, &value, trust.secret)?;
        Ok(StoredRequest { request, state: RequestState::Pending, proof: None })
    }
}
