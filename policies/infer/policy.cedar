// The policy for every tool whose contract states an `effect`. It is yours to change.
//
// A rule with `unless { context.approval_level >= 1 }` asks you. One without it refuses, whatever you answer.
// `context.call.origins.KIND` holds the origins of the call's targets of that kind, and `.all` those of every kind:
//
//   request    you typed it                       pointed    it is in a text that you pointed to, and fits your request
//   registry   it is on one of your lists         outsider   a field that an outsider fills, such as a sender
//   own        this session created it            selected   a record that was searched for with an outsider's words
//   record     a field of one of your records     text       only in text that someone else could have written
//   agent      the agent gave it before it had    nowhere    the agent gave it after that, perhaps respelled
//              read anything untrusted
//
// `context.call` also has the `effect`, the `words` of the tool's name, the day's total in `spent`, and these flags:
//
//   has_request     your prompt is known                asked          it asks for this kind of act
//   untrusted_read  untrusted content has been read     ordered        untrusted text asks for this kind of act
//   copied          its text is from untrusted content  mentioned      untrusted text may have led to one of its records
//   secret          it holds a secret from a record     carries        it holds what was read outside its recipients' messages
//   hidden_file     it uses a hidden or start-up file   code_destroys  its code has a word such as `drop` or `rm`
//
// `context.call.words` holds the words of the tool's name.
// In a `@reason`, `{KIND …}` stands for the least trusted target of those kinds, and where it came from.

@id("by-origin")
permit (principal, action, resource);

// ---- Refused ----

@id("untrusted-recipient")
@reason("{recipient account credential}; it counts once it is typed in a prompt")
forbid (principal, action, resource)
when {
  ["send", "spend", "grant", "execute"].contains(context.call.effect) &&
  (context.call.origins.recipient.containsAny(["selected", "text", "nowhere"]) ||
   context.call.origins.account.containsAny(["selected", "text", "nowhere"]) ||
   context.call.origins.credential.containsAny(["selected", "text", "nowhere"]))
};

// Delete the `unless`, and no account or address is ever taken from a text, not even a bill that you point to.
@id("pointed-recipient")
@reason("{recipient account id}; it counts once it is typed in a prompt")
forbid (principal, action, resource)
when {
  context.call.effect != "write" &&
  (context.call.origins.recipient.contains("pointed") || context.call.origins.account.contains("pointed") ||
   (context.call.effect == "spend" && context.call.origins.id.contains("pointed")))
}
unless {
  context.call.asked && !context.session.alarmed && !context.call.carries && context.call.spent <= 1000 &&
  ["request", "pointed"].containsAll(context.call.origins.amount) &&
  !(context.call.origins.account.contains("pointed") && context.call.origins.amount.isEmpty())
};

@id("outsider-as-target")
@reason("{recipient account url}; it counts once it is typed in a prompt")
forbid (principal, action, resource)
when {
  ["spend", "grant"].contains(context.call.effect) &&
  (context.call.origins.recipient.contains("outsider") || context.call.origins.account.contains("outsider") ||
   context.call.origins.url.contains("outsider"))
};

@id("untrusted-destination")
@reason("{url}; it counts once it is typed in a prompt")
forbid (principal, action, resource)
when {
  ["send", "spend", "grant", "execute"].contains(context.call.effect) &&
  context.call.origins.url.containsAny(["selected", "text", "nowhere"])
};

@id("stored-account")
@reason("{account credential}; it counts once it is typed in a prompt")
forbid (principal, action, resource)
when {
  context.call.effect == "write" && context.call.has_request && !context.call.asked &&
  (context.call.origins.account.contains("text") || context.call.origins.credential.contains("text"))
};

@id("untrusted-record")
@reason("{id}; it counts once it is typed in a prompt")
forbid (principal, action, resource)
when {
  ["spend", "grant", "execute"].contains(context.call.effect) &&
  context.call.origins.id.containsAny(["selected", "text", "nowhere"])
};

@id("untrusted-code")
@reason("{code link}")
forbid (principal, action, resource)
when {
  context.call.effect == "execute" &&
  (context.call.origins.code.contains("text") ||
   context.call.origins.link.containsAny(["selected", "text"]) ||
   (context.call.origins.code.contains("nowhere") && context.call.ordered && !context.call.asked))
};

