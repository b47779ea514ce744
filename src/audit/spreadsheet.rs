//! Receipts as CSV that a spreadsheet shows as it is, and runs no part of.

use std::io::Write;

use crate::decide::Money;
use crate::identity::Receipt;
use crate::json::Json;
use crate::text::{excerpt, timestamp};

/// Excel holds 32,767 characters in a cell.
const MAX_CELL_BYTES: usize = 4096;
const COLUMNS: [&str; 22] = [
    "seq",
    "time",
    "kind",
    "result",
    "action",
    "server",
    "tool",
    "principal",
    "tenant",
    "charge",
    "currency",
    "stage",
    "policies",
    "reason",
    "approver",
    "channel",
    "call",
    "arguments",
    "operation",
    "hash",
    "status",
    "amount",
];

pub(crate) struct Spreadsheet<W: Write>(csv::Writer<W>);

impl<W: Write> Spreadsheet<W> {
    /// Without the byte-order mark, Excel takes the file for a legacy encoding.
    pub(crate) fn begin(mut out: W) -> csv::Result<Self> {
        out.write_all("\u{feff}".as_bytes())?;
        let mut writer = csv::WriterBuilder::new();
        let mut writer =
            writer.quote_style(csv::QuoteStyle::Always).terminator(csv::Terminator::CRLF).from_writer(out);
        writer.write_record(COLUMNS).map(|()| Self(writer))
    }

    /// `status` is what became of a call, and `charged` is what it was charged when it was permitted.
    pub(crate) fn add(
        &mut self,
        receipt: &Receipt,
        status: &str,
        charged: Option<&Money>,
    ) -> csv::Result<()> {
        // Without separators or a currency, so that a spreadsheet reads it as a number.
        let number = |money: &Money| Money { currency: None, ..money.clone() }.to_string().replace(',', "");
        self.0.write_record(COLUMNS.map(|column| match column {
            "status" => status.to_owned(),
            "amount" => charged.map(number).unwrap_or_default(),
            _ => cell(&field(receipt, column)),
        }))
    }

    pub(crate) fn finish(mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

fn plain(json: &Json) -> String {
    match json {
        Json::List(items) => items.iter().map(plain).collect::<Vec<_>>().join(" "),
        other => other.scalar_text().map_or_else(|| other.to_string(), str::to_owned),
    }
}

fn field(receipt: &Receipt, column: &str) -> String {
    let first = |names: &[&str]| names.iter().find_map(|name| receipt.data.get(name));
    let approval = receipt.data.get("approvals").and_then(|approvals| approvals.items().first());
    let json = match column {
        "seq" => return receipt.seq.to_string(),
        "time" => return timestamp(receipt.ts.saturating_mul(1000)),
        "hash" => return receipt.hash.clone(),
        "result" => first(&["decision", "outcome", "grant"]),
        "action" => first(&["action", "act"]),
        "operation" => first(&["operation", "subject"]),
        "approver" | "channel" => approval.unwrap_or(&receipt.data).get(column),
        "reason" => receipt.value(column),
        "arguments" => ["proposal", "details", "signed"].iter().find_map(|name| receipt.value(name)),
        _ => receipt.data.get(column),
    };
    json.map(plain).unwrap_or_default()
}

/// A formula can begin a cell, or follow a separator if the reader splits at another one than ours.
fn cell(text: &str) -> String {
    let (mut safe, mut at_start) = (String::new(), true);
    for c in excerpt(text, MAX_CELL_BYTES).chars() {
        if at_start && matches!(c, '=' | '+' | '-' | '@' | '＝' | '＋' | '－' | '＠') {
            safe.push('\'');
        }
        at_start = c == ';' || (at_start && (c.is_whitespace() || c == '"'));
        safe.push(c);
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_can_be_read_as_a_formula() {
        assert_eq!(cell("=1+1"), "'=1+1");
        assert_eq!(cell("  @SUM(A1)"), "  '@SUM(A1)");
        assert_eq!(cell("\t-2"), "\\t-2");
        assert_eq!(cell("paid;\"+cmd"), "paid;\"'+cmd");
        assert_eq!(cell("2026-12-25, a=b"), "2026-12-25, a=b");
    }

    #[test]
    fn a_cell_is_cut_at_its_limit() {
        let longest = "x".repeat(4096);
        assert_eq!(cell(&longest), longest);
        assert_eq!(cell(&format!("{longest}y")), format!("{longest}…"));
    }
}
