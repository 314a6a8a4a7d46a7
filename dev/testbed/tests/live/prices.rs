//! Prices from each source reach the decisions of the binary.

use std::fs;

use anyhow::Result;
use serde_json::json;
use windlass_testbed::{Azure, Group, Provider, Testbed, Workload, wait_until};

use crate::doctor::doctor;
use crate::expect_served;
use crate::snapshot::printed;

/// It fills a node.
fn large(name: &str) -> Workload {
    Workload::new(name, 1, "1500m")
}

#[test]
fn the_clouds_price_counts_until_an_edit_of_the_price_file_undercuts_it() -> Result<()> {
    // The tag lies between the cloud's price and the estimate.
    let groups = [Group::new("listed", 0, 5), Group::new("tagged", 0, 5).priced(0.05)];
    let bed = Testbed::<Azure>::with_groups(&groups)?;
    bed.cloud.list_price("Standard_D2s_v5", 0.03);
    let file = bed.plane.file("prices.yaml");
    fs::write(&file, "version: 1\nprices: []")?;
    let flags = ["--expander=price", &format!("--price-file={}", file.display())];

    let report = doctor(&bed, &flags, 0)?;
    assert!(report.contains("listed: 0.0300 an hour, from the cloud"));
    assert!(report.contains("tagged: 0.0500 an hour, from its tag"));
    let snapshot = printed(&mut bed.controller_command(&["snapshot"], &flags)?)?;
    assert!(String::from_utf8(snapshot)?.contains("0.03"));

    let mut autoscaler = bed.autoscaler(&flags)?;
    autoscaler.give_chance_to_act()?;
    bed.deploy(&large("first"))?;
    expect_served(&bed, &mut autoscaler, &[&large("first")])?;
    let sizes = || ["listed", "tagged"].map(|it| bed.cloud.desired(it));
    assert_eq!(sizes(), [1, 0]);

    fs::write(&file, "version: 1\nprices:\n- {group: tagged, perHour: 0.01}")?;
    wait_until("the edit to be read", || {
        Ok(autoscaler.process.log().contains("took in the changed price file"))
    })?;
    bed.deploy(&large("second"))?;
    expect_served(&bed, &mut autoscaler, &[&large("second")])?;
    assert_eq!(sizes(), [1, 1]);
    Ok(())
}

#[test]
fn advice_takes_the_clouds_prices_and_only_sizes_that_it_sells() -> Result<()> {
    let bed = Testbed::<Azure>::with_groups(&[Group::new("workers", 0, 9).sized(4)])?;
    bed.cloud.list_price("Standard_D2s_v5", 0.1);
    bed.cloud.list_price("Standard_E2s_v5", 0.13);
    bed.deploy_running(&Workload::new("cache", 4, "200m").with_memory("5Gi"))?;
    let advice = printed(&mut bed.controller_command(&["advise", "--output=json"], &[])?)?;
    let advice: serde_json::Value = serde_json::from_slice(&advice)?;
    let added = &advice["add"][0];
    let found = json!([
        advice["types_tried"],
        added["instance_type"],
        added["per_hour"],
        added["price_source"]
    ]);
    assert_eq!(found, json!([1, "Standard_E2s_v5", 0.13, "quoted"]), "{advice:#}");
    assert_eq!(bed.cloud.desired("workers"), 4);
    Ok(())
}

#[test]
fn scaling_goes_on_with_one_warning_where_prices_are_denied() -> Result<()> {
    let bed = Testbed::start(&[Group::new("workers", 0, 5)])?;
    assert!(
        doctor(&bed, &["--expander=price"], 0)?.contains("workers: its price is only an estimate")
    );
    let mut autoscaler = bed.autoscaler(&["--expander=price"])?;
    bed.deploy(&large("web"))?;
    expect_served(&bed, &mut autoscaler, &[&large("web")])?;
    assert_eq!(autoscaler.process.log().matches("Grant pricing:GetProducts").count(), 1);
    Ok(())
}
