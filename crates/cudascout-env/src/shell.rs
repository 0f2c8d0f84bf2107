use std::ffi::OsStr;
use std::fmt;
use std::str::FromStr;

use cudascout::{Error, Result};

/// A format for setting variables.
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
    /// A toolchain file, which has CMake's own variables in place of the environment's.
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
    /// The line that sets a variable, or unsets it.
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
        let refuse = |what: &str| {
            let message = format!(
                "the {self} format cannot express {name}={}: it has {what}",
                value.display()
            );
            Error::unsupported(message)
        };
        let text = |forbidden: &[char]| {
            let text = value.to_str().ok_or_else(|| refuse("bytes that are not UTF-8"))?;
            match text.chars().find(|character| forbidden.contains(character)) {
                Some(character) => Err(refuse(&format!("the character {character:?}"))),
                None => Ok(text),
            }
        };
        Ok(match self {
            Self::Bash | Self::Zsh => {
                let quoted = shlex::bytes::try_quote(value.as_encoded_bytes())
                    .map_err(|_| refuse("a null"))?;
                [format!("export {name}=").as_bytes(), &quoted, b";\n"].concat()
            }
            Self::Fish => format!(
                "set -gx {name} '{}';\n",
                text(&[])?.replace('\\', "\\\\").replace('\'', "\\'")
            )
            .into(),
            Self::PowerShell => {
                // PowerShell takes typographic quotes for plain ones.
                let quotes = ['\'', '\u{2018}', '\u{2019}', '\u{201a}', '\u{201b}'];
                let doubled = text(&[])?
                    .chars()
                    .flat_map(|c| std::iter::repeat_n(c, 1 + usize::from(quotes.contains(&c))));
                format!("$env:{name} = '{}';\n", doubled.collect::<String>()).into()
            }
            // How to escape `%` and `!` depends on how the line is run, which cannot be known.
            Self::Cmd => format!(
                "set \"{name}={}\"\n",
                cmd_safe(text(&['%', '!', '\r', '\n'])?)
                    .ok_or_else(|| refuse("quotes around a special character"))?
            )
            .into(),
            Self::GitHub => format!("{name}={}\n", text(&['\r', '\n'])?).into(),
            // As a cache entry, it gives way to the user's own `-D`.
            Self::CMake => {
                let escaped = text(&['\r', '\n'])?
                    .replace('\\', "\\\\")
                    .replace('"', "\\\"")
                    .replace('$', "\\$");
                format!("set({name} \"{escaped}\" CACHE STRING \"\")\n").into()
            }
            // Its readers agree only on plain words, and on single quotes with no escape and no `${` within.
            Self::Dotenv => match text(&['\r', '\n', '\'', '$'])? {
                text if text.contains([' ', '\t', '#', '"']) => format!("{name}='{text}'\n").into(),
                text => format!("{name}={text}\n").into(),
            },
        })
    }
}

/// The text, unless its own quotes would leave one of cmd's operators outside ours.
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
                "the shells are bash, zsh, fish, powershell, cmd, github, cmake, dotenv and, for the command, nix"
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
