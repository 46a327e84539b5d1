//! The TLS default of every connection to Postgres, whether to a ledger or to a managed server.

use std::env;
use std::net::IpAddr;

use sqlx::postgres::{PgConnectOptions, PgSslMode};

/// Reads a URL. Over a network the server's certificate is checked, unless the URL or `PGSSLMODE` gives a mode.
pub fn postgres_options(url: &str) -> Result<PgConnectOptions, sqlx::Error> {
    let options: PgConnectOptions = url.parse()?;
    let parsed = url::Url::parse(url).ok();
    let setting = |keys: &[&str], variable: &str| {
        let pairs = parsed.iter().flat_map(url::Url::query_pairs);
        let in_url = pairs.filter(|(key, _)| keys.contains(&key.as_ref())).last();
        in_url.map(|(_, value)| value.into_owned()).or_else(|| env::var(variable).ok())
    };
    let has_mode =
        setting(&["sslmode", "ssl-mode"], "PGSSLMODE").is_some_and(|it| it.parse::<PgSslMode>().is_ok());
    let address = setting(&["hostaddr"], "PGHOSTADDR").filter(|it| it.parse::<IpAddr>().is_ok());
    let is_local =
        options.get_socket().is_some() || is_this_host(address.as_deref().unwrap_or(options.get_host()));
    Ok(if has_mode || is_local { options } else { options.ssl_mode(PgSslMode::VerifyFull) })
}

fn is_this_host(host: &str) -> bool {
    host.starts_with('/')
        || host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}

/// What to add to the message of a connection that failed. Empty unless the check of the server failed.
pub fn tls_advice(options: &PgConnectOptions, error: &sqlx::Error) -> &'static str {
    let is_checked = matches!(options.get_ssl_mode(), PgSslMode::VerifyFull);
    match error {
        sqlx::Error::Tls(_) if is_checked => {
            "; set up TLS on the server or, to connect without it, put sslmode=disable in the URL"
        }
        // A failed handshake.
        sqlx::Error::Io(error) if is_checked && error.kind() == std::io::ErrorKind::InvalidData => {
            "; put sslrootcert=FILE in the URL to trust the server's authority, or sslmode=require to skip the check"
        }
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_checked(rest: &str) -> bool {
        matches!(
            postgres_options(&format!("postgres://{rest}")).unwrap().get_ssl_mode(),
            PgSslMode::VerifyFull
        )
    }

    #[test]
    fn only_a_network_with_no_mode_given_is_checked() {
        let network = [
            "db.example.com/x",
            "192.0.2.1/x",
            "localhost.example.com/x",
            "localhost/x?host=db.example.com",
            "localhost/x?hostaddr=192.0.2.1",
        ];
        for rest in network {
            assert!(is_checked(rest), "{rest}");
        }
        let others = [
            "LocalHost/x",
            "127.0.0.2/x",
            "[::1]/x",
            "%2Frun%2Fpostgresql/x",
            "/x?host=/run/postgresql",
            "db.example.com/x?sslmode=prefer",
            "db.example.com/x?ssl-mode=disable",
        ];
        for rest in others {
            assert!(!is_checked(rest), "{rest}");
        }
    }
}
