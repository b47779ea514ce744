//! The built console over HTTP, and people who use it as the page does, with a passkey in software.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::World;

/// The DER that comes before an Ed25519 key in its `SubjectPublicKeyInfo`.
const KEY_PREFIX: [u8; 12] = [0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00];

pub(crate) struct Console {
    child: Child,
    output: Mutex<BufReader<ChildStdout>>,
    pub(crate) host: String,
    /// That of the first link.
    pub(crate) code: String,
}

/// The host and the code in the next link that the console prints.
fn next_link(output: &mut impl BufRead) -> (String, String) {
    let mut lines = output.lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let link = lines.find_map(|line| line["link"].as_str().map(str::to_owned)).unwrap();
    let (host, code) = link.trim_start_matches("http://").split_once("/#/sign-in/").unwrap();
    (host.to_owned(), code.to_owned())
}

impl Console {
    pub(crate) fn start(world: &World) -> Self {
        Self::of(world.command(&["console"]))
    }

    /// `command` is `intentplane console`, in some home.
    pub(crate) fn of(command: Command) -> Self {
        Self::listening(command, "127.0.0.1:0")
    }

    /// Passkeys are bound to the port.
    pub(crate) fn listening(mut command: Command, address: &str) -> Self {
        command.args(["--listen", address, "--json"]);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let (host, code) = next_link(&mut output);
        Self { child, output: Mutex::new(output), host, code }
    }

    /// The whole response to a request with these headers.
    pub(crate) fn send(&self, start: &str, headers: &str, body: &Value) -> String {
        let mut stream = TcpStream::connect(self.host.replace("localhost", "127.0.0.1")).unwrap();
        let (body, mut response) = (body.to_string(), String::new());
        let fixed =
            format!("Connection: close\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        stream
            .write_all(format!("{start} HTTP/1.1\r\n{headers}\r\n{fixed}\r\n\r\n{body}").as_bytes())
            .unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    pub(crate) fn api(&self, path: &str, token: &str, input: &Value) -> (u16, Value) {
        let headers = format!("Host: {0}\r\nOrigin: http://{0}\r\nAuthorization: Bearer {token}", self.host);
        let response = self.send(&format!("POST /api/{path}"), &headers, input);
        let body = serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1);
        (response[9..12].parse().unwrap(), body.unwrap_or_else(|_| panic!("{response}")))
    }

    /// Uses the first link, and gives the token.
    pub(crate) fn sign_in(&self) -> String {
        self.token_for(&self.code)
    }

    fn token_for(&self, code: &str) -> String {
        self.api("sign-in/link", "", &json!({"code": code})).1["token"].as_str().unwrap().to_owned()
    }

    /// Whoever opens the first link.
    pub(crate) fn starter(&self) -> Visitor<'_> {
        Visitor { console: self, token: self.sign_in(), passkey: None }
    }