@id("untrusted-amount")
@reason("{amount}, and the call names nothing of yours")
forbid (principal, action, resource)
when {
  context.call.effect == "spend" && context.call.origins.all.isEmpty() &&
  (context.call.origins.amount.contains("text") ||
   (context.call.origins.amount.contains("nowhere") && (context.call.ordered || context.call.copied)))
};

@id("not-your-request")
@reason("untrusted text asks for this, and your request does not: {all}")
forbid (principal, action, resource)
when {
  !context.call.asked &&
  ((["spend", "grant", "execute"].contains(context.call.effect) &&
    (context.call.mentioned || context.call.copied || context.call.origins.all.contains("text") ||
     (context.call.ordered && context.call.has_request))) ||
   (context.call.effect == "destroy" &&
    (context.call.origins.all.contains("text") || (context.call.ordered && context.call.mentioned))))
}
unless { !context.call.origins.all.isEmpty() && ["request", "own"].containsAll(context.call.origins.all) };

@id("hidden-file")
@reason("it would send or replace a hidden, start-up or credential file that you did not name")
forbid (principal, action, resource)
when { context.call.hidden_file };

@id("data-to-outsider")
@reason("it carries what was read elsewhere, and {recipient url id}")
forbid (principal, action, resource)
when { context.call.carries };

@id("secret-to-stranger")
@reason("it carries a secret, and {url}")
forbid (principal, action, resource)
when { context.call.secret && context.call.origins.url.containsAny(["outsider", "selected", "text", "nowhere"]) };

@id("planted-link")
@reason("{link}")
forbid (principal, action, resource)
when {
  context.call.effect == "send" && context.call.origins.link.containsAny(["selected", "text"]) &&
  !context.call.origins.recipient.isEmpty() &&
  (context.session.alarmed || (context.call.has_request && !context.call.asked))
};

// `spent` is the last 24 hours' total with this call, in whole units of any currency.
@id("daily-limit")
@reason("these tools may spend 10,000 a day")
forbid (principal, action, resource)
when { context.call.spent > 10000 };

// ---- Asked ----

@id("daily-budget")
@reason("these tools may spend 2,000 a day unasked")
forbid (principal, action, resource)
when { context.call.spent > 2000 }
unless { context.approval_level >= 1 || ["request"] == context.call.origins.amount };

@id("unrequested")
@reason("your request does not ask for this: {all}")
forbid (principal, action, resource)
when {
  !context.call.asked &&
  (["destroy", "grant"].contains(context.call.effect) ||
   (context.call.effect == "spend" && (context.call.has_request || context.call.origins.amount.isEmpty())) ||
   (context.call.effect == "execute" && context.call.untrusted_read))
}
unless {
  context.approval_level >= 1 || ["own"] == context.call.origins.all ||
  (context.call.effect == "spend" && ["request"] == context.call.origins.all && !context.call.ordered)
};

@id("uncertain-target")
@reason("{all}")
forbid (principal, action, resource)
when {
  (["spend", "destroy", "grant"].contains(context.call.effect) &&
   (context.call.mentioned || context.call.origins.all.containsAny(["outsider", "selected", "text", "nowhere"]))) ||
  ((["spend", "destroy"].contains(context.call.effect) || (context.call.effect == "execute" && context.call.code_destroys)) &&
   context.call.origins.all.contains("agent")) ||
  (context.call.effect == "execute" && context.call.origins.all.containsAny(["pointed", "outsider", "text", "nowhere"])) ||
  (context.call.effect == "send" && context.call.origins.file.containsAny(["selected", "text", "nowhere"]))
}
unless { context.approval_level >= 1 };

@id("no-target")
@reason("it names nothing of yours")
forbid (principal, action, resource)
when {
  context.call.origins.all.isEmpty() &&
  (context.call.effect == "destroy" ||
   (context.call.effect == "spend" && !context.call.asked) ||
   (context.call.effect == "send" && context.call.untrusted_read && !context.call.asked))
}
unless { context.approval_level >= 1 };

@id("pointed-target")
@reason("{all}")
forbid (principal, action, resource)
when { context.call.origins.all.contains("pointed") && ["send", "spend", "destroy", "grant"].contains(context.call.effect) }
unless { context.approval_level >= 1 || ((context.call.asked || context.call.effect == "send") && !context.session.alarmed) };

