//! Text that looks random, and is the same for the same seed and purpose.

use sha2::{Digest, Sha256};
use uuid::Uuid;

pub const HEX: &str = "0123456789abcdef";
pub const DIGITS: &str = "123456789";
pub const UPPER: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
pub const LOWER: &str = "abcdefghijklmnopqrstuvwxyz0123456789";
pub const MIXED: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

pub fn bytes(seed: Uuid, purpose: &str) -> impl Iterator<Item = u8> {
    (0_u32..).flat_map(move |block| {
        Sha256::new().chain_update(seed).chain_update(purpose).chain_update(block.to_be_bytes()).finalize()
    })
}

/// The alphabet is ASCII, and not empty.
pub fn text(seed: Uuid, purpose: &str, alphabet: &str, length: usize) -> String {
    let letter = |byte| char::from(alphabet.as_bytes()[usize::from(byte) % alphabet.len()]);
    bytes(seed, purpose).take(length).map(letter).collect()
}

pub fn uuid(seed: Uuid, purpose: &str) -> Uuid {
    let mut bytes = bytes(seed, purpose);
    uuid::Builder::from_random_bytes(std::array::from_fn(|_| bytes.next().unwrap_or_default())).into_uuid()
}

pub fn seed_from(text: &str) -> Uuid {
    uuid(Uuid::nil(), text)
}
