//! Installs and starts the core manager, with its webhooks on loopback.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::objects;
use crate::control_plane::ControlPlane;
use crate::json::{items, name_of, text};
use crate::port::Port;
use crate::process::Process;
use crate::wait::wait_until;

fn given(variable: &str) -> Result<PathBuf> {
    let path = env::var_os(variable).map(PathBuf::from);
    path.with_context(|| format!("this test needs {variable} (see docs/testbed.md)"))
}

fn documents(file: &Path) -> Result<Vec<Value>> {
    let yaml = fs::read_to_string(file).with_context(|| file.display().to_string())?;
    Ok(serde_saphyr::from_multiple(&yaml)?)
}

pub fn start(plane: &ControlPlane, webhook: &Port) -> Result<Process> {
    let (client, config) = (plane.client(), given("TESTBED_CLUSTER_API_CONFIG")?);
    // The API server's own certificate is good for loopback.
    let authority = BASE64_STANDARD.encode(fs::read(plane.file("apiserver.crt"))?);
    let at = |path: &str| json!({"url": format!("{}{path}", webhook.url("https")), "caBundle": authority});
    let mut definitions = objects::definitions();
    for file in fs::read_dir(config.join("crd/bases"))? {
        for mut it in documents(&file?.path())? {
            let webhook =
                json!({"clientConfig": at("/convert"), "conversionReviewVersions": ["v1"]});
            it["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
            definitions.push(it);
        }
    }
    let names = definitions.iter().map(|it| Ok(name_of(&client.create(it)?)));
    for name in names.collect::<Result<Vec<_>>>()? {
        wait_until(&name, || {
            let stored = client
                .get(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}"))?;
            Ok(items(&stored["status"]["conditions"])
                .any(|it| it["type"] == "Established" && it["status"] == "True"))
        })?;
    }
    for mut it in documents(&config.join("webhook/manifests.yaml"))? {
        for hook in it["webhooks"].as_array_mut().into_iter().flatten() {
            hook["clientConfig"] = at(&text(&hook["clientConfig"]["service"]["path"]));
        }
        client.create(&it)?;
    }

    let mut command = Command::new(given("TESTBED_CLUSTER_API")?);
    command
        .env_clear()
        .arg(format!("--kubeconfig={}", plane.admin_kubeconfig("manager")?.display()))
        .arg(format!("--webhook-port={}", webhook.number))
        .arg(format!("--webhook-cert-dir={}", plane.file("").display()))
        .args(["--webhook-cert-name=apiserver.crt", "--webhook-key-name=apiserver.key"])
        .args(["--health-addr=0", "--diagnostics-address=0", "--insecure-diagnostics"])
        .arg("--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields");
    let mut process = Process::spawn(&mut command, &plane.file("manager.log"))?;
    process.wait_until_ready(|| webhook.is_listening())?;
    Ok(process)
}
