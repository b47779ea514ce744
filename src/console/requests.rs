//! Showing requests, and taking a passkey's signature on them.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, json};

use super::acts::Authorizer;
use super::sign_in::{Answer, Viewer};
use super::{ApiError, Console, Reply, history, on_file};
use crate::approvals::{ApprovalQueue, Background, RequestView, Sender, StoredRequest, accepts_loss};
use crate::config::Config;
use crate::host;
use crate::identity::{Approver, Grant, Proof, Request, RequestKind, Roster, Statement, Subject};
use crate::store::{RequestState, StoreError};

/// How many calls one passkey signature may cover. Each one's receipt holds the whole statement.
const MAX_SIGNED_AT_ONCE: usize = 50;
/// For how many of the cards that it still shows the page may ask what became of them.
const MAX_FOLLOWED: usize = 200;

pub(super) fn is_visible(viewer: &Viewer, request: &Request) -> bool {
    if viewer.is_recovering {
        return accepts_loss(request);
    }
    let is_routed_here =
        viewer.approver.as_ref().is_some_and(|approver| request.is_routed_to(&approver.terms));
    let is_for_approvers = matches!(request.subject, Subject::Call(_) | Subject::Value(_));
    viewer.sees_all() || (viewer.sees(&request.tenant) && is_for_approvers && is_routed_here)
}

pub(super) fn visible(
    console: &Console,
    viewer: &Viewer,
    state: Option<RequestState>,
) -> Result<Vec<(ApprovalQueue, StoredRequest)>, ApiError> {
    let mut all = Vec::new();
    for queue in console.queue.with_machine() {
        let theirs = queue.requests(state)?.into_iter().filter(|filed| is_visible(viewer, &filed.request));
        all.extend(theirs.map(|filed| (queue.clone(), filed)));
    }
    Ok(all)
}

fn find(console: &Console, viewer: &Viewer, id: &str) -> Result<(ApprovalQueue, StoredRequest), ApiError> {
    let found = Some(console.queue.find(id)?).filter(|(_, filed)| is_visible(viewer, &filed.request));
    found.ok_or_else(|| ApiError::refused("This request is for other approvers."))
}

/// What decides whether a yes still counts, read once for many requests.
pub(super) struct Checker {
    roster: Roster,
    config: Option<Arc<Config>>,
}

impl Checker {
    pub(super) fn new(console: &Console) -> Result<Self, StoreError> {
        Ok(Self { roster: console.queue.roster()?, config: console.deployment().ok().map(|it| it.config) })
    }

    pub(super) fn view(
        &self,
        queue: &ApprovalQueue,
        filed: &StoredRequest,
    ) -> Result<RequestView, StoreError> {
        queue.checked_view(filed, &self.roster, self.config.as_deref())
    }

    fn card(&self, viewer: &Viewer, (queue, filed): &(ApprovalQueue, StoredRequest)) -> Reply {
        let obstacle = viewer.approver.as_ref().and_then(|approver| approver.terms.obstacle(&filed.request));
        let view = self.view(queue, filed)?;
        Ok(
            json!({"view": view, "obstacle": obstacle, "names": on_file::names(&view), "differing": on_file::differing(&view)}),
        )
    }
}

#[derive(Deserialize)]
pub(super) struct Followed {
    #[serde(default)]
    followed: Vec<String>,
}

/// The requests that wait, and the states of those on the page that no longer do.
pub(super) fn list(console: &Console, viewer: &Viewer, Followed { followed }: Followed) -> Reply {
    let (checker, mut waiting) =
        (Checker::new(console)?, visible(console, viewer, Some(RequestState::Pending))?);
    // The agent can cause any number of refused values, so they must not push calls off the page.
    waiting.sort_by_key(|(_, filed)| filed.request.subject.kind() == RequestKind::Value);
    let cards = waiting.iter().take(MAX_SIGNED_AT_ONCE).map(|each| checker.card(viewer, each));
    let mut states = Map::new();
    let is_waiting = |id: &String| waiting.iter().any(|(_, filed)| filed.request.id == *id);
    for id in followed.into_iter().rev().filter(|id| !is_waiting(id)).take(MAX_FOLLOWED) {
        let kept = console.queue.find_kept(&id)?.filter(|(_, filed)| is_visible(viewer, &filed.request));
        let view = kept.map(|(queue, filed)| checker.view(&queue, &filed)).transpose()?;
        states.insert(id, view.map_or("closed", |view| view.state.name()).into());
    }
    Ok(json!({"count": waiting.len(), "waiting": cards.collect::<Result<Vec<_>, _>>()?, "states": states}))
}

#[derive(Deserialize)]
pub(super) struct Lookup {
    id: String,
    /// Only the card, which is quick to make.
    #[serde(default)]
    brief: bool,
}

