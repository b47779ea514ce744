//! As little of HTTP as the tests need. Requests are HTTP/1.0, so that bodies come unchunked.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

/// The first line, and the headers by their names in lower case.
pub(crate) fn read_head(reader: &mut impl BufRead) -> Option<(String, HashMap<String, String>)> {
    let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let header = |line: String| {
        line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
    };
    Some((first, lines.filter_map(header).collect()))
}

pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) headers: HashMap<String, String>,
    body: BufReader<TcpStream>,
}

/// Sends a request. `url` starts with `http://`.
pub(crate) fn send(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> TcpStream {
    let (host, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let mut stream = TcpStream::connect(host).unwrap();
    stream.set_read_timeout(Some(super::WAIT_LIMIT)).unwrap();
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let request = format!(
        "{method} /{path} HTTP/1.0\r\nHost: {host}\r\nContent-Length: {}\r\n{headers}\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes()).unwrap();
    stream
}

impl Response {
    pub(crate) fn read(stream: TcpStream) -> Self {
        let mut body = BufReader::new(stream);
        let (first, headers) = read_head(&mut body).unwrap();
        Self { status: first.split(' ').nth(1).unwrap().parse().unwrap(), headers, body }
    }

    pub(crate) fn text(self) -> String {
        std::io::read_to_string(self.body).unwrap()
    }

    /// The JSON body, or an event stream's next message.
    pub(crate) fn message(&mut self) -> Value {
        if self.headers["content-type"] == "application/json" {
            return serde_json::from_reader(self.body.by_ref()).unwrap();
        }
        let mut lines = self.body.by_ref().lines().map(Result::unwrap);
        lines.find_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).unwrap()
    }
}
