//! The kinds of socket that are listened on.

use std::{
    fs, io,
    os::{fd::AsFd, unix::fs::FileTypeExt},
    path::Path,
};

use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, UnixListener, UnixStream},
};

/// Left alone, the kernel grows each buffer to megabytes, which count as the container's memory.
const SOCKET_BUFFER: usize = 128 << 10;

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub type Stream = Box<dyn Socket>;

#[derive(derive_more::From)]
pub enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener),
}

impl Listener {
    /// Takes the place of a socket that a dead process left behind, and of nothing else.
    pub async fn unix(path: &Path) -> io::Result<Self> {
        if fs::symlink_metadata(path).is_ok_and(|it| it.file_type().is_socket())
            && UnixStream::connect(path)
                .await
                .is_err_and(|it| it.kind() == io::ErrorKind::ConnectionRefused)
        {
            fs::remove_file(path)?;
        }
        UnixListener::bind(path).map(Self::Unix)
    }

    /// Also says who the peer is.
    pub(crate) async fn accept(&self) -> io::Result<(Stream, String)> {
        match self {
            Self::Tcp(listener) => {
                let (stream, peer) = listener.accept().await?;
                // A peer that has hung up already must not cost the others a pause.
                let _ = stream.set_nodelay(true).and_then(|()| limit_buffers(&stream));
                Ok((Box::new(stream), peer.to_string()))
            }
            Self::Unix(listener) => {
                let (stream, _) = listener.accept().await?;
                let _ = limit_buffers(&stream);
                Ok((Box::new(stream), "a local process".into()))
            }
        }
    }
}

fn limit_buffers(stream: &impl AsFd) -> io::Result<()> {
    let socket = SockRef::from(stream);
    socket.set_send_buffer_size(SOCKET_BUFFER)?;
    socket.set_recv_buffer_size(SOCKET_BUFFER)
}
