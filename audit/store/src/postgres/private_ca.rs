//! TLS that trusts one authority. The driver would add it to the system's, and cannot be handed a
//! stream, so the handshake is made here and the driver is given a socket that leads to it.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgSslMode};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixListener};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::error::{Error, TlsFault};

/// Postgres's `SSLRequest`: its length, then the code 80877103.
const ASK_FOR_TLS: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

pub(super) fn config(
    root: &str,
    certificate: Option<&str>,
    key: Option<&str>,
) -> Result<ClientConfig, TlsFault> {
    let mut roots = RootCertStore::empty();
    for authority in read_pem::<CertificateDer>("sslrootcert", root)? {
        roots
            .add(authority)
            .map_err(|_| TlsFault::File("sslrootcert"))?;
    }
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| TlsFault::Handshake(error.to_string()))?
        .with_root_certificates(roots);
    match (certificate, key) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(certificate), Some(key)) => {
            let chain = read_pem("sslcert", certificate)?;
            let key = read_pem::<PrivateKeyDer>("sslkey", key)?.pop();
            let config = builder.with_client_auth_cert(chain, key.ok_or(TlsFault::Identity)?);
            config.map_err(|_| TlsFault::Identity)
        }
        _ => Err(TlsFault::Identity),
    }
}

/// As with the driver, a setting is a file's name or the PEM text itself.
fn read_pem<T: PemObject>(setting: &'static str, value: &str) -> Result<Vec<T>, TlsFault> {
    let pem = if value.trim_start().starts_with("-----BEGIN") {
        value.into()
    } else {
        std::fs::read(value).map_err(|_| TlsFault::File(setting))?
    };
    match T::pem_slice_iter(&pem).collect::<Result<Vec<T>, _>>() {
        Ok(items) if !items.is_empty() => Ok(items),
        _ => Err(TlsFault::File(setting)),
    }
}

pub(super) async fn handshake(
    config: ClientConfig,
    address: &str,
    name: &str,
) -> Result<TlsStream<TcpStream>, Error> {
    let refused = |cause: String| Error::Tls(TlsFault::Handshake(cause));
    let name = ServerName::try_from(name.to_owned()).map_err(|error| refused(error.to_string()))?;
    let mut stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    stream.write_all(&ASK_FOR_TLS).await?;
    if stream.read_u8().await? != b'S' {
        return Err(Error::Tls(TlsFault::NotOffered));
    }
    let connecting = TlsConnector::from(Arc::new(config)).connect(name, stream);
    connecting.await.map_err(|error| refused(error.to_string()))
}

/// Signs in over `server`. The socket lasts only until the driver has connected to it.
pub(super) async fn connect_through(
    mut server: TlsStream<TcpStream>,
    options: &PgConnectOptions,
) -> Result<PgConnection, Error> {
    let (folder, _removed_on_drop) = socket_folder()?;
    let listener = UnixListener::bind(folder.join(format!(".s.PGSQL.{}", options.get_port())))?;
    let options = options.clone().socket(&folder).ssl_mode(PgSslMode::Disable);
    let relay = async move {
        let (mut driver, _) = listener.accept().await?;
        // The stream may carry this gateway's client certificate, so no other process may use it.
        if driver.peer_cred()?.pid() != i32::try_from(std::process::id()).ok() {
            return Err(io::Error::from(io::ErrorKind::PermissionDenied).into());
        }
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut driver, &mut server).await });
        Ok::<_, Error>(())
    };
    let sign_in = async { Ok(options.connect().await?) };
    let ((), connection) = tokio::try_join!(relay, sign_in)?;
    Ok(connection)
}

/// Linux has socket names that need no disk, which may be full or read-only.
fn socket_folder() -> io::Result<(PathBuf, Option<TempDir>)> {
    if cfg!(target_os = "linux") {
        let name = format!("\0decigate-{:032x}", fastrand::u128(..));
        return Ok((name.into(), None));
    }
    let folder = TempDir::new()?;
    Ok((folder.path().into(), Some(folder)))
}
