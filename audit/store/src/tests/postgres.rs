//! What only a real Postgres shows. Each test starts its own, on loopback.

use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use decigate_chain::Head;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use super::*;
use crate::sql::Value;

/// Postgres will not run as root.
const NOBODY: u32 = 65534;

struct Cluster {
    folder: TempDir,
    port: u16,
}

impl Cluster {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        if folder.path().metadata().unwrap().uid() == 0 {
            std::os::unix::fs::chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let cluster = Self { folder, port };
        assert!(cluster.run(
            "initdb",
            &["-Upostgres", "--auth=trust", "--no-sync", "-EUTF8"]
        ));
        cluster
    }

    fn start(&self, settings: &str) {
        let options = format!(
            "-p {} -h 127.0.0.1 -k '' -c autovacuum=off {settings}",
            self.port
        );
        assert!(self.run(
            "pg_ctl",
            &["start", "--timeout=300", "--log=log", "-o", &options]
        ));
    }

    fn run(&self, program: &str, arguments: &[&str]) -> bool {
        // Debian keeps the server's programs off the PATH.
        let versions = std::fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .flatten();
        let programs = versions.map(|version| version.path().join("bin")).max();
        let owner = self.folder.path().metadata().unwrap();
        let mut command = Command::new(programs.unwrap_or_default().join(program));
        command
            .args(arguments)
            .current_dir(self.folder.path())
            .env("PGDATA", "data");
        command
            .uid(owner.uid())
            .gid(owner.gid())
            .output()
            .unwrap()
            .status
            .success()
    }

    /// Returns the file's path.
    fn write(&self, name: &str, text: &str) -> String {
        let path = self.folder.path().join(name);
        let owner = self.folder.path().metadata().unwrap();
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
        std::os::unix::fs::chown(&path, Some(owner.uid()), None).unwrap();
        path.display().to_string()
    }

    /// Whatever the name, the address is this cluster's, and no name is looked up.
    async fn store(&self, name: &str, query: &str) -> Result<Store, Error> {
        let port = self.port;
        let url = format!("postgres://postgres@{name}:{port}/postgres?hostaddr=127.0.0.1&{query}");
        Store::create(&Location::postgres(&url)?, notary().deployment()).await
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.run("pg_ctl", &["stop", "--mode=immediate"]);
    }
}

fn first_row(chain: &str, event: &Event) -> [Commit; 1] {
    let mut part = Part::after(chain.into(), Head::origin(notary().deployment(), chain));
    let now = jiff::Timestamp::now();
    part.add(&[&serde_json::to_vec(event).unwrap()], &now.to_string())
        .unwrap();
    let mut commit = Commit {
        lane: (chain != DEPLOYMENT_CHAIN).into(),
        number: 1,
        parts: vec![part],
        ..Commit::default()
    };
    commit.sign(&notary(), now);
    [commit]
}

