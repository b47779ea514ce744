//! Runs inside a sandbox that has a network of its own: it passes a port there on to the proxy's socket, and starts the server.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};

/// As a program's first argument, followed by the socket and the server's command.
pub(super) const FLAG: &str = "--relay-to-proxy";
pub(super) const PORT: u16 = 3128;

/// `None` unless this process was started as a relay.
pub(crate) fn run_if_asked() -> Option<miette::Result<ExitCode>> {
    let mut args = std::env::args_os().skip(1);
    let (_, socket, program) = (args.next().filter(|first| first == FLAG)?, args.next()?, args.next()?);
    let failed = |error| miette::miette!("{}: {error}", program.display());
    Some(
        crate::host::block_on(run(socket, &program, args.collect()))
            .and_then(|outcome| outcome.map_err(failed)),
    )
}

async fn run(socket: OsString, program: &OsString, args: Vec<OsString>) -> io::Result<ExitCode> {
    let listener = TcpListener::bind(("127.0.0.1", PORT)).await?;
    // The server gets these too, and the sandbox must last until it has finished.
    let _ignored = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut server = tokio::process::Command::new(program).args(args).spawn()?;
    tokio::spawn(async move {
        while let Ok((mut inside, _)) = listener.accept().await {
            let socket = socket.clone();
            tokio::spawn(async move {
                copy_bidirectional(&mut inside, &mut UnixStream::connect(socket).await?).await
            });
        }
    });
    let status = server.wait().await?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
