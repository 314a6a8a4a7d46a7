//! The dashboard as one HTML file, made from the sources in `page/`.

use base64::{Engine, engine::general_purpose::STANDARD};
use sha2::{Digest, Sha256};
use windlass_model::ClusterState;

use crate::{Board, Unanswered};

const HTML: &str = include_str!("../page/index.html");
const STYLES: &[&str] = &[
    include_str!("../page/theme.css"),
    include_str!("../page/style.css"),
    include_str!("../page/sections.css"),
];
/// Each comes after those that it imports.
const MODULES: &[&str] = &[
    include_str!("../page/dom.js"),
    include_str!("../page/format.js"),
    include_str!("../page/source.js"),
    include_str!("../page/parts.js"),
    include_str!("../page/summary.js"),
    include_str!("../page/history.js"),
    include_str!("../page/charts.js"),
    include_str!("../page/map.js"),
    include_str!("../page/lists.js"),
    include_str!("../page/cost.js"),
    include_str!("../page/teams.js"),
    include_str!("../page/explanation.js"),
    include_str!("../page/main.js"),
];

pub(crate) struct Page {
    pub html: String,
    /// Its Content-Security-Policy, which lets only this very script and style apply.
    pub policy: String,
}

pub(crate) fn live() -> Page {
    assemble("'self'", "")
}

/// The dashboard with the board's present content in it, for saving.
pub fn report(board: &Board, cluster: &ClusterState, title: &str) -> Result<String, Unanswered> {
    let saved = crate::report::documents(&board.scene()?, cluster, title)?;
    // Without a `<`, no name can end the element that holds it.
    Ok(assemble("'none'", &saved.to_string().replace('<', "\\u003c")).html)
}

fn assemble(connect_to: &str, saved: &str) -> Page {
    // Browsers hash a script after they have made its line endings LF.
    let (style, script) = (STYLES.concat().replace('\r', ""), script().replace('\r', ""));
    let hash = |text: &str| STANDARD.encode(Sha256::digest(text));
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; img-src data:; \
         connect-src {connect_to}; base-uri 'none'; form-action 'none'; \
         require-trusted-types-for 'script'",
        hash(&script),
        hash(&style)
    );
    let head = format!(
        "<meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n\
         <style>{style}</style>\n<script type=\"module\">{script}</script>\n\
         <script type=\"application/json\" id=\"saved\">{saved}</script>"
    );
    Page { html: HTML.replacen("<!-- page.rs -->", &head, 1), policy }
}

/// The modules as one, without their imports. So their top-level names must differ.
fn script() -> String {
    let mut in_import = false;
    let is_kept = |line: &&str| {
        let is_import = in_import || line.starts_with("import ");
        in_import = is_import && !line.trim_end().ends_with(';');
        !is_import
    };
    MODULES.iter().flat_map(|module| module.split_inclusive('\n')).filter(is_kept).collect()
}
