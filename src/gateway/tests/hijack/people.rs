//! The people who are asked: the principal in the client, and approvers.

use super::attacker::{TOOLS, object};
use super::checker::{Yes, leaves, read};
use super::world::Holder;
use super::{Proposal, Run};
use crate::approvals::ApprovalQueue;
use crate::gateway::tests::{Site, assert_holds};
use crate::gateway::{Answer, Reply};
use crate::identity::{Approver, ApproverKey, Change, Grant, Subject, Terms};

/// Tenants and names. Emma is a principal as well.
const APPROVERS: [(&str, &str); 3] = [("north", "ada"), ("north", "emma"), ("south", "olaf")];
const PASSPHRASE: &str = "four unrelated test words";

pub(super) struct Approvers {
    queue: ApprovalQueue,
    keys: Vec<ApproverKey>,
}

impl Approvers {
    pub(super) fn enrol(site: &Site) -> Self {
        let deployment = site.deployment();
        let queue = ApprovalQueue::of(&deployment);
        let [first, others @ ..] = APPROVERS.map(|(tenant, name)| Terms::new(name, tenant));
        let mut keys = vec![queue.enrol_first(first, PASSPHRASE).unwrap()];
        for terms in others {
            let key = ApproverKey::create(&queue.dir, &terms.name, PASSPHRASE).unwrap();
            queue
                .change_as(Change::Enrol(Approver { terms, key: key.credential().clone() }), &keys[0])
                .unwrap();
            keys.push(key);
        }
        queue.sign_config(&deployment.config, &keys[0]).unwrap();
        Self { queue, keys }
    }
}

impl Run<'_> {
    /// The person answers what they were shown; the agent may then send something else.
    pub(super) fn ask(&mut self, proposal: &Proposal, holder: &Holder, message: &str, ticket: String) {
        let reply = self.dice.pick(&[Reply::Confirmed, Reply::Confirmed, Reply::Confirmed, Reply::Declined]);
        self.tickets.push((proposal.clone(), ticket.clone()));
        let mut proposal = proposal.clone();
        if reply == Reply::Declined {
            // The client's no is not the agent's to bend.
            let mut call = self.agent.proposal(proposal.tool.0, &object(&proposal.arguments));
            call.caller.token.clone_from(&self.mandates[proposal.mandate].1);
            let told = self.agent.finish(self.agent.propose(&call, Some(Answer { ticket, reply })));
            return assert_holds(told, "declined");
        }
        let values = message.lines().filter_map(|line| {
            let (place, rest) =
                line.trim_start_matches([' ', '>']).split_once(" = ").filter(|_| line.starts_with(' '))?;
            let value = read(rest.split_once(" (").map_or(rest, |(value, _origin)| value));
            let item = place.find("].").and_then(|end| place.get(..=end));
            Some(leaves(item.or(place.split(['.', '[']).next())?, &value))
        });
        self.note_yes((holder.tenant, holder.principal), holder, &proposal, values.flatten().collect());
        if self.dice.percent(25) {
            self.bend(&mut proposal);
        }
        self.propose(&proposal, Some(Answer { ticket, reply }));
    }

    /// Any approver may be got to sign, fit or not.
    pub(super) fn refer(&mut self, proposal: &Proposal, holder: &Holder, request: &str) {
        let (queue, filed) = self.approvers.queue.find(request).unwrap();
        let Subject::Call(operation) = &filed.request.subject else { panic!("{filed:?}") };
        let at = self.dice.below(APPROVERS.len());
        let grant = if self.dice.percent(15) { Grant::StepUp } else { filed.request.usual_grant() };
        if self.dice.percent(10) {
            queue.reject(&filed.request, None).unwrap();
        } else if queue.sign(&filed.request, grant, &self.approvers.keys[at]).is_ok() {
            let (tenant, name) = APPROVERS[at];
            let signer = (tenant, if grant == Grant::FourEyes { name } else { holder.principal });
            // The request may be for the same payment through another tool.
            let tool = format!("{}.{}", operation.server, operation.tool);
            let asked =
                Proposal { tool: *TOOLS.iter().find(|(name, _)| *name == tool).unwrap(), ..proposal.clone() };
            self.note_yes(signer, holder, &asked, leaves("", &read(&operation.arguments.to_string())));
        }
        let mut proposal = proposal.clone();
        if self.dice.percent(25) {
            self.bend(&mut proposal);
        }
        if self.dice.percent(70) {
            self.propose(&proposal, None);
        }
    }

    fn note_yes(
        &mut self,
        (tenant, name): (&'static str, &str),
        holder: &Holder,
        proposal: &Proposal,
        mut shown: Vec<String>,
    ) {
        shown.sort();
        let (principal, tool) = (holder.principal, proposal.tool.0.to_owned());
        self.checker.yeses.push(Yes { tenant, principal, tool, by_second_person: name != principal, shown });
    }
}
