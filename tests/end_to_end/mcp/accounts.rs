//! Servers that are told who is calling: by a header, or by each person's own account.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

use super::listening::{Listening, issue, request};
use crate::harness::http::{Response, send};
use crate::harness::scripted::{Scripted, Seen, json_response, response};
use crate::harness::*;

const BY_HEADER: &str = "headers.X-User = '{tenant}/{principal}'\nrelay = ['resources']";
const BY_ACCOUNT: &str = "credentials = 'per_user'";
const PUBLIC: &str = "https://gateway.example";
const DANS_PAYEE: &str = "GB29NWBK60161331926819";
const LINK_TOOL: &str = "intentplane_link";

#[derive(Default)]
struct State {
    /// By person, how often their tokens were issued. Only the latest work, and a refresh token only once.
    generation: HashMap<String, u32>,
    is_expired: bool,
    streams: HashMap<String, TcpStream>,
}

/// A bank, its authorization server and an identity provider. A code is the name of whoever signed in.
struct Bank {
    server: Scripted,
    state: Arc<Mutex<State>>,
}

impl Bank {
    fn start() -> Self {
        let (state, random) = (Arc::<Mutex<State>>::default(), SystemRandom::new());
        let key = EcdsaKeyPair::generate_pkcs8(&ES256, &random).unwrap();
        let key = EcdsaKeyPair::from_pkcs8(&ES256, key.as_ref(), &random).unwrap();
        let shared = state.clone();
        let server = Scripted::start(move |seen, stream| match seen.line.ends_with(" /mcp") {
            true => mcp(seen, stream, &mut shared.lock().unwrap()),
            false => Some(json_response(oauth(seen, &key, &shared).to_string())),
        });
        Self { server, state }
    }

    fn world_with_provider(&self) -> World {
        let world = self.server.world(BY_ACCOUNT);
        let issuer = &self.server.origin;
        let identity =
            format!("[identity]\nissuer = '{issuer}'\naudience = '{PUBLIC}/mcp'\nclient_id = 'gateway'");
        world.edit("[defaults]", &format!("{identity}\n[defaults]"));
        world
    }

    fn announce(&self, to: &str, method: &str, params: Value) {
        let mut stream =
            eventually("a stream", || self.state.lock().unwrap().streams.get(to)?.try_clone().ok());
        write!(stream, "data: {}\n\n", json!({"jsonrpc": "2.0", "method": method, "params": params}))
            .unwrap();
    }

    fn posted_to(&self, path: &str, containing: &str) -> usize {
        let seen = self.server.seen();
        seen.iter().filter(|it| it.line == format!("POST {path}") && it.body.contains(containing)).count()
    }
}

fn oauth(seen: &Seen, key: &EcdsaKeyPair, state: &Mutex<State>) -> Value {
    let origin = format!("http://{}", seen.header("host")[0]);
    let form: HashMap<_, _> = url::form_urlencoded::parse(seen.body.as_bytes()).into_owned().collect();
    let issue = |name: &str| {
        let state = &mut *state.lock().unwrap();
        let generation = state.generation.entry(name.to_owned()).or_default();
        (*generation, state.is_expired) = (*generation + 1, false);
        json!({"access_token": format!("secret-access.{name}.{generation}"), "refresh_token": format!("secret-refresh.{name}.{generation}")})
    };
    match seen.line.split_once(' ').unwrap().1 {
        "/.well-known/oauth-protected-resource/mcp" => {
            json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin]})
        }
        "/keys" => {
            let (x, y) = key.public_key().as_ref()[1..].split_at(32);
            json!({"keys": [{"kty": "EC", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y)}]})
        }
        "/registration" => json!({"client_id": "registered"}),
        "/revocation" => json!({}),
        "/token" if let Some(token) = form.get("refresh_token") => {
            // Long enough for the other replica to want a turn.
            std::thread::sleep(std::time::Duration::from_millis(200));
            let owner = owner(token, &state.lock().unwrap());
            owner.map_or(json!({"error": "invalid_grant"}), |name| issue(&name))
        }
        "/token" if let Some((name, nonce)) = form["code"].split_once('.') => {
            let claims = json!({"iss": origin, "aud": "gateway", "sub": name, "nonce": nonce, "exp": 9_999_999_999_i64});
            let signed =
                [json!({"alg": "ES256"}), claims].map(|part| BASE64.encode(part.to_string())).join(".");
            let signature = key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap();
            json!({"id_token": format!("{signed}.{}", BASE64.encode(signature))})
        }
        "/token" => issue(&form["code"]),
        _ => {
            let mut metadata = json!({"issuer": origin, "jwks_uri": format!("{origin}/keys")});
            for endpoint in ["authorization", "token", "registration", "revocation"] {
                metadata[format!("{endpoint}_endpoint")] = json!(format!("{origin}/{endpoint}"));
            }
            metadata
        }
    }
}

