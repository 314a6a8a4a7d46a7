//! A client's connection, made when it is first needed and again after it fails.

use std::{error::Error, sync::Arc, time::Duration};

use http::uri::{PathAndQuery, Uri};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
    sync::OnceCell,
    time::timeout,
};
use tonic::{Status, body::Body, client::Grpc};
use tonic_prost::ProstCodec;
use windlass_model::GoDuration;

use super::{Address, ClientTls};
use crate::{
    lock,
    wire::{Call, error::is_unanswered},
};

const LARGEST_ANSWER: usize = 128 << 20;
/// The header that carries a deadline has room for little more.
const LONGEST_CALL: Duration = Duration::from_hours(24);

type Connection = Arc<OnceCell<SendRequest<Body>>>;
type Failure = Box<dyn Error + Send + Sync>;

pub struct Channel {
    address: Address,
    tls: Option<ClientTls>,
    connection: std::sync::Mutex<Connection>,
}

impl Channel {
    pub fn new(address: Address, tls: Option<ClientTls>) -> Self {
        Self { address, tls, connection: Default::default() }
    }

    /// Sends a request once.
    pub async fn call<C: Call>(&self, request: C, limit: Duration) -> Result<C::Answer, Status> {
        let (connection, limit) = (self.connection(), limit.min(LONGEST_CALL));
        let answer = timeout(limit, self.send(&connection, request, limit)).await;
        let answer = answer.unwrap_or_else(|_| {
            let limit = GoDuration(Duration::from_millis(limit.as_millis() as u64));
            Err(Status::deadline_exceeded(format!(
                "{} did not answer within {limit}",
                self.address
            )))
        });
        // The peer may have vanished without a word. Go servers punish keep-alive pings, so the
        // next call connects anew instead. Calls under way keep the old connection.
        if answer.as_ref().is_err_and(is_unanswered) {
            let mut current = lock(&self.connection);
            if Arc::ptr_eq(&current, &connection) {
                *current = Connection::default();
            }
        }
        answer
    }

    fn connection(&self) -> Connection {
        let mut current = lock(&self.connection);
        if current.get().is_some_and(SendRequest::is_closed) {
            *current = Connection::default();
        }
        current.clone()
    }

    async fn send<C: Call>(
        &self,
        connection: &Connection,
        message: C,
        limit: Duration,
    ) -> Result<C::Answer, Status> {
        let sender = connection.get_or_try_init(|| self.connect()).await;
        let mut sender = sender.map_err(|error| self.unreachable(&*error))?.clone();
        let service = tower::service_fn(|request| {
            let sent = sender.send_request(request);
            async { sent.await.map_err(|error| self.unreachable(&error)) }
        });
        let origin = self.origin().map_err(|error| self.unreachable(&error))?;
        let mut request = tonic::Request::new(message);
        request.set_timeout(limit);
        let mut client =
            Grpc::with_origin(service, origin).max_decoding_message_size(LARGEST_ANSWER);
        let answer =
            client.unary(request, PathAndQuery::from_static(C::PATH), ProstCodec::default());
        // A status with a source stands for a connection that broke during the answer.
        let clear =
            |status: Status| status.source().map(|it| self.unreachable(it)).unwrap_or(status);
        Ok(answer.await.map_err(clear)?.into_inner())
    }

    fn origin(&self) -> Result<Uri, http::uri::InvalidUri> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.address.authority()).parse()
    }

    async fn connect(&self) -> Result<SendRequest<Body>, Failure> {
        match &self.address {
            Address::Tcp { port, .. } => {
                let stream = TcpStream::connect((self.address.host_to_dial(), *port)).await?;
                stream.set_nodelay(true)?;
                self.greet(stream).await
            }
            Address::Unix(path) => self.greet(UnixStream::connect(path).await?).await,
        }
    }

    async fn greet(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Result<SendRequest<Body>, Failure> {
        let host = self.address.host_to_dial();
        match &self.tls {
            Some(tls) => {
                handshake(tls.connector()?.connect(host.to_owned().try_into()?, stream).await?)
                    .await
            }
            None => handshake(stream).await,
        }
    }

    fn unreachable(&self, error: &(dyn Error + 'static)) -> Status {
        let causes: Vec<_> = windlass_provider::causes(error).map(ToString::to_string).collect();
        Status::unavailable(format!("cannot reach {}: {}", self.address, causes.join(": ")))
    }
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<SendRequest<Body>, Failure> {
    let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}
