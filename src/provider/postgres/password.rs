//! Hashes a password here, so that the server and its log never see it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::provider::controller::Result;
use crate::provider::{ErrorCode, HandlerError};

/// Postgres's own default.
const ITERATIONS: u32 = 4096;

/// A SCRAM-SHA-256 verifier (RFC 5802) in the form that Postgres stores. One that is given is kept.
pub fn verifier(password: &str) -> Result<String> {
    if is_verifier(password) {
        return Ok(password.to_owned());
    }
    let keyed = |key: &[u8]| {
        Hmac::<Sha256>::new_from_slice(key)
            .map_err(|error| HandlerError::new(ErrorCode::InternalFailure, error.to_string()))
    };
    let sign = |mac: &Hmac<Sha256>, text: &[u8]| mac.clone().chain_update(text).finalize().into_bytes();
    // Postgres too takes a password as it is where SASLprep refuses it.
    let mac = keyed(stringprep::saslprep(password).unwrap_or(password.into()).as_bytes())?;
    let salt: [u8; 16] = rand::random();
    let mut block = sign(&mac, &[&salt[..], &1u32.to_be_bytes()].concat());
    let mut salted = block;
    for _ in 1..ITERATIONS {
        block = sign(&mac, &block);
        salted.iter_mut().zip(&block).for_each(|(sum, byte)| *sum ^= byte);
    }
    let mac = keyed(&salted)?;
    let stored = BASE64.encode(Sha256::digest(sign(&mac, b"Client Key")));
    let server = BASE64.encode(sign(&mac, b"Server Key"));
    Ok(format!("SCRAM-SHA-256${ITERATIONS}:{}${stored}:{server}", BASE64.encode(salt)))
}

fn is_verifier(text: &str) -> bool {
    let is_key = |part: &str| BASE64.decode(part).is_ok_and(|key| key.len() == 32);
    matches!(text.split(['$', ':']).collect::<Vec<_>>()[..],
        ["SCRAM-SHA-256", _, _, stored, server] if is_key(stored) && is_key(server))
}
