//! The dialect of `submit`: lines pass unchanged, and commands run as a shell would run them.

use std::rc::Rc;

use anyhow::Result;
use mrexec_shared::ByteString;
use mrexec_shared::cause::Role;
use mrexec_shared::keys::Fields;
use mrexec_shared::spec::{CommandSpec, Framing, Header, JobSpec};

use super::Dialect;
use crate::command::{Accept, Command, Filter, Invocation};
use crate::fault;
use crate::framing::Cutter;
use crate::keys::LineKeys;
use crate::shuffle::{Keyed, Record};
use crate::span::Span;
use crate::task::Attempt;

#[derive(Clone)]
pub(crate) struct Commands {
    spec: Rc<CommandSpec>,
    /// Where the lines end that are shuffled, and what is put after each for the reducer.
    framing: Framing,
    line_end: Vec<u8>,
    input_end: Vec<u8>,
    keys: LineKeys,
}

impl Commands {
    /// Refuses key options that cannot work.
    pub fn new(job: &JobSpec, spec: &CommandSpec, header: Option<&[u8]>) -> Result<Self> {
        let format = job.sources.first().map(|source| source.format.clone()).unwrap_or_default();
        let keys = &spec.keys;
        // The input's format holds for a mapper's output only if that is keyed by the input's names.
        let keeps_format = spec.mapper.is_none() || !keys.named.is_empty();
        let framing = match (&keys.record_end, &format.framing) {
            (Some(end), _) if end.is_empty() => return Err(fault::refused("the shuffle delimiter is empty")),
            (Some(end), _) if spec.mapper.is_some() => Framing::Delimited(end.clone()),
            (_, Framing::Path) if keeps_format => Framing::Delimited("\0".into()),
            (_, Framing::Csv(_) | Framing::Delimited(_)) if keeps_format => format.framing.clone(),
            (_, Framing::Typed) => return Err(fault::refused("commands cannot read typed records")),
            _ => Framing::Lines,
        };
        let line_end: Vec<u8> = Cutter::new(&framing).terminator().into();
        if spec.combiner.is_some() && keys.record_end.as_ref().is_some_and(|end| **end != *line_end) {
            return Err(fault::refused(
                "without a mapper, the combiner must end its records as the input does",
            ));
        }
        let lines = Fields::Separated("\t".into());
        let fields = match &keys.fields {
            Fields::Csv(_) | Fields::Json if !keeps_format => &lines,
            // A whole JSON line has no tab, so it is its own key.
            Fields::Json if keys.named.is_empty() => &lines,
            fields => fields,
        };
        if !keys.named.is_empty() && *fields != Fields::Json && format.header == Header::None {
            return Err(fault::refused("a column can be named only in input that has a header"));
        }
        Ok(Self {
            spec: Rc::new(spec.clone()),
            line_end,
            input_end: Cutter::new(&format.framing).terminator().into(),
            framing,
            keys: LineKeys::new(keys, fields, header, job)?,
        })
    }
}

impl Dialect for Commands {
    fn start<'a>(&self, role: Role, attempt: &'a Attempt<'a>) -> Result<Option<Box<dyn Filter + 'a>>> {
        let line = match role {
            Role::Mapper => &self.spec.mapper,
            Role::Combiner => &self.spec.combiner,
            Role::Reducer | Role::Task => &self.spec.reducer,
        };
        let Some(line) = line else { return Ok(None) };
        let command = Command::new(role, Invocation::Line(line.as_os_str().into()));
        Command { accept: Accept::Codes(self.spec.ok_exit.clone()), ..command }.start(attempt).map(Some)
    }

    fn has_combiner(&self) -> bool {
        self.spec.combiner.is_some()
    }

    fn framing(&self, _: Role) -> Framing {
        self.framing.clone()
    }

    fn check_last_line(&self, role: Role, line: &[u8]) -> Result<()> {
        if self.input_end != self.line_end
            && self.spec.keys.record_end.is_none()
            && line.ends_with(&self.input_end)
        {
            let end = ByteString::from(&self.input_end[..]);
            return Err(fault::refused(format_args!(
                "the {role} ends its records with {end:?}, not with a newline; say so with --shuffle-delimiter"
            )));
        }
        Ok(())
    }

    #[inline(always)]
    fn keyed<'a>(&'a mut self, _: Role, line: Span<'a>) -> Result<Keyed<'a>> {
        self.keys.keyed(line)
    }

    #[inline(always)]
    fn append_line(&self, _: Role, record: Record, out: &mut Vec<u8>) {
        self.keys.line(record).append_to(out);
        match self.line_end[..] {
            [end] => out.push(end),
            _ => out.extend_from_slice(&self.line_end),
        }
    }

    fn show_key(&mut self, record: Record) -> Vec<u8> {
        self.keys.show(record)
    }
}
