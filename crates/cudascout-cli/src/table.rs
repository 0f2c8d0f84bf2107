use std::fmt::{self, Display};

use anstyle::Style;

/// Rows whose columns line up. The last cell of a row is not padded.
#[derive(Default)]
pub struct Table {
    indent: &'static str,
    rows: Vec<Vec<Cell>>,
}

pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn plain(text: impl Display) -> Self {
        Self::styled(text, Style::new())
    }

    pub fn styled(text: impl Display, style: Style) -> Self {
        Self { text: text.to_string(), style }
    }

    pub fn optional(text: Option<impl Display>) -> Self {
        text.map_or_else(|| Self::plain("-"), Self::plain)
    }
}

impl Table {
    pub fn indented() -> Self {
        Self { indent: "  ", ..Self::default() }
    }

    pub fn header<const N: usize>(&mut self, titles: [&str; N]) {
        self.row(titles.map(|title| Cell::styled(title, Style::new().bold())));
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().collect());
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut widths = Vec::new();
        for row in &self.rows {
            widths.resize(widths.len().max(row.len()), 0);
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.text.chars().count().max(*width);
            }
        }
        for row in &self.rows {
            f.write_str(self.indent)?;
            for (column, (Cell { text, style }, width)) in row.iter().zip(&widths).enumerate() {
                let padding =
                    if column + 1 == row.len() { 0 } else { width + 2 - text.chars().count() };
                write!(f, "{style}{text}{style:#}{:padding$}", "")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
