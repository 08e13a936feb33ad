//! Binds and dials the runtime's carriers by locator.

use std::{fs, net::SocketAddr, path::Path, time::Duration};

use anyhow::{bail, Context, Result};
use async_trait::async_trait;
use nnrp_core::MessageType;
use nnrp_runtime::*;
use nnrp_transport_ipc::{IpcFramedListener, IpcProvider};
use nnrp_transport_quic::{QuicFramedListener, QuicProvider, QuicServerEndpointConfig};
use nnrp_transport_tcp::{TcpProvider, TcpTlsFramedListener};
use nnrp_transport_websocket::{WebSocketFramedListener, WebSocketProvider};
use tokio::sync::{mpsc, Mutex};

use crate::report;

/// The drop code that leaves as a bare RESULT_DROP, which the runtime accepts but has no call to send.
pub const BARE_DROP: u16 = u16::MAX;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("read {}", path.display()))
}

/// Splits a locator into its scheme, authority and path.
fn split(locator: &str) -> Result<(&str, &str, &str)> {
    let (scheme, rest) = locator
        .split_once("://")
        .with_context(|| format!("{locator:?} has no scheme, such as tcp://"))?;
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    Ok((scheme, authority, path))
}

/// Returns the listener and its locator, with the port that it got.
pub async fn bind(
    locator: &str,
    identity: Option<(Vec<u8>, Vec<u8>)>,
) -> Result<(BoxedFramedListener, String)> {
    let (scheme, address, path) = split(locator)?;
    let limits = RuntimeFrameLimits::default();
    let listener: BoxedFramedListener = match (scheme, identity) {
        ("unix", None) => {
            let listener = IpcFramedListener::bind(&locator.parse()?).await?;
            return Ok((Box::new(listener), locator.into()));
        }
        ("tcp", None) => Box::new(TcpFramedListener::bind(address).await?),
        ("tcp", Some((cert, key))) => {
            Box::new(TcpTlsFramedListener::bind(address, cert, key, limits).await?)
        }
        ("quic", Some((cert, key))) => Box::new(QuicFramedListener::bind(
            &QuicServerEndpointConfig::with_single_certificate(address.parse()?, cert, key),
        )?),
        ("ws", None) => Box::new(WebSocketFramedListener::bind(address).await?),
        ("wss", Some((cert, key))) => Box::new(
            WebSocketFramedListener::bind_secure_with_limits(address, cert, key, limits).await?,
        ),
        _ => bail!("want tcp://, or unix:// or ws:// without --cert, or quic:// or wss:// with it"),
    };
    let bound = format!("{scheme}://{}{path}", listener.local_addr()?);
    Ok((listener, bound))
}

/// Dials a server. Its certificate, if given, must name the locator's host.
pub async fn connect(
    locator: &str,
    cert: Option<&Path>,
    config: NnrpClientConfig,
) -> Result<NnrpClient> {
    let (scheme, address, _) = split(locator)?;
    let provider: &dyn NnrpClientProvider = match scheme {
        "tcp" => &TcpProvider,
        "quic" => &QuicProvider,
        "unix" => &IpcProvider,
        "ws" | "wss" => &WebSocketProvider,
        _ => bail!("unknown scheme {scheme:?}: want tcp, quic, unix, ws or wss"),
    };
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
    let root = cert.map(read).transpose()?;
    let security = root.map(|root| ClientTransportSecurity::new(host, root));
    let transport = provider
        .connect(&locator.parse()?, security.as_ref(), Default::default())
        .await
        .with_context(|| format!("connect to {locator}"))?;
    Ok(NnrpClient::from_boxed_transport(transport, config)?)
}

/// Sets TCP_NODELAY on the sockets open now; accepted ones inherit it from their listener.
/// The carriers keep their sockets private, so this goes by descriptor number.
pub fn set_nodelay() {
    let on: libc::c_int = 1;
    let size = size_of_val(&on) as libc::socklen_t;
    for fd in 3..4096 {
        // SAFETY: `on` outlives the call, which has no effect on anything but a TCP socket.
        unsafe {
            libc::setsockopt(fd, libc::IPPROTO_TCP, libc::TCP_NODELAY, (&raw const on).cast(), size)
        };
    }
}

/// Accepts in a task of its own. Left to itself, the runtime abandons a handshake whenever another
/// connection opens a session, and stops listening after one failed accept.
pub struct SteadyListener {
    kind: RuntimeTransportKind,
    accepted: Mutex<mpsc::Receiver<BoxedFramedTransport>>,
}

impl SteadyListener {
    pub fn new(listener: BoxedFramedListener, lean: bool) -> Self {
        let kind = listener.transport_kind();
        let (sender, accepted) = mpsc::channel(1);
        tokio::spawn(async move {
            while let Ok(slot) = sender.reserve().await {
                match listener.accept().await {
                    Ok(transport) if lean => slot.send(transport),
                    Ok(transport) => slot.send(Box::new(BareDrops(transport))),
                    Err(error) => {
                        report::failure("accept_failed", 0, &error);
                        tokio::time::sleep(Duration::from_millis(10)).await;
                    }
                }
            }
        });
        Self { kind, accepted: Mutex::new(accepted) }
    }
}

#[async_trait]
impl FramedListener for SteadyListener {
    fn transport_kind(&self) -> RuntimeTransportKind {
        self.kind
    }

    fn local_addr(&self) -> Result<SocketAddr, RuntimeError> {
        Err(RuntimeError::UnsupportedTransport("the address is known from binding"))
    }

    async fn accept(&self) -> Result<BoxedFramedTransport, RuntimeError> {
        let transport = self.accepted.lock().await.recv().await;
        transport.ok_or(RuntimeError::ServerListenerSetClosed)
    }
}

/// Turns a drop reason with the code BARE_DROP into RESULT_DROP.
struct BareDrops(BoxedFramedTransport);

#[async_trait]
impl FramedTransport for BareDrops {
    fn transport_kind(&self) -> RuntimeTransportKind {
        self.0.transport_kind()
    }

    async fn read_packet(&mut self) -> Result<RuntimePacket, RuntimeError> {
        self.0.read_packet().await
    }

    async fn write_packet(&mut self, packet: &RuntimePacket) -> Result<(), RuntimeError> {
        let bare = packet.header.message_type == MessageType::ResultDropReason
            && nnrp_core::ResultDropReasonMetadata::parse(&packet.metadata)?.drop_reason_code
                == BARE_DROP;
        if !bare {
            return self.0.write_packet(packet).await;
        }
        let mut header = packet.header.clone();
        header.message_type = MessageType::ResultDrop;
        self.0.write_packet(&RuntimePacket::new(header, vec![], vec![])?).await
    }

    async fn close(&mut self) -> Result<(), RuntimeError> {
        self.0.close().await
    }
}
