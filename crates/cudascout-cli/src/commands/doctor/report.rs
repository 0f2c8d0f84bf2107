//! Formats the result of `doctor` as Markdown for a bug report.

use anstream::adapter::strip_str;
use cudascout_doctor::{Checkup, Distribution, Machine, Redactor};

use super::text;

/// The environment variables that the report shows. pip's and uv's index variables are left out,
/// because they may contain passwords.
const VARIABLES: [&str; 9] = [
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_ROOT",
    "CUDACXX",
    "CUDA_VISIBLE_DEVICES",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
];

pub fn markdown(machine: &Machine, checkup: &Checkup<'_>) -> String {
    let system = &machine.system;
    let versions = [format!("cudascout {} on {}", env!("CARGO_PKG_VERSION"), system.host())];
    let toolkits = machine.survey.installations().iter().map(|found| {
        let release = found.cuda().map_or("?".to_owned(), |release| release.to_string());
        format!("{release} {} {}", found.source(), found.root().display())
    });
    let wheels = machine.distributions().iter().filter(|package| package.is_cuda_component());
    let variables =
        VARIABLES.iter().filter_map(|name| Some(format!("{name}={}", system.var(name)?.display())));
    let checked = strip_str(&text::render(machine, checkup)).to_string();

    let redactor = Redactor::new(system);
    let sections = [
        ("Checkup", checked.lines().map(str::to_owned).collect::<Vec<_>>()),
        ("Versions", versions.into_iter().chain(machine.software_versions()).collect()),
        ("Toolkits", toolkits.collect()),
        ("NVIDIA's wheels", wheels.map(Distribution::name_and_version).collect()),
        ("Variables", variables.collect()),
    ];
    let section = |(title, lines): (&str, Vec<String>)| {
        let body = redactor.redact(&lines.join("\n"));
        // A path may hold backticks, which must not end the block.
        let longest = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(3.max(longest + 1));
        (!body.is_empty()).then(|| format!("### {title}\n\n{fence}text\n{body}\n{fence}\n"))
    };
    sections.into_iter().filter_map(section).collect::<Vec<_>>().join("\n")
}
