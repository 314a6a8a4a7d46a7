//! Questions to a running controller.

use anyhow::Result;
use serde_json::{Value, json};
use windlass_testbed::{
    Autoscaler, Group, Signal, StatusCode, Tab, Testbed, Workload, items, name_of, text,
};

use crate::{QUICK_SCALE_DOWN, deploy_on};

/// What the command printed, on either stream.
fn ask(bed: &Testbed, url: &str, words: &[&str]) -> Result<String> {
    let output = bed.command()?.args(words).args(["--url", url]).output()?;
    Ok(String::from_utf8([output.stdout, output.stderr].concat())?)
}

pub fn expect_answer(bed: &Testbed, of: &mut Autoscaler, words: &[&str], part: &str) -> Result<()> {
    let url = of.ui_url();
    of.wait_until(&format!("{words:?} to say {part:?}"), || {
        Ok(ask(bed, &url, words)?.contains(part))
    })
}

#[test]
fn the_leader_explains_a_pod_as_its_event_does_and_a_standby_answers_for_it() -> Result<()> {
    let bed = Testbed::start(&[Group::new("workers", 1, 4)])?;
    let huge = Workload::new("huge", 1, "64");
    bed.deploy_pending(&huge)?;
    let mut leader = bed.autoscaler(&[])?;

    let (pod, why) = (name_of(&bed.pods(&huge)?[0]), "workers: wants 64 cpu; a new node offers");
    expect_answer(&bed, &mut leader, &["explain", "pod", &pod], why)?;
    leader.wait_until("the same reason in an Event", || {
        let events = bed.client().get("/api/v1/namespaces/default/events")?;
        Ok(items(&events["items"]).any(|event| text(&event["message"]).contains(why)))
    })?;
    let node = name_of(&bed.nodes()?[0]);
    expect_answer(&bed, &mut leader, &["explain", "node", &node], "its minimum of 1")?;
    expect_answer(&bed, &mut leader, &["explain", "pod", "absent"], "there is no pod")?;

    let mut standby = bed.autoscaler(&[])?;
    expect_answer(&bed, &mut standby, &["status"], "1 group, 1 node, 1 pending pod")?;
    expect_answer(&bed, &mut standby, &["explain", "pod", "huge"], why)?;
    expect_answer(&bed, &mut standby, &["explain", "pod", "absent"], "there is no pod")?;
    assert_eq!(standby.metric("windlass_leader")?, 0.0);
    for path in ["/api/v1/status", "/leader/api/v1/status"] {
        assert_eq!(leader.get(path)?.0, StatusCode::NOT_FOUND, "{path} is open to all");
    }

    let mut tab = Tab::open(&standby.ui_url())?;
    tab.wait_for_text("#pulse", "Live")?;
    tab.wait_for_text("#pending", why)?;
    tab.wait_for_text("#teams", "Total")?;
    leader.process.signal(Signal::SIGTERM)?;
    standby.wait_for_first_loop()?;
    tab.search("default/huge")?;
    tab.wait_for_text("#sheet", why)?;
    tab.wait_for_text("#pulse", "Live")
}

#[test]
fn after_a_kill_the_commands_and_the_page_say_why_a_pod_was_evicted_and_what_it_all_costs()
-> Result<()> {
    let bed = Testbed::start(&[Group::new("workers", 0, 4)])?;
    let flags =
        [&QUICK_SCALE_DOWN[..], &["--leader-elect=false", "--currency=eur", "--cost-label=app"]]
            .concat();
    let mut first = bed.autoscaler(&flags)?;
    let filler = Workload::new("filler", 2, "1500m");
    bed.deploy(&filler)?;
    first.wait_until("two nodes", || bed.runs(&filler))?;
    for (node, name) in bed.cloud.instances("workers").iter().zip(["web", "api"]) {
        deploy_on(&bed, node, &Workload::new(name, 1, "100m"))?;
    }
    let waited = name_of(&bed.pods(&filler)?[0]);
    bed.delete(&filler)?;
    first.wait_until("one node to go", || Ok(bed.nodes()?.len() == 1))?;

    let listed = ask(&bed, &first.ui_url(), &["history", "--kind=eviction", "--output=json"])?;
    let eviction = serde_json::from_str::<Value>(&listed)?["records"][0].take();
    let [pod, node, id] = ["pod", "node", "id"].map(|key| text(&eviction[key]));
    let log = first.process.log();
    let lines = Vec::from_iter(log.lines().filter(|it| it.contains(&format!("evicted {pod}"))));
    assert!(lines.len() == 1 && lines[0].contains(" INFO ") && lines[0].contains(&id), "{log}");
    first.wait_until("the Event with the same id", || {
        let events = bed.client().list("/api/v1/namespaces/default/events")?;
        let mut on_pod =
            events.iter().filter(|it| pod.ends_with(&text(&it["involvedObject"]["name"])));
        Ok(on_pod.any(|it| text(&it["message"]).ends_with(&format!("can run elsewhere [{id}]"))))
    })?;

    // Two more writes are certain to include one that began after the removal.
    let stored = || {
        let map = bed
            .client()
            .get("/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status")?;
        anyhow::Ok(text(&map["data"]["windlass-history"]))
    };
    for pause in ["scale-down", "all"] {
        let (before, patch) =
            (stored()?, json!({"metadata": {"annotations": {"windlass/pause": pause}}}));
        bed.client().patch("/api/v1/namespaces/kube-system", &patch)?;
        first.wait_until("the history to be stored", || Ok(stored()? != before))?;
    }
    drop(first);

    let mut second = bed.autoscaler(&flags)?;
    let why = format!("it was evicted from node {node}: ");
    for (words, part) in [
        (&["explain", "pod", &pod][..], why.as_str()),
        (&["explain", "pod", &waited], "for launch-1"),
        (&["explain", "node", &node], "EUR/h"),
        (&["history", "--id", &id, "--since=1h"], &format!("removed node {node}")),
        (&["cost"], "by removing 1 node"),
        (&["cost", "--by=label:app", "--output=csv"], "label:app,web,1,"),
    ] {
        expect_answer(&bed, &mut second, words, part)?;
    }
    let [total, idle, by_namespace, by_label] =
        ["cost", "idle_cost", "namespace_cost", "label_cost"]
            .map(|it| second.metric(&format!("windlass_{it}_per_hour")));
    let used = total? - idle?;
    assert!(used > 0.0 && (used - by_namespace?).abs() < 1e-9 && (used - by_label?).abs() < 1e-9);

    let mut tab = Tab::open(&second.ui_url())?;
    tab.wait_for_text("#teams", "EUR by removing 1 node")?;
    tab.wait_for_text("#decisions", &id)?;
    tab.search(&pod)?;
    tab.wait_for_text("#sheet", &why[1..])?;
    bed.check_conduct()
}
