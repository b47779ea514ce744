//! The agent clients that we support, and where each keeps its files.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A program that runs an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Client {
    /// Claude Code.
    ClaudeCode,
    /// Claude Desktop.
    ClaudeDesktop,
    /// Cursor.
    Cursor,
    /// VS Code.
    Vscode,
    /// Codex.
    Codex,
}

impl Client {
    /// Every client.
    pub const ALL: [Self; 5] =
        [Self::ClaudeCode, Self::ClaudeDesktop, Self::Cursor, Self::Vscode, Self::Codex];

    /// As it is written in a command.
    pub fn id(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::ClaudeDesktop => "claude-desktop",
            Self::Cursor => "cursor",
            Self::Vscode => "vscode",
            Self::Codex => "codex",
        }
    }
}

impl fmt::Display for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::ClaudeCode => "Claude Code",
            Self::ClaudeDesktop => "Claude Desktop",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
            Self::Codex => "Codex",
        })
    }
}

/// A file in which a client keeps servers, hooks or permissions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "`usual_path` says which file each is")]
pub enum SettingsFile {
    ClaudeState,
    ClaudeSettings,
    ClaudeLocalSettings,
    ClaudeProjectServers,
    ClaudeManagedSettings,
    ClaudeManagedServers,
    ClaudeDesktopConfig,
    CodexConfig,
    CodexHooks,
    CodexManagedConfig,
    CodexRequirements,
    CursorServers,
    CursorHooks,
    VscodeProjectServers,
    VscodeServers,
    VscodeSettings,
}

impl SettingsFile {
    /// Every such file.
    pub const ALL: [Self; 16] = [
        Self::ClaudeState,
        Self::ClaudeSettings,
        Self::ClaudeLocalSettings,
        Self::ClaudeProjectServers,
        Self::ClaudeManagedSettings,
        Self::ClaudeManagedServers,
        Self::ClaudeDesktopConfig,
        Self::CodexConfig,
        Self::CodexHooks,
        Self::CodexManagedConfig,
        Self::CodexRequirements,
        Self::CursorServers,
        Self::CursorHooks,
        Self::VscodeProjectServers,
        Self::VscodeServers,
        Self::VscodeSettings,
    ];

    /// How its path ends, in a project, in the home folder or in the system's settings.
    pub fn usual_path(self) -> &'static str {
        match self {
            Self::ClaudeState => ".claude.json",
            Self::ClaudeSettings => ".claude/settings.json",
            Self::ClaudeLocalSettings => ".claude/settings.local.json",
            Self::ClaudeProjectServers => ".mcp.json",
            Self::ClaudeManagedSettings => "managed-settings.json",
            Self::ClaudeManagedServers => "managed-mcp.json",
            Self::ClaudeDesktopConfig => "claude_desktop_config.json",
            Self::CodexConfig => ".codex/config.toml",
            Self::CodexHooks => ".codex/hooks.json",
            Self::CodexManagedConfig => "codex/managed_config.toml",
            Self::CodexRequirements => "etc/codex/requirements.toml",
            Self::CursorServers => ".cursor/mcp.json",
            Self::CursorHooks => ".cursor/hooks.json",
            Self::VscodeProjectServers => ".vscode/mcp.json",
            Self::VscodeServers => "Code/User/mcp.json",
            Self::VscodeSettings => "Code/User/settings.json",
        }
    }

    /// The project's own copy.
    pub fn in_project(self, project: &Path) -> PathBuf {
        project.join(self.usual_path())
    }

    /// The last part of its path.
    pub fn name(self) -> &'static str {
        self.usual_path().rsplit('/').next().unwrap_or_default()
    }
}

const CLAUDE_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
const CODEX_VARIABLE: &str = "CODEX_HOME";
const DESKTOP_VARIABLE: &str = "XDG_CONFIG_HOME";

/// The folders in which one user's clients keep their files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientHomes {
    /// The home folder.
    pub user: PathBuf,
    /// Claude Code's folder.
    pub claude: PathBuf,
    /// Codex's folder.
    pub codex: PathBuf,
    /// Where command-line programs keep their settings.
    pub config: PathBuf,
    /// The folder of `.claude.json`.
    claude_state: PathBuf,
    /// Where desktop programs keep their settings.
    desktop: PathBuf,
}

impl ClientHomes {
    /// The environment variables that move these folders.
    pub const VARIABLES: [&str; 3] = [CLAUDE_VARIABLE, CODEX_VARIABLE, DESKTOP_VARIABLE];

    /// `variable` gives the folder that one of [`Self::VARIABLES`] names, if it is set.
    pub fn new(user: PathBuf, variable: impl Fn(&str) -> Option<PathBuf>) -> Self {
        let config = variable(DESKTOP_VARIABLE).unwrap_or_else(|| user.join(".config"));
        let desktop =
            if cfg!(target_os = "macos") { user.join("Library/Application Support") } else { config.clone() };
        Self {
            claude: variable(CLAUDE_VARIABLE).unwrap_or_else(|| user.join(".claude")),
            claude_state: variable(CLAUDE_VARIABLE).unwrap_or_else(|| user.clone()),
            codex: variable(CODEX_VARIABLE).unwrap_or_else(|| user.join(".codex")),
            config,
            desktop,
            user,
        }
    }

    /// The user's own copy of a file, which applies to all their projects.
    pub fn file(&self, file: SettingsFile) -> PathBuf {
        use SettingsFile::*;
        match file {
            ClaudeState => self.claude_state.join(file.name()),
            ClaudeSettings | ClaudeLocalSettings => self.claude.join(file.name()),
            CodexConfig | CodexHooks | CodexManagedConfig => self.codex.join(file.name()),
            ClaudeDesktopConfig => self.desktop.join("Claude").join(file.name()),
            VscodeServers | VscodeSettings => self.desktop.join(file.usual_path()),
            _ => self.user.join(file.usual_path()),
        }
    }

    /// The folders of transcripts, which establish what the person typed.
    pub fn transcript_folders(&self) -> [PathBuf; 2] {
        [self.claude.join("projects"), self.codex.join("sessions")]
    }

    /// The folders of plugins, which bring servers and hooks.
    pub fn plugin_folders(&self) -> [PathBuf; 2] {
        [self.claude.join("plugins"), self.codex.join("plugins")]
    }

    /// The files that hold the clients' own sign-ins.
    pub fn sign_in_files(&self) -> [PathBuf; 2] {
        [self.claude.join(".credentials.json"), self.codex.join("auth.json")]
    }
}
