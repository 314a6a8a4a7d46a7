//! The table as `--help`.

use crate::{
    Flag,
    table::{SECTIONS, Section},
};

const WIDTH: usize = 80;

/// The flags by section, for a terminal. Those that do nothing are only named.
pub fn help() -> String {
    let sections: Vec<_> = SECTIONS.iter().map(|section| help_section(section)).collect();
    sections.join("\n").replace('`', "")
}

fn help_section(section: &Section) -> String {
    let body = match section.inert {
        Some(note) => {
            let names: Vec<_> = section.flags.iter().map(|flag| flag.name).collect();
            wrap(note, 2) + &wrap(&format!("--{}", names.join(" --")), 6)
        }
        None => section.flags.iter().map(help_entry).collect(),
    };
    format!("{}:\n{body}", section.title)
}

fn help_entry(flag: &Flag) -> String {
    let default = flag.default.map(|value| format!("  (default {value})")).unwrap_or_default();
    format!("  {}{default}\n{}", flag.usage(), wrap(flag.help, 6))
}

impl Flag {
    pub fn usage(&self) -> String {
        match self.placeholder {
            Some(placeholder) => format!("--{}={placeholder}", self.name),
            None => format!("--{}", self.name),
        }
    }
}

fn wrap(text: &str, indent: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + 1 + word.len() <= WIDTH => *line += &format!(" {word}"),
            _ => lines.push(" ".repeat(indent) + word),
        }
    }
    lines.join("\n") + "\n"
}
