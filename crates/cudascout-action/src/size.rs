//! Parsing sizes in environment variables.

use cudascout_base::{Error, Result, System};

/// Parses the environment variable `name` as a size in bytes, such as `500M`, `2 GiB` or `4096`.
/// Returns `None` if it is not set.
pub fn parse_variable(system: &System, name: &str) -> Result<Option<u64>> {
    let Some(text) = system.text_var(name) else { return Ok(None) };
    let upper = text.to_ascii_uppercase();
    let trimmed = upper.trim_end_matches('B').trim_end_matches('I');
    let unit = ['K', 'M', 'G', 'T']
        .iter()
        .position(|unit| trimmed.ends_with(*unit))
        .map_or(0, |index| index + 1);
    match trimmed[..trimmed.len() - unit.min(1)].trim().parse::<f64>() {
        Ok(number) if number >= 0.0 => Ok(Some((number * 1024_f64.powi(unit as i32)) as u64)),
        _ => Err(Error::invalid(format!("{name}: `{text}` is not a size such as 500M or 5G"))),
    }
}
