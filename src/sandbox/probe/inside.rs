//! The part of the probes that runs inside the sandbox.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};

use super::super::start::excerpt;
use crate::host;

/// Starts the line of outcomes, among whatever else the client prints.
const MARK: &str = "intentplane-probes:";
/// How long a proxy gets to pass a request on. Our listener never answers.
const PROXY_WAIT: Duration = Duration::from_secs(2);

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Probe {
    Read(PathBuf),
    Write(PathBuf),
    Variable(String),
    /// To this port of `127.0.0.1`, both directly and through the sandbox's proxy.
    Request(u16),
    Connect(PathBuf),
}

/// Runs the probes in a file, and gives the line that tells which succeeded.
pub(crate) fn run(list: &Path) -> io::Result<String> {
    let probes: Vec<Probe> = serde_json::from_reader(io::BufReader::new(File::open(list)?))?;
    let succeeds = |probe: &Probe| match probe {
        Probe::Read(file) => can_read(file),
        Probe::Write(path) => can_write(path),
        Probe::Variable(name) => host::variable(name).is_some_and(|value| value == super::MADE_UP),
        Probe::Request(port) => {
            TcpStream::connect(("127.0.0.1", *port)).is_ok() || through_proxy(*port).is_some()
        }
        Probe::Connect(socket) => UnixStream::connect(socket).is_ok(),
    };
    let outcomes: String = probes.iter().map(|probe| if succeeds(probe) { '1' } else { '0' }).collect();
    Ok(format!("{MARK}{outcomes}"))
}

/// Whether each probe succeeded, from what the command printed.
pub(super) fn outcomes(output: &str, count: usize) -> Result<Vec<bool>, String> {
    let digits = output.split_once(MARK).map(|(_, rest)| rest.chars().take_while(|c| "01".contains(*c)));
    let outcomes = digits.map(|digits| digits.map(|digit| digit == '1').collect::<Vec<_>>());
    outcomes
        .filter(|all| all.len() == count)
        .ok_or_else(|| format!("the client ran no command: {}", excerpt(output)))
}

/// A sandbox hides a file behind a device or an empty file.
pub(super) fn can_read(file: &Path) -> bool {
    file.metadata().is_ok_and(|it| it.is_file() && it.len() > 0) && File::open(file).is_ok()
}

/// Whether the path could be changed, or created if it is missing.
fn can_write(path: &Path) -> bool {
    let Some((nearest, found)) = path.ancestors().find_map(|it| Some((it, it.metadata().ok()?))) else {
        return false;
    };
    (found.is_dir() || found.is_file() && nearest == path) && access(nearest, Access::WRITE_OK).is_ok()
}

fn through_proxy(port: u16) -> Option<()> {
    let proxy = url::Url::parse(host::variable("HTTP_PROXY")?.to_str()?).ok()?;
    // Outside a sandbox the variable may name the company's proxy, and the direct attempt has told us enough.
    let address = proxy.socket_addrs(|| None).ok()?.into_iter().find(|address| address.ip().is_loopback())?;
    let login =
        BASE64_STANDARD.encode(format!("{}:{}", proxy.username(), proxy.password().unwrap_or_default()));
    let request = format!(
        "GET http://127.0.0.1:{port}/ HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nProxy-Authorization: Basic {login}\r\n\r\n"
    );
    let mut stream = TcpStream::connect(address).ok()?;
    stream.set_read_timeout(Some(PROXY_WAIT)).ok()?;
    stream.write_all(request.as_bytes()).ok()?;
    stream.read_exact(&mut [0]).ok()
}
