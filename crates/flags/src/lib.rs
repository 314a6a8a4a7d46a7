//! The command line. One table gives the parser, `--help`, the reference page and completions.

mod checks;
mod flags;
mod help;
mod kinds;
mod syntax;
mod table;

pub use flags::{
    Address, ApiFlags, CloudFlags, ElectionFlags, Flags, GrpcExpanderFlags, HttpFlags, LogFlags,
    LogFormat, Severity,
};
pub use help::help;
pub use kinds::boolean;
pub use syntax::{Split, nearest, split};
pub use table::{Flag, SECTIONS, Section, all_flags};

/// What is wrong with a command line. Words from the user are quoted and escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FlagError {
    #[error("unknown flag {word:?}{}", suggestion(*.nearest))]
    Unknown { word: String, nearest: Option<&'static str> },
    #[error("--{0} needs a value")]
    MissingValue(&'static str),
    #[error("invalid value {value:?} for --{name}: {reason}")]
    Invalid { name: &'static str, value: String, reason: String },
    /// Flags that are well formed one by one, and that windlass cannot run with.
    #[error("{0}")]
    Refused(String),
}

fn suggestion(nearest: Option<&str>) -> String {
    match nearest {
        Some(name) => format!(": did you mean --{name}?"),
        None => ": --help lists the flags".to_owned(),
    }
}

/// Reads the words after the program's name. Of a repeated scalar the last value counts, so flags
/// that should override others go after them.
pub fn parse(args: &[String]) -> Result<Flags, FlagError> {
    let mut flags = Flags::default();
    for token in syntax::Tokens::new(args, &[]) {
        match token? {
            syntax::Token::Flag(flag, value) => flags.give(flag, value)?,
            syntax::Token::Word(word) | syntax::Token::Own(_, word) => flags.ignore(word),
        }
        if flags.help || flags.version {
            return Ok(flags);
        }
    }
    checks::finish(&mut flags)?;
    Ok(flags)
}
