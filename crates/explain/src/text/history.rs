//! Records as text.

use windlass_plan::counted;

use super::{Page, Row};
use crate::view::{HistoryList, Record, RecordKind};

pub(super) fn write(list: &HistoryList) -> Page<'_> {
    let headline = match (list.records.len(), list.matched) {
        (_, 0) => "No record matches.".into(),
        (shown, all) if shown < all => {
            format!("The latest {shown} of {all} records; --limit=0 lists all")
        }
        (_, all) => counted(all, "record"),
    };
    let mut page = Page::new(&list.stamp, headline);
    page.section("", list.records.iter().map(row));
    let reach =
        list.reaches_back_to.map(|it| format!("The history reaches back to {}.", page.dated(it)));
    let thinned = list
        .thinned_until
        .map(|it| format!("Up to {it}, where many records were alike, only some have been kept."));
    page.lines.extend([String::new()].into_iter().chain(reach).chain(thinned));
    page
}

pub(super) fn row(record: &Record) -> Row {
    // The texts of a swap give their saving themselves.
    let is_plain =
        record.kind == RecordKind::Removal && record.reason.as_deref() != Some("cheaper");
    let saving =
        record.saving.filter(|_| is_plain).map_or(String::new(), |it| format!("; saves {it}"));
    let id = record.id.as_deref().unwrap_or("-");
    vec![record.time.to_string(), id.into(), format!("{}{saving}", record.text)]
}
