//! Each cloud's policies. A provider can be over a gigabyte, so the files that need one stay out.

mod azure;
mod gcp;

use std::fs;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;
use windlass_testbed::{items, text};

use crate::{output, read, tool};

const MODULE: &str = "deploy/terraform/aws";
const PROVIDER: &str = "arn:aws-cn:iam::123456789012:oidc-provider/oidc.example/id/AB12";

/// A local value of the module, with `variables` after the required ones.
fn evaluate(local: &str, variables: &[&str]) -> Result<Value> {
    let required = ["cluster_name=CLUSTER", &format!("oidc_provider_arn={PROVIDER}")];
    evaluate_in(MODULE, local, &[&required, variables].concat())
}

/// Of two values for a variable, the later counts.
fn evaluate_in(module: &str, local: &str, variables: &[&str]) -> Result<Value> {
    let folder = TempDir::new()?;
    for file in ["variables.tf", "policies.tf"] {
        fs::write(folder.path().join(file), read(&format!("{module}/{file}"))?)?;
    }
    fs::write(folder.path().join("out.tf"), format!("output \"it\" {{ value = local.{local} }}"))?;
    let variables = variables.iter().map(|variable| format!("-var={variable}"));
    let apply = ["apply", "-auto-approve", "-no-color"];
    output(tool("tofu")?.current_dir(&folder).args(apply).args(variables))?;
    let state = fs::read_to_string(folder.path().join("terraform.tfstate"))?;
    Ok(serde_json::from_str::<Value>(&state)?["outputs"]["it"]["value"].take())
}

fn documented(heading: &str) -> Result<Value> {
    let page = read("docs/aws.md")?;
    let block = page.split_once(heading).and_then(|(_, rest)| rest.split("```").nth(1));
    let block = block.with_context(|| format!("no policy under {heading}"))?;
    Ok(serde_json::from_str(block.trim_start_matches("json"))?)
}

#[test]
fn the_role_gets_the_documented_policies() -> Result<()> {
    assert_eq!(evaluate("permissions", &[])?, documented("### Full policy")?);
    assert_eq!(evaluate("permissions", &["policy=minimal"])?, documented("### Minimal policy")?);
    Ok(())
}

#[test]
fn prices_add_the_documented_actions_and_no_others() -> Result<()> {
    let reads = |policy: Value| Vec::from_iter(items(&policy["Statement"][0]["Action"]).cloned());
    let expected = [reads(documented("### Full policy")?), reads(documented("### Price policy")?)];
    assert_eq!(reads(evaluate("permissions", &["prices=true"])?), expected.concat());
    Ok(())
}

#[test]
fn each_lifecycle_feature_adds_its_documented_statements() -> Result<()> {
    let statements = |policy: Value| Vec::from_iter(items(&policy["Statement"]).cloned());
    let provider = "oidc_provider_arn=arn:aws:iam::123456789012:oidc-provider/oidc.example";
    for (variable, heading) in [
        ("interruption_queue=true", "## Interruption queue"),
        ("lifecycle_hook=true", "## Lifecycle hook"),
        ("zonal_shift=true", "## Zonal shift"),
        (r#"image_parameters=["/aws/service/eks/*"]"#, "## Outdated instances"),
    ] {
        let expected = [documented("### Full policy")?, documented(heading)?].map(statements);
        assert_eq!(statements(evaluate("permissions", &[provider, variable])?), expected.concat());
    }
    Ok(())
}

#[test]
fn the_rules_send_the_documented_events_and_only_they_may() -> Result<()> {
    assert_eq!(evaluate("rules", &[])?, json!({}));
    let variables = ["interruption_queue=true", &format!("cluster_name=k8s.{}", "a".repeat(96))];
    let rules = evaluate("rules", &variables)?;
    let (mut sent, mut senders) = (Vec::new(), Vec::new());
    for rule in rules.as_object().context("no rules")?.values() {
        let name = text(&rule["name"]);
        assert!(name.len() <= 64 && !name.contains('.'), "{name}");
        senders.push(format!("arn:aws-cn:events:*:123456789012:rule/{name}"));
        let pattern: Value = serde_json::from_str(&text(&rule["pattern"]))?;
        let row = |kind| format!("| `{}` | `{}`", text(&pattern["source"][0]), text(kind));
        sent.extend(items(&pattern["detail-type"]).map(row));
    }
    let page = read("docs/aws.md")?;
    assert_eq!(sent.len(), page.matches("\n| `aws.").count());
    assert!(sent.iter().all(|row| page.contains(row)), "{sent:?}");

    let access = evaluate("queue_access", &variables)?;
    let expected = json!({
        "Effect": "Allow",
        "Principal": {"Service": "events.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Condition": {"ArnLike": {"aws:SourceArn": senders}},
    });
    assert_eq!(Vec::from_iter(items(&access).filter(|it| it["Effect"] == "Allow")), [&expected]);
    Ok(())
}

#[test]
fn an_image_in_place_of_its_parameter_is_refused() {
    let refusal = evaluate("trust", &[r#"image_parameters=["resolve:ssm:/ami"]"#]).unwrap_err();
    assert!(refusal.to_string().contains("Each of the image_parameters"), "{refusal}");
}

#[test]
fn only_the_service_account_may_assume_the_role() -> Result<()> {
    let expected = json!([{
        "Effect": "Allow",
        "Action": "sts:AssumeRoleWithWebIdentity",
        "Principal": {"Federated": PROVIDER},
        "Condition": {"StringEquals": {
            "oidc.example/id/AB12:aud": "sts.amazonaws.com",
            "oidc.example/id/AB12:sub": "system:serviceaccount:kube-system:windlass",
        }},
    }]);
    assert_eq!(evaluate("trust", &["namespace=kube-system"])?["Statement"], expected);
    Ok(())
}

#[test]
fn an_issuers_url_in_place_of_the_arn_is_refused() {
    let refusal = evaluate("trust", &["oidc_provider_arn=https://oidc.example"]).unwrap_err();
    assert!(refusal.to_string().contains("The oidc_provider_arn must look like"), "{refusal}");
}

#[test]
fn every_module_parses_and_is_formatted() -> Result<()> {
    output(tool("tofu")?.args(["fmt", "-check", "-diff", "-recursive", "deploy/terraform"]))
        .map(drop)
}