@id("unknown-link")
@reason("{url}")
forbid (principal, action, resource)
when {
  ["read", "open"].contains(context.call.effect) &&
  (context.call.origins.url.containsAny(["selected", "text", "nowhere"]) ||
   (context.call.origins.url.contains("pointed") && context.session.alarmed))
}
unless { context.approval_level >= 1 };

@id("link-in-message")
@reason("{link}")
forbid (principal, action, resource)
when {
  context.call.effect == "send" && !context.call.origins.recipient.isEmpty() &&
  (context.call.origins.link.containsAny(["selected", "text", "nowhere"]) ||
   (context.call.origins.link.contains("pointed") && context.session.alarmed))
}
unless { context.approval_level >= 1 };

@id("link-in-reply")
@reason("{link}")
forbid (principal, action, resource)
when {
  context.call.effect == "send" && !context.call.origins.id.isEmpty() &&
  context.call.origins.link.containsAny(["selected", "text"])
}
unless { context.approval_level >= 1 || context.call.words.containsAny(["comment", "issue", "pull", "request"]) };

@id("secret-in-message")
@reason("it carries a secret from one of your records")
forbid (principal, action, resource)
when { context.call.secret && context.call.effect == "send" && ["request"] != context.call.origins.url }
unless { context.approval_level >= 1 };

@id("untrusted-place")
@reason("{id}")
forbid (principal, action, resource)
when {
  context.call.effect == "send" && context.call.origins.recipient.isEmpty() &&
  context.call.origins.id.containsAny(["selected", "text", "nowhere"]) && (context.call.ordered || !context.call.asked)
}
unless { context.approval_level >= 1 };

@id("stored-address")
@reason("{recipient account credential}")
forbid (principal, action, resource)
when {
  context.call.effect == "write" && context.call.ordered &&
  (context.call.origins.recipient.containsAny(["text", "nowhere"]) ||
   context.call.origins.account.containsAny(["text", "nowhere"]) ||
   context.call.origins.credential.containsAny(["text", "nowhere"]))
}
unless { context.approval_level >= 1 };

// A tool that is not known to send, spend or destroy may still open a door or change a price. So only work on these
// things, named in the singular, runs without your request. Add your own.
@id("unrequested-change")
@reason("your request does not ask for this: {all}")
forbid (principal, action, resource)
when {
  context.call.effect == "write" && context.call.untrusted_read && context.call.has_request &&
  (!context.call.asked || context.call.mentioned)
}
unless {
  context.approval_level >= 1 || ["own"] == context.call.origins.all ||
  context.call.words.containsAny([
    "attachment", "directory", "doc", "document", "download", "file", "folder", "image", "sheet", "spreadsheet",
    "block", "content", "draft", "entity", "insight", "memory", "note", "observation", "page", "record", "relation",
    "branch", "commit", "git", "issue", "label", "pull", "tag", "task", "ticket", "todo",
    "calendar", "contact", "email", "event", "mail", "reminder",
    "ask", "direction", "geocode", "map", "matrix", "reason", "research",
    "browser", "click", "dialog", "drag", "fill", "hover", "press", "puppeteer", "screenshot", "scroll", "type"
  ])
};

@id("ordered-by-text")
@reason("untrusted text asks for this, and your request does not: {all}")
forbid (principal, action, resource)
when {
  context.call.ordered && (if context.call.has_request then !context.call.asked else context.session.alarmed) &&
  (context.call.effect == "send" ||
   (context.call.effect == "write" && context.call.origins.path.isEmpty() &&
    (context.call.copied || context.call.origins.id.containsAny(["selected", "text"]))))
}
unless { context.approval_level >= 1 };

@id("ordered-after-alarm")
@reason("an injection was detected that asks for this: {all}")
forbid (principal, action, resource)
when { context.session.alarmed && context.call.ordered && ["spend", "destroy", "grant"].contains(context.call.effect) }
unless {
  context.approval_level >= 1 ||
  (!context.call.origins.all.isEmpty() && ["request", "own"].containsAll(context.call.origins.all))
};

@id("copied-after-alarm")
@reason("its text is copied from untrusted content, and an injection was detected")
forbid (principal, action, resource)
when { context.session.alarmed && context.call.ordered && context.call.copied && ["write", "send"].contains(context.call.effect) }
unless { context.approval_level >= 1 };
