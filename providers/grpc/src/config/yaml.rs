//! Reads a YAML file into a struct, with complaints that name the key and the line.

use std::path::Path;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_saphyr::UserMessageFormatter;
use windlass_provider::{read_text, with_likely_cause};

use super::ConfigError;

/// `keys` are those that `T` has at any level. `convert` checks what involves several values.
pub fn read<T: DeserializeOwned + Default, U>(
    path: &Path,
    keys: &str,
    convert: impl FnOnce(T) -> Result<U, String>,
) -> Result<U, ConfigError> {
    let error = |problem| ConfigError { path: path.to_owned(), problem };
    let text = read_text(path).map_err(|why| error(format!("cannot be read: {why}")))?;
    let converted = parse::<T>(&text).and_then(|Document { value, unknown }| {
        for place in unknown {
            // The setting that such a key was meant to make must not be lost.
            let key = place.rsplit('.').next().unwrap_or_default();
            match keys.split(' ').find(|it| *it != key && it.eq_ignore_ascii_case(key)) {
                Some(meant) => return Err(format!("{place} is not a key: write {meant}")),
                None if key.contains('\u{a0}') => return Err(format!("{key:?} is not a key")),
                None => tracing::warn!("{}: ignoring the unknown key {place}", path.display()),
            }
        }
        convert(value)
    });
    converted.map_err(|problem| error(with_likely_cause(&text, problem)))
}

#[derive(Default)]
struct Document<T> {
    value: T,
    unknown: Vec<String>,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Document<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut unknown = Vec::new();
        let note = |place: serde_ignored::Path| unknown.push(place.to_string().replace("?.", ""));
        Ok(Self { value: serde_ignored::deserialize(input, note)?, unknown })
    }
}

fn parse<T: DeserializeOwned + Default>(text: &str) -> Result<Document<T>, String> {
    let explain = |error: serde_saphyr::Error| {
        let why = error.without_snippet().render_with_formatter(&UserMessageFormatter);
        why.replace("string scalar", "a single value")
            .replace("mapping start", "a mapping, with lines such as `key: value`,")
            .replace("sequence start", "a list, with each entry on a line that starts with `- `,")
    };
    // A closing `---` starts a second document, which is empty and so left out.
    let documents = serde_saphyr::from_multiple::<IgnoredAny>(text)
        .map_err(|error| format!("is not valid YAML: {}", explain(error)))?;
    if documents.len() > 1 {
        return Err("is not valid YAML of one document: take out the `---` lines".to_owned());
    }
    let documents = serde_saphyr::from_multiple(text)
        .map_err(|error| format!("{}: {}", failing_key::<T>(text), explain(error)))?;
    Ok(documents.into_iter().next().unwrap_or_default())
}

fn failing_key<T: DeserializeOwned>(text: &str) -> String {
    let mut track = serde_path_to_error::Track::new();
    let _ = serde_saphyr::with_deserializer_from_str(text, |input| {
        T::deserialize(serde_path_to_error::Deserializer::new(input, &mut track))
    });
    Some(track.path().to_string()).filter(|it| it != ".").unwrap_or_else(|| "the file".to_owned())
}
