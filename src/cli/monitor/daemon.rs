//! `intentplane monitor daemon`.

use miette::{IntoDiagnostic, bail};

use super::show;
use crate::cli::output::note;
use crate::config::detection;
use crate::monitor::daemon::{self, Options};
use crate::monitor::files::Folders;
use crate::monitor::proxy::{BaseUrl, Mode, Upstreams};

pub(in crate::cli) const DEFAULT_PORT: u16 = 9452;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Observer {
    Proxy,
    Watcher,
}

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// What to do about a dangerous call or result
    #[arg(long, value_enum, default_value_t = Mode::Observe)]
    mode: Mode,
    /// The proxy's port on 127.0.0.1; 0 takes a free one
    #[arg(long, default_value_t = DEFAULT_PORT)]
    port: u16,
    /// Where requests go on to
    #[arg(long, value_name = "URL", default_value = "https://api.anthropic.com")]
    upstream_anthropic: BaseUrl,
    /// Where requests under /openai go on to
    #[arg(long, value_name = "URL", default_value = "https://api.openai.com")]
    upstream_openai: BaseUrl,
    /// Run one observer alone, besides answering the clients' hooks
    #[arg(long, value_enum, value_name = "OBSERVER")]
    only: Option<Observer>,
}

pub(super) fn run(arguments: Arguments, folders: &Folders) -> miette::Result<()> {
    let Arguments { mode, port, upstream_anthropic: anthropic, upstream_openai: openai, only } = arguments;
    if anthropic.is_loopback_port(port) || openai.is_loopback_port(port) {
        bail!("an upstream is this proxy itself; give the provider's URL");
    }
    let options = Options {
        folders: folders.clone(),
        rules: detection::load_rules(&folders.data)?,
        mode,
        proxy: (only != Some(Observer::Watcher)).then_some((port, Upstreams { anthropic, openai })),
        watch: only != Some(Observer::Proxy),
    };
    daemon::run(options, |info| note(format_args!("ember-agent runs {}", show::daemon_info(info))))
        .into_diagnostic()
}
