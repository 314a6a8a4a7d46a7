//! A manifest as the JSON that kubectl would send for it.

use serde_json::{Number, Value as Json};
use windlass_model::yaml;

use super::{
    schema::{Part, Schema},
    tree::{Node, Value},
};

/// Leaves out keys without a value, as Kubernetes does.
pub fn to_json(manifest: &Node<'_>, schema: &'static Schema) -> Json {
    convert(manifest, Some(Part::Fields(schema)))
}

fn convert(node: &Node<'_>, part: Option<Part>) -> Json {
    match &node.value {
        Value::Null => Json::Null,
        Value::Plain(text) if matches!(part, Some(Part::Verbatim)) => text.as_ref().into(),
        Value::Plain(text) if matches!(part, Some(Part::Typed)) || !needs_quotes(text) => {
            resolve(text).unwrap_or_else(|| text.as_ref().into())
        }
        Value::Plain(text) | Value::Quoted(text) => text.as_ref().into(),
        Value::List(items) => items.iter().map(|item| convert(item, part)).collect(),
        Value::Map(entries) => {
            let part_of = |key| match part {
                Some(Part::Fields(schema)) => schema.part(key),
                // A device's attribute says which type it has.
                Some(Part::Typed) if matches!(key, "string" | "version") => Some(Part::Verbatim),
                _ => part,
            };
            let present = entries.iter().filter(|(_, node)| !node.is_null());
            present.map(|(key, node)| (key.as_ref(), convert(node, part_of(key)))).collect()
        }
    }
}

/// The boolean or number that kubectl takes an unquoted scalar for.
fn resolve(text: &str) -> Option<Json> {
    let number = || yaml::integer(text).map(Json::from).or_else(|| Some(yaml::float(text)?.into()));
    yaml::boolean(text).map(Json::from).or_else(number)
}

/// Whether only YAML 1.1 takes it for a boolean or a number, as with `yes` and `007`. Where text
/// belongs, Kubernetes refuses those. Version 1 of the scenario format reads them as text.
pub fn needs_quotes(text: &str) -> bool {
    resolve(text).is_some()
        && text.parse::<Number>().is_err()
        && !["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(text))
}
