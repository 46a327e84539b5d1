//! Reads and hashes the files that a `Source` names.

use std::fs::{self, File};
use std::io::{self, Read};

use sha2::{Digest, Sha256};

/// A file is sealed in one piece, so this bounds the memory that a deployment needs.
const LARGEST: u64 = 64 << 20;

fn open(path: &str) -> io::Result<impl Read> {
    let about = fs::metadata(path)?;
    if !about.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if about.len() > LARGEST {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("it is larger than the limit of {} MiB", LARGEST >> 20),
        ));
    }
    Ok(File::open(path)?.take(LARGEST))
}

pub(super) fn sha256_of(mut stream: impl Read) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
    loop {
        match stream.read(&mut buffer)? {
            0 => return Ok(const_hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

pub fn hash_source(path: &str) -> io::Result<String> {
    sha256_of(open(path)?)
}

pub fn read_source(path: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).map(|_| bytes)
}
