//! Where the dashboard and its API listen.

use std::{io, net::IpAddr, sync::Arc, time::Duration};

use tokio::{net::TcpListener, time::sleep};
use windlass_explain::Board;
use windlass_flags::Address;

use crate::http;

const RETRY_PERIOD: Duration = Duration::from_secs(5);

/// Serves in the background. An address that is taken is reported once, and tried until it is free.
pub async fn start(address: Address, board: Arc<Board>) {
    let mut bound = listen(&address).await;
    if let Err(error) = &bound {
        let why = http::unusable(&address, "--ui-address", error);
        tracing::warn!("going on without the dashboard: {why}");
    }
    tokio::spawn(async move {
        loop {
            if let Ok((listener, url)) = bound {
                tracing::info!("the dashboard is at {url}");
                return windlass_explain::serve(listener, address.host, board).await;
            }
            sleep(RETRY_PERIOD).await;
            bound = listen(&address).await;
        }
    });
}

/// Also gives the URL, with the port that was got.
pub async fn listen(address: &Address) -> io::Result<(TcpListener, String)> {
    let (listener, bound) = http::bind(address).await?;
    Ok((listener, url(&Address { port: bound.port(), ..address.clone() })))
}

/// How the same machine reaches this address.
pub fn url(Address { host, port }: &Address) -> String {
    let is_everywhere = |host: &&str| host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
    match host.as_deref().filter(|host| !is_everywhere(host)).unwrap_or("127.0.0.1") {
        host if host.contains(':') => format!("http://[{host}]:{port}"),
        host => format!("http://{host}:{port}"),
    }
}

#[cfg(test)]
mod tests {
    use tokio::task::spawn_blocking;
    use windlass_explain::{AskError, Question, view::Source};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_address_that_was_taken_is_served_once_it_is_free() {
        let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let socket = taken.local_addr().unwrap();
        let address = Address { host: Some("127.0.0.1".into()), port: socket.port() };
        let url = url(&address);
        start(address, Arc::new(Board::new(Source::Controller))).await;
        drop(taken);
        sleep(RETRY_PERIOD * 2).await;
        let answer = spawn_blocking(move || windlass_explain::ask(&url, &Question::Status));
        let starting = "the controller has not finished its first pass";
        assert_eq!(answer.await.unwrap(), Err(AskError::Refused(starting.into())));
    }

    #[test]
    fn every_interface_is_reached_on_loopback() {
        let of = |host: Option<&str>| url(&Address { host: host.map(Into::into), port: 1 });
        assert_eq!([None, Some("0.0.0.0"), Some("::")].map(of), ["http://127.0.0.1:1"; 3]);
        assert_eq!(of(Some("::1")), "http://[::1]:1");
    }
}
