//! Just enough HTTP to stand between stackledger and an emulator, or in AWS's place.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

pub struct Request {
    /// The request line and the headers.
    pub head: String,
    pub body: Vec<u8>,
}

impl Request {
    fn read(stream: &TcpStream) -> Option<Self> {
        let (mut reader, mut head) = (BufReader::new(stream), String::new());
        while !head.ends_with("\r\n\r\n") {
            reader.read_line(&mut head).ok().filter(|read| *read > 0)?;
        }
        let mut request = Self { head, body: Vec::new() };
        request.body.resize(request.header("content-length").map_or(0, |length| length.parse().unwrap()), 0);
        reader.read_exact(&mut request.body).ok()?;
        Some(request)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// The operation's name or, in a REST API, the method and the path.
    pub fn action(&self) -> String {
        let target = self.header("x-amz-target").and_then(|target| target.rsplit('.').next());
        let body = String::from_utf8_lossy(&self.body);
        let action = body.split('&').find_map(|pair| pair.strip_prefix("Action="));
        target.or(action).unwrap_or_else(|| self.head.split(" HTTP/").next().unwrap()).to_owned()
    }

    pub fn is_read(&self) -> bool {
        ["Get", "List", "Describe", "GET ", "HEAD "].iter().any(|verb| self.action().starts_with(verb))
    }

    /// The whole answer of the server at this port.
    pub fn forward(&self, port: u16) -> Vec<u8> {
        let mut server = TcpStream::connect(("127.0.0.1", port)).unwrap();
        let head = format!("{}\r\nconnection: close\r\n\r\n", self.head.trim_end());
        server.write_all(&[head.as_bytes(), &self.body].concat()).unwrap();
        let mut answer = Vec::new();
        server.read_to_end(&mut answer).unwrap();
        answer
    }
}

pub fn answer(status: u16, body: impl ToString) -> Vec<u8> {
    let body = body.to_string();
    format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len()).into()
}

/// Stands before the server at a port, and gives this answer to the first `times` requests whose action has
/// a text in it.
pub fn refusing(port: u16, action: &'static str, times: usize, refusal: Vec<u8>) -> u16 {
    let seen = AtomicUsize::new(0);
    serve(move |request| {
        let is_refused = request.action().contains(action) && seen.fetch_add(1, SeqCst) < times;
        if is_refused { refusal.clone() } else { request.forward(port) }
    })
}

/// A refusal as IAM and SNS give it.
pub fn query_error(status: u16, code: &str, message: &str) -> Vec<u8> {
    let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
    answer(status, format!("<ErrorResponse>{error}</ErrorResponse>"))
}

/// Returns the port. An empty answer hangs up.
pub fn serve(handle: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> u16 {
    let (listener, handle) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(handle));
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let handle = handle.clone();
            thread::spawn(move || Request::read(&stream).map(|request| stream.write_all(&handle(&request))));
        }
    });
    port
}
