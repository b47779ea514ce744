//! A sandbox for as long as its server runs.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;
use url::Url;

use super::Retained;
use super::bubblewrap::Layout;
use super::denial::Explainer;
use super::egress::{self, Egress};
use super::rules::Access;
use crate::file_changes::FileChanges;
use crate::host::lock;
use crate::json::Json;
use crate::text::{head, printable};

/// How many roots of a client's are granted, and how many hosts of one call.
const MAX_ROOTS: usize = 256;
const MAX_NAMED_HOSTS: usize = 256;

pub(crate) struct Confinement {
    explainer: Explainer,
    layout: Mutex<Layout>,
    egress: Option<Egress>,
    /// Set if the server is given the client's roots.
    retained: Option<Arc<Mutex<Retained>>>,
    /// The calls in flight, and one more until the server has started.
    work: AtomicUsize,
    has_new_roots: AtomicBool,
    roots_noted: Notify,
    /// What was moved aside since the last call ended.
    notices: Mutex<Vec<String>>,
    _scratch: Option<tempfile::TempDir>,
}

/// A call in flight. The hosts that it names are open to the server until it is dropped.
pub(crate) struct CallInSandbox {
    confinement: Arc<Confinement>,
    named: Vec<(String, bool)>,
}

/// The arguments that are web addresses.
pub(crate) fn urls_in(arguments: &Json) -> Vec<Url> {
    let mut urls = Vec::new();
    arguments.each_string(&mut |text| {
        if urls.len() < MAX_NAMED_HOSTS && head(text, 4).eq_ignore_ascii_case("http") {
            urls.extend(Url::parse(text));
        }
    });
    urls
}

impl Confinement {
    pub(super) fn new(
        explainer: Explainer,
        layout: Layout,
        egress: Option<Egress>,
        retained: Option<Arc<Mutex<Retained>>>,
        scratch: Option<tempfile::TempDir>,
    ) -> Self {
        Self {
            explainer,
            layout: Mutex::new(layout),
            egress,
            retained,
            work: AtomicUsize::new(1),
            has_new_roots: AtomicBool::new(false),
            roots_noted: Notify::new(),
            notices: Mutex::default(),
            _scratch: scratch,
        }
    }

    /// The server has listed its tools.
    pub(crate) fn note_started(&self) {
        self.refresh();
        self.work.fetch_sub(1, Ordering::SeqCst);
    }

    /// Passes changes through the mirrors, and looks at the protected paths that no mount holds.
    pub(crate) fn refresh(&self) {
        let mut layout = lock(&self.layout);
        layout.mirrors.iter_mut().for_each(super::mirror::Mirror::sync);
        for (path, aside) in layout.watch.check(self.work.load(Ordering::SeqCst) > 0) {
            let [path, aside] = [path, aside].map(|path| printable(&path.to_string_lossy()).into_owned());
            let remedy = self.explainer.remedy(&format!("write = [{}]", toml::Value::from(path.as_str())));
            let notice = format!("this server may not create {path}, so that is now {aside}. {remedy}");
            tracing::warn!("{notice}");
            let mut notices = lock(&self.notices);
            notices.clear();
            notices.push(notice);
        }
    }

    /// Whether the server needs a new sandbox. Mounts cannot be added to one that is running.
    pub(crate) fn is_stale(&self) -> bool {
        self.has_new_roots.load(Ordering::SeqCst) || lock(&self.layout).watch.is_stale()
    }

    /// Starts to watch for whatever would give [`Self::refresh`] work or make the sandbox stale.
    pub(crate) fn next_change(&self) -> impl Future<Output = ()> {
        let layout = lock(&self.layout);
        let mirrored = layout.mirrors.iter().flat_map(|mirror| [&mirror.real, &mirror.view]);
        let changes = FileChanges::of(mirrored.chain(layout.watch.paths()));
        async move {
            tokio::select! {
                () = changes.wait() => {}
                () = self.roots_noted.notified() => {}
            }
        }
    }

    /// The server has ended.
    pub(crate) fn finish(&self) {
        self.refresh();
        drop(std::mem::take(&mut *lock(&self.layout)));
    }

    /// Takes in the `file:` addresses of the client's roots.
    pub(crate) fn note_roots(&self, addresses: impl Iterator<Item = String>) {
        let Some(retained) = &self.retained else { return };
        let roots = addresses
            .filter_map(|address| Url::parse(&address).ok()?.to_file_path().ok()?.canonicalize().ok());
        let roots: Vec<_> = roots.take(MAX_ROOTS).collect();
        let earlier = std::mem::replace(&mut lock(retained).roots, roots.clone());
        let is_new =
            |root| !earlier.contains(root) && self.explainer.plan.rules.access(root) != Access::Write;
        self.has_new_roots.fetch_or(roots.iter().any(is_new), Ordering::SeqCst);
        self.roots_noted.notify_one();
    }

    /// A decided call may reach the hosts that it names: the policy or the person has allowed them.
    pub(crate) fn begin_call(self: &Arc<Self>, urls: &[Url], is_decided: bool) -> CallInSandbox {
        self.refresh();
        self.work.fetch_add(1, Ordering::SeqCst);
        let mut named = Vec::new();
        if let Some(egress) = &self.egress {
            named.extend(urls.iter().filter_map(egress::host_of).map(|host| (host, is_decided)));
            let mut all = lock(&egress.gate.named);
            if all.is_empty() {
                lock(&egress.gate.refusals).clear();
            }
            all.extend(named.iter().cloned());
        }
        CallInSandbox { confinement: self.clone(), named }
    }

    /// What the sandbox has to do with this error of the server's, if anything.
    pub(crate) fn explain(&self, error: &str) -> Option<String> {
        self.explainer.explain(error)
    }
}

impl CallInSandbox {
    /// What to tell the agent besides the server's reply. `error` is that reply's text if it is a failure.
    pub(crate) fn end(self, error: Option<&str>) -> Vec<String> {
        let confinement = &self.confinement;
        confinement.refresh();
        let mut notes = std::mem::take(&mut *lock(&confinement.notices));
        if let Some(error) = error {
            notes.extend(confinement.egress.iter().flat_map(|egress| lock(&egress.gate.refusals).clone()));
            notes.extend(confinement.explain(error));
        }
        notes
    }
}

impl Drop for CallInSandbox {
    fn drop(&mut self) {
        if let Some(egress) = &self.confinement.egress {
            let mut all = lock(&egress.gate.named);
            for own in &self.named {
                if let Some(at) = all.iter().position(|named| named == own) {
                    all.swap_remove(at);
                }
            }
        }
        self.confinement.refresh();
        self.confinement.work.fetch_sub(1, Ordering::SeqCst);
    }
}