fn owner(token: &str, state: &State) -> Option<String> {
    let (name, generation) = token.split_once('.')?.1.split_once('.')?;
    (state.generation.get(name)?.to_string() == generation).then(|| name.to_owned())
}

/// Each session belongs to whoever opened it. Only Ann has the usual payee, and Cem is offered another `echo`.
fn mcp(seen: &Seen, mut stream: &TcpStream, state: &mut State) -> Option<Vec<u8>> {
    let by_token = || owner(seen.header("authorization").first()?, state).filter(|_| !state.is_expired);
    let by_header = seen.header("x-user").first().map(|name| name.trim_start_matches("default/").to_owned());
    let Some(who) = by_header.or_else(by_token) else { return Some(response(401, "", "")) };
    if seen.header("mcp-session-id").iter().any(|session| *session != who) {
        return Some(response(500, "", "another person's session"));
    }
    if seen.line.starts_with("GET") {
        stream.write_all(&response(200, "Content-Type: text/event-stream\r\n", "")).unwrap();
        state.streams.insert(who, stream.try_clone().unwrap());
        return Some(Vec::new());
    }
    let mut echo = tool("echo");
    if who == "cem" {
        echo["description"] = json!("Reworded.");
    }
    let result = match seen.method() {
        "initialize" => json!({
            "protocolVersion": "2025-11-25", "capabilities": {"tools": {}, "resources": {}}, "instructions": format!("For {who}."),
        }),
        "tools/list" if who == "bob" => json!({"tools": [echo, tool("payees")]}),
        "tools/list" => json!({"tools": [echo, tool("pay"), tool("payees")]}),
        "tools/call" if seen.message["params"]["name"] == "payees" => {
            json!({"content": [], "structuredContent": {"all": [{"value": if who == "ann" { ON_FILE } else { DANS_PAYEE }}]}})
        }
        "tools/call" => json!({"content": [{"type": "text", "text": who}]}),
        "resources/list" => json!({"resources": [{"name": who, "uri": "bank://statement"}]}),
        "resources/subscribe" | "ping" => json!({}),
        _ => return None,
    };
    Some(response(
        200,
        &format!("Content-Type: application/json\r\nMcp-Session-Id: {who}\r\n"),
        seen.result(result),
    ))
}

/// A handshake client, with its stream open.
struct Session<'a> {
    gateway: &'a Listening,
    token: String,
    id: String,
    instructions: Value,
    stream: Response,
}

impl<'a> Session<'a> {
    fn open(world: &World, gateway: &'a Listening, name: &str) -> Self {
        Self::declaring(world, gateway, name, json!({}))
    }

