@id("web-pages")
@reason("the agent may read web pages")
permit (principal, action, resource);

// A URL carries data out as well as a page in.
@id("new-host")
@reason("the host is not on your list")
forbid (principal, action, resource)
when { context.origin.url == "untrusted" }
unless { context.approval_level >= 1 };
