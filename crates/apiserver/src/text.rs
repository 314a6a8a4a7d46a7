//! Shortening text for fields that have a limit.

/// The start of `text`, of at most `bytes` bytes.
pub fn truncated(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