async fn until_someone_waits_for_the_lock(store: &mut Store) {
    let sql = "SELECT COUNT(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted";
    for _ in 0..1000 {
        if store.fetch_one(sql, &[]).await == Ok(Some((1_i64,))) {
            return;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    panic!("nobody waited");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn invariant_5_a_commit_that_waited_behind_a_stop_has_seen_it() {
    let cluster = Cluster::new();
    cluster.start("");
    let open = async || cluster.store("localhost", "").await.unwrap();
    let serving = Log::start(open().await, notary()).await.unwrap();
    let mut command = open().await;

    command.begin().await.unwrap();
    let committing = async {
        serving.commit("acme", &event(0)).await.unwrap();
        serving.controls().egress_stopped
    };
    let stopping = async {
        until_someone_waits_for_the_lock(&mut command).await;
        command
            .append(&first_row(DEPLOYMENT_CHAIN, &stop()), 0)
            .await
            .unwrap();
        command.commit().await.unwrap();
    };
    let (saw_the_stop, ()) = tokio::join!(committing, stopping);
    assert!(saw_the_stop);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn invariant_5_a_stop_waits_for_a_commit_that_is_under_way() {
    let cluster = Cluster::new();
    cluster.start("");
    let open = async || cluster.store("localhost", "").await.unwrap();
    let command = Log::start(open().await, notary()).await.unwrap();
    let mut serving = open().await;
    serving.execute("BEGIN").await.unwrap();
    serving
        .append(&first_row("acme", &event(0)), 0)
        .await
        .unwrap();
    let finishing = async {
        until_someone_waits_for_the_lock(&mut serving).await;
        serving.commit().await.unwrap();
    };
    let stop = stop();
    let (stopped, ()) = tokio::join!(command.commit(DEPLOYMENT_CHAIN, &stop), finishing);
    stopped.unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn busy_writers_part_into_lanes_that_one_export_and_one_search_cover() {
    let cluster = Cluster::new();
    cluster.start("");
    let open = async || {
        Log::start(cluster.store("localhost", "").await.unwrap(), notary())
            .await
            .unwrap()
    };
    let logs = [open().await, open().await];
    let mut receipts = Vec::new();
    while receipts.len() < 40
        || receipts
            .iter()
            .all(|receipt: &Receipt| receipt.chain() == "acme")
    {
        for log in &logs {
            receipts.extend(fill(log, 2).await);
        }
    }
    logs[0].commit(DEPLOYMENT_CHAIN, &stop()).await.unwrap();
    receipts.extend(fill(&logs[1], 1).await);
    assert!(logs[1].controls().egress_stopped);
    logs[0]
        .commit_once("acme", &event(0), "key".into())
        .await
        .unwrap();
    let again = logs[1].commit_once("acme", &event(0), "key".into()).await;
    assert_eq!(again.unwrap_err(), Error::Duplicate);

    let mut store = logs[0].control_reader().await.unwrap();
    store.file().await.unwrap();
    let kept: Vec<_> = receipts.iter().collect();
    let summary = check(&exported(&logs[0], &acme()).await, &kept).unwrap();
    assert_eq!(Vec::from_iter(summary.chains.keys()), ["acme", "acme~2"]);
    let found = store
        .find("acme", &Filter::default(), usize::MAX)
        .await
        .unwrap();
    assert_eq!(found.len(), receipts.len() + 1);

    tamper(&mut store, |commit| {
        commit.parts.retain(|part| part.label.chain != "acme~2")
    })
    .await;
    for scope in [acme(), Scope::default()] {
        let error = check(&exported(&logs[0], &scope).await, &[]).unwrap_err();
        assert!(error.to_string().contains("acme~2"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_store_of_format_1_is_upgraded_by_its_owner_and_keeps_its_grants() {
    let cluster = Cluster::new();
    cluster.start("");
    let location = |role: &str| {
        let url = format!("postgres://{role}@127.0.0.1:{}/postgres", cluster.port);
        Location::postgres(&url).unwrap()
    };
    let deployment = notary().deployment().to_owned();
    let mut old = Store::connect(&location("postgres")).await.unwrap();
    let tables = include_str!("../../migrations/1.sql")
        .replace("{serial}", "BIGINT GENERATED ALWAYS AS IDENTITY")
        .replace("{bytes}", "BYTEA");
    let roles = "CREATE ROLE gateway LOGIN; CREATE ROLE stranger LOGIN; \
        GRANT SELECT ON store, commits, bundles TO gateway; \
        GRANT INSERT ON commits, bundles TO gateway";
    old.execute(&format!("{tables} {roles}")).await.unwrap();
    old.run(
        "INSERT INTO store VALUES (1, $1)",
        &[Value::Text(&deployment)],
    )
    .await
    .unwrap();
    let [commit] = first_row("acme", &event(0));
    let checkpoint = commit.checkpoint_of(&commit.parts[0]);
    let sql = "INSERT INTO commits VALUES (DEFAULT, 'acme', 1, 1, $1, 'key', $2, $3)";
    let values = [
        commit.at.into(),
        Value::Text(&checkpoint),
        Value::Text(&commit.parts[0].records),
    ];
    old.run(sql, &values).await.unwrap();

    let refused = Store::open(&location("gateway"), &deployment).await;
    assert_eq!(refused.err(), Some(Error::NeedsOwnerToUpgrade));
    Store::open(&location("postgres"), &deployment)
        .await
        .unwrap();
    let store = Store::open(&location("gateway"), &deployment)
        .await
        .unwrap();
    let log = Log::start(store, notary()).await.unwrap();
    assert_eq!(fill(&log, 1).await[0].head().seq, 2);
    let again = log.commit_once("acme", &event(0), "key".into()).await;
    assert_eq!(again.unwrap_err(), Error::Duplicate);
    log.control_reader().await.unwrap().file().await.unwrap();
    assert_eq!(
        check(&exported(&log, &acme()).await, &[]).unwrap().records,
        2
    );

    let mut stranger = Store::connect(&location("stranger")).await.unwrap();
    let seen = stranger
        .fetch::<(String,)>("SELECT chain FROM runs", &[])
        .await;
    assert_eq!(seen, Ok(Vec::new()));
    let added = stranger.execute("INSERT INTO filed VALUES (9, 9, 9)").await;
    assert!(matches!(added, Err(Error::Forbidden(_))), "{added:?}");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn an_upgrade_keeps_every_chain_whatever_the_databases_collation() {
    let cluster = Cluster::new();
    cluster.start("");
    let location = |database: &str| {
        let url = format!("postgres://postgres@127.0.0.1:{}/{database}", cluster.port);
        Location::postgres(&url).unwrap()
    };
    // As in en_US.UTF-8, these chains are in another order than that of their bytes.
    let create = "CREATE DATABASE english TEMPLATE template0 \
        LOCALE_PROVIDER icu ICU_LOCALE 'en-US-u-ka-shifted'";
    let mut server = Store::connect(&location("postgres")).await.unwrap();
    server.execute(create).await.unwrap();
    let deployment = notary().deployment().to_owned();
    let mut old = Store::connect(&location("english")).await.unwrap();
    let tables = include_str!("../../migrations/1.sql")
        .replace("{serial}", "BIGINT GENERATED ALWAYS AS IDENTITY")
        .replace("{bytes}", "BYTEA");
    let rows = "INSERT INTO commits (chain, first_seq, last_seq, at, checkpoint, records) \
        SELECT chain, seq, seq, seq, '', '' \
        FROM unnest(ARRAY['acme', '_local', 'Zenith']) AS chain, generate_series(1, 300) AS seq";
    old.execute(&format!("{tables} {rows}")).await.unwrap();
    let owner = [Value::Text(&deployment)];
    let sql = "INSERT INTO store VALUES (1, $1)";
    old.run(sql, &owner).await.unwrap();

    let english = location("english");
    let mut store = Store::open(&english, &deployment).await.unwrap();
    for tenant in ["acme", "_local", "Zenith"] {
        assert_eq!(store.count(tenant).await, Ok(300), "{tenant}");
    }
    let odd = "é'); \\' $1 --\n~2";
    let echoed = store.fetch::<(String,)>("SELECT $1", &[odd.into()]).await;
    assert_eq!(echoed, Ok(vec![(odd.to_owned(),)]));
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// Writes a certificate for `name` and its key, and returns their paths.
fn issue(cluster: &Cluster, issuer: &CertifiedIssuer<KeyPair>, name: &str) -> (String, String) {
    let key = KeyPair::generate().unwrap();
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    let certificate = params.signed_by(&key, issuer).unwrap();
    (
        cluster.write(&format!("{name}.crt"), &certificate.pem()),
        cluster.write(&format!("{name}.key"), &key.serialize_pem()),
    )
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn every_tls_mode_checks_the_issuer_and_the_name() {
    let cluster = Cluster::new();
    let issuer = authority("Ours");
    let ours = cluster.write("ours.pem", &issuer.pem());
    let theirs = cluster.write("theirs.pem", &authority("Theirs").pem());
    let (certificate, key) = issue(&cluster, &issuer, "db.invalid");
    let (client_certificate, client_key) = issue(&cluster, &issuer, "postgres");
    cluster.write("data/pg_hba.conf", "hostssl all all 127.0.0.1/32 cert");
    cluster.start(&format!(
        "-c ssl=on -c ssl_cert_file={certificate} -c ssl_key_file={key} -c ssl_ca_file={ours}"
    ));
    for mode in ["require", "verify-ca", "verify-full"] {
        let base = format!("sslmode={mode}&sslcert={client_certificate}&sslkey={client_key}");
        let trusting = |root: &str| format!("{base}&sslrootcert={root}");
        let store = cluster.store("db.invalid", &trusting(&ours)).await.unwrap();
        let log = Log::start(store, notary()).await.unwrap();
        log.commit("acme", &decision(Outcome::Act, 1 << 20))
            .await
            .unwrap();
        for (name, query) in [
            ("other.invalid", trusting(&ours)),
            ("db.invalid", trusting(&theirs)),
            ("db.invalid", base.clone()),
        ] {
            let error = cluster.store(name, &query).await.err().unwrap();
            assert!(
                error.to_string().contains("invalid peer certificate"),
                "{query}: {error}"
            );
        }
    }
}

/// The system's authorities are named by a variable, so the test runs again in a child that has it.
#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_private_authority_replaces_those_of_the_system() {
    let Some(system_roots) = std::env::var_os("TEST_SYSTEM_ROOTS") else {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--ignored", "a_private_authority_replaces"]);
        child
            .env("TEST_SYSTEM_ROOTS", file.path())
            .env("SSL_CERT_FILE", file.path());
        let output = String::from_utf8(child.output().unwrap().stdout).unwrap();
        assert!(output.contains("ok. 1 passed"), "{output}");
        return;
    };
    let cluster = Cluster::new();
    let public = authority("Public");
    std::fs::write(system_roots, public.pem()).unwrap();
    let private = cluster.write("private.pem", &authority("Private").pem());
    let (certificate, key) = issue(&cluster, &public, "db.invalid");
    cluster.start(&format!(
        "-c ssl=on -c ssl_cert_file={certificate} -c ssl_key_file={key}"
    ));
    cluster
        .store("db.invalid", "sslmode=verify-full")
        .await
        .unwrap();
    let query = format!("sslmode=verify-full&sslrootcert={private}");
    let error = cluster.store("db.invalid", &query).await.err();
    assert!(
        matches!(error, Some(Error::Tls(TlsFault::Handshake(_)))),
        "{error:?}"
    );
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_private_authority_is_never_given_up_for_plain_text() {
    let cluster = Cluster::new();
    let root = cluster.write("ours.pem", &authority("Ours").pem());
    cluster.start("");
    let refused = cluster
        .store("localhost", &format!("sslrootcert={root}"))
        .await;
    assert_eq!(refused.err(), Some(Error::Tls(TlsFault::NotOffered)));

    // The statements that differ between the databases, on this one.
    let store = cluster.store("localhost", "").await.unwrap();
    let log = Log::start(store, notary()).await.unwrap();
    timed(&log).await;
    archive(&log, 4).await;
    let mut reader = log.reader("acme").await.unwrap();
    let omission = reader.left_out("acme", &Filter::default()).await.unwrap();
    assert_eq!(omission[0].last_seq, 4);
    assert_eq!(
        check(&exported(&log, &acme()).await, &[]).unwrap().records,
        3
    );
}
