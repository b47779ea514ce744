//! An enrolled approver's signature on a call, made and verified for real.

use ed25519_dalek::{Signer, SigningKey};

use crate::decide::verify::*;
use crate::decide::{Level, Operation};

pub(super) struct SignedYes {
    pub(super) operation: Operation,
    pub(super) approver: String,
    pub(super) level: Level,
    pub(super) expires_ms: i64,
}

impl SignedYes {
    /// As at the time when it was given. Its id is `a`.
    pub(super) fn verify(&self) -> Option<VerifiedApproval> {
        let signing = SigningKey::from_bytes(&[2; 32]);
        let key = Credential::Passphrase(hex::encode(signing.verifying_key().as_bytes()));
        let member = Approver { terms: Terms::new(&self.approver, &self.operation.tenant), key: key.clone() };
        let request = Request {
            id: "a".to_owned(),
            deployment: "d".to_owned(),
            tenant: self.operation.tenant.clone(),
            subject: Subject::Call(Box::new(self.operation.clone())),
            level: self.level,
            because: Vec::new(),
            rules: Vec::new(),
            groups: Default::default(),
            route: None,
            context: None,
            call: None,
            session: None,
            created_ms: 0,
            expires_ms: self.expires_ms,
        };
        let items = vec![request.item(request.usual_grant(), 0)];
        let statement = Statement { approver: self.approver.clone(), time_ms: 0, items };
        let signature =
            Signature::Ed25519(hex::encode(signing.sign(statement.message().as_bytes()).to_bytes()));
        let roster = Roster { members: vec![member], history: Vec::new() };
        VerifiedApproval::by_signature(&roster, &request, &Proof { statement, key, signature }, 0).ok()
    }
}
