//! Findings, as `why` and `doctor` both show them.

use cudascout_doctor::{Cause, Code, Finding, Fix, Machine, Severity};
use serde_json::{Value, json};

use crate::output::{BAD, FAILURE, FAINT, GOOD, HINT, SUCCESS, WARNING};

/// The most lines of evidence below a cause. The JSON has all.
const EVIDENCE: usize = 4;

pub fn to_json(machine: &Machine, findings: &[Finding]) -> Value {
    let one = |finding: &Finding| {
        json!({
            "code": finding.code.as_str(),
            "severity": finding.severity.to_string(),
            "message": finding.message,
            "fix": finding.fix.as_ref().map(|fix| machine.shell_command(fix)),
            "package": finding.package,
            "component": finding.component,
        })
    };
    findings.iter().map(one).collect()
}

pub fn causes_to_json(machine: &Machine, findings: &[Finding]) -> Value {
    let one = |cause: &Cause<'_>| {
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
    Cause::all(findings).iter().map(one).collect()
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

/// Each cause, and then their count.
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
    // Beside an error, what is only worth knowing is a distraction.
    let is_shown = |cause: &&Cause<'_>| {
        status(findings) == SUCCESS
            || cause.first().severity != Severity::Info
            || cause.first().code == Code::Unchecked
    };
    let (shown, notes): (Vec<_>, Vec<_>) = causes.iter().partition(is_shown);
    let mut listed: String = shown.iter().map(|cause| cause_to_text(machine, cause)).collect();
    listed.extend(
        (!notes.is_empty())
            .then(|| format!("{FAINT}info: {} more, which --json lists{FAINT:#}\n", notes.len())),
    );
    format!("\n{listed}{style}{}, {}{style:#}\n", count(Severity::Error), count(Severity::Warning))
}

fn cause_to_text(machine: &Machine, cause: &Cause<'_>) -> String {
    let Finding { severity, code, fix, .. } = cause.first();
    let (style, shown) = match severity {
        Severity::Error => (BAD, EVIDENCE),
        Severity::Warning => (WARNING, EVIDENCE),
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

pub fn status(findings: &[Finding]) -> u8 {
    if findings.iter().any(|finding| finding.severity == Severity::Error) {
        FAILURE
    } else {
        SUCCESS
    }
}
