//! Writing for people.

use std::io::{self, Write};

use serde::Serialize;

use crate::Failure;

/// Writes to standard output. Unlike `print!`, it does not panic on a closed pipe or a full disk.
pub fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
    written.map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::OutputClosed,
        _ => Failure::Fatal(format!("cannot write to standard output: {error}")),
    })
}

/// Tells the user something beside a command's output. It is no error if nobody hears it.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "windlass: note: {}", escape(text));
}

/// Keeps outside text from starting a line of its own, steering a terminal or reordering a line.
pub fn escape(text: &str) -> String {
    escape_with(text, |c| c.escape_default().to_string())
}

pub fn escape_lines(lines: &[String]) -> String {
    lines.iter().map(|line| escape(line) + "\n").collect()
}

/// Does the same for JSON, whose own escapes cover only ASCII, without changing its meaning.
pub fn escape_json(json: &str) -> String {
    escape_with(json, |c| if c == '\n' { c.into() } else { format!("\\u{:04x}", u32::from(c)) })
}

pub fn pretty_json(value: &impl Serialize) -> Result<String, Failure> {
    Ok(escape_json(&serde_json::to_string_pretty(value).map_err(Failure::fatal)?) + "\n")
}

fn escape_with(text: &str, spell: fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if steers(c) {
            escaped += &spell(c);
        } else {
            escaped.push(c);
        }
    }
    escaped
}

fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
