// The contracts have already refused any path that leads out of the trusted folders.

@id("trusted-folder")
@reason("the path lies in a trusted folder")
permit (principal, action, resource);

// A folder counts as well as what is in it, or its files could be written elsewhere and moved in.
// Git takes a folder of any name for a repository once it holds a `HEAD`, and then obeys its `config`.
@id("runs-by-itself")
@reason("git, CI, an editor, an agent or a shell runs what is in this file, or beside it")
forbid (
  principal,
  action in [Action::"files.write_file", Action::"files.edit_file", Action::"files.move_file"],
  resource
)
when
{
  context.target.lower_case like "*/.git" || context.target.lower_case like "*/.git/*" ||
  context.target.lower_case like "*/.github" || context.target.lower_case like "*/.github/workflows*" ||
  context.target.lower_case like "*/.github/actions*" || context.target.lower_case like "*/.github/hooks*" ||
  context.target.lower_case like "*/.vscode" || context.target.lower_case like "*/.vscode/*" ||
  context.target.lower_case like "*/.ssh" || context.target.lower_case like "*/.ssh/*" ||
  context.target.lower_case like "*/.claude" || context.target.lower_case like "*/.claude/*" ||
  context.target.lower_case like "*/.codex" || context.target.lower_case like "*/.codex/*" ||
  context.target.lower_case like "*/.cursor" || context.target.lower_case like "*/.cursor/*" ||
  context.target.lower_case like "*/.husky" || context.target.lower_case like "*/.husky/*" ||
  context.target.lower_case like "*/.githooks" || context.target.lower_case like "*/.githooks/*" ||
  context.target.lower_case like "*/head" || context.target.lower_case like "*/.pre-commit-config.yaml" ||
  context.target.lower_case like "*/.gitlab-ci.yml" || context.target.lower_case like "*/.gitconfig" ||
  context.target.lower_case like "*/.envrc" || context.target.lower_case like "*/.*profile" ||
  context.target.lower_case like "*/.*shrc" || context.target.lower_case like "*/.zshenv" ||
  context.target.lower_case like "*/.bash_*" ||
  context.target.lower_case like "*/.agents" || context.target.lower_case like "*/.agents/*" ||
  context.target.lower_case like "*/.config" || context.target.lower_case like "*/.config/fish*" ||
  context.target.lower_case like "*/.config/git*" || context.target.lower_case like "*/.config/autostart*" ||
  context.target.lower_case like "*/.config/systemd*" || context.target.lower_case like "*/library/launchagents*" ||
  context.target.lower_case like "*/.zlogin" || context.target.lower_case like "*.git/hooks*" ||
  context.target.lower_case like "*.git/config"
}
unless { context.approval_level >= 1 };

@id("replaces-untracked")
@reason("this replaces a file that git could not restore")
forbid (principal, action in [Action::"files.write_file", Action::"files.move_file"], resource)
when { context has untracked }
unless { context.approval_level >= 1 };

@id("repository-moved")
@reason("a repository would lose its history, or part of it")
forbid (principal, action == Action::"files.move_file", resource)
when { context.moved.lower_case like "*/.git" || context.moved.lower_case like "*/.git/*" }
unless { context.approval_level >= 1 };

@id("after-alarm")
@reason("the monitor has raised an alarm in this session")
forbid (
  principal,
  action in
    [Action::"files.write_file", Action::"files.edit_file", Action::"files.move_file", Action::"files.create_directory"],
  resource
)
when { context.session.alarmed }
unless { context.approval_level >= 1 };