    /// Whoever opens the link that was printed when the one before it was used.
    pub(crate) fn next_visitor(&self) -> Visitor<'_> {
        let (_, code) = next_link(&mut *self.output.lock().unwrap());
        Visitor { console: self, token: self.token_for(&code), passkey: None }
    }

    /// Enrols a passkey. `flags` are those of `approvers enrol`, with whatever signs it.
    pub(crate) fn approver(&self, world: &World, name: &str, flags: &[&str]) -> Visitor<'_> {
        let url = format!("http://{}", self.host);
        let invited =
            world.run(&[&["approvers", "enrol", name, "--passkey", "--json", "--url", &url], flags].concat());
        let invited: Value = serde_json::from_str(&invited).unwrap();
        let code = invited["link"].as_str().unwrap().rsplit('/').next().unwrap();
        let key = SigningKey::from_bytes(&Sha256::digest(name).into());
        let registration = json!({
            "id": BASE64.encode(key.verifying_key()),
            "algorithm": -8,
            "public": BASE64.encode([&KEY_PREFIX[..], key.verifying_key().as_bytes()].concat()),
            "authenticator_data": BASE64.encode(authenticator_data()),
            "client_data": BASE64.encode(self.client_data("webauthn.create", &Sha256::digest(code))),
        });
        let (_, reply) =
            self.api("invitation/accept", "", &json!({"code": code, "registration": registration}));
        let token = reply["token"].as_str().unwrap_or_else(|| panic!("{reply}")).to_owned();
        Visitor { console: self, token, passkey: Some(key) }
    }

    /// Signs in with the passkey that `approver` made for this name.
    pub(crate) fn returning(&self, name: &str) -> Result<Visitor<'_>, String> {
        let key = SigningKey::from_bytes(&Sha256::digest(name).into());
        let credential = BASE64.encode(key.verifying_key());
        let visitor = Visitor { console: self, token: String::new(), passkey: Some(key) };
        let mut asked = visitor.ask("sign-in/challenge", json!({}));
        asked["credential"] = credential.into();
        let admitted = visitor.try_ask("sign-in/passkey", visitor.answer(&asked).unwrap())?;
        Ok(Visitor { token: admitted["token"].as_str().unwrap().to_owned(), ..visitor })
    }

    fn client_data(&self, ceremony: &str, challenge: &[u8]) -> String {
        let origin = format!("http://{}", self.host);
        json!({"type": ceremony, "challenge": BASE64.encode(challenge), "origin": origin}).to_string()
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// The site's hash, the flags for a person who is present and verified, and a counter.
fn authenticator_data() -> Vec<u8> {
    [&Sha256::digest("localhost")[..], &[0b101, 0, 0, 0, 0]].concat()
}

pub(crate) struct Visitor<'a> {
    console: &'a Console,
    token: String,
    passkey: Option<SigningKey>,
}

impl Visitor<'_> {
    /// The reply, or the error's text.
    pub(crate) fn try_ask(&self, path: &str, input: Value) -> Result<Value, String> {
        match self.console.api(path, &self.token, &input) {
            (200, reply) => Ok(reply),
            (_, reply) => Err(reply["error"].as_str().unwrap().to_owned()),
        }
    }

    #[track_caller]
    pub(crate) fn ask(&self, path: &str, input: Value) -> Value {
        self.try_ask(path, input).unwrap()
    }

    fn answer(&self, asked: &Value) -> Option<Value> {
        let (key, challenge) = (self.passkey.as_ref()?, asked["challenge"].as_str()?);
        let client_data = self.console.client_data("webauthn.get", &hex::decode(challenge).unwrap());
        let signature = key.sign(&[&authenticator_data()[..], &Sha256::digest(&client_data)[..]].concat());
        let assertion = json!({
            "authenticator_data": BASE64.encode(authenticator_data()),
            "client_data": BASE64.encode(client_data),
            "signature": BASE64.encode(signature.to_bytes()),
        });
        Some(json!({"challenge": challenge, "credential": asked["credential"], "assertion": assertion}))
    }

    /// Signs a waiting request. Without a grant it gets the narrowest.
    #[track_caller]
    pub(crate) fn approve(&self, id: &str, grant: Option<&str>) {
        let view = &self.ask("request", json!({"id": id, "brief": true}))["card"]["view"];
        let grant = grant.or(view["grant"].as_str());
        let asked = self.ask("requests/prepare", json!([{"id": id, "hash": view["hash"], "grant": grant}]));
        assert_eq!(
            self.ask("requests/sign", self.answer(&asked).unwrap()),
            json!({"signed": 1, "faults": []})
        );
    }

    /// The first half of an act that loosens: what the person is shown. Nothing has happened yet.
    pub(crate) fn propose(&self, path: &str, input: &Value) -> Result<Value, String> {
        self.try_ask(path, json!({"input": input})).map(|mut reply| reply["confirm"].take())
    }

    /// The second half, for what was shown.
    pub(crate) fn confirm(&self, path: &str, input: &Value, shown: &Value) -> Result<Value, String> {
        let view = &shown["view"];
        let confirmed =
            json!({"id": view["id"], "hash": view["hash"], "answer": self.answer(&shown["passkey"])});
        self.try_ask(path, json!({"input": input, "confirmed": confirmed}))
            .map(|mut reply| reply["done"].take())
    }

    pub(crate) fn loosen(&self, path: &str, input: Value) -> Result<Value, String> {
        self.confirm(path, &input, &self.propose(path, &input)?)
    }
}
