//! Finds a body's bytes, and its end, in what has been read.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use httparse::Status;

use super::{closed_early, malformed};

/// For a chunk's size with its extensions, and for a trailer.
const MAX_LINE: usize = 16 << 10;

/// What comes next. The numbers are bytes that are left.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Framing {
    Length(u64),
    #[default]
    UntilClose,
    ChunkSize,
    Chunk(u64),
    Trailers,
}

#[derive(Debug, PartialEq)]
pub enum BodyPart {
    Data(Bytes),
    End,
    /// At least this many more bytes must be read.
    Missing(u64),
}

impl Framing {
    pub fn take_from(&mut self, unread: &mut BytesMut) -> io::Result<BodyPart> {
        loop {
            let line = match self {
                Self::Length(0) => return Ok(BodyPart::End),
                Self::Length(left @ 1..) | Self::Chunk(left @ 1..) if unread.is_empty() => {
                    return Ok(BodyPart::Missing(*left));
                }
                Self::Length(left @ 1..) | Self::Chunk(left @ 1..) => {
                    let length = (*left).min(unread.len() as u64);
                    *left -= length;
                    return Ok(BodyPart::Data(unread.split_to(length as usize).freeze()));
                }
                Self::UntilClose if unread.is_empty() => return Ok(BodyPart::Missing(1)),
                Self::UntilClose => return Ok(BodyPart::Data(unread.split().freeze())),
                Self::Chunk(0) | Self::ChunkSize | Self::Trailers => match memchr::memchr(b'\n', unread) {
                    Some(end) => &unread[..=end],
                    None if unread.len() <= MAX_LINE => return Ok(BodyPart::Missing(1)),
                    None => return Err(malformed("a line of more than 16 KiB between its chunks")),
                },
            };
            *self = match *self {
                Self::ChunkSize => match httparse::parse_chunk_size(line) {
                    Ok(Status::Complete((_, 0))) if line[0] == b'0' => Self::Trailers,
                    Ok(Status::Complete((_, size @ 1..))) => Self::Chunk(size),
                    _ => return Err(malformed("a chunk with no valid size")),
                },
                Self::Trailers if line == b"\r\n" => Self::Length(0),
                Self::Trailers => Self::Trailers,
                _ if line == b"\r\n" => Self::ChunkSize,
                _ => return Err(malformed("a chunk that is longer than its size")),
            };
            unread.advance(line.len());
        }
    }

    /// What follows when the server closes the connection.
    pub fn at_close(self) -> io::Result<Self> {
        if self == Self::UntilClose { Ok(Self::Length(0)) } else { Err(closed_early()) }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::head::Head, *};

    /// The body, whether the connection can be used again, and what is left unread.
    fn read(reads: &[&[u8]]) -> io::Result<(String, bool, usize)> {
        let mut reads = reads.iter();
        let mut unread = BytesMut::new();
        let mut body = Vec::new();
        let (head, mut framing) = loop {
            match Head::take_from(&mut unread)? {
                Some(reply) => break reply,
                None => unread.extend_from_slice(reads.next().ok_or_else(closed_early)?),
            }
        };
        loop {
            match framing.take_from(&mut unread)? {
                BodyPart::Data(bytes) => body.extend(bytes),
                BodyPart::End => break,
                BodyPart::Missing(_) => match reads.next() {
                    Some(more) => unread.extend_from_slice(more),
                    None => framing = framing.at_close()?,
                },
            }
        }
        Ok((
            String::from_utf8(body).unwrap(),
            head.keeps_alive,
            unread.len() + reads.map(|rest| rest.len()).sum::<usize>(),
        ))
    }

    #[test]
    fn every_framing_gives_the_same_body_however_it_is_cut() {
        let replies = [
            ("1.1 200 OK\r\nContent-Length: 12\r\n\r\nhello\r\nworld", true, 0),
            ("1.1 200 OK\r\ncontent-length: 12, 12\r\ncontent-length: 12\r\n\r\nhello\r\nworld!!", true, 2),
            (
                "1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nlink: x\r\n\r\nHTTP/1.1 200\r\ncontent-length: 12\r\n\r\nhello\r\nworld",
                true,
                0,
            ),
            (
                "1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n2;a=b\r\nhe\r\n0A\r\nllo\r\nworld\r\n00\r\nsum: 1\r\n\r\n",
                true,
                0,
            ),
            (
                "1.1 200 OK\r\ntransfer-encoding: chunked\r\ncontent-length: 3\r\n\r\nc\r\nhello\r\nworld\r\n0\r\n\r\n",
                false,
                0,
            ),
            ("1.1 200 OK\r\nConnection: keep-alive, Close\r\ncontent-length: 12\r\n\r\nhello\r\nworld", false, 0),
            ("1.0 200 OK\r\ncontent-length: 12\r\n\r\nhello\r\nworld", false, 0),
            ("1.1 200 OK\r\n\r\nhello\r\nworld", false, 0),
        ];
        for (reply, keeps_alive, left) in replies {
            let reply = format!("HTTP/{reply}").into_bytes();
            for (first, second) in (0..=reply.len()).flat_map(|second| (0..=second).map(move |first| (first, second))) {
                let found = read(&[&reply[..first], &reply[first..second], &reply[second..]]).unwrap();
                assert_eq!(found, ("hello\r\nworld".into(), keeps_alive, left), "cut at {first} and {second}");
            }
        }
        assert_eq!(read(&[b"HTTP/1.1 204 No Content\r\n\r\n"]).unwrap(), (String::new(), true, 0));
    }

    #[test]
    fn a_reply_whose_end_is_in_doubt_is_an_error() {
        let chunked = |body: &str| format!("transfer-encoding: chunked\r\n\r\n{body}");
        let replies = [
            ("content-length: 1\r\ncontent-length: 2\r\n\r\nab".into(), "content-length"),
            ("content-length: +2\r\n\r\nab".into(), "content-length"),
            ("content-length: 99999999999999999999\r\n\r\nab".into(), "content-length"),
            ("content-length: 3\r\n\r\nab".into(), "closed"),
            ("no colon\r\n\r\n".into(), "not HTTP"),
            (format!("long: {}", "x".repeat(70_000)), "64 KiB"),
            (chunked("2\r\nab\r\n"), "closed"),
            (chunked("1\r\nab\r\n0\r\n\r\n"), "longer"),
            (chunked("\r\n\r\n"), "size"),
            (chunked("2\nab\r\n0\r\n\r\n"), "size"),
            (chunked("fffffffffffffffff\r\n"), "size"),
            (chunked(&format!("1;{}", "x".repeat(20_000))), "16 KiB"),
        ];
        for (reply, cause) in replies {
            let error = read(&[b"HTTP/1.1 200 OK\r\n", reply.as_bytes()]).unwrap_err().to_string();
            assert!(error.contains(cause), "{reply:.60}: {error}");
        }
    }
}
