//! Finds where a struct's parser reads each field. The comparison of verdicts and values then
//! proves the places on the running parser.

use std::collections::HashMap;

use syn::{visit::Visit, *};

use crate::{
    source::{text, width, Function, Struct},
    values::Constants,
};

/// Notes on the struct what a function shows, if it is one of its parsers.
pub fn read(s: &mut Struct, method: &Function, constants: &Constants) {
    if method.owner != s.name || !(method.is_parser() || method.is_tail_parser()) {
        return;
    }
    let mut reader =
        Reader { source: &method.params[0].name, constants, found: Findings::default() };
    reader.visit_block(&method.body);
    let Findings { fields, used, .. } = reader.found;
    if method.is_tail_parser() {
        let is_length =
            |name: &String| name.ends_with("_bytes") && s.fields.iter().any(|f| f.name == *name);
        s.tail = used.into_iter().filter(is_length).collect();
        return;
    }
    for field in &mut s.fields {
        if let Some(&[place]) = fields.get(&field.name).map(Vec::as_slice) {
            (field.at, field.width) = place;
        }
    }
}

impl Function {
    pub fn is_parser(&self) -> bool {
        self.name == "parse" && self.takes_bytes() && self.returns == "Result<Self,NnrpError>"
    }

    pub fn is_tail_parser(&self) -> bool {
        self.takes_bytes() && self.returns == "Result<(Self,&[u8]),NnrpError>"
    }

    fn takes_bytes(&self) -> bool {
        matches!(&self.params[..], [only] if only.r#type == "&[u8]")
    }
}

/// An offset and a width.
type Place = (u64, u64);

#[derive(Default)]
struct Findings {
    /// The places read within the expression being visited.
    reads: Vec<Place>,
    variables: HashMap<String, Vec<Place>>,
    fields: HashMap<String, Vec<Place>>,
    /// The fields that the method looks at, in order.
    used: Vec<String>,
}

struct Reader<'a> {
    /// The name of the parser's parameter.
    source: &'a str,
    constants: &'a Constants,
    found: Findings,
}

impl Reader<'_> {
    fn reads_of(&mut self, value: &Expr) -> Vec<Place> {
        let outer = std::mem::take(&mut self.found.reads);
        self.visit_expr(value);
        let mut reads = std::mem::replace(&mut self.found.reads, outer);
        reads.dedup();
        reads
    }

    /// Knows `source[3]`, `source[4..8]` and `read_u32(source, 4)`.
    fn place(&self, value: &Expr) -> Option<Place> {
        let number = |value: &Expr| self.constants.number(value);
        match value {
            Expr::Index(of) if text(&of.expr) == self.source => match &*of.index {
                Expr::Range(range) => {
                    let start = range.start.as_deref().map_or(Some(0), number)?;
                    let closed = matches!(range.limits, RangeLimits::Closed(_));
                    Some((
                        start,
                        (number(range.end.as_ref()?)? + u64::from(closed)).checked_sub(start)?,
                    ))
                }
                index => Some((number(index)?, 1)),
            },
            Expr::Call(call) if call.args.len() == 2 && text(&call.args[0]) == self.source => {
                Some((number(&call.args[1])?, text(&call.func).split('_').find_map(width)?))
            }
            _ => None,
        }
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_expr(&mut self, value: &Expr) {
        match (self.place(value), value) {
            (Some(place), _) => self.found.reads.push(place),
            (_, Expr::Path(name)) => {
                self.found.reads.extend(self.found.variables.get(&text(name)).into_iter().flatten())
            }
            _ => visit::visit_expr(self, value),
        }
    }

    fn visit_local(&mut self, local: &Local) {
        let name = match &local.pat {
            Pat::Type(typed) => text(&typed.pat),
            pattern => text(pattern),
        };
        if let Some(init) = &local.init {
            let reads = self.reads_of(&init.expr);
            self.found.variables.insert(name, reads);
        }
    }

    fn visit_expr_struct(&mut self, literal: &ExprStruct) {
        // The only other literals are errors, such as NnrpError::SourceTooShort { .. }.
        for field in literal.fields.iter().filter(|_| literal.path.segments.len() == 1) {
            let reads = self.reads_of(&field.expr);
            self.found.fields.insert(text(&field.member), reads);
        }
    }

    fn visit_expr_field(&mut self, access: &ExprField) {
        let name = text(&access.member);
        if !self.found.used.contains(&name) {
            self.found.used.push(name);
        }
        visit::visit_expr_field(self, access);
    }
}
