//! Writes the tables that src/ includes. A check is known by its signature alone, so one
//! that a release adds is compared without anyone having to name it.

use crate::source::{text, Crate, Function, Member, Struct};

const HEADER: &str = "CommonHeader";
const MESSAGE: &str = "MessageType";

/// Returns the impls of Fields, and the tables. They lie apart since the test peers use only the former.
pub fn layouts(core: &Crate) -> (String, String) {
    let (mut impls, mut rows) = (String::new(), String::new());
    for s in core.structs.iter().filter(|s| !s.path.is_empty()) {
        let methods = || core.functions.iter().filter(|f| f.owner == s.name);
        let Some(parser) = methods().find(|f| f.is_parser()) else { continue };
        let (name, path) = (&s.name, format!("nnrp_core::{}", s.path));
        let values = joined(s.fields.iter().filter(|f| f.number).map(|f| value(core, f)));
        impls += &format!("impl Fields for {path} {{ fn fields(&self) -> Vec<(&'static str, u64)> {{ vec![{values}] }} }}\n");

        let in_parser = text(&parser.body);
        let checks = checks(core).filter(|f| !in_parser.contains(&format!("{}(", f.name)));
        let rules = joined(checks.filter_map(|f| rule(f, s, &path)));
        let tail = match methods().find(|f| f.is_tail_parser()) {
            Some(f) => format!("Some(|p| {path}::{}(p.payload).map(drop))", f.name),
            None => "None".into(),
        };
        let parse = format!("|bytes| {path}::parse(bytes).map(|value| value.fields())");
        rows += &format!(
            "Layout {{ name: {name:?}, parse: {parse}, rules: &[{rules}], tail: {tail} }},\n"
        );
    }
    let taking = |types: &[&str]| {
        let fits =
            |f: &&Function| f.owner.is_empty() && f.params.iter().map(|p| &p.r#type).eq(types);
        joined(checks(core).filter(fits).map(|f| format!("nnrp_core::{}", f.path)))
    };
    let (one, any) = (taking(&["&CommonHeader"]), taking(&["&CommonHeader", MESSAGE]));
    let tables = format!(
        "pub const LAYOUTS: &[Layout] = &[\n{rows}];\n\
         const ONE_HEADER: &[fn(&CommonHeader) -> Verdict] = &[{one}];\n\
         const ANY_HEADER: &[fn(&CommonHeader, MessageType) -> Verdict] = &[{any}];\n"
    );
    (impls, tables)
}

fn checks(core: &Crate) -> impl Iterator<Item = &Function> {
    core.functions.iter().filter(|f| {
        let callable = !f.owner.is_empty() || !f.path.is_empty();
        callable && f.name.starts_with("validate") && f.returns == "Result<(),NnrpError>"
    })
}

/// A closure that calls f, if f takes the struct and, besides, only what the packet's header has.
fn rule(f: &Function, s: &Struct, path: &str) -> Option<String> {
    let parsed = format!("{path}::parse(p.metadata)?");
    let argument = |param: &Member| {
        let name = param.r#type.trim_start_matches('&');
        let value = match if name == "Self" { &f.owner } else { name } {
            HEADER => "p.header",
            MESSAGE => "p.header.message_type",
            own if own == s.name => &parsed,
            _ => return None,
        };
        Some(param.r#type.replace(name, value))
    };
    let arguments = f.params.iter().map(argument).collect::<Option<Vec<_>>>()?;
    let callee = match &*f.owner {
        "" => format!("nnrp_core::{}", f.path),
        own if own == s.name => format!("{path}::{}", f.name),
        _ => return None,
    };
    let once = arguments.iter().filter(|argument| argument.ends_with(&parsed)).count() == 1;
    once.then(|| format!("|p| {callee}({})", arguments.join(", ")))
}

fn value(core: &Crate, field: &Member) -> String {
    let unwrap = match &*field.r#type {
        "f32" | "f64" => ".to_bits()",
        name if core.enums.iter().any(|e| e.name == name && e.newtype) => ".0",
        _ => "",
    };
    format!("({0:?}, self.{0}{unwrap} as u64)", field.name)
}

fn joined(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
