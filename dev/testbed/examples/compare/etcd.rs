//! Writes straight into etcd, which is many times cheaper than through the API server.

use std::iter;
use std::net::SocketAddr;

use anyhow::Result;
use axum::http::uri::PathAndQuery;
use futures::{TryStreamExt, stream};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::TcpStream;
use tokio::runtime::{self, Runtime};
use tonic::client::Grpc;
use tonic_prost::ProstCodec;

const IN_FLIGHT: usize = 32;

// Field numbers are those of `rpc.proto` in etcd's `etcdserverpb`.

#[derive(Message)]
struct Txn {
    #[prost(message, repeated, tag = "2")]
    success: Vec<Operation>,
}

#[derive(Message)]
struct Operation {
    #[prost(message, optional, tag = "2")]
    put: Option<Pair>,
    #[prost(message, optional, tag = "3")]
    delete_range: Option<Pair>,
}

/// A key, and its value or the end of its range.
#[derive(Message)]
struct Pair {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    other: Vec<u8>,
}

#[derive(Message)]
struct KeysRequest {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    end: Vec<u8>,
    #[prost(bool, tag = "9")]
    count_only: bool,
}

#[derive(Message)]
struct Count {
    #[prost(uint64, tag = "4")]
    count: u64,
}

pub struct Etcd {
    runtime: Runtime,
    address: SocketAddr,
    connection: SendRequest<tonic::body::Body>,
}

impl Etcd {
    pub fn connect(address: SocketAddr) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let stream = runtime.block_on(TcpStream::connect(address))?;
        stream.set_nodelay(true)?;
        let (connection, driver) =
            runtime.block_on(http2::handshake(TokioExecutor::new(), TokioIo::new(stream)))?;
        runtime.spawn(driver);
        Ok(Self { runtime, address, connection })
    }

    /// Entries of one batch share a revision, so a watch that resumes among them loses the rest.
    pub fn put(
        &self,
        entries: impl Iterator<Item = (Vec<u8>, Vec<u8>)>,
        batch: usize,
    ) -> Result<()> {
        let mut puts = entries
            .map(|(key, other)| Operation { put: Some(Pair { key, other }), delete_range: None })
            .peekable();
        let batches = iter::from_fn(|| {
            puts.peek()?;
            Some(Ok(puts.by_ref().take(batch).collect()))
        });
        let commits =
            stream::iter(batches).try_for_each_concurrent(IN_FLIGHT, |it| self.commit(it));
        self.runtime.block_on(commits)
    }

    pub fn delete_prefix(&self, prefix: &[u8]) -> Result<()> {
        let range = Pair { key: prefix.into(), other: [prefix, &[u8::MAX]].concat() };
        self.runtime.block_on(self.commit(vec![Operation { put: None, delete_range: Some(range) }]))
    }

    pub fn count(&self, prefix: &[u8]) -> Result<usize> {
        let range = KeysRequest {
            key: prefix.into(),
            end: [prefix, &[u8::MAX]].concat(),
            count_only: true,
        };
        let Count { count } = self.runtime.block_on(self.call("/etcdserverpb.KV/Range", range))?;
        Ok(count as usize)
    }

    async fn commit(&self, success: Vec<Operation>) -> Result<()> {
        self.call("/etcdserverpb.KV/Txn", Txn { success }).await
    }

    async fn call<Ask, Answer>(&self, path: &'static str, request: Ask) -> Result<Answer>
    where
        Ask: Message + 'static,
        Answer: Message + Default + 'static,
    {
        let mut connection = self.connection.clone();
        let service = tower::service_fn(|request| connection.send_request(request));
        let mut client = Grpc::with_origin(service, format!("http://{}", self.address).parse()?);
        let (path, codec) = (PathAndQuery::from_static(path), ProstCodec::default());
        Ok(client.unary(tonic::Request::new(request), path, codec).await?.into_inner())
    }
}
