//! An input file as a stream of decoded bytes.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use mrexec_shared::spec::{Codec, Framing};
use mrexec_shared::task::InputFile;
use mrexec_shared::{ByteString, Cause};

use crate::blocks::{Ahead, Blocks};
use crate::{codec, fault};

/// The bytes read at a time: few system calls, yet still in the cache when they are used.
pub(crate) const BLOCK: usize = 128 << 10;

/// A file up to this size is read by the same call that looks at its start.
const SMALL: u64 = 32 << 10;

pub(crate) struct Source {
    input: InputFile,
    file: Arc<File>,
    decoded: Option<Decoded>,
    /// All of a small, plain file.
    held: Option<Cursor<Vec<u8>>>,
}

/// The output of a decoder, and how much of its current block has been read.
struct Decoded {
    blocks: Box<dyn Blocks>,
    block: Vec<u8>,
    taken: usize,
}

impl Source {
    pub fn open(launch_dir: &Path, input: &InputFile, framing: &Framing) -> Result<Self> {
        let path = launch_dir.join(input.spool.as_ref().unwrap_or(&input.path));
        let file = File::open(path).map_err(|error| unreadable(&input.path, error))?;
        let mut source = Self { input: input.clone(), file: Arc::new(file), decoded: None, held: None };
        let mut start =
            vec![0; if input.len <= SMALL { input.len as usize + 1 } else { codec::SIGNATURE_LEN }];
        let len = source.file.read_at(&mut start, 0).map_err(|error| unreadable(&input.path, error))?;
        start.truncate(len);
        source.check_unchanged()?;

        let signature = &start[..len.min(codec::SIGNATURE_LEN)];
        let codec =
            codec::by_signature(signature).or(codec::by_name(input.path.as_path())).filter(|_| len > 0);
        let is_text = matches!(framing, Framing::Lines | Framing::Csv(_));
        if codec.is_some() || is_text && matches!(signature, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            source.decoded = Some(source.decode(codec, is_text)?);
        } else if len as u64 == input.len {
            source.held = Some(Cursor::new(start));
        }
        Ok(source)
    }

    fn decode(&self, codec: Option<Codec>, is_text: bool) -> Result<Decoded> {
        let stored = BufReader::with_capacity(64 << 10, Arc::clone(&self.file));
        let mut reader: Box<dyn Read + Send> = match codec {
            Some(codec) => {
                codec::decoder(codec, stored).map_err(|error| fault::system("decompress", error))?
            }
            None => Box::new(stored),
        };
        if is_text {
            reader =
                Box::new(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).build(reader));
        }
        let decoder = Decoder { reader, path: self.input.path.clone(), codec, ended: false };
        let worth_a_thread = self.input.len > BLOCK as u64;
        let blocks: Box<dyn Blocks> =
            if worth_a_thread { Box::new(Ahead::spawn(Box::new(decoder))?) } else { Box::new(decoder) };
        Ok(Decoded { blocks, block: Vec::new(), taken: 0 })
    }

    /// Whether offsets are those of the stored file, so that reading can start anywhere.
    pub fn is_plain(&self) -> bool {
        self.decoded.is_none()
    }

    /// How much of the stored file has been read.
    pub fn stored_position(&self) -> u64 {
        self.held.as_ref().map_or_else(|| (&*self.file).stream_position().unwrap_or(0), Cursor::position)
    }

    /// Moves on by `len` bytes.
    pub fn skip(&mut self, mut len: u64) -> Result<()> {
        if self.is_plain() && self.held.is_none() {
            let sought = (&*self.file).seek(SeekFrom::Current(len as i64));
            return sought.map(drop).map_err(|error| unreadable(&self.input.path, error));
        }
        let mut passed = vec![0; BLOCK];
        while len > 0 {
            match self.read(&mut passed[..len.min(BLOCK as u64) as usize])? {
                0 => break,
                read => len -= read as u64,
            }
        }
        Ok(())
    }

    /// Moves to an offset of the decoded bytes, which from here on come from a copy of them.
    pub fn go_on_in(&mut self, mut copy: File, offset: u64) -> Result<()> {
        copy.seek(SeekFrom::Start(offset)).map_err(|error| fault::system("read a decoded copy", error))?;
        self.decoded = Some(Decoded { blocks: Box::new(DecodedCopy(copy)), block: Vec::new(), taken: 0 });
        Ok(())
    }

    /// Reads some bytes; 0 at the end.
    pub fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        if let Some(held) = &mut self.held {
            return Ok(held.read(out)?);
        }
        let Some(decoded) = &mut self.decoded else {
            return (&*self.file).read(out).map_err(|error| unreadable(&self.input.path, error));
        };
        if decoded.taken == decoded.block.len() {
            match decoded.blocks.next(&mut decoded.block) {
                Ok(true) => decoded.taken = 0,
                Ok(false) => (decoded.taken, decoded.block) = (0, Vec::new()),
                // A file that is being rewritten looks damaged, but must not be skipped as such.
                Err(error) => return self.check_unchanged().and(Err(error)),
            }
        }
        let len = (&decoded.block[decoded.taken..]).read(out)?;
        decoded.taken += len;
        Ok(len)
    }

    pub fn check_unchanged(&self) -> Result<()> {
        if self.held.is_some() {
            return Ok(());
        }
        let now = self.file.metadata().map_err(|error| unreadable(&self.input.path, error))?;
        let modified = InputFile::time_of(&now);
        if now.len() == self.input.len && (modified == self.input.modified || self.input.spool.is_some()) {
            return Ok(());
        }
        Err(fault::refused(format_args!("{} changed while the job was reading it", self.input.path)))
    }
}

struct DecodedCopy(File);

impl Blocks for DecodedCopy {
    fn next(&mut self, block: &mut Vec<u8>) -> Result<bool> {
        block.resize(BLOCK, 0);
        let len = self.0.read(block).map_err(|error| fault::system("read a decoded copy", error))?;
        block.truncate(len);
        Ok(len > 0)
    }
}

struct Decoder {
    reader: Box<dyn Read + Send>,
    path: ByteString,
    codec: Option<Codec>,
    ended: bool,
}

impl Blocks for Decoder {
    fn next(&mut self, block: &mut Vec<u8>) -> Result<bool> {
        block.resize(2 * BLOCK, 0);
        let mut len = 0;
        while len < block.len() && !self.ended {
            let read = self.reader.read(&mut block[len..]).map_err(|error| match self.codec {
                Some(codec) => {
                    bad_file(&self.path, format!("damaged or cut-off .{} data ({error})", codec.extension()))
                }
                None => unreadable(&self.path, error),
            })?;
            self.ended = read == 0;
            len += read;
        }
        block.truncate(len);
        Ok(len > 0)
    }
}

pub(crate) fn bad_file(path: &ByteString, message: String) -> anyhow::Error {
    Cause::BadFile { path: path.clone(), message }.into()
}

fn unreadable(path: &ByteString, error: io::Error) -> anyhow::Error {
    if fault::is_exhaustion(&error) {
        return fault::system(format_args!("read {path}"), error);
    }
    bad_file(path, error.to_string())
}
