//! A throw-away Postgres server on the loopback address.

use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

use super::tools::{self, OnDemand};
use super::{Ran, finish, wait_until};

/// Postgres refuses to run as root.
const NOBODY: u32 = 65534;

const NEW_KEY: &str = "-newkey rsa:2048 -nodes";

/// The folder that holds `initdb` and the rest. `STACKLEDGER_TEST_POSTGRES` names the only one to look in.
static PROGRAMS: OnDemand<PathBuf> = OnDemand::new(|| {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let candidates: Vec<PathBuf> = match env::var_os("STACKLEDGER_TEST_POSTGRES") {
        Some(folder) => vec![Path::new(&folder).join("initdb")],
        None => {
            tools::find("initdb").into_iter().chain(debian.map(|it| it.path().join("bin/initdb"))).collect()
        }
    };
    let found = candidates.iter().find_map(|initdb| Some(initdb.canonicalize().ok()?.parent()?.to_owned()));
    found.unwrap_or_else(|| tools::leave_out("Postgres"))
});

pub struct Server {
    pub folder: PathBuf,
    pub port: u16,
    /// Stops the server and removes its folder once its standard input closes, so even if the tests are killed.
    janitor: Child,
}

/// One server for all the tests that do not disturb it.
pub fn shared() -> &'static Server {
    static SHARED: OnDemand<Server> = OnDemand::new(Server::new);
    &SHARED
}

pub fn psql(url: &str, statement: &str) -> Ran {
    finish(Command::new(PROGRAMS.join("psql")).args(["-XAtq", "-v", "ON_ERROR_STOP=1", url, "-c", statement]))
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A command that does not run as root.
pub fn unprivileged(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir("/");
    command
}

impl Server {
    pub fn new() -> Self {
        let pg_ctl = PROGRAMS.join("pg_ctl");
        let folder = PathBuf::from(
            finish(unprivileged("mktemp").args(["-d", "/tmp/stackledger-pg.XXXXXX"])).exits(0).stdout.trim(),
        );
        let tidy = r#"read _; "$0" -D "$1/data" -m immediate stop; rm -rf "$1""#;
        let mut janitor = unprivileged("/bin/sh");
        janitor.args(["-c", tidy]).arg(pg_ctl).arg(&folder).process_group(0);
        let janitor =
            janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let flags = ["-A", "trust", "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync", "-D"];
        finish(unprivileged(PROGRAMS.join("initdb")).args(flags).arg(folder.join("data"))).exits(0);
        let server = Self { folder, port: free_port(), janitor };
        server.control("start");
        server
    }

    /// `start`, or `stop` and `restart`, which are as abrupt as a crash.
    pub fn control(&self, action: &str) {
        let settings = format!("-h 127.0.0.1 -p {} -k {} -c fsync=off", self.port, self.folder.display());
        let mut command = unprivileged(PROGRAMS.join("pg_ctl"));
        command.args([action, "-w", "-m", "immediate", "-o", &settings, "-D"]).arg(self.folder.join("data"));
        finish(command.arg("-l").arg(self.folder.join("log"))).exits(0);
    }

    /// Runs a script in the server's folder, as the user that owns it.
    fn shell(&self, script: &str) {
        finish(unprivileged("/bin/sh").args(["-ec", script]).current_dir(&self.folder)).exits(0);
    }

    /// Makes a certificate authority, and returns its certificate.
    pub fn new_authority(&self, name: &str) -> PathBuf {
        tools::need("openssl");
        self.shell(&format!(
            "openssl req -x509 {NEW_KEY} -subj /CN={name} -keyout {name}.key -out {name}.crt"
        ));
        self.folder.join(format!("{name}.crt"))
    }

    /// Restarts with a certificate for 127.0.0.1 from that authority.
    pub fn serve_tls(&self, authority: &str) {
        self.shell(&format!(
            "openssl req {NEW_KEY} -subj /CN=ledger -keyout data/server.key -out request
             chmod 600 data/server.key
             echo subjectAltName=IP:127.0.0.1 > names
             openssl x509 -req -in request -extfile names -CA {authority}.crt -CAkey {authority}.key \
                 -set_serial 1 -out data/server.crt
             echo ssl=on >> data/postgresql.conf"
        ));
        self.control("restart");
    }

    /// As the superuser.
    pub fn url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{database}", self.port)
    }

    pub fn new_database(&self) -> String {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let name = format!("ledger_{}", MADE.fetch_add(1, Ordering::Relaxed));
        psql(&self.url("postgres"), &format!("CREATE DATABASE {name}")).exits(0);
        self.url(&name)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.janitor.wait();
    }
}

/// PgBouncer in transaction mode, handing two server sessions round among all its clients.
pub struct Pooler {
    port: u16,
    /// Stops the pooler once its standard input closes.
    janitor: Child,
}

impl Pooler {
    pub fn before(server: &Server) -> Self {
        let port = free_port();
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n\
             default_pool_size = 2\nserver_round_robin = 1\n",
            server.port
        );
        let file = server.folder.join(format!("pooler-{port}.ini"));
        fs::write(&file, settings).unwrap();
        let mut janitor = unprivileged("/bin/sh");
        janitor.args(["-c", r#""$0" -q "$1" & read _; kill $!"#]).arg(tools::need("pgbouncer")).arg(file);
        let janitor = janitor.stdin(Stdio::piped()).spawn().unwrap();
        wait_until("pgbouncer to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { port, janitor }
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{database}", self.port)
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        let _ = self.janitor.wait();
    }
}
