//! The dashboard in a real browser.

mod answers;
mod looks;
mod site;

use std::{
    fs,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use serde_json::json;
use site::Site;
use windlass_engine::{Decision, Observer};
use windlass_model::{Buffer, BufferSource, Object, OwnerKind, Timestamp, fixtures};
use windlass_plan::{Cost, Notice, Swap, SwapReport, SwapStage, SwapWait};
use windlass_testbed::Tab;

const MARKUP: &str =
    r#"</script><!--<img src=x onerror="window.ran=1"><script>window.ran=1</script>&amp;#?=%'"#;
const FOCUSED_NODE: &str = "document.activeElement.dataset.key";

fn workers(count: usize) -> Result<Site> {
    let mut site = Site::new("workers", (1..=count).map(|number| format!("node-{number}")))?;
    site.cluster.put(fixtures::pod("big", "cpu=6").into());
    site.pass();
    Ok(site)
}

fn swap(old: &[&str], new_group: &str, stage: SwapStage) -> SwapReport {
    let old = old.iter().map(|name| windlass_plan::OldNode {
        name: (*name).into(),
        uid: (*name).into(),
        group: "workers".into(),
    });
    let swap = Swap {
        disruption: 7,
        old: old.collect(),
        new: vec![(new_group.into(), 1)],
        spare: Vec::new(),
        pods: 2,
        before: Cost { per_hour: 0.5, estimated: false },
        after: Cost { per_hour: 0.125, estimated: true },
        preferred: false,
        renewal: None,
    };
    SwapReport { swap: Arc::new(swap), stage, launched: Vec::new() }
}

#[test]
fn every_section_is_drawn_from_our_own_server_and_follows_the_cluster() -> Result<()> {
    let mut site = workers(3)?;
    let mut tab = Tab::open(&site.url)?;
    tab.wait_for_text("#map", "min 0 · max 4")?;
    assert_eq!(tab.count("a.tile.held")?, 3);
    tab.wait_for_text("#charts", "3 + 6 of 12 cores")?;
    tab.wait_for_text("#pending", "workers: wants 6 cpu; a new node offers 4")?;
    tab.wait_for_text("#scale-down", "default/on-node-2 has no controller")?;

    tab.click("#pending a")?;
    tab.wait_for_text("#sheet", "request at most 4 cpu")?;
    site.cluster.put(fixtures::pod("big", "cpu=2").on("node-2").into());
    site.board.decided(Timestamp::UNIX_EPOCH, &Decision::CloudReadable);
    site.pass();
    tab.wait_for_text("#sheet", "It is on node node-2")?;
    tab.wait_for_text("#pending", "No pod is waiting")?;
    tab.wait_for_text("#decisions", "the groups can be listed again")?;
    tab.click("#sheet dd a")?;
    tab.wait_for_text("#sheet", "75% of its cpu is requested")?;

    let is_ours = |url: &&String| url.starts_with(&site.url) || *url == "data:,";
    assert_eq!(tab.requests.iter().find(|url| !is_ours(url)), None);
    drop(site);
    tab.wait_for_text("#alerts", "does not answer")
}

#[test]
fn costs_and_swaps_are_shown_with_every_estimate_marked_and_fit_a_phone() -> Result<()> {
    let mut site = workers(3)?;
    let mut tab = Tab::open(&site.url)?;
    tab.wait_for_text("#sums", "$0.576/h\nestimate")?;
    tab.wait_for_text("#cost table", "workers\t3\t$0.192/h\testimate\t$0.576/h")?;
    tab.wait_for_text("#cost [data-key=no_controller]", "3 nodes\n$0.576/h (estimate)")?;

    site.group.options.price = Some(0.25);
    site.swaps = vec![swap(&["node-1", "node-2"], "small", SwapStage::Possible(SwapWait::Off))];
    site.pass();
    tab.wait_for_text("#cost table", "workers\t3\t$0.250/h\ttag\t$0.750/h")?;
    assert_eq!(tab.count("#sums .badge")?, 1, "only the saving rests on an estimate");
    for text in [
        "Replace node-1 of workers, node-2 of workers with 1 node of small",
        "saves $0.375/h (estimate)",
        "Not begun: --replace-nodes is off",
        "set --replace-nodes",
    ] {
        tab.wait_for_text("#cost [data-key=swaps]", text)?;
    }

    site.swaps[0].stage = SwapStage::Launching;
    site.swaps[0].launched = vec!["node-3".into()];
    let began = Decision::Noticed(Notice::SwapBegan(site.swaps[0].swap.clone()));
    site.board.decided(Timestamp::UNIX_EPOCH, &began);
    site.pass();
    tab.wait_for_text("#decisions .swap", "replacing nodes node-1 of workers")?;
    tab.resize(360, 740)?;
    let fits = "[document.documentElement, cost].every((it) => it.scrollWidth <= it.clientWidth)";
    assert_eq!(tab.eval(fits)?, true);
    tab.click("#cost a[href$=node-2]")?;
    for text in ["$0.250/h (source: tag)", "Under way: waiting for the new", "replacing nodes"] {
        tab.wait_for_text("#sheet", text)?;
    }
    tab.click("a.tile[data-key=node-3]")?;
    tab.wait_for_text("#subject", "node-3")?;
    tab.wait_for_text("#sheet", "Replace node-1 of workers")
}

#[test]
fn buffers_get_a_section_once_there_are_some() -> Result<()> {
    let mut site = workers(1)?;
    let mut tab = Tab::open(&site.url)?;
    tab.wait_for_text("#pending", "default/web")?;
    assert_eq!(tab.eval("headroom.checkVisibility()")?, false);

    let source = Some(Ok(BufferSource::new(Ok(fixtures::pod("spare", "cpu=3").into()))));
    site.cluster.put(Object::Buffer(Buffer { source, ..fixtures::buffer("spare", 5) }.into()));
    site.pass();
    for text in ["default/spare", "1 of 5", "at its maximum size"] {
        tab.wait_for_text("#buffers", text)?;
    }
    assert_eq!(tab.eval("headroom.checkVisibility()")?, true);
    Ok(())
}

#[test]
fn nodes_to_replace_get_a_section_once_there_are_some() -> Result<()> {
    let mut site = workers(2)?;
    let mut tab = Tab::open(&site.url)?;
    tab.wait_for_text("#map", "workers")?;
    assert_eq!(tab.eval("upkeep.checkVisibility()")?, false);

    site.group.instances[0].outdated = true;
    let mut doomed = fixtures::node("node-2", "cpu=4");
    doomed.conditions.maintenance = Some("VMEventScheduled");
    site.cluster.put(doomed.into());
    site.pass();
    tab.wait_for_text("#lifecycle", "marked VMEventScheduled")?;
    tab.click("a.tile[data-key=node-1]")?;
    tab.wait_for_text("#sheet", "set --replace-outdated-nodes")
}

#[test]
fn it_works_by_keyboard_and_in_both_themes() -> Result<()> {
    let mut site = workers(3)?;
    let mut tab = Tab::open(&site.url)?;
    tab.wait_for_text("#map", "workers")?;

    let background = "getComputedStyle(document.body).backgroundColor";
    let mut in_scheme = |scheme| {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        tab.call("Emulation.setEmulatedMedia", features).and_then(|_| tab.eval(background))
    };
    let (dark, light) = (in_scheme("dark")?, in_scheme("light")?);
    assert_ne!(dark, light);
    tab.press("Tab Tab Enter")?;
    assert_eq!(tab.eval(background)?, dark);

    tab.press("Tab Tab ArrowRight")?;
    assert_eq!(tab.eval(FOCUSED_NODE)?, "node-2");
    site.cluster.put(fixtures::pod("more", "cpu=1").on("node-2").into());
    site.pass();
    tab.wait_for("document.activeElement.innerText === '50%'")?;
    tab.press("Enter")?;
    tab.wait_for_text("#sheet", "default/more")?;
    tab.press("Escape")?;
    tab.wait_for(&format!("location.hash === '' && {FOCUSED_NODE} === 'node-2'"))?;
    tab.press("Tab")?;
    assert_eq!(tab.count("#map :focus")?, 0, "the map is more than one tab stop");

    tab.press("1 Home")?;
    tab.wait_for_text("#charts", "3 + 6 of 12 cores")?;
    tab.press("End")?;
    tab.wait_for_text("#charts", "4 + 6 of 12 cores")?;
    tab.press("/ b i g Enter")?;
    tab.wait_for_text("#subject", "big")
}

#[test]
fn names_and_messages_stay_text_on_the_page_and_in_a_report() -> Result<()> {
    let marked = |what: &str| format!("{what}{MARKUP}");
    let mut site = Site::new(&marked("group"), [marked("node")])?;
    let pod = fixtures::pod(&marked("pod"), "cpu=6");
    site.cluster.put(pod.owned_by(OwnerKind::Job, &marked("job")).into());
    site.swaps = vec![swap(&[&marked("old")], &marked("new"), SwapStage::Draining)];
    site.group.warnings.push(marked("warning"));
    site.board.decided(Timestamp::UNIX_EPOCH, &Decision::PrioritiesInvalid(marked("message")));
    site.pass();
    let folder = tempfile::tempdir()?;
    let report = folder.path().join("report.html");
    fs::write(&report, windlass_explain::report(&site.board, &site.cluster, MARKUP)?)?;

    for url in [site.url.clone(), format!("file://{}", report.display())] {
        let mut tab = Tab::open(&url)?;
        for (section, what) in [
            ("#map", "group"),
            ("#map", "warning"),
            ("#cost", "group"),
            ("#cost", "old"),
            ("#cost", "new"),
            ("#pending", "job"),
            ("#teams", "on-node"),
            ("#scale-down", "node"),
            ("#decisions", "message"),
        ] {
            tab.wait_for_text(section, &marked(what))?;
        }
        for (link, subject, reason) in
            [("a.tile", "node", "on-node"), ("#pending a", "pod", "group")]
        {
            tab.click(link)?;
            tab.wait_for_text("#subject", &marked(subject))?;
            tab.wait_for_text(".verdict", &marked(reason))?;
        }
        assert_eq!(
            (tab.count("img, body script")?, tab.eval("window.ran")?),
            (json!(0), json!(null))
        );
        let width = "document.documentElement.scrollWidth <= innerWidth";
        assert_eq!(tab.eval(width)?, true, "a long name widens the page");
    }
    Ok(())
}

#[test]
fn of_5000_nodes_a_pass_redraws_only_the_one_that_changed() -> Result<()> {
    let mut site = workers(5000)?;
    let mut tab = Tab::open(&site.url)?;
    tab.wait_for("document.querySelectorAll('a.tile').length === 5000")?;
    tab.eval(
        "window.touched = new Set();
         new MutationObserver((all) => all.forEach((it) => touched.add(it.target.dataset?.key)))
           .observe(document.querySelector('.tiles'), {subtree: true, childList: true, attributes: true})",
    )?;
    site.cluster.put(fixtures::pod("more", "cpu=2").on("node-4321").into());
    site.pass();
    tab.wait_for("document.querySelectorAll('a.tile.needed').length === 1")?;
    assert_eq!(tab.eval("[...touched]")?, json!(["node-4321"]));

    tab.press("2 Tab ArrowDown")?;
    assert_ne!(tab.eval(FOCUSED_NODE)?, "node-1");
    tab.press("ArrowRight ArrowUp")?;
    assert_eq!(tab.eval(FOCUSED_NODE)?, "node-2");
    tab.press("/ - 4 9 9 9 Enter")?;
    tab.wait_for_text("#sheet", "default/on-node-4999")?;
    assert_eq!(tab.count("a.tile:not(.dim)")?, 1);
    Ok(())
}

#[test]
fn a_standby_names_the_leader_until_it_leads_itself() -> Result<()> {
    let site = workers(1)?;
    let leader = Arc::new(Mutex::new(Some("windlass-0".to_owned())));
    let holder = leader.clone();
    site.board.follow_election(move || holder.lock().unwrap().clone());
    let mut tab = Tab::open(&site.url)?;
    tab.wait_for_text("#alerts", "ask the leader, windlass-0")?;
    leader.lock().unwrap().take();
    tab.wait_for_text("#pulse", "Live")?;
    assert_eq!(tab.count(".alert")?, 0);
    Ok(())
}
