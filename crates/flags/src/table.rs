//! Every flag, by section.

use crate::Flags;

/// Rows of `"name": KIND = "default" => field.of.flags;`, each under its help. A row without a
/// field has its value checked and then dropped.
macro_rules! rows {
    ($(
        $(#[doc = $help:literal])+
        $name:literal: $kind:ident $(= $default:literal)? $(=> $($field:ident).+)?;
    )+) => {
        &[$($crate::Flag {
            name: $name,
            placeholder: $crate::kinds::$kind.placeholder,
            default: rows!(@default $($default)?),
            help: concat!($($help),+).trim_ascii(),
            set: rows!(@set $kind $($($field).+)?),
        }),+]
    };
    (@default) => { None };
    (@default $default:literal) => { Some($default) };
    (@set $kind:ident) => {
        |_, text| ($crate::kinds::$kind.store)(&mut Default::default(), text)
    };
    (@set $kind:ident $($field:ident).+) => {
        |flags, text| ($crate::kinds::$kind.store)(&mut flags.$($field).+, text)
    };
}

mod inert;
mod process;
mod scaling;

pub struct Flag {
    pub name: &'static str,
    /// Stands for the value in help. A switch has none.
    pub placeholder: Option<&'static str>,
    pub default: Option<&'static str>,
    pub help: &'static str,
    pub(crate) set: fn(&mut Flags, &str) -> Result<(), String>,
}

pub struct Section {
    pub title: &'static str,
    /// Set on sections whose flags do nothing: says what happens when one is given.
    pub inert: Option<&'static str>,
    pub flags: &'static [Flag],
}

pub static SECTIONS: [&Section; 16] = [
    &process::CLOUD,
    &process::KUBERNETES,
    &scaling::SCALE_UP,
    &scaling::BATCH,
    &scaling::LIMITS,
    &scaling::BALANCING,
    &scaling::SCALE_DOWN,
    &scaling::REPLACEMENT,
    &scaling::LIFECYCLE,
    &scaling::DRAIN,
    &scaling::HEALTH,
    &process::ELECTION,
    &process::MONITORING,
    &process::GENERAL,
    &process::OLD_NAMES,
    &inert::NO_EFFECT,
];

/// Whether a flag bears on what is decided, and not on what is connected to or reported.
pub(crate) fn shapes_decisions(name: &str) -> bool {
    use scaling::{
        BALANCING, BATCH, DRAIN, HEALTH, LIFECYCLE, LIMITS, REPLACEMENT, SCALE_DOWN, SCALE_UP,
    };
    const ELSEWHERE: [&str; 6] = [
        "cloud-provider",
        "cluster-name",
        "namespace",
        "scan-interval",
        "ignore-taint",
        "max-empty-bulk-delete",
    ];
    let sections = [
        &SCALE_UP,
        &BATCH,
        &LIMITS,
        &BALANCING,
        &SCALE_DOWN,
        &REPLACEMENT,
        &LIFECYCLE,
        &DRAIN,
        &HEALTH,
    ];
    ELSEWHERE.contains(&name)
        || sections.iter().flat_map(|it| it.flags).any(|flag| flag.name == name)
}

pub fn all_flags() -> impl Iterator<Item = &'static Flag> {
    SECTIONS.iter().flat_map(|section| section.flags)
}
