//! What could not be understood, and where.

use std::fmt::Display;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}{}{message}", if path.is_empty() { "" } else { ": " })]
pub struct DecodeError {
    path: String,
    message: String,
}

impl DecodeError {
    pub(crate) fn at(path: impl Display, message: impl Display) -> Self {
        Self { path: path.to_string(), message: message.to_string() }
    }

    /// An error about the input as a whole.
    pub(crate) fn whole(message: impl Display) -> Self {
        Self::at("", message)
    }

    /// The field, such as `spec.containers[0].resources.requests.cpu`. Empty for the whole input.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// What is wrong, without the path.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl From<prost::DecodeError> for DecodeError {
    fn from(error: prost::DecodeError) -> Self {
        Self::whole(error)
    }
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        Self::whole(format_args!("not the JSON that Kubernetes sends: {error}"))
    }
}

/// The first problems met in one object. Conversion notes them and carries on.
#[derive(Debug, Default)]
pub(crate) struct Problems {
    fault: Option<DecodeError>,
    remark: Option<DecodeError>,
}

impl Problems {
    pub fn starting_with(fault: DecodeError) -> Self {
        Self { fault: Some(fault), remark: None }
    }

    /// Notes a field without which the object cannot be trusted.
    pub fn report(&mut self, path: impl Display, message: impl Display) {
        self.fault.get_or_insert_with(|| DecodeError::at(path, message));
    }

    /// Notes a field that is safe to ignore.
    pub fn remark(&mut self, path: impl Display, message: impl Display) {
        self.remark.get_or_insert_with(|| DecodeError::at(path, message));
    }

    /// The meaning of `word`, for a field that takes one of a few. An empty word among the
    /// choices gives the field's default.
    pub fn choose<T: Copy>(
        &mut self,
        path: impl Display,
        word: &str,
        choices: &[(&str, T)],
    ) -> Option<T> {
        let found = choices.iter().find(|(known, _)| *known == word).map(|(_, meaning)| *meaning);
        if found.is_none() {
            let known: Vec<_> = choices.iter().map(|c| c.0).filter(|c| !c.is_empty()).collect();
            self.report(path, format_args!("{word:?} is not known: write {}", known.join(" or ")));
        }
        found
    }

    pub fn fault(&self) -> Option<&DecodeError> {
        self.fault.as_ref()
    }

    pub fn into_worst(self) -> Option<DecodeError> {
        self.fault.or(self.remark)
    }
}
