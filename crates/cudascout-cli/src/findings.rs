//! Formats findings as text and JSON, for both `why` and `doctor`.

use cudascout_doctor::{Cause, Code, Finding, Fix, Machine, Severity};
use serde_json::{Value, json};

use crate::output::{BAD, FAILURE, FAINT, GOOD, HINT, SUCCESS, WARNING};

/// The most findings that are printed below the summary of their shared cause. The JSON output has
/// them all.
const MAX_EVIDENCE_LINES: usize = 4;

pub fn to_json(machine: &Machine, findings: &[Finding]) -> Value {
    let item_to_json = |finding: &Finding| {
        json!({
            "code": finding.code.as_str(),
            "severity": finding.severity.to_string(),
            "message": finding.message,
            "fix": finding.fix.as_ref().map(|fix| machine.shell_command(fix)),
            "package": finding.package,
            "component": finding.component,
        })
    };
    findings.iter().map(item_to_json).collect()
}

/// Groups findings by cause. Each cause refers to its findings by their index in `findings`.
pub fn causes_to_json(machine: &Machine, findings: &[Finding]) -> Value {
    let item_to_json = |cause: &Cause<'_>| {
        let first = cause.first();
        let index =
            |finding: &&Finding| findings.iter().position(|other| std::ptr::eq(other, *finding));
        json!({
            "code": first.code.as_str(),
            "severity": first.severity.to_string(),
            "summary": cause.summary,
            "findings": cause.findings.iter().filter_map(index).collect::<Value>(),
            "steps": steps_to_json(machine, first.fix.clone().map(Fix::into_steps).unwrap_or_default()),
        })
    };
    Cause::all(findings).iter().map(item_to_json).collect()
}

pub fn steps_to_json(machine: &Machine, steps: Vec<Fix>) -> Value {
    let mut listed = Vec::new();
    for step in &steps {
        let describe = |argv: Value, text: String| json!({ "action": step.action(), "targets": step.targets(), "argv": argv, "text": text });
        let invocations = machine.invocations(step);
        if invocations.is_empty() {
            listed.push(describe(Value::Null, machine.shell_command(step)));
        }
        for invocation in &invocations {
            let argv = invocation.argv.iter().map(|arg| arg.to_string_lossy()).collect();
            listed.push(describe(argv, machine.shell_line(invocation)));
        }
    }
    listed.into()
}

/// Formats each cause, followed by the number of errors and warnings.
pub fn to_text(machine: &Machine, findings: &[Finding]) -> String {
    let causes = Cause::all(findings);
    let count = |severity: Severity| match causes
        .iter()
        .filter(|cause| cause.first().severity == severity)
        .count()
    {
        0 => format!("no {severity}s"),
        1 => format!("1 {severity}"),
        count => format!("{count} {severity}s"),
    };
    let style = if status(findings) == SUCCESS { GOOD } else { BAD };
    // If there is an error, informational findings would distract from it and are hidden, except
    // those about checks that did not run.
    let is_shown = |cause: &&Cause<'_>| {
        status(findings) == SUCCESS
            || cause.first().severity != Severity::Info
            || cause.first().code == Code::Unchecked
    };
    let (shown, hidden): (Vec<_>, Vec<_>) = causes.iter().partition(is_shown);
    let mut listed: String = shown.iter().map(|cause| cause_to_text(machine, cause)).collect();
    if !hidden.is_empty() {
        listed += &format!("{FAINT}info: {} more, which --json lists{FAINT:#}\n", hidden.len());
    }
    format!("\n{listed}{style}{}, {}{style:#}\n", count(Severity::Error), count(Severity::Warning))
}

fn cause_to_text(machine: &Machine, cause: &Cause<'_>) -> String {
    let Finding { severity, code, fix, .. } = cause.first();
    let (style, shown) = match severity {
        Severity::Error => (BAD, MAX_EVIDENCE_LINES),
        Severity::Warning => (WARNING, MAX_EVIDENCE_LINES),
        Severity::Info => (FAINT, 0),
    };
    let evidence = cause.evidence();
    let rest = (evidence.len() > shown)
        .then(|| format!("and {} more, which --json lists", evidence.len() - shown));
    let mut text = format!("{style}{severity}[{}]{style:#} {}\n", code.as_str(), cause.summary);
    text.extend(
        evidence
            .into_iter()
            .take(shown)
            .chain(rest.as_deref())
            .map(|line| format!("  {FAINT}{line}{FAINT:#}\n")),
    );
    text.extend(
        fix.as_ref().map(|fix| format!("  {HINT}fix:{HINT:#} {}\n", machine.shell_command(fix))),
    );
    text
}

/// Returns the exit status: a failure if any finding is an error.
pub fn status(findings: &[Finding]) -> u8 {
    if findings.iter().any(|finding| finding.severity == Severity::Error) {
        FAILURE
    } else {
        SUCCESS
    }
}
