//! `unix://` addresses.

use std::{future::pending, path::Path};

use windlass_grpc::{Address, Provider, ProviderSettings, Router};
use windlass_listen::Listener;

use crate::support::*;

fn at(path: &Path) -> Address {
    format!("unix://{}", path.display()).parse().unwrap()
}

#[test]
fn both_of_grpcs_forms_are_read_and_a_host_may_be_called_unix() {
    let read = |text: &str| text.parse::<Address>().ok();
    assert_eq!(read("unix:///run/a.sock"), Some(Address::Unix("/run/a.sock".into())));
    assert_eq!(read("unix:/run/a.sock"), read("unix:///run/a.sock"));
    assert_eq!(read("unix:a.sock"), Some(Address::Unix("a.sock".into())));
    assert_eq!(read("unix:80"), Some(Address::Tcp { host: Some("unix".into()), port: 80 }));
    assert_eq!(["unix:", "unix://run/a.sock", "unix:///run/"].map(read), [None, None, None]);
}

#[tokio::test]
async fn a_client_reaches_a_provider_through_a_router_on_sockets_alone() {
    let folder = tempfile::tempdir().unwrap();
    let [front, back] = ["front", "back"].map(|name| folder.path().join(name));
    let provider =
        Provider::new(MemoryCloud::with([group("web", &["i-1"])]), ProviderSettings::default());
    tokio::spawn(provider.serve(Listener::unix(&back).await.unwrap(), None, pending()));
    let router = Router::new(vec![backend("eu-west-1", &at(&back))], AMPLE);
    let (grpc, http) = (Listener::unix(&front).await.unwrap(), listener().await.0);
    tokio::spawn(router.serve(grpc, http, None, pending()));
    assert_eq!(first_group(&client(&at(&front))).await.id, "eu-west-1/web");
}

#[tokio::test]
async fn only_the_socket_of_a_dead_process_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let [socket, file] = ["socket", "file"].map(|name| folder.path().join(name));
    let alive = Listener::unix(&socket).await.unwrap();
    assert!(Listener::unix(&socket).await.is_err());
    drop(alive);
    assert!(Listener::unix(&socket).await.is_ok());

    std::fs::write(&file, "kept").unwrap();
    assert!(Listener::unix(&file).await.is_err());
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "kept");
}
