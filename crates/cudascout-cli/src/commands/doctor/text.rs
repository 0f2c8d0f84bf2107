//! Formats the result of `doctor` as text.

use cudascout_doctor::{Checkup, Distribution, Machine, UsesGpu};
use cudascout_hardware::HostKind;

use crate::findings;
use crate::output::{BAD, GOOD, HINT, WARNING};
use crate::table::{Cell, Table};

pub fn render(machine: &Machine, checkup: &Checkup<'_>) -> String {
    let style = match checkup.verdict.uses_gpu {
        UsesGpu::Yes => GOOD,
        UsesGpu::Maybe => WARNING,
        UsesGpu::No => BAD,
    };
    let python = machine
        .python
        .as_ref()
        .map(|python| format!("{} ({})", python.prefix.display(), python.manager));
    let packages: Vec<_> =
        checkup.packages.iter().copied().map(Distribution::name_and_version).collect();
    let mut rows =
        Vec::from_iter((!packages.is_empty()).then(|| ("packages", Some(packages.join(", ")))));
    rows.extend(summary(machine));
    rows.extend(
        checkup.passed_tests.iter().map(|passed_test| ("proved", Some(passed_test.clone()))),
    );
    rows.extend(
        (!checkup.unchecked.is_empty()).then(|| ("unchecked", Some(checkup.unchecked.join("; ")))),
    );

    let mut table = Table::default();
    let value = |text: Option<String>| Cell::plain(text.as_deref().unwrap_or("none"));
    table.row([Cell::plain("python"), value(python)]);
    table.row([Cell::plain("verdict"), Cell::styled(&checkup.verdict, style)]);
    rows.into_iter().for_each(|(title, text)| table.row([Cell::plain(title), value(text)]));
    format!("{table}{}", findings::to_text(machine, &checkup.findings))
}

/// Returns a hint about what `--fix` would run. The command is left out if a finding has already
/// shown it.
pub fn fix_hint(machine: &Machine, checkup: &Checkup<'_>) -> String {
    let plan = checkup.plan.steps_as_fix();
    let is_already_shown = checkup.findings.iter().any(|finding| finding.fix == plan);
    match &plan {
        Some(plan) if !is_already_shown => {
            format!(
                "{HINT}`cudascout doctor --fix` runs:{HINT:#} {}\n",
                machine.shell_command(plan)
            )
        }
        _ => format!("{HINT}`cudascout doctor --fix` runs the install shown above{HINT:#}\n"),
    }
}

/// Returns the table rows for the toolkit, the driver, the GPUs and the platform.
fn summary(machine: &Machine) -> Vec<(&'static str, Option<String>)> {
    let Machine { hardware, assumed, .. } = machine;
    let toolkit = machine.survey.toolkit().ok().map(|toolkit| {
        let release = toolkit.cuda().map(|release| format!("{release} in ")).unwrap_or_default();
        format!("{release}{}", toolkit.anchor().root().display())
    });
    let driver = assumed.driver.or(machine.own_driver).map(|driver| match &machine.driver {
        Some(library) if assumed.driver.is_none() => {
            format!("{driver} in {}", library.path().display())
        }
        _ => format!("{driver}, by --driver"),
    });
    let models =
        hardware.gpus.chunk_by(|a, b| a.to_string() == b.to_string()).map(|same| {
            match same.len() {
                1 => same[0].to_string(),
                count => format!("{count} × {}", same[0]),
            }
        });
    let by_flag = if assumed.gpus.is_empty() { "" } else { ", by --gpu" };
    let gpus = (!hardware.gpus.is_empty()).then(|| models.collect::<Vec<_>>().join(", ") + by_flag);

    let platform = match hardware.kind {
        HostKind::Server => "Linux",
        HostKind::Tegra => "Jetson",
        HostKind::Wsl => "WSL2",
        HostKind::Windows => "Windows",
    };
    let platform = if hardware.is_container {
        format!("a container on {platform}")
    } else {
        platform.to_owned()
    };
    vec![("toolkit", toolkit), ("driver", driver), ("GPUs", gpus), ("platform", Some(platform))]
}
