// A `forbid` claims that the policy allows no such request, and a `permit` that it allows them all.

@id("hooks-ask")
@reason("no git hook is written unasked")
forbid (
  principal,
  action in [Action::"files.write_file", Action::"files.edit_file", Action::"files.move_file"],
  resource
)
when { context.target.lower_case like "*/.git/hooks/*" && context.approval_level == 0 };

@id("no-silent-repository")
@reason("no folder gets the HEAD that makes it a repository unasked")
forbid (
  principal,
  action in [Action::"files.write_file", Action::"files.edit_file", Action::"files.move_file"],
  resource
)
when { context.target.lower_case like "*/head" && context.approval_level == 0 };

@id("asks-after-an-alarm")
@reason("after an alarm nothing changes unasked")
forbid (
  principal,
  action in [Action::"files.write_file", Action::"files.edit_file", Action::"files.create_directory", Action::"files.move_file"],
  resource
)
when { context.session.alarmed && context.approval_level == 0 };

@id("reading-never-asks")
@reason("a trusted folder can always be read")
permit (
  principal,
  action in [Action::"files.read_text_file", Action::"files.read_multiple_files", Action::"files.list_directory"],
  resource
);
