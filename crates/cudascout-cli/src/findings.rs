//! Findings, as `why` and `doctor` both show them.

use cudascout_doctor::{Finding, Machine, Severity};
use serde_json::{Value, json};

use crate::output::{BAD, DOUBTFUL, FAILURE, FAINT, GOOD, HINT, SUCCESS};

pub fn to_json(machine: &Machine, findings: &[Finding]) -> Value {
    let one = |finding: &Finding| json!({ "code": finding.code.as_str(), "severity": finding.severity.to_string(), "message": finding.message, "fix": finding.fix.as_ref().map(|fix| machine.word(fix)) });
    findings.iter().map(one).collect()
}

/// Each finding, and then the verdict.
pub fn to_text(machine: &Machine, findings: &[Finding]) -> String {
    let one = |Finding { severity, code, message, fix }: &Finding| {
        let style = match severity {
            Severity::Error => BAD,
            Severity::Warning => DOUBTFUL,
            Severity::Info => FAINT,
        };
        let fix = fix
            .as_ref()
            .map(|fix| format!("  {HINT}fix:{HINT:#} {}\n", machine.word(fix)))
            .unwrap_or_default();
        format!("{style}{severity}[{}]{style:#} {message}\n{fix}", code.as_str())
    };
    let count = |severity: Severity| match findings
        .iter()
        .filter(|finding| finding.severity == severity)
        .count()
    {
        0 => format!("no {severity}s"),
        1 => format!("1 {severity}"),
        count => format!("{count} {severity}s"),
    };
    let style = if status(findings) == SUCCESS { GOOD } else { BAD };
    let listed: String = findings.iter().map(one).collect();
    format!("\n{listed}{style}{}, {}{style:#}\n", count(Severity::Error), count(Severity::Warning))
}

pub fn status(findings: &[Finding]) -> u8 {
    if findings.iter().any(|finding| finding.severity == Severity::Error) {
        FAILURE
    } else {
        SUCCESS
    }
}