/// A request that the store no longer keeps has no card, but it has a history.
pub(super) fn show(console: &Console, viewer: &Viewer, Lookup { id, brief }: Lookup) -> Reply {
    let kept = console.queue.find_kept(&id)?;
    let request = kept.as_ref().map(|(_, filed)| &filed.request);
    if request.is_some_and(|request| !is_visible(viewer, request)) {
        return Err(ApiError::refused("This request is for other approvers."));
    }
    let checker = Checker::new(console)?;
    let card = kept.as_ref().map(|kept| checker.card(viewer, kept)).transpose()?;
    if brief {
        return Ok(json!({"card": card}));
    }
    let history = history::of(console, viewer, &id, request)?;
    if card.is_none() && history.is_empty() {
        return Err(ApiError::missing(
            "No request with this id is on record here. Check the link, and whether it belongs to another config or tenant.",
        ));
    }
    let background = match console.deployment().ok().zip(request) {
        Some((deployment, request)) => {
            tokio::runtime::Handle::current().block_on(deployment.background(request))
        }
        None => Background::default(),
    };
    let files = match request.map(|request| &request.subject) {
        Some(Subject::Config { files, .. }) => Some(files),
        _ => None,
    };
    Ok(json!({"card": card, "background": background, "history": history, "files": files}))
}

#[derive(Deserialize)]
pub(super) struct Rejection {
    id: String,
    /// The person has been told that taking back a config's signature stops its gateways.
    #[serde(default)]
    stops_gateways: bool,
}

pub(super) fn reject(
    console: &Console,
    viewer: &Viewer,
    Rejection { id, stops_gateways }: Rejection,
) -> Reply {
    let (queue, filed) = find(console, viewer, &id)?;
    let is_signed_config =
        filed.request.subject.kind() == RequestKind::Config && filed.state == RequestState::Approved;
    if is_signed_config && !stops_gateways {
        let signed = "This config is signed, and taking that back stops its gateways. That is done on the request's own page.";
        return Err(miette::miette!("{signed}").into());
    }
    let others = queue
        .reject(&filed.request, viewer.approver.as_ref().map(|approver| approver.terms.name.as_str()))?;
    queue.send_events_soon(Sender::Command);
    if is_signed_config {
        console.offer_config();
    }
    Ok(json!({"others": others}))
}

#[derive(Deserialize)]
pub(super) struct RequestId {
    id: String,
}

pub(super) fn lift(console: &Console, authorizer: &Authorizer, RequestId { id }: RequestId) -> Reply {
    let deployment = console.deployment()?;
    let no = console.queue.liftable(&id)?;
    console.queue.lift(&no, |act, details| authorizer.for_tenant(&deployment, &no.tenant, act, details))?;
    console.offer_config();
    Ok(json!({}))
}

#[derive(Deserialize)]
pub(super) struct Choice {
    id: String,
    /// The hash of what the page showed.
    hash: String,
    grant: Grant,
    /// A secret cannot be shown, so the person types the one that they expect.
    secret: Option<String>,
}

fn signer(viewer: &Viewer) -> Result<&Approver, ApiError> {
    viewer.approver.as_ref().ok_or_else(|| ApiError::refused("Sign in with a passkey to approve."))
}

pub(super) fn prepare(console: &Console, viewer: &Viewer, choices: Vec<Choice>) -> Reply {
    let (approver, time_ms) = (signer(viewer)?, host::now_ms());
    let terms = &approver.terms;
    if !(1..=MAX_SIGNED_AT_ONCE).contains(&choices.len()) {
        return Err(ApiError::refused(format!("Choose between 1 and {MAX_SIGNED_AT_ONCE} requests.")));
    }
    let item = |choice: &Choice| {
        let (queue, StoredRequest { request, .. }) = find(console, viewer, &choice.id)?;
        let fault = match &request.subject {
            subject if subject.hash() != choice.hash || !request.admits(choice.grant) => {
                Some("it is not what the page showed".to_owned())
            }
            subject if subject.kind() != RequestKind::Call && choices.len() > 1 => {
                Some("it must be signed by itself".to_owned())
            }
            Subject::Value(added)
                if added.secret && !queue.is_about(added, choice.secret.as_deref().unwrap_or_default()) =>
            {
                Some("that is not the secret that the agent gave".to_owned())
            }
            _ => terms.obstacle(&request),
        };
        match fault {
            Some(fault) => {
                Err(ApiError::refused(format!("Request {} cannot be signed: {fault}.", request.id)))
            }
            None => Ok(request.item(choice.grant, time_ms)),
        }
    };
    let items = choices.iter().map(item).collect::<Result<_, _>>()?;
    Ok(console.challenge_for(viewer, approver, Statement { approver: terms.name.clone(), time_ms, items }))
}

/// A request that was answered meanwhile does not stop the others from being signed.
pub(super) fn sign(console: &Console, viewer: &Viewer, answer: Answer) -> Reply {
    let statement = console.sign_ins.expected(viewer, &answer.challenge);
    let statement = statement.ok_or_else(|| ApiError::refused("That took too long; try again."))?;
    let proof = Proof::by_passkey(statement, signer(viewer)?.key.clone(), answer.assertion);
    let approve =
        |id: &str| console.queue.find(id).and_then(|(queue, filed)| queue.approve(&filed.request, &proof));
    let items = &proof.statement.items;
    let faults: Vec<_> =
        items.iter().filter_map(|item| approve(&item.request).err()).map(|fault| fault.to_string()).collect();
    console.queue.send_events_soon(Sender::Command);
    Ok(json!({"signed": items.len() - faults.len(), "faults": faults}))
}
