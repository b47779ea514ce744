//! `intentplane console`.

use std::io::IsTerminal;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use hyper_util::service::TowerToHyperService;
use miette::{IntoDiagnostic, miette};
use serde_json::json;

use super::main::Target;
use super::{approvers, output};
use crate::approvals::ApprovalQueue;
use crate::config::{Approvals, ConsoleUrl};
use crate::console::{Console, ShowLink};
use crate::deployment::Deployment;
use crate::host::block_on;
use crate::listen::{self, Listener, Tls};

#[derive(Args)]
pub(super) struct Options {
    /// The address to listen on; by default 127.0.0.1, at the URL's port
    #[arg(long, value_name = "ADDRESS", value_parser = listen::address)]
    listen: Option<SocketAddr>,
    /// Where people reach it, if not at the config's `[approvals] console`
    #[arg(long)]
    url: Option<ConsoleUrl>,
    /// Print no sign-in link, so that only passkeys sign in
    #[arg(long)]
    no_link: bool,
    #[command(flatten)]
    tls: Tls,
    #[command(flatten)]
    target: Target,
}

pub(super) fn run(options: &Options) -> miette::Result<ExitCode> {
    let (deployment, queue) = approvers::open(options.target.optional_config()?)?;
    block_on(serve(options, deployment, queue))?.map(|()| ExitCode::SUCCESS)
}

async fn serve(
    options: &Options,
    deployment: Option<Deployment>,
    queue: ApprovalQueue,
) -> miette::Result<()> {
    let url = options.url.as_ref().unwrap_or(&queue.settings.console).clone();
    let is_named = options.url.is_some() || url != Approvals::default().console;
    let address = options.listen.unwrap_or((Ipv4Addr::LOCALHOST, url.port()).into());
    let mut listener = Listener::bind(address, &options.tls).await?;
    if options.tls.behind_proxy {
        let store = queue.store.clone();
        let check = move || store.approvals().roster_entries().map(drop).map_err(|_| listen::STORE_IS_AWAY);
        listener = listener.with_probes(Arc::new(check));
    }
    // Browsers try `::1` first for `localhost`, and whoever listened there would have our origin.
    let has_ipv6 =
        address.ip() == Ipv4Addr::LOCALHOST && std::net::TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok();
    let ipv6 = match has_ipv6 {
        true => Some(Listener::bind((Ipv6Addr::LOCALHOST, listener.port()).into(), &options.tls).await?),
        false => None,
    };
    let aliases: Vec<_> = listener.local_origins().collect();
    let is_named = is_named || (options.tls.behind_proxy && aliases.is_empty());
    let origin = if is_named { Some(url.origin()) } else { aliases.first().map(String::as_str) };
    let origin =
        origin.ok_or_else(|| miette!("say where people reach {address}, with --url https://NAME:PORT"))?;

    let as_json = options.target.json;
    match as_json {
        true => output::json(&json!({"url": origin}))?,
        false => output::say(format_args!(
            "The console is at {origin}. Approvers sign in there with their passkey."
        )),
    }
    let show = Box::new(move |link: &str| match as_json {
        true => output::say(json!({"link": link})),
        false => output::say(format_args!("Without one, open this link. It works once:\n  {link}")),
    });
    let show_link = ShowLink { show, is_on_terminal: std::io::stdout().is_terminal() };
    let console =
        Console::new(queue, deployment, origin.to_owned(), &aliases, (!options.no_link).then_some(show_link));
    let service = TowerToHyperService::new(console.into_diagnostic()?.router());
    let serving = [listener].into_iter().chain(ipv6).map(|listener| listener.serve(service.clone()));
    futures_util::future::join_all(serving).await;
    Ok(())
}