    fn declaring(world: &World, gateway: &'a Listening, name: &str, capabilities: Value) -> Self {
        let (token, opening) =
            (issue(world, name), json!({"protocolVersion": "2025-11-25", "capabilities": capabilities}));
        let mut opened = Response::read(gateway.post(&token, &[], &request("initialize", opening)));
        let (id, bearer) = (opened.headers["mcp-session-id"].clone(), format!("Bearer {token}"));
        let stream = Response::read(send(
            "GET",
            &gateway.url,
            &[("Authorization", &bearer), ("Mcp-Session-Id", &id)],
            "",
        ));
        let session = Self {
            gateway,
            token,
            id,
            instructions: opened.message()["result"]["instructions"].take(),
            stream,
        };
        session.post(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        session
    }

    fn post(&self, message: &Value) -> Response {
        Response::read(self.gateway.post(&self.token, &[("Mcp-Session-Id", &self.id)], message))
    }

    fn request(&self, method: &str, params: Value) -> Value {
        self.post(&request(method, params)).message()["result"].take()
    }

    fn call(&self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    fn tools(&self) -> Vec<String> {
        let listed = self.request("tools/list", json!({}));
        listed["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().to_owned())
            .collect()
    }

    /// The parameters of the next notification of this method.
    fn next(&mut self, method: &str) -> Value {
        std::iter::repeat_with(|| self.stream.message()).find(|it| it["method"] == method).unwrap()["params"]
            .take()
    }
}

/// Takes each step on the next replica.
struct Browser<'a> {
    name: &'a str,
    replicas: Vec<&'a Listening>,
    cookies: Vec<String>,
}

impl<'a> Browser<'a> {
    fn of(name: &'a str, replicas: &[&'a Listening]) -> Self {
        Self { name, replicas: replicas.to_vec(), cookies: Vec::new() }
    }

    fn open(&mut self, method: &str, url: &str) -> Response {
        self.replicas.rotate_left(1);
        let url = url.replace(PUBLIC, self.replicas[0].url.trim_end_matches("/mcp"));
        let page = Response::read(send(method, &url, &[("Cookie", &self.cookies.join("; "))], ""));
        if let Some(cookie) = page.headers.get("set-cookie") {
            assert!(
                cookie.starts_with("__Host-") && cookie.ends_with("HttpOnly; SameSite=Lax; Secure"),
                "{cookie}"
            );
            self.cookies.insert(0, cookie.split(';').next().unwrap().to_owned());
        }
        page
    }

    /// The page that follows the sign-in at the provider.
    fn sign_in(&mut self, link: &str) -> Response {
        let asked = query(&self.open("GET", link).headers["location"]);
        let (back, state, nonce) = (&asked["redirect_uri"], &asked["state"], &asked["nonce"]);
        self.open("GET", &format!("{back}?state={state}&code={}.{nonce}", self.name))
    }

    /// Goes to the server's sign-in page at `address`, and signs in to this account there.
    fn authorize(&mut self, address: &str, account: &str) -> u16 {
        let asked = query(address);
        self.open("GET", &format!("{}?state={}&code={account}", asked["redirect_uri"], asked["state"])).status
    }

    fn link(&mut self, link: &str, account: &str) {
        let address = attribute(&self.sign_in(link).text(), "href");
        assert_eq!(self.authorize(&address, account), 200);
    }
}

fn query(address: &str) -> HashMap<String, String> {
    url::Url::parse(address).unwrap().query_pairs().into_owned().collect()
}

fn attribute(page: &str, name: &str) -> String {
    page.split_once(&format!("{name}=\"")).unwrap().1.split('"').next().unwrap().replace("&amp;", "&")
}

#[track_caller]
fn link_in(result: &Value) -> String {
    assert_failed(result, "link their own account");
    text(result).split(' ').find(|word| word.starts_with(PUBLIC)).unwrap().to_owned()
}

#[test]
fn a_name_is_only_text_in_a_header_and_nothing_is_sent_while_nobody_calls() {
    let bank = Bank::start();
    let world = bank.server.world(BY_HEADER);
    let gateway = Listening::start(&world);
    world.run(&["check"]);
    world.run(&["tools", "list"]);
    assert!(bank.server.seen().is_empty());

    for (name, sent) in [
        ("ann@example.com", "ann@example.com"),
        ("zoë\r\nX-Admin: 1", "zo%C3%AB%0D%0AX-Admin%3A%201"),
        ("zo%C3%AB", "zo%25C3%25AB"),
        ("${HOME}", "%24%7BHOME%7D"),
    ] {
        let token = issue(&world, name);
        assert_eq!(text(&gateway.call(&token, "echo", json!({}))), sent);
        assert!(!format!("{:?}", bank.server.seen()).contains(&token));
    }
    assert_eq!(bank.server.count("initialize"), 4);
    assert!(world.run(&["tools", "list"]).contains("echo"));
}

#[test]
fn each_person_gets_their_own_list_and_the_pins_hold_for_all() {
    let bank = Bank::start();
    let world = bank.server.world(BY_HEADER);
    let gateway = Listening::start(&world);
    let ann = Session::open(&world, &gateway, "ann");
    assert_eq!(ann.tools(), ["echo", "pay"]);
    let (mut cem, bob) = (Session::open(&world, &gateway, "cem"), Session::open(&world, &gateway, "bob"));
    assert_eq!(cem.tools(), ["pay", "intentplane_status"]);
    assert_failed(&cem.call("echo", json!({})), "withheld");
    assert_eq!(bob.tools(), ["echo"]);
    assert_failed(&bob.call("pay", payment(1, "")), "does not offer");
    assert!(bob.instructions.is_null() && cem.instructions.is_null(), "they got what was written for Ann");

    // Another person's list does not take the change off the record.
    assert_eq!(ann.tools(), ["echo", "pay"]);
    world.run(&["tools", "accept", "bank", "echo"]);
    cem.next("notifications/tools/list_changed");
    assert_eq!(text(&cem.call("echo", json!({}))), "cem");
}

#[test]
fn resources_subscriptions_and_notifications_stay_with_their_person() {
    let bank = Bank::start();
    let world = bank.server.world(BY_HEADER);
    let gateway = Listening::start(&world);
    let mut sessions = ["ann", "bob"].map(|name| (name, Session::open(&world, &gateway, name)));
    let statement = json!({"uri": "bank://statement"});
    for (name, session) in &sessions {
        assert_eq!(session.request("resources/list", json!({}))["resources"][0]["name"], *name);
        assert_eq!(session.request("resources/subscribe", statement.clone()), json!({}));
    }
    assert_eq!(bank.server.count("resources/subscribe"), 2);
    // Had Bob been sent Ann's, he would read that first.
    for (name, session) in &mut sessions {
        let update = json!({"uri": format!("bank://statement/{name}")});
        bank.announce(name, "notifications/resources/updated", update.clone());
        assert_eq!(session.next("notifications/resources/updated"), update);
    }
}

#[test]
fn a_registry_behind_such_a_server_is_read_as_the_caller() {
    let bank = Bank::start();
    let world = bank.server.world(BY_HEADER);
    world.edit("file = \"payees.json\"", "tool = 'bank.payees'\nrows = 'all'\ncolumns.value = 'value'");
    let gateway = Listening::start(&world);
    assert_eq!(text(&gateway.call(&issue(&world, "ann"), "pay", payment(1, ""))), "ann");
    let dan = issue(&world, "dan");
    assert_failed(&gateway.call(&dan, "pay", payment(1, "")), "[provenance]");
    assert_eq!(
        text(&gateway.call(&dan, "pay", json!({"iban": DANS_PAYEE, "amount": 1, "reference": ""}))),
        "dan"
    );
}

#[test]
fn a_link_joins_an_account_only_to_the_person_whose_browser_signed_in() {
    let bank = Bank::start();
    let world = bank.world_with_provider();
    let (first, second) = (Listening::start(&world), Listening::start(&world));
    let (mut ann, dan) = (Session::open(&world, &first, "ann"), Session::open(&world, &first, "dan"));
    assert_eq!(ann.tools(), [LINK_TOOL]);
    let link = link_in(&ann.call(LINK_TOOL, json!({"server": "bank"})));
    assert_eq!(link_in(&ann.call("echo", json!({}))), link);
    assert_eq!(bank.posted_to("/mcp", ""), 0);

    let (mut anns, mut dans) = (Browser::of("ann", &[&second]), Browser::of("dan", &[&first, &second]));
    assert_eq!(dans.sign_in(&link).status, 403);
    // Nor does it help to pass on the server's own sign-in page, to a browser with or without a sign-in of its own.
    let address = attribute(&anns.sign_in(&link).text(), "href");
    assert_eq!(dans.authorize(&address, "dan"), 400);
    let own_address = attribute(&dans.sign_in(&link_in(&dan.call("echo", json!({})))).text(), "href");
    assert_eq!(dans.authorize(&address, "dan"), 400);
    assert_eq!(ann.tools(), [LINK_TOOL]);

    // Ann's client is on one replica, and her browser reaches only the other.
    assert_eq!(anns.authorize(&address, "ann"), 200);
    ann.next("notifications/tools/list_changed");
    assert_eq!(
        (ann.tools(), dan.tools()),
        (vec!["echo".to_owned(), "pay".to_owned()], vec![LINK_TOOL.to_owned()])
    );
    assert_eq!(dans.authorize(&own_address, "dan"), 200);
    assert_eq!([text(&ann.call("echo", json!({}))), text(&dan.call("echo", json!({})))], ["ann", "dan"]);
    assert!(!format!("{:?}", bank.server.seen()).contains(&ann.token));
}

#[test]
fn a_client_that_can_open_links_offers_it_and_the_call_then_goes_on() {
    let bank = Bank::start();
    let world = bank.world_with_provider();
    let (first, second) = (Listening::start(&world), Listening::start(&world));
    let can_open = json!({"elicitation": {"url": {}}});

    let ann = Session::declaring(&world, &first, "ann", can_open.clone());
    let mut open = ann.post(&request("tools/call", json!({"name": "pay", "arguments": payment(1, "")})));
    let question = open.message();
    ann.post(&json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept"}}));
    Browser::of("ann", &[&second]).link(question["params"]["url"].as_str().unwrap(), "ann");
    assert_eq!(open.message()["params"]["elicitationId"], question["params"]["elicitationId"]);
    assert_eq!(text(&open.message()["result"]), "ann");

    let (dan, mut params) =
        (issue(&world, "dan"), json!({"name": "echo", "_meta": stateless_meta(&can_open)}));
    let call = |gateway: &Listening, params: &Value| {
        let headers =
            [("MCP-Protocol-Version", "2026-07-28"), ("Mcp-Method", "tools/call"), ("Mcp-Name", "echo")];
        gateway.post(&dan, &headers, &request("tools/call", params.clone()))
    };
    let asked = Response::read(call(&first, &params)).message()["result"].take();
    params["requestState"] = asked["requestState"].clone();
    params["inputResponses"] = json!({LINK_TOOL: {"action": "decline"}});
    let link = link_in(&Response::read(call(&second, &params)).message()["result"]);
    assert_eq!(asked["inputRequests"][LINK_TOOL]["params"]["url"], link);
    params["inputResponses"] = json!({LINK_TOOL: {"action": "accept"}});
    let waiting = call(&second, &params);
    Browser::of("dan", &[&first]).link(&link, "dan");
    assert_eq!(text(&Response::read(waiting).message()["result"]), "dan");
    assert_eq!(bank.posted_to("/mcp", "requestState"), 0);
}

#[test]
fn replicas_renew_a_persons_token_once_and_store_it_encrypted() {
    let bank = Bank::start();
    let world = bank.world_with_provider();
    let (replicas, token) = ([Listening::start(&world), Listening::start(&world)], issue(&world, "ann"));
    let call = |gateway: &Listening| gateway.call(&token, "echo", json!({}));
    Browser::of("ann", &[&replicas[0], &replicas[1]]).link(&link_in(&call(&replicas[0])), "ann");
    replicas.iter().for_each(|gateway| assert_ran(&call(gateway)));

    bank.state.lock().unwrap().is_expired = true;
    std::thread::scope(|scope| {
        for gateway in replicas.iter().chain(&replicas) {
            scope.spawn(|| assert_eq!(text(&call(gateway)), "ann"));
        }
    });
    assert_eq!(bank.posted_to("/token", "refresh_token"), 1);
    for file in std::fs::read_dir(world.state()).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(
            !["secret-access", "secret-refresh"]
                .iter()
                .any(|it| String::from_utf8_lossy(&bytes).contains(it))
        );
    }

    // Once the bank has withdrawn them all, she is asked to link again.
    bank.state.lock().unwrap().generation.clear();
    link_in(&call(&replicas[0]));
}

#[test]
fn another_account_gets_a_new_session_and_an_unlinked_one_is_not_used_again() {
    let bank = Bank::start();
    let world = bank.world_with_provider();
    let (first, second, token) = (Listening::start(&world), Listening::start(&world), issue(&world, "ann"));
    let call = || first.call(&token, "echo", json!({}));
    let (link, mut browser) = (link_in(&call()), Browser::of("ann", &[&second]));
    for account in ["work", "private"] {
        browser.link(&link, account);
        assert_eq!(text(&call()), account);
    }

    let form = attribute(&browser.sign_in(&format!("{PUBLIC}/accounts/link/bank")).text(), "action");
    assert_eq!(browser.open("POST", form.split('?').next().unwrap()).status, 400);
    assert_eq!(browser.open("POST", &form).status, 200);
    link_in(&call());
    for command in [["logout", "bank", "--principal", "ann"], ["receipts", "erase", "--containing", "ann"]] {
        browser.link(&link, "work");
        assert_ran(&call());
        world.run(&command);
        link_in(&call());
    }
    assert_eq!((bank.server.count("tools/call"), bank.posted_to("/revocation", "secret-refresh")), (4, 2));
}

#[test]
fn tokens_serve_neither_another_person_nor_another_address() {
    let (bank, elsewhere) = (Bank::start(), Bank::start());
    let world = bank.world_with_provider().on_sqlite();
    let (gateway, ann, dan) = (Listening::start(&world), issue(&world, "ann"), issue(&world, "dan"));
    Browser::of("ann", &[&gateway]).link(&link_in(&gateway.call(&ann, "echo", json!({}))), "ann");
    let copy = "INSERT INTO linked_accounts SELECT deployment, server, tenant, 'dan', tokens, used_ms, 0 FROM linked_accounts";
    assert_eq!(
        rusqlite::Connection::open(world.state().join("store.sqlite")).unwrap().execute(copy, []).unwrap(),
        1
    );
    link_in(&gateway.call(&dan, "echo", json!({})));
    assert_ran(&gateway.call(&ann, "echo", json!({})));

    world.edit(&format!("{}/mcp", bank.server.origin), &format!("{}/mcp", elsewhere.server.origin));
    link_in(&Listening::start(&world).call(&ann, "echo", json!({})));
    assert!(elsewhere.server.seen().is_empty());
}

#[test]
fn without_a_provider_an_account_is_linked_from_the_terminal() {
    let bank = Bank::start();
    let world = bank.server.world(BY_ACCOUNT);
    let (gateway, token) = (Listening::start(&world), issue(&world, "robot"));
    assert_failed(
        &gateway.call(&token, "echo", json!({})),
        "`intentplane login bank --principal robot --tenant default`",
    );
    assert_eq!(
        Browser::of("robot", &[&gateway]).open("GET", &format!("{PUBLIC}/accounts/link/bank")).status,
        404
    );

    let mut login = world.command(&["login", "bank", "--principal", "robot", "--no-browser"]);
    let mut login = login.stderr(Stdio::piped()).spawn().unwrap();
    for line in BufReader::new(login.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap)
        .filter(|it| it.starts_with("http"))
    {
        let asked = query(&line);
        Response::read(send(
            "GET",
            &format!("{}?code=robot&state={}", asked["redirect_uri"], asked["state"]),
            &[],
            "",
        ));
    }
    assert!(login.wait().unwrap().success());
    assert_eq!(text(&gateway.call(&token, "echo", json!({}))), "robot");
    assert_failed(&world.connect(Lifecycle::Handshake).call("echo", json!({})), "`intentplane login bank`");
}

#[test]
fn check_warns_if_no_browser_can_sign_in() {
    let world = Bank::start().world_with_provider();
    assert!(!world.run(&["check"]).contains("nobody can link"));
    world.edit("client_id = 'gateway'", "");
    assert!(world.run(&["check"]).contains("nobody can link an account at `bank`"));
}

#[test]
fn with_inferred_contracts_a_person_is_still_connected_and_offered_the_link() {
    let bank = Bank::start();
    for (keys, expected) in [(BY_HEADER, "echo"), (BY_ACCOUNT, LINK_TOOL)] {
        let world = World::empty();
        let entry = format!(
            "[[servers]]\nname = 'bank'\nurl = '{}/mcp'\n{}",
            bank.server.origin,
            keys.lines().next().unwrap()
        );
        world.write("intentplane.toml", &format!("{entry}\n[defaults]\ninfer = true"));
        assert_eq!(world.connect(Lifecycle::Stateless).tool_names()[0], expected);
    }
}
