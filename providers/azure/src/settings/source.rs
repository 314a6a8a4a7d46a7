//! A JSON file under environment variables. No error quotes a value, which may be a secret.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Map, Value};
use windlass_provider::read_text;

use crate::ConfigError;

pub type Variables = BTreeMap<String, String>;

/// A setting's keys in the file and its variables. Variables win, and so do earlier names.
#[derive(Clone, Copy)]
pub struct Key(pub &'static [&'static str], pub &'static [&'static str]);

pub struct Source {
    /// The flag or variable that names the file.
    setting: &'static str,
    file: Map<String, Value>,
    variables: Variables,
}

impl Source {
    pub fn read(
        setting: &'static str,
        path: Option<&Path>,
        variables: Variables,
    ) -> Result<Self, ConfigError> {
        let file = path.map(|path| {
            let object = read_text(path).and_then(|text| match serde_json::from_str(&text) {
                Ok(Value::Object(object)) => Ok(object),
                Ok(_) => Err("not a JSON object".to_owned()),
                Err(error) => Err(format!("not JSON: {error}")),
            });
            object.map_err(|problem| ConfigError::File { setting, path: path.into(), problem })
        });
        Ok(Self { setting, file: file.transpose()?.unwrap_or_default(), variables })
    }

    pub fn text(&self, key: Key) -> Result<Option<String>, ConfigError> {
        self.get(key, "must be a string", |value| value.as_str().map(String::from))
    }

    pub fn required(&self, key: Key, what: &str) -> Result<String, ConfigError> {
        self.text(key)?.ok_or_else(|| self.mistake(key, format!("is missing: set it to {what}")))
    }

    pub fn switch(&self, key: Key) -> Result<Option<bool>, ConfigError> {
        self.get(key, "must be true or false", |value| match value {
            Value::String(text) => windlass_provider::switch(text).ok(),
            _ => value.as_bool(),
        })
    }

    pub fn is_on(&self, key: Key) -> Result<bool, ConfigError> {
        Ok(self.switch(key)?.unwrap_or(false))
    }

    /// A number above zero. Zero stands for the default, because tools write it for unset fields.
    pub fn amount(&self, key: Key) -> Result<Option<f64>, ConfigError> {
        let number = self.get(key, "must be a number from 0 up", |value| {
            let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
            number.filter(|number| number.is_finite() && *number >= 0.0)
        });
        Ok(number?.filter(|number| *number > 0.0))
    }

    pub fn mistake(&self, key: Key, problem: impl Into<String>) -> ConfigError {
        ConfigError::Setting { place: self.place(key), problem: problem.into() }
    }

    /// Where the setting was given, or else where it could be.
    pub fn place(&self, key: Key) -> String {
        self.find(key).map(|(place, _)| place).unwrap_or_else(|| match key {
            Key([name, ..], [variable, ..]) => format!("{variable} (or {})", self.in_file(name)),
            Key([name, ..], []) => self.in_file(name),
            Key([], variables) => variables.join(" or "),
        })
    }

    fn get<T>(
        &self,
        key: Key,
        problem: &str,
        convert: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>, ConfigError> {
        let convert = |(_, value)| convert(&value).ok_or_else(|| self.mistake(key, problem));
        self.find(key).map(convert).transpose()
    }

    /// The first value that is not blank, and its place. Keys match in any letter case, as in Go.
    fn find(&self, Key(names, variables): Key) -> Option<(String, Value)> {
        let from_variables = variables
            .iter()
            .filter_map(|name| Some((name.to_string(), self.variables.get(*name)?.trim().into())));
        let from_file = names.iter().flat_map(|name| {
            let entries = self.file.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
            entries.map(|(key, value)| (self.in_file(key), value.clone()))
        });
        from_variables.chain(from_file).find(|(_, value)| !value.is_null() && value != "")
    }

    fn in_file(&self, name: &str) -> String {
        format!("{name} in {}", self.setting)
    }
}
