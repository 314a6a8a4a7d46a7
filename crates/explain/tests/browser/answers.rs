//! The questions that people bring to the page.

use std::fs;

use anyhow::Result;
use serde_json::json;
use windlass_engine::{Decision, Observer};
use windlass_model::{Node, OwnerKind, Timestamp, fixtures};
use windlass_testbed::Tab;

use crate::{site::Site, workers};

/// The live page and its report.
fn both(site: &Site, mut check: impl FnMut(&mut Tab) -> Result<()>) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let report = folder.path().join("report.html");
    fs::write(&report, windlass_explain::report(&site.board, &site.cluster, "a run")?)?;
    for url in [site.url.clone(), format!("file://{}", report.display())] {
        let mut tab = Tab::open(&url)?;
        tab.wait_for_text("#teams", "Total")?;
        check(&mut tab)?;
    }
    Ok(())
}

#[test]
fn every_pod_workload_and_former_node_is_found_also_in_a_report() -> Result<()> {
    let mut site = workers(8)?;
    for number in 0..6 {
        let pod = fixtures::pod(&format!("warehouse-{number}"), "cpu=6");
        site.cluster.put(pod.owned_by(OwnerKind::StatefulSet, "warehouse").into());
    }
    site.remove_node("node-8");
    site.pass();
    both(&site, |tab| {
        for (name, answer) in [
            ("default/warehouse-5", "request at most 4 cpu"),
            ("default/warehouse", "of 6 in all"),
            ("house-4", "request at most 4 cpu"),
            ("node-8", "windlass did not remove it"),
            ("default/on-node-2", "It is on node node-2"),
        ] {
            tab.search(name)?;
            tab.wait_for_text("#subject", name)?;
            tab.wait_for_text("#sheet", answer)?;
        }
        tab.click("a.tile[data-key=node-1]")?;
        tab.wait_for_text("#subject", "node-1")?;
        tab.click("#sheet dd a")?;
        tab.wait_for_text("#sheet", "It is on node node-1")?;
        tab.press("Escape")?;

        assert_eq!(tab.count("#scale-down a")?, 5);
        tab.click("#scale-down [data-more]")?;
        tab.wait_for("document.querySelectorAll('#scale-down a').length === 7")
    })
}

#[test]
fn the_cost_is_divided_as_the_reader_chooses() -> Result<()> {
    let mut site = workers(2)?;
    site.group.options.price = Some(1.0);
    let pod = fixtures::pod("half", "cpu=2,memory=8Gi").on("node-1");
    site.cluster.put(windlass_model::Pod { labels: fixtures::labels("team=blue"), ..pod }.into());
    site.pass();
    both(&site, |tab| {
        tab.wait_for_text("#teams [data-key=total]", "$2.000/h")?;
        tab.wait_for_text("#teams [data-key=holders]", "default/on-node-2")?;
        tab.eval("by.value = 'label:team'; by.dispatchEvent(new Event('change'))")?;
        tab.wait_for_text("#teams [data-key='of blue']", "$0.500/h · 25%")
    })
}

#[test]
fn a_dead_node_shows_as_dead_with_a_count() -> Result<()> {
    let mut site = workers(9)?;
    let mut node = Node::clone(&site.cluster.nodes[&windlass_model::Sym::new("node-1")]);
    node.conditions.ready = false;
    site.cluster.put(node.into());
    site.remove_pod("on-node-1");
    (0..8).for_each(|_| site.pass());
    let mut tab = Tab::open(&site.url)?;
    tab.wait_for_text("#dead", "1 dead")?;
    assert_eq!((tab.count("a.tile.unready")?, tab.count("a.tile.unneeded")?), (json!(1), json!(0)));
    Ok(())
}

#[test]
fn a_tap_a_click_or_a_key_pins_a_moment_with_its_decisions() -> Result<()> {
    let mut site = workers(1)?;
    for (at, message) in [(0, "the first"), (200, "the last")] {
        let at = Timestamp::constant(1_767_225_660 + at, 0);
        site.board.decided(at, &Decision::PrioritiesInvalid(message.into()));
    }
    (0..4).for_each(|_| site.pass());
    let mut tab = Tab::open(&site.url)?;
    tab.wait_for_text("#charts", "peak 7 cores")?;

    let place = "(({x, y}) => ({x: x + 2, y: y + 20}))(document.querySelector('.plot').getBoundingClientRect())";
    let place = tab.eval(place)?;
    tab.call("Emulation.setTouchEmulationEnabled", json!({"enabled": true}))?;
    tab.call("Input.dispatchTouchEvent", json!({"type": "touchStart", "touchPoints": [place]}))?;
    tab.call("Input.dispatchTouchEvent", json!({"type": "touchEnd", "touchPoints": []}))?;
    tab.wait_for_text("#pinned", "the first")?;
    assert_eq!(tab.count("#pinned .entry")?, 1);

    tab.click("#decisions [data-moment]")?;
    tab.wait_for_text("#pinned", "the last")?;
    tab.click("#unpin")?;
    assert_eq!(tab.eval("pinned.checkVisibility()")?, false);
    tab.press("p")?;
    tab.wait_for_text("#pinned", "Decisions up to 2026-01-01 00:01:00 UTC")
}

#[test]
fn an_open_explanation_says_when_it_has_gone_stale() -> Result<()> {
    let site = workers(1)?;
    let mut tab = Tab::open(&format!("{}#node=node-1", site.url))?;
    tab.wait_for_text("#sheet", "has no controller")?;
    drop(site);
    tab.wait_for_text("#sheet", "Last data from 2026-01-01 00:01:00 UTC")?;
    tab.wait_for_text("#sheet", "has no controller")
}
