//! The flag table as the reference page.

use windlass_flags::{Flag, SECTIONS};

const SYNTAX: &str = "\
# Flags

<!-- Generated from crates/flags/src/table. To refresh: UPDATE_DOCS=1 cargo test -->

windlass takes the flags of Cluster Autoscaler 1.31 to 1.36. Where a default changed between those
releases, it is the newest. Its own flags are `--scale-up-gather-quiet`, `--scale-up-gather-first`,
`--scale-up-gather-max`, `--learned-headroom`, `--learned-headroom-max-cost-percentage`, `--learned-headroom-time-zone`,
`--max-removals-per-hour`, `--replace-nodes`, `--replace-min-saving`, `--replace-min-node-age`,
`--replace-eviction-cost`, `--replace-payback-time`, `--steer-pods`,
`--replace-max-at-once`, `--replace-max-per-hour`, `--replace-window`, `--repair-nodes`,
`--repair-max-unhealthy-percentage`, `--replace-outdated-nodes`, `--max-node-age`, `--node-drain-deadline`,
`--disruption-budget`, `--replace-on-rebalance`, `--interruption-queue`, `--lifecycle-hook`, `--enable-zonal-shift`,
`--fetch-prices`, `--price-file`, `--currency`, `--cost-label`, `--aws-regions`, `--ui-address`, `--dry-run`, `--allow-unsupported-flags`
and `--version`.

## Syntax

| Subject | Rule |
| --- | --- |
| Values | Write `--name=value` or `--name value`. `_` in a name is the same as `-`. |
| Switches | `--name` is true and `--name=false` is false. `--name false` is **true**, and warns of a stray word. |
| Repeats | A flag shown with `...` adds up. Of any other, the last value counts. |
| Durations | Numbers with the units `ns`, `us`, `ms`, `s`, `m` and `h`, as in `1h30m`. |
| Mistakes | An unknown flag or a bad value prints one message and exits with status 2. Unlike Cluster Autoscaler, windlass refuses negative counts, ratios and durations. |
";

/// The text of `docs/flags.md`.
pub fn markdown() -> String {
    let mut page = SYNTAX.to_owned();
    for section in SECTIONS {
        page += &format!("\n## {}\n\n", section.title);
        page += &match section.inert {
            Some(note) => format!("{note}\n\n{}", inert_table(section.flags)),
            None => table(section.flags),
        };
    }
    page
}

fn table(flags: &[Flag]) -> String {
    let rows = flags.iter().map(|flag| {
        let default = flag.default.map(|value| format!("`{value}`")).unwrap_or_default();
        format!("| `{}` | {default} | {} |\n", flag.usage(), flag.help)
    });
    "| Flag | Default | Meaning |\n| --- | --- | --- |\n".to_owned() + &rows.collect::<String>()
}

fn inert_table(flags: &[Flag]) -> String {
    let rows = flags.chunk_by(|one, next| one.help == next.help).map(|alike| {
        let names: Vec<_> = alike.iter().map(|flag| format!("`--{}`", flag.name)).collect();
        format!("| {} | {} |\n", names.join(", "), alike[0].help)
    });
    "| Flags | Note |\n| --- | --- |\n".to_owned() + &rows.collect::<String>()
}
