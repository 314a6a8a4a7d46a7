//! Lists, read in pages and decoded as the bytes come.

use serde_json::Value;
use windlass_apiserver::{Api, ApiError};
use windlass_model::Kind;
use windlass_objects::{Decoded, Encoding, ListDecoder};

use crate::paths::with_query;

const PAGE: (&str, &str) = ("limit", "500");

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    /// From the API server's cache, which is far cheaper for it and lags as much as a watch does.
    Cached,
    /// No older than any write that has been acknowledged.
    Latest,
}

/// Hands each item to `each`, and returns the list's resource version.
pub async fn list(
    api: &Api,
    kind: Kind,
    path: &str,
    freshness: Freshness,
    mut each: impl FnMut(Decoded),
) -> Result<String, ApiError> {
    let mut page = match freshness {
        Freshness::Cached => with_query(path, &[PAGE, ("resourceVersion", "0")]),
        Freshness::Latest => with_query(path, &[PAGE]),
    };
    loop {
        let mut reply = api.open(&page, Encoding::preferred_for(kind)).await?;
        let mut decoder = ListDecoder::new(kind, reply.encoding());
        while let Some(chunk) = reply.chunk().await? {
            decoder.push(chunk, &mut each).map_err(ApiError::unreadable)?;
        }
        let meta = decoder.finish().map_err(ApiError::unreadable)?;
        match meta.continue_token {
            Some(token) => page = with_query(path, &[PAGE, ("continue", &token)]),
            None => return Ok(meta.resource_version),
        }
    }
}

/// Whole objects, each given the `apiVersion` and `kind` that a list leaves out of its items.
pub async fn list_json(api: &Api, path: &str, mut each: impl FnMut(Value)) -> Result<(), ApiError> {
    let mut page = with_query(path, &[PAGE]);
    loop {
        let mut list = api.get(&page).await?;
        let items: Option<Vec<serde_json::Map<_, _>>> =
            serde_json::from_value(list["items"].take()).map_err(ApiError::unreadable)?;
        let kind = list["kind"].as_str().and_then(|kind| kind.strip_suffix("List"));
        for mut item in items.into_iter().flatten() {
            item.entry("apiVersion").or_insert(list["apiVersion"].clone());
            item.entry("kind").or_insert(kind.into());
            each(item.into());
        }
        match list["metadata"]["continue"].as_str() {
            None | Some("") => return Ok(()),
            Some(token) => page = with_query(path, &[PAGE, ("continue", token)]),
        }
    }
}
