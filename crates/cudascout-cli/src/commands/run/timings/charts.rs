//! The timeline and the memory chart, which share one time axis.

use std::fmt::Write;

use cudascout_base::files;
use cudascout_nvcc::{CallRecord, Program, StepRecord};

use super::{Escaped, describe};
use crate::commands::run::summary::duration;
use crate::output::mebibytes;

/// Each program, such as ptxas, that has a colour of its own on the timings page, and its CSS
/// class.
const COLOURED: [(Program, &str); 5] = [
    (Program::Preprocessor, "preprocessor"),
    (Program::Cudafe, "cudafe"),
    (Program::Cicc, "cicc"),
    (Program::Ptxas, "ptxas"),
    (Program::HostCompiler, "host"),
];

/// The span from the start of the first compile to the end of the last.
#[derive(Clone, Copy)]
pub struct TimeAxis {
    start: f64,
    pub seconds: f64,
}

impl TimeAxis {
    /// Returns the axis that covers `calls`, which must be sorted by start time.
    pub fn of(calls: &[&CallRecord]) -> Self {
        let start = calls.first().map_or(0.0, |call| call.start);
        let seconds =
            calls.iter().map(|call| call.start + call.seconds - start).fold(0.0, f64::max);
        Self { start, seconds }
    }

    fn percent(self, moment: f64) -> f64 {
        (moment - self.start) / self.seconds.max(f64::EPSILON) * 100.0
    }

    /// Returns the CSS that positions a bar on the axis.
    fn bar_style(self, start: f64, seconds: f64) -> String {
        format!("left:{:.2}%;width:{:.2}%", self.percent(start), self.percent(self.start + seconds))
    }

    fn labels(self) -> String {
        let ticks = (0..=4).map(|quarter| {
            format!("<span>{}</span>", duration(self.seconds * f64::from(quarter) / 4.0))
        });
        format!(
            r#"<div class="row"><div></div><div class="axis">{}</div></div>"#,
            String::from_iter(ticks)
        )
    }
}

/// Returns the timeline, with a row for each call. The call's steps are drawn over a pale bar, so
/// the gaps show time spent waiting for a core or for memory.
pub fn timeline(calls: &[&CallRecord], axis: TimeAxis) -> String {
    let keys = COLOURED.map(|(program, class)| (program.name(), class)).into_iter().chain([
        ("other steps", "other"),
        ("a hit", "hit"),
        ("waiting", "call"),
    ]);
    let legend = String::from_iter(
        keys.map(|(name, class)| format!(r#"<span><i class="{class}"></i>{name}</span>"#)),
    );
    let mut html = format!(r#"<p class="legend">{legend}</p>{}"#, axis.labels());
    for call in calls {
        let (label, reason) = describe(&call.verdict);
        let class = if call.verdict.is_hit() { "hit" } else { "call" };
        let whole = axis.bar_style(call.start, call.seconds);
        let mut bars = format!(
            r#"<i class="whole {class}" style="{whole}" title="{label} {}"></i>"#,
            Escaped(reason)
        );
        for lane in lanes(&call.steps) {
            let steps = String::from_iter(lane.into_iter().map(|step| bar(step, axis)));
            _ = write!(bars, r#"<div class="lane">{steps}</div>"#);
        }
        let (path, name) = (Escaped(&call.source), Escaped(files::name_of(call.source.as_ref())));
        _ = writeln!(
            html,
            r#"<div class="row"><div title="{path}">{name}</div><div class="track">{bars}</div></div>"#
        );
    }
    html
}

/// Returns the memory chart. At each moment it shows the sum of the peak memory of the running
/// steps.
pub fn memory(calls: &[&CallRecord], axis: TimeAxis) -> Option<String> {
    let steps = calls.iter().flat_map(|call| &call.steps);
    let mut changes = Vec::from_iter(steps.flat_map(|step| {
        let bytes = step.peak_bytes as f64;
        [(step.start, bytes), (step.start + step.seconds, -bytes)]
    }));
    changes.sort_by(|one, other| one.0.total_cmp(&other.0));
    let (mut outline, mut bytes, mut peak_bytes) = (String::from("M0 0"), 0.0, 0.0_f64);
    for (moment, change) in changes {
        bytes += change;
        peak_bytes = peak_bytes.max(bytes);
        _ = write!(outline, "H{:.2}V{:.1}", axis.percent(moment), -bytes / 1e6);
    }
    let (height, peak) = (peak_bytes / 1e6, mebibytes(peak_bytes as u64));
    (peak_bytes > 0.0).then(|| {
        format!(
            r#"<div class="row"><div>at most {peak}</div><svg viewBox="0 -{height:.1} 100 {height:.1}" preserveAspectRatio="none"><path d="{outline}"/></svg></div>{}
<p>Each step counts with the most memory that it took, for as long as it ran.</p>"#,
            axis.labels()
        )
    })
}

fn bar(step: &StepRecord, axis: TimeAxis) -> String {
    let coloured = COLOURED.iter().find(|(program, _)| *program == step.program);
    let architecture = step.architecture.as_ref().map(|number| format!(" for sm_{number}"));
    format!(
        r#"<i class="{}" style="{}" title="{}{}: {}, {}"></i>"#,
        coloured.map_or("other", |(_, class)| class),
        axis.bar_style(step.start, step.seconds),
        step.program.name(),
        Escaped(&architecture.unwrap_or_default()),
        duration(step.seconds),
        mebibytes(step.peak_bytes),
    )
}

/// Distributes steps over as few lanes as possible, so that concurrent steps do not overlap.
fn lanes(steps: &[StepRecord]) -> Vec<Vec<&StepRecord>> {
    let mut steps = Vec::from_iter(steps);
    steps.sort_by(|one, other| one.start.total_cmp(&other.start));
    let mut lanes = Vec::<Vec<&StepRecord>>::new();
    for step in steps {
        // Allow a small overlap: a step's end is recorded slightly after the next step gets its
        // core.
        let is_free = |lane: &&mut Vec<&StepRecord>| {
            lane.last().is_none_or(|last| last.start + last.seconds < step.start + 0.05)
        };
        match lanes.iter_mut().find(is_free) {
            Some(lane) => lane.push(step),
            None => lanes.push(vec![step]),
        }
    }
    lanes
}
