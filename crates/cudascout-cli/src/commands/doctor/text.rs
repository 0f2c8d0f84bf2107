//! A checkup, for people.

use cudascout_doctor::{Checkup, Distribution, Machine, UsesGpu};
use cudascout_hardware::HostKind;

use crate::findings;
use crate::output::{BAD, GOOD, HINT, WARNING};
use crate::table::{Cell, Table};

pub fn of(machine: &Machine, checkup: &Checkup<'_>) -> String {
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

/// What `--fix` would do. A command that stands above already is not repeated.
pub fn offer(machine: &Machine, checkup: &Checkup<'_>) -> String {
    let plan = checkup.plan.steps_as_fix();
    match plan.as_ref().filter(|_| checkup.findings.iter().all(|finding| finding.fix != plan)) {
        Some(plan) => {
            format!(
                "{HINT}`cudascout doctor --fix` runs:{HINT:#} {}\n",
                machine.shell_command(plan)
            )
        }
        None => format!("{HINT}`cudascout doctor --fix` runs that install{HINT:#}\n"),
    }
}

/// What was checked: the toolkit, and what it must run on.
fn summary(machine: &Machine) -> Vec<(&'static str, Option<String>)> {
    let Machine { hardware, assumed, .. } = machine;
    let toolkit = machine.survey.toolkit().ok().map(|toolkit| {
        let release = toolkit.cuda().map(|release| format!("{release} in ")).unwrap_or_default();
        format!("{release}{}", toolkit.anchor().root().display())
    });
    let driver = assumed.driver.or(machine.own_driver).map(|driver| {
        match machine.driver.as_ref().filter(|_| assumed.driver.is_none()) {
            Some(library) => format!("{driver} in {}", library.path().display()),
            None => format!("{driver}, by --driver"),
        }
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
