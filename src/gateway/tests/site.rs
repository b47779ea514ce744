//! A deployment in a temporary folder, and an agent that calls through it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

use super::paused::{self, PausedCall, Progress};
use crate::config::Config;
use crate::decide::Mandate;
use crate::deployment::Deployment;
use crate::gateway::{Answer, Call, Caller, Gateway, Outcome, Reply, Tools};
use crate::identity::Receipt;
use crate::json::Json;
use crate::sources::NoTools;
use crate::store::{Durability, Ledger};

pub(crate) struct Site {
    pub(crate) runtime: Runtime,
    root: PathBuf,
    _folder: tempfile::TempDir,
}

/// One gateway process, and what its client says with each call.
#[derive(Clone)]
pub(crate) struct Agent<'a> {
    site: &'a Site,
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) caller: Caller,
}

#[track_caller]
pub(crate) fn assert_holds(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "expected {part:?} in {:?}", text.as_ref());
}

impl Site {
    /// `files` must include `intentplane.toml` before a gateway starts.
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let site =
            Self { runtime: runtime.unwrap(), root: folder.path().canonicalize().unwrap(), _folder: folder };
        files.iter().for_each(|(name, text)| site.write(name, text));
        site
    }

    /// A path beside the config.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.join("project").join(name)
    }

    pub(crate) fn state(&self) -> PathBuf {
        self.root.join("state")
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub(crate) fn edit(&self, name: &str, old: &str, new: &str) {
        assert_holds(self.read(name), old);
        self.write(name, self.read(name).replacen(old, new, 1));
    }

    pub(crate) fn config(&self) -> miette::Result<Config> {
        Config::load(&self.path("intentplane.toml"))
    }

    pub(crate) fn deployment(&self) -> Deployment {
        Deployment::open_in(self.config().unwrap(), self.state()).unwrap()
    }

    pub(crate) fn start(&self) -> Agent<'_> {
        self.start_with(Arc::new(NoTools))
    }

    pub(crate) fn start_with(&self, tools: Arc<dyn Tools>) -> Agent<'_> {
        let gateway = Gateway::new(self.deployment(), tools).unwrap();
        Agent { site: self, gateway, caller: Caller { can_ask: true, ..Caller::default() } }
    }

    /// A token on the config's terms, as `change` leaves them.
    pub(crate) fn token(&self, id: &str, change: impl FnOnce(&mut Mandate)) -> String {
        let deployment = self.deployment();
        let mut mandate = deployment.config.mandate(id.to_owned(), 0, crate::host::now_ms() / 1000 + 86_400);
        change(&mut mandate);
        deployment.issuers().unwrap().issue(&mandate)
    }

    /// The chain of the config's own tenant.
    pub(crate) fn receipts(&self) -> Vec<Receipt> {
        let deployment = self.deployment();
        deployment.store.receipts().after(deployment.account(None), -1, u32::MAX).unwrap()
    }

    #[track_caller]
    /// Erases the receipts of the config's own tenant.
    pub(crate) fn erase_all(&self) {
        let (deployment, receipts) = (self.deployment(), self.receipts());
        let erase = |ledger: &Ledger| receipts.iter().try_for_each(|receipt| ledger.erase(receipt));
        deployment.store.ledger().transact(deployment.account(None), Durability::Crash, erase).unwrap();
    }

    pub(crate) fn wait_until(&self, mut condition: impl FnMut() -> bool) {
        let started = Instant::now();
        while !condition() {
            assert!(started.elapsed() < Duration::from_secs(120), "it never came to pass");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Agent<'_> {
    pub(crate) fn under(&self, token: &str) -> Self {
        Self { caller: Caller { token: Some(token.to_owned()), ..self.caller.clone() }, ..self.clone() }
    }

    /// `tool` is `SERVER.TOOL`. The tool's schema lists whatever the call holds.
    pub(crate) fn proposal(&self, tool: &str, arguments: &str) -> Call {
        let (server, tool) = tool.split_once('.').unwrap();
        let arguments = Json::parse(arguments).map_err(Arc::new);
        let listed = arguments.iter().flat_map(Json::members).map(|(key, _)| (key, Json::Bool(true)));
        let schema = Some(Arc::new(Json::object([("properties", Json::object(listed))])));
        Call {
            definition: None,
            server: server.to_owned(),
            tool: tool.to_owned(),
            arguments,
            schema,
            caller: self.caller.clone(),
        }
    }

    pub(crate) fn propose(&self, call: &Call, answer: Option<Answer>) -> Progress {
        paused::propose(self.site.runtime.handle(), &self.gateway, call, answer)
    }

    pub(crate) fn settle(&self, paused_call: PausedCall, outcome: Outcome) -> Option<String> {
        paused_call.settle(self.site.runtime.handle(), outcome)
    }

    /// Sees a step through, and tells it: `sent ARGUMENTS`, `asked MESSAGE` or `[STAGE] REASON`.
    pub(crate) fn finish(&self, progress: Progress) -> String {
        match progress {
            Progress::Refuse(denial) => format!("[{}] {}", denial.stage(), denial.reason),
            Progress::Ask(question) => format!("asked {}", question.message),
            Progress::Run(paused_call) => {
                let sent = format!("sent {}", paused_call.arguments());
                self.settle(paused_call, Outcome::Done("{}".into()));
                sent
            }
        }
    }

    pub(crate) fn call(&self, tool: &str, arguments: &str) -> String {
        self.finish(self.propose(&self.proposal(tool, arguments), None))
    }

    pub(crate) fn answer(&self, tool: &str, arguments: &str, ticket: &str, reply: Reply) -> String {
        let answer = Answer { ticket: ticket.to_owned(), reply };
        self.finish(self.propose(&self.proposal(tool, arguments), Some(answer)))
    }

    /// A call that must be cleared, left unsettled.
    #[track_caller]
    pub(crate) fn clear(&self, tool: &str, arguments: &str) -> PausedCall {
        match self.propose(&self.proposal(tool, arguments), None) {
            Progress::Run(paused_call) => paused_call,
            other => panic!("not cleared: {}", self.finish(other)),
        }
    }

    /// The ticket of a call that must lead to a question.
    #[track_caller]
    pub(crate) fn ticket(&self, tool: &str, arguments: &str) -> String {
        match self.propose(&self.proposal(tool, arguments), None) {
            Progress::Ask(question) => question.ticket,
            other => panic!("not asked: {}", self.finish(other)),
        }
    }
}
