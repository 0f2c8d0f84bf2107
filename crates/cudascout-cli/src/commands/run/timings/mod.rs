//! The HTML page that `run --timings` writes. It is one file, with no scripts or external
//! resources.

mod charts;
mod costs;

use std::fmt::{self, Write};
use std::path::Path;

use cudascout_base::files;
use cudascout_nvcc::{CallRecord, Verdict};

use self::charts::TimeAxis;
use super::summary::{Summary, duration};
use crate::output::mebibytes;

/// The most rows in a table such as "Files that cost most". The timeline and the list of cache
/// misses are not limited.
const MAX_ROWS: usize = 20;

/// Text, such as a file name, that is HTML-escaped when displayed. It is safe in an element or a
/// double-quoted attribute.
struct Escaped<'a>(&'a str);

/// Returns the page. It shows the command's program but not its arguments, which may contain a
/// password.
pub fn page(program: &Path, calls: &[CallRecord], summary: &Summary<'_>) -> String {
    let mut calls = Vec::from_iter(calls);
    calls.sort_by(|one, other| one.start.total_cmp(&other.start));
    let axis = TimeAxis::of(&calls);
    let in_compilers = calls.iter().map(|call| costs::seconds_of(call)).sum();
    let count =
        |matches: fn(&Verdict) -> bool| calls.iter().filter(|call| matches(&call.verdict)).count();
    let mut figures = vec![
        ("first compile to last", duration(axis.seconds)),
        ("in compilers", duration(in_compilers)),
        ("saved", duration(summary.seconds_saved)),
        ("hits", summary.hits.to_string()),
        ("misses", summary.misses.to_string()),
        ("not cached", count(|verdict| matches!(verdict, Verdict::Uncached(_))).to_string()),
        ("failed", count(|verdict| *verdict == Verdict::Failed).to_string()),
    ];
    if let Some(traffic) = summary.traffic {
        figures.extend([
            ("remote hits", summary.remote_hits.to_string()),
            ("steps on workers", summary.remote_steps.to_string()),
            ("downloaded", mebibytes(traffic.bytes_read)),
            ("uploaded", mebibytes(traffic.bytes_written)),
            ("remote errors", traffic.errors.to_string()),
        ]);
    }
    let figures = String::from_iter(
        figures.iter().map(|(name, value)| format!("<div><b>{value}</b>{name}</div>")),
    );
    let body = match calls.is_empty() {
        true => "<p>The command compiled nothing through the cache.</p>".to_owned(),
        false => sections(&calls, axis),
    };
    format!(
        r#"<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Build timings</title><style>{style}</style></head>
<body><h1>Build timings of <code>{program}</code></h1><div class="figures">{figures}</div>
{body}</body></html>
"#,
        style = include_str!("style.css"),
        program = Escaped(files::name_of(program)),
    )
}

fn sections(calls: &[&CallRecord], axis: TimeAxis) -> String {
    let headers_note = "<p>An estimate: the time of the steps that read a source, shared out by how much \
        of its code each <code>#include</code> brought in.</p>";
    [
        ("Timeline", Some(charts::timeline(calls, axis))),
        ("Memory", charts::memory(calls, axis)),
        ("Files that cost most", ranking(&costs::by_file(calls))),
        ("Steps that cost most", ranking(&costs::by_program(calls))),
        ("Architectures that cost most", ranking(&costs::by_architecture(calls))),
        (
            "Headers that cost most",
            ranking(&costs::by_header(calls)).map(|table| table + headers_note),
        ),
        ("Why files were compiled", reasons(calls)),
    ]
    .into_iter()
    .filter_map(|(title, content)| Some(format!("<h2>{title}</h2>\n{}\n", content?)))
    .collect()
}

/// Returns a bar chart of names and seconds, or `None` if there are none. `costs` must be sorted
/// with the largest first.
fn ranking(costs: &[(String, f64)]) -> Option<String> {
    let &(_, largest) = costs.first()?;
    let mut rows = String::new();
    for (name, seconds) in costs.iter().take(MAX_ROWS) {
        let (name, time, percent) = (Escaped(name), duration(*seconds), seconds / largest * 100.0);
        _ = writeln!(
            rows,
            r#"<tr><td>{name}<td class="number">{time}<td class="share"><i style="width:{percent:.1}%"></i>"#
        );
    }
    Some(format!("<table>{rows}</table>"))
}

fn reasons(calls: &[&CallRecord]) -> Option<String> {
    let mut rows = String::new();
    for call in calls.iter().filter(|call| !call.verdict.is_hit()) {
        let (label, reason) = describe(&call.verdict);
        _ = writeln!(
            rows,
            r#"<tr><td>{}<td class="number">{label}<td>{}"#,
            Escaped(&call.source),
            Escaped(reason)
        );
    }
    (!rows.is_empty()).then(|| format!("<table>{rows}</table>"))
}

/// Returns the label and the reason to show for a call's outcome.
fn describe(verdict: &Verdict) -> (&'static str, &str) {
    match verdict {
        Verdict::Hit => ("hit", ""),
        Verdict::RemoteHit => ("remote hit", ""),
        Verdict::Miss { reason, .. } => ("miss", reason),
        Verdict::Uncached(reason) => ("not cached", reason),
        Verdict::Failed => ("failed", "the compiler reported an error"),
    }
}

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&html_escape::encode_double_quoted_attribute(self.0))
    }
}
