//! Each way to get a token, and what roles must allow.

use std::fs;

use aws_lc_rs::{
    digest::{SHA1_FOR_LEGACY_USE_ONLY, digest},
    signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use rcgen::{CertificateParams, KeyPair, PKCS_RSA_SHA256};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use windlass_cloud::{Cloud, Replacement};
use windlass_model::{CloudError, CloudErrorKind};
use windlass_stand_ins::{
    Calls, Fault,
    azure::{CLIENT, FEDERATED_TOKEN, SECRET, TENANT},
};

use super::{Rig, WEB, discovering, set};

const ENTRA: Calls = Calls::Action("EntraToken");
const MANAGED: Calls = Calls::Action("ManagedToken");
const USE_MANAGED: (&str, &str) = ("ARM_USE_MANAGED_IDENTITY_EXTENSION", "true");

fn file_with(text: &str) -> (NamedTempFile, String) {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let path = file.path().display().to_string();
    (file, path)
}

#[tokio::test]
async fn a_token_is_kept_until_it_is_nearly_spent() {
    for (lifetime, tokens) in [(3600, 1), (60, 2)] {
        let rig = Rig::with([set(WEB)]).await;
        rig.state().identity.token_lifetime = lifetime;
        rig.web().await;
        assert_eq!(rig.calls(ENTRA).len(), tokens);
    }
}

#[tokio::test]
async fn a_wrong_secret_is_a_denial_that_does_not_show_it() {
    let rig = Rig::with_variables(set(WEB), &[("ARM_CLIENT_SECRET", "hunter2")]).await;
    let error = rig.cloud.list_groups().await.unwrap_err();
    assert_eq!(error.kind, CloudErrorKind::Denied, "{error}");
    assert!(
        error.message.contains("AADSTS7000215") && !error.message.contains("hunter2"),
        "{error}"
    );
    assert!(!error.message.contains('\n'), "{error}");
}

#[tokio::test]
async fn an_outage_of_entra_id_is_no_denial() {
    let rig = Rig::with([set(WEB)]).await;
    for fault in [Fault::Error(503, "Busy"), Fault::Garble] {
        rig.inject_times(1, fault, ENTRA);
        assert_eq!(rig.cloud.list_groups().await.unwrap_err().kind, CloudErrorKind::Transient);
    }
    rig.web().await;
}

#[tokio::test]
async fn workload_identity_reads_its_token_anew() {
    let (file, path) = file_with("expired");
    let variables =
        [("ARM_USE_WORKLOAD_IDENTITY_EXTENSION", "true"), ("AZURE_FEDERATED_TOKEN_FILE", &path)];
    let rig = Rig::with_variables(set(WEB), &variables).await;
    assert_eq!(rig.cloud.list_groups().await.unwrap_err().kind, CloudErrorKind::Denied);
    fs::write(&file, format!("{FEDERATED_TOKEN}\n")).unwrap();
    rig.web().await;
}

#[tokio::test]
async fn the_webhooks_token_file_alone_selects_workload_identity() {
    let (_file, path) = file_with(FEDERATED_TOKEN);
    for other in [("ARM_CLIENT_SECRET", ""), ("ARM_CLIENT_SECRET", "old"), USE_MANAGED] {
        let variables = [("AZURE_FEDERATED_TOKEN_FILE", &path[..]), other];
        let rig = Rig::with_variables(set(WEB), &variables).await;
        rig.web().await;
        assert_eq!(
            rig.calls(ENTRA)[0].request.form().unwrap()["client_assertion"],
            FEDERATED_TOKEN
        );
    }
}

#[tokio::test]
async fn azure_client_secret_is_read_and_wins() {
    for older in ["", "old"] {
        let variables = [("AZURE_CLIENT_SECRET", SECRET), ("ARM_CLIENT_SECRET", older)];
        Rig::with_variables(set(WEB), &variables).await.web().await;
    }
}

#[tokio::test]
async fn managed_identity_is_chosen_by_client_id_or_resource_id_and_knows_its_subscription() {
    let resource = "/subscriptions/s/providers/Microsoft.ManagedIdentity/windlass";
    for (id, expected) in
        [("", [None, None]), (CLIENT, [Some(CLIENT), None]), (resource, [None, Some(resource)])]
    {
        let more =
            [USE_MANAGED, ("ARM_USER_ASSIGNED_IDENTITY_ID", id), ("ARM_SUBSCRIPTION_ID", "")];
        let rig = Rig::with_variables(set(WEB), &more).await;
        rig.web().await;
        let request = &rig.calls(MANAGED)[0].request;
        assert_eq!([request.param("client_id"), request.param("msi_res_id")], expected);
        assert!(rig.calls(ENTRA).is_empty());
    }
}

#[tokio::test]
async fn an_identity_that_the_node_lacks_is_a_denial() {
    let more = [USE_MANAGED, ("ARM_USER_ASSIGNED_IDENTITY_ID", "another")];
    let error = Rig::with_variables(set(WEB), &more).await.cloud.list_groups().await.unwrap_err();
    assert_eq!(error.kind, CloudErrorKind::Denied);
    assert!(error.message.contains("ARM_USER_ASSIGNED_IDENTITY_ID"), "{error}");
}

#[tokio::test]
async fn a_certificate_signs_the_request_for_a_token() {
    let key = KeyPair::generate_for(&PKCS_RSA_SHA256).unwrap();
    let certificate = CertificateParams::default().self_signed(&key).unwrap();
    let (pkcs8, public) = (key.serialize_pem(), certificate.pem());
    // PKCS #8 is a header of 26 bytes, then the key as PKCS #1.
    let pkcs1 = pem::encode(&pem::Pem::new("RSA PRIVATE KEY", &key.serialized_der()[26..]));
    let from_pkcs12 =
        format!("Bag Attributes\n    localKeyID: 01\n{public}Key Attributes\n{pkcs8}");
    let thumbprint = URL_SAFE_NO_PAD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, certificate.der()));
    for text in [pkcs8 + &public, pkcs1 + &public, from_pkcs12.replace('\n', "\r\n"), from_pkcs12] {
        let (_file, path) = file_with(&text);
        let more = [("ARM_CLIENT_SECRET", ""), ("ARM_CLIENT_CERT_PATH", &path)];
        let rig = Rig::with_variables(set(WEB), &more).await;
        let public =
            UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key_raw().to_vec());
        let audience = format!("{}/{TENANT}/oauth2/v2.0/token", rig.url());
        let expected = json!({"alg": "RS256", "typ": "JWT", "x5t": thumbprint});
        rig.state().identity.trusts = Box::new(move |assertion| {
            let (message, signature) = assertion.rsplit_once('.').unwrap();
            let decode = |part| URL_SAFE_NO_PAD.decode(part).unwrap();
            let read = |part| serde_json::from_slice::<Value>(&decode(part)).unwrap();
            let (header, claims) = message.split_once('.').unwrap();
            public.verify(message.as_bytes(), &decode(signature)).is_ok()
                && read(header) == expected
                && read(claims)["aud"] == audience
                && read(claims)["sub"] == CLIENT
        });
        rig.web().await;
    }
}

