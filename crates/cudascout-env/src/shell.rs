use std::ffi::OsStr;
use std::fmt;
use std::str::FromStr;

use cudascout::{Error, Result};

/// A shell or file format in which variables can be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shell {
    /// bash, or any POSIX shell.
    Bash,
    /// zsh.
    Zsh,
    /// fish.
    Fish,
    /// PowerShell.
    PowerShell,
    /// Windows' `cmd.exe`.
    Cmd,
    /// The file that GitHub Actions names in `GITHUB_ENV`.
    GitHub,
    /// A CMake toolchain file, which sets CMake variables instead of environment variables.
    CMake,
    /// A `.env` file, for editors and Docker Compose.
    Dotenv,
}

const NAMES: [(&str, Shell); 10] = [
    ("bash", Shell::Bash),
    ("zsh", Shell::Zsh),
    ("fish", Shell::Fish),
    ("powershell", Shell::PowerShell),
    ("cmd", Shell::Cmd),
    ("github", Shell::GitHub),
    ("cmake", Shell::CMake),
    ("dotenv", Shell::Dotenv),
    ("sh", Shell::Bash),
    ("pwsh", Shell::PowerShell),
];

impl Shell {
    /// Returns the line that sets a variable, or that unsets it if `value` is `None`.
    pub(crate) fn line(self, name: &str, value: Option<&OsStr>) -> Result<Vec<u8>> {
        let Some(value) = value else {
            return Ok(Vec::from(match self {
                Self::Bash | Self::Zsh => format!("unset {name};\n"),
                Self::Fish => format!("set -e {name};\n"),
                Self::PowerShell => format!("$env:{name} = $null;\n"),
                Self::Cmd => format!("set \"{name}=\"\n"),
                Self::GitHub | Self::Dotenv => format!("{name}=\n"),
                Self::CMake => format!("unset({name} CACHE)\n"),
            }));
        };
        let cannot_express = |what: &str| {
            let message = format!(
                "the {self} format cannot express {name}={}: it has {what}",
                value.display()
            );
            Error::unsupported(message)
        };
        let text = |forbidden: &[char]| {
            let text = value.to_str().ok_or_else(|| cannot_express("bytes that are not UTF-8"))?;
            match text.chars().find(|character| forbidden.contains(character)) {
                Some(character) => Err(cannot_express(&format!("the character {character:?}"))),
                None => Ok(text),
            }
        };
        Ok(match self {
            Self::Bash | Self::Zsh => {
                let quoted = shlex::bytes::try_quote(value.as_encoded_bytes())
                    .map_err(|_| cannot_express("a null byte"))?;
                [format!("export {name}=").as_bytes(), &quoted, b";\n"].concat()
            }
            Self::Fish => format!(
                "set -gx {name} '{}';\n",
                text(&[])?.replace('\\', "\\\\").replace('\'', "\\'")
            )
            .into(),
            Self::PowerShell => {
                // PowerShell treats typographic single quotes like plain ones, so all are doubled.
                let quotes = ['\'', '\u{2018}', '\u{2019}', '\u{201a}', '\u{201b}'];
                let doubled = text(&[])?
                    .chars()
                    .flat_map(|c| std::iter::repeat_n(c, 1 + usize::from(quotes.contains(&c))));
                format!("$env:{name} = '{}';\n", doubled.collect::<String>()).into()
            }
            // The escapes for `%` and `!` depend on how the line is run, which cannot be known
            // here.
            Self::Cmd => format!(
                "set \"{name}={}\"\n",
                cmd_safe(text(&['%', '!', '\r', '\n'])?)
                    .ok_or_else(|| cannot_express("quotes around a special character"))?
            )
            .into(),
            Self::GitHub => format!("{name}={}\n", text(&['\r', '\n'])?).into(),
            // The variable is a cache entry, so the user's own `-D` overrides it.
            Self::CMake => {
                let escaped = text(&['\r', '\n'])?
                    .replace('\\', "\\\\")
                    .replace('"', "\\\"")
                    .replace('$', "\\$");
                format!("set({name} \"{escaped}\" CACHE STRING \"\")\n").into()
            }
            // The programs that read `.env` files agree only on unquoted words, and on
            // single-quoted text that has no escapes and no `${`.
            Self::Dotenv => match text(&['\r', '\n', '\'', '$'])? {
                text if text.contains([' ', '\t', '#', '"']) => format!("{name}='{text}'\n").into(),
                text => format!("{name}={text}\n").into(),
            },
        })
    }
}

/// Returns `text` if it is safe within cmd's `set "NAME=text"`. It is not if its own double quotes
/// would leave an operator such as `&` unquoted.
fn cmd_safe(text: &str) -> Option<&str> {
    let mut unquoted = text.split('"').skip(1).step_by(2);
    unquoted.all(|part| !part.contains(['&', '|', '<', '>', '^', '(', ')'])).then_some(text)
}

impl FromStr for Shell {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        known.map(|(_, shell)| *shell).ok_or_else(|| {
            Error::invalid(format!("unknown shell `{text}`")).with_help(
                "the shells are bash, zsh, fish, powershell, cmd, github, cmake and dotenv; \
                 `cudascout env` also accepts nix"
                    .to_owned(),
            )
        })
    }
}

impl fmt::Display for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES.iter().find(|(_, shell)| shell == self).map_or("", |(name, _)| name))
    }
}
