//! A mistake in a file, and where it is.

use std::fmt::Display;

/// Its text may quote the file, so escape it for a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.in_file("scenario"))]
pub struct FileError {
    /// Counted from 1. `None` is the file as a whole.
    pub line: Option<u32>,
    /// Such as `groups[0].max`. Empty where the mistake is in no field.
    pub field: String,
    pub message: String,
}

pub(super) type Result<T> = std::result::Result<T, FileError>;

impl FileError {
    pub(super) fn new(line: Option<u32>, field: &str, message: impl Display) -> Self {
        Self { line, field: shortened(field), message: shortened(&message.to_string()) }
    }

    pub(super) fn whole(message: impl Display) -> Self {
        Self::new(None, "", message)
    }

    pub(super) fn on_line(line: u32, message: impl Display) -> Self {
        Self::new(Some(line), "", message)
    }

    /// `FILE:LINE: FIELD: MESSAGE`, which editors can jump to.
    pub fn in_file(&self, name: &str) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let colon = if self.field.is_empty() { "" } else { ": " };
        format!("{name}{line}: {}{colon}{}", self.field, self.message)
    }
}

/// Cuts the middle out of text that quotes a huge value. The fix is at the end.
fn shortened(text: &str) -> String {
    const KEPT: usize = 200;
    if text.len() <= 2 * KEPT {
        return text.to_owned();
    }
    let (head, tail) = (text.floor_char_boundary(KEPT), text.ceil_char_boundary(text.len() - KEPT));
    format!("{}...{}", &text[..head], &text[tail..])
}

/// The name that `word` is probably a slip for, whatever its case.
pub(super) fn nearest<'a>(word: &str, names: &[&'a str]) -> Option<&'a str> {
    if word.len() > 256 {
        return None;
    }
    let lowered: Vec<_> = names.iter().map(|name| name.to_lowercase()).collect();
    let found = windlass_flags::nearest(&word.to_lowercase(), lowered.iter().map(String::as_str))?;
    lowered.iter().position(|name| name == found).map(|index| names[index])
}

/// Says that `word` is no known `what`, with the likely fix or else the choices.
pub(super) fn unknown(what: &str, word: &str, names: &[&str]) -> String {
    let advice = match (nearest(word, names), names.len()) {
        (Some(name), _) => format!("did you mean {name}?"),
        (None, 0) => "there is none".to_owned(),
        (None, 1..=24) => format!("write one of {}", names.join(", ")),
        (None, _) => "none has a name like it".to_owned(),
    };
    format!("unknown {what} {word:?}: {advice}")
}

pub(super) fn unknown_resource(name: &str, built_in: &[&str]) -> String {
    match name.to_lowercase().as_str() {
        "gpu" | "gpus" => format!("unknown resource {name:?}: did you mean nvidia.com/gpu?"),
        _ => unknown("resource", name, built_in),
    }
}
