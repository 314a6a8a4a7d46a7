//! Paths of requests, in which a name stays a name.

pub fn member(collection: &str, name: &str) -> String {
    format!("{collection}/{}", escaped(name))
}

pub fn with_query(path: &str, pairs: &[(&str, &str)]) -> String {
    let joint = if path.contains('?') { '&' } else { '?' };
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    format!("{path}{joint}{query}")
}

pub fn namespaced(group: &str, namespace: &str, resource: &str) -> String {
    format!("{group}/namespaces/{}/{resource}", escaped(namespace))
}

fn escaped(segment: &str) -> String {
    form_urlencoded::byte_serialize(segment.as_bytes()).collect()
}
