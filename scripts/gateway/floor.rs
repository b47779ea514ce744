//! The benchmark's two baselines: `floor server` answers as fast as it can, and `floor relay COMMAND…`
//! copies lines to and from a command without looking at them.

use std::io::{BufRead, BufReader, Read, Result, Write, stdin};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};

const HANDSHAKE: &str = r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"floor","version":"1"}}"#;
const TOOLS: &str = r#"{"tools":[{"name":"small","inputSchema":{"type":"object"}},{"name":"large","inputSchema":{"type":"object"}},{"name":"page","inputSchema":{"type":"object"}},{"name":"pay","inputSchema":{"type":"object","properties":{"iban":{"type":"string"},"amount":{"type":"number"}}}}]}"#;

fn main() -> Result<()> {
    // Unlike `stdout()`, this searches nothing for line ends.
    let output = std::fs::File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    let arguments: Vec<String> = std::env::args().skip(2).collect();
    let Some((program, arguments)) = arguments.split_first() else { return serve(output) };
    let mut child = Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let to_child = child.stdin.take().unwrap();
    std::thread::spawn(move || copy_lines(stdin(), to_child));
    copy_lines(child.stdout.take().unwrap(), output)
}

fn copy_lines(from: impl Read, mut to: impl Write) -> Result<()> {
    let (mut from, mut line) = (BufReader::with_capacity(1 << 16, from), Vec::new());
    while from.read_until(b'\n', &mut line)? > 0 {
        to.write_all(&line)?;
        line.clear();
    }
    Ok(())
}

/// 64 KB of German with an order number of its own in each line, and at the end the account that the benchmark refuses.
fn page(id: &str) -> String {
    let line = |number| format!(r"Für Auftrag A{id}-{number:05} überweisen wir die Gebühr später, schöne Grüße aus Köln und München\n");
    let text: String = (0..560).map(line).collect();
    format!(r#"{{"content":[{{"type":"text","text":"{text}Konto DE89000000000000000099"}}]}}"#)
}

fn serve(mut output: impl Write) -> Result<()> {
    // Like a file's contents: lines of 100 bytes, each with an escape.
    let text = |lines| format!(r#"{{"content":[{{"type":"text","text":"{}"}}]}}"#, ("word ".repeat(19) + r"end\n").repeat(lines));
    let (small, large) = (text(1), std::cell::LazyCell::new(|| text(10_000)));
    for line in stdin().lines() {
        let line = line?;
        let Some(id) = line.split(r#""id":"#).nth(1).and_then(|rest| rest.split([',', '}']).next()) else { continue };
        let has = |word: &str| line.contains(&format!("\"{word}\""));
        let page = if has("page") { page(id) } else { String::new() };
        let (key, body) = match () {
            () if !page.is_empty() => ("result", page.as_str()),
            () if has("initialize") => ("result", HANDSHAKE),
            () if has("tools/list") => ("result", TOOLS),
            () if has("tools/call") => ("result", if has("large") { large.as_str() } else { small.as_str() }),
            () => ("error", r#"{"code":-32601,"message":"unknown"}"#),
        };
        output.write_all([r#"{"jsonrpc":"2.0","id":"#, id, ",\"", key, "\":", body, "}\n"].concat().as_bytes())?;
    }
    Ok(())
}