#[tokio::test]
async fn a_certificate_that_is_not_pem_with_an_rsa_key_is_refused_with_the_way_to_convert_it() {
    let elliptic = KeyPair::generate().unwrap();
    let certificate = CertificateParams::default().self_signed(&elliptic).unwrap().pem();
    for text in ["0\u{82}binary", &certificate, &(elliptic.serialize_pem() + &certificate)] {
        let (_file, path) = file_with(text);
        let more = [("ARM_CLIENT_SECRET", ""), ("ARM_CLIENT_CERT_PATH", &path)];
        let error = Rig::configured([], discovering(), &more).await.err().unwrap().to_string();
        assert!(error.contains(&path) && error.contains("openssl pkcs12"), "{error}");
    }
}

#[tokio::test]
async fn a_sovereign_cloud_has_its_own_audience() {
    let rig = Rig::with_variables(set(WEB), &[("ARM_CLOUD", "AzureChinaCloud")]).await;
    rig.state().identity.audience = "https://management.chinacloudapi.cn";
    rig.web().await;
}

/// Makes every kind of call, and gives the first complaint.
async fn use_everything(role: Vec<String>) -> Result<(), String> {
    let mut odd = set("odd").flexible();
    odd.size = "Standard_M128s".into();
    let mut parking = set("parking").tag(super::parking::MODE, "Deallocate").sized(2);
    parking.vms[1].power = Some("deallocated");
    let rig = Rig::with([set(WEB).sized(1), odd, parking]).await;
    rig.state().role = Some(role);
    let said = |error: CloudError| error.message;
    let groups = loop {
        let mut listing = rig.cloud.list_groups().await.map_err(said)?;
        listing.unreadable.pop().map_or(Ok(()), |(_, error)| Err(said(error)))?;
        match listing.groups[1].template.clone().unwrap_err() {
            why if why.contains("is being read") => {}
            why if why.contains("lists no size") => break listing.groups,
            why => return Err(why),
        }
    };
    let web = &groups[0];
    rig.cloud.remove_instance(web, &web.instances[0], Replacement::None).await.map_err(said)?;
    let (parking, node) = (&groups[2], &windlass_model::fixtures::node("n", "cpu=1"));
    let request = windlass_cloud::LaunchRequest { count: 1, zone: None, token: "t".into() };
    rig.cloud.launch(parking, &request).await.map_err(said)?.ok_or("not started")?;
    let drained =
        windlass_cloud::Drained { instance: &parking.instances[0], node, is_reusable: true };
    rig.cloud.remove_nodes(parking, &[drained]).await.map_err(said)?;
    rig.settle();
    let count = rig.state().set("parking").vms.len();
    (count == 2).then_some(()).ok_or("not parked")?;
    rig.state().set(WEB).shortage = Some(windlass_stand_ins::azure::Shortage::Gap);
    rig.grow(2).await.map_err(said)?;
    rig.settle();
    match rig.web().await.launch_failure.unwrap().error.kind {
        CloudErrorKind::OutOfCapacity => Ok(()),
        _ => Err("no cause".into()),
    }
}

#[tokio::test]
async fn the_documented_actions_are_enough_and_each_is_needed_and_named() {
    let rows = include_str!("../../../../docs/azure.md").lines();
    let rows = rows.filter(|row| row.starts_with("| `Microsoft.Compute/"));
    let actions: Vec<String> = rows.filter_map(|row| Some(row.split('`').nth(1)?.into())).collect();
    assert_eq!(use_everything(actions.clone()).await, Ok(()));
    for missing in &actions {
        let others = actions.iter().filter(|action| *action != missing).cloned().collect();
        let complaint = use_everything(others).await.unwrap_err();
        // These three are named in the log, and scaling goes on without them.
        let expected = match missing {
            it if it.ends_with("/operations/read") => "no cause".into(),
            it if it.ends_with("/start/action") => "not started".into(),
            it if it.ends_with("/deallocate/action") => "not parked".into(),
            _ => format!("Grant {missing} "),
        };
        assert!(complaint.contains(&expected), "{complaint}");
    }
}
