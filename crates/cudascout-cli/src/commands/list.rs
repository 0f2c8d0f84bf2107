use cudascout_base::{Result, Verdict};
use cudascout_engine::{Installation, Request, Survey};
use serde_json::{Value, json};

use crate::json;
use crate::output::{FAINT, GOOD, Output};
use crate::table::{Cell, Table};

/// How many components fit on a line of the table. `--json` lists them all.
const COMPONENTS_SHOWN: usize = 8;

pub fn run(request: &Request, explain: bool, output: &Output) -> Result<()> {
    let survey = request.survey()?;
    let trail = survey.trail();
    output.warnings(trail.warnings());
    if output.is_json {
        return output.json(to_json(&survey)?);
    }
    let selection =
        survey.toolkit().map_or_else(|error| error.trail().clone(), |t| t.trail().clone());
    if explain {
        output.trail(
            selection
                .steps()
                .iter()
                .chain(trail.steps().iter().filter(|s| !selection.steps().contains(s))),
        );
    } else {
        output.trail(trail.steps().iter().filter(|step| step.verdict() == Verdict::Skipped));
    }

    let mut table = Table::default();
    if !survey.installations().is_empty() {
        table.header([" ", "CUDA", "SOURCE", "ROOT", "COMPONENTS"]);
    }
    for installation in survey.installations() {
        table.row([
            Cell::styled(if is_selected(&survey, installation) { "*" } else { " " }, GOOD),
            Cell::optional(installation.cuda()),
            Cell::plain(installation.source()),
            Cell::plain(installation.root().display()),
            Cell::styled(summary(&installation.components()), FAINT),
        ]);
    }
    let driver = survey.driver().map_or("none".to_owned(), |driver| match driver.version() {
        Some(version) => format!("{version}  {}", driver.path().display()),
        None => driver.path().display().to_string(),
    });
    output.text(format_args!("{table}driver: {driver}\n"))?;
    if let Err(error) = survey.toolkit() {
        output.note(error.message());
        error.help().inspect(|help| output.note(help));
    }
    Ok(())
}

fn is_selected(survey: &Survey, installation: &Installation) -> bool {
    survey.toolkit().is_ok_and(|toolkit| toolkit.anchor() == installation)
}

fn summary(components: &[&str]) -> String {
    match components.split_at_checked(COMPONENTS_SHOWN) {
        Some((shown, rest)) if rest.len() > 1 => {
            format!("{} and {} more", shown.join(" "), rest.len())
        }
        _ => components.join(" "),
    }
}

fn to_json(survey: &Survey) -> Result<Value> {
    let installations = survey.installations().iter().map(|installation| {
        Ok(json!({
            "source": installation.source().as_str(),
            "root": json::path(installation.root())?,
            "via": installation.via(),
            "cuda": json::version(installation.cuda()),
            "selected": is_selected(survey, installation),
            "components": installation.components(),
        }))
    });
    Ok(json!({
        "installations": installations.collect::<Result<Value>>()?,
        "driver": survey.driver().ok().as_ref().map(json::found).transpose()?,
        "trail": json::trail(&survey.trail()),
    }))
}
