//! The public declarations of a crate, as a library built with every carrier has them.

use std::{collections::BTreeMap, error::Error, fs, path::Path};

use quote::ToTokens;
use serde::Serialize;
use syn::{punctuated::Punctuated, *};

use crate::{places, values::Constants};

#[derive(Default, Serialize)]
pub struct Crate {
    pub version: String,
    pub structs: Vec<Struct>,
    /// The enums without data, and the newtypes of integers, whose values are their constants.
    pub enums: Vec<Enum>,
    pub functions: Vec<Function>,
    pub numbers: BTreeMap<String, u64>,
    /// The constants that are text, or lists of it.
    pub texts: BTreeMap<String, Vec<String>>,
}

#[derive(Serialize)]
pub struct Struct {
    pub name: String,
    pub module: String,
    pub doc: String,
    pub fields: Vec<Member>,
    /// The fields that the parser of its tail reads.
    pub tail: Vec<String>,
    /// It is laid out as C would.
    pub c: bool,
    #[serde(skip)]
    pub path: String,
}

/// A field or a parameter.
#[derive(Default, Serialize)]
pub struct Member {
    pub name: String,
    pub doc: String,
    pub r#type: String,
    /// Where the struct's parser reads it. The width is 0 when that cannot be told.
    pub at: u64,
    pub width: u64,
    /// It is an integer, a float, a bool or one of the enums, so the oracle reports its value.
    pub number: bool,
}

#[derive(Serialize)]
pub struct Enum {
    pub name: String,
    pub doc: String,
    pub r#type: String,
    pub newtype: bool,
    pub values: Vec<Value>,
}

#[derive(Serialize)]
pub struct Value {
    pub name: String,
    pub number: u64,
}

#[derive(Serialize)]
pub struct Function {
    pub name: String,
    pub params: Vec<Member>,
    pub returns: String,
    /// The library has it as a C symbol.
    pub exported: bool,
    /// Rust code outside the crate cannot name it.
    pub private: bool,
    #[serde(skip)]
    pub path: String,
    /// The type that it is a method of, or "".
    #[serde(skip)]
    pub owner: String,
    #[serde(skip)]
    pub body: Box<Block>,
}

/// An item, and the module at the top of the crate that it lies in, which is "" for lib.rs itself.
pub struct Found {
    pub module: String,
    pub item: Item,
}

impl Crate {
    pub fn read(folder: &Path, version: &str) -> std::result::Result<Crate, Box<dyn Error>> {
        let mut items = vec![];
        read_module(folder, "", parse(&folder.join("lib.rs"))?, &mut items)?;
        let constants = Constants::gather(&items);
        let mut found = Crate { version: version.into(), ..Crate::default() };
        for Found { module, item } in &items {
            found.add(item, module, &|name| path(&items, module, name), &constants);
        }
        (found.numbers, found.texts) = (constants.numbers(), constants.texts());
        for s in &mut found.structs {
            found.functions.iter().for_each(|function| places::read(s, function, &constants));
            for field in &mut s.fields {
                field.number =
                    is_scalar(&field.r#type) || found.enums.iter().any(|e| e.name == field.r#type);
            }
        }
        Ok(found)
    }

    fn add(
        &mut self,
        item: &Item,
        module: &str,
        path: &dyn Fn(&Ident) -> String,
        constants: &Constants,
    ) {
        match item {
            Item::Struct(s) if is_public(&s.vis) && s.generics.params.is_empty() => {
                self.add_struct(s, module, path(&s.ident), constants)
            }
            Item::Enum(e) if is_public(&e.vis) => self.enums.extend(numbered(e, constants)),
            Item::Fn(f) if is_public(&f.vis) => {
                self.functions.push(function(&f.attrs, &f.sig, &f.block, "", path(&f.sig.ident)))
            }
            Item::Impl(block) if block.trait_.is_none() => {
                let owner = text(&block.self_ty);
                self.functions.extend(block.items.iter().filter_map(|item| match item {
                    ImplItem::Fn(f) if is_public(&f.vis) && is_built(&f.attrs) => {
                        Some(function(&f.attrs, &f.sig, &f.block, &owner, String::new()))
                    }
                    _ => None,
                }))
            }
            _ => {}
        }
    }

    fn add_struct(&mut self, s: &ItemStruct, module: &str, path: String, constants: &Constants) {
        let (name, doc) = (s.ident.to_string(), doc(&s.attrs));
        let public = s.fields.iter().filter(|f| is_public(&f.vis) && is_built(&f.attrs));
        let fields: Vec<_> = public.map(|f| member(text(&f.ident), &f.ty, &f.attrs)).collect();
        match (&s.fields, &fields[..]) {
            (Fields::Named(_), _) => {
                let c = repr(&s.attrs).as_deref() == Some("C");
                self.structs.push(Struct {
                    name,
                    module: module.into(),
                    doc,
                    fields,
                    tail: vec![],
                    c,
                    path,
                })
            }
            (_, [inner]) if s.fields.len() == 1 && is_scalar(&inner.r#type) => {
                let (r#type, values) = (inner.r#type.clone(), constants.of_type(&name));
                self.enums.push(Enum { name, doc, r#type, newtype: true, values })
            }
            _ => {}
        }
    }
}

fn parse(file: &Path) -> std::result::Result<Vec<Item>, Box<dyn Error>> {
    let named = |error: &dyn Error| format!("{}: {error}", file.display());
    Ok(parse_file(&fs::read_to_string(file).map_err(|e| named(&e))?).map_err(|e| named(&e))?.items)
}

fn read_module(
    folder: &Path,
    top: &str,
    items: Vec<Item>,
    found: &mut Vec<Found>,
) -> std::result::Result<(), Box<dyn Error>> {
    for item in items.into_iter().filter(|item| is_built(attributes(item))) {
        if let Item::Mod(module) = &item {
            let name = module.ident.to_string();
            let (inner, file) = (folder.join(&name), folder.join(format!("{name}.rs")));
            let items = match &module.content {
                Some((_, items)) => items.clone(),
                None => parse(&if file.exists() { file } else { inner.join("mod.rs") })?,
            };
            read_module(&inner, if top.is_empty() { &name } else { top }, items, found)?;
        }
        found.push(Found { module: top.into(), item });
    }
    Ok(())
}

/// How code outside the crate names an item, after the crate's own name, or "" if it cannot.
fn path(items: &[Found], module: &str, name: &Ident) -> String {
    let at_root = || items.iter().filter(|found| found.module.is_empty()).map(|found| &found.item);
    let exports = |item: &Item| match item {
        Item::Use(export) if is_public(&export.vis) => {
            let tree = text(&export.tree);
            let mut words = tree.split(|c: char| !c.is_alphanumeric() && c != '_');
            tree.ends_with(&format!("{module}::*")) || words.any(|word| name == word)
        }
        _ => false,
    };
    if module.is_empty() || at_root().any(exports) {
        name.to_string()
    } else if at_root()
        .any(|item| matches!(item, Item::Mod(m) if m.ident == module && is_public(&m.vis)))
    {
        format!("{module}::{name}")
    } else {
        String::new()
    }
}

fn numbered(e: &ItemEnum, constants: &Constants) -> Option<Enum> {
    let mut values: Vec<Value> = vec![];
    for variant in e.variants.iter().filter(|variant| is_built(&variant.attrs)) {
        let number = match &variant.discriminant {
            _ if !variant.fields.is_empty() => return None,
            Some((_, value)) => constants.number(value)?,
            None => values.last().map_or(0, |last| last.number + 1),
        };
        values.push(Value { name: variant.ident.to_string(), number });
    }
    let r#type = repr(&e.attrs).unwrap_or_default();
    Some(Enum { name: e.ident.to_string(), doc: doc(&e.attrs), r#type, newtype: false, values })
}

fn function(
    attrs: &[Attribute],
    sig: &Signature,
    body: &Block,
    owner: &str,
    path: String,
) -> Function {
    let param = |input: &FnArg| match input {
        FnArg::Receiver(own) => member("self".into(), &own.ty, &[]),
        FnArg::Typed(typed) => member(text(&typed.pat), &typed.ty, &[]),
    };
    Function {
        name: sig.ident.to_string(),
        params: sig.inputs.iter().map(param).collect(),
        returns: text(&sig.output).trim_start_matches("->").into(),
        exported: attrs
            .iter()
            .any(|a| matches!(&*text(&a.meta), "no_mangle" | "unsafe(no_mangle)")),
        private: path != sig.ident.to_string(),
        path,
        owner: owner.into(),
        body: Box::new(body.clone()),
    }
}

fn member(name: String, of: &Type, attrs: &[Attribute]) -> Member {
    let r#type = match of {
        Type::Ptr(to) if to.mutability.is_some() => format!("*mut {}", text(&to.elem)),
        Type::Ptr(to) => format!("*const {}", text(&to.elem)),
        _ => text(of),
    };
    Member { name, r#type, doc: doc(attrs), ..Member::default() }
}

/// Source text without spaces.
pub fn text(tokens: &impl ToTokens) -> String {
    tokens.to_token_stream().to_string().replace(' ', "")
}

/// The bytes of a type such as u16 or f32.
pub fn width(name: &str) -> Option<u64> {
    name.strip_prefix(['u', 'i', 'f'])?.parse::<u64>().ok().map(|bits| bits / 8)
}

fn is_scalar(name: &str) -> bool {
    name == "bool" || width(name).is_some_and(|bytes| bytes <= 8)
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

fn repr(attrs: &[Attribute]) -> Option<String> {
    Some(
        attrs
            .iter()
            .find(|a| a.path().is_ident("repr"))?
            .meta
            .require_list()
            .ok()?
            .tokens
            .to_string(),
    )
}

/// The first paragraph of a doc comment.
fn doc(attrs: &[Attribute]) -> String {
    let lines = attrs.iter().filter(|a| a.path().is_ident("doc")).filter_map(|a| {
        match &a.meta.require_name_value().ok()?.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().to_string()),
            _ => None,
        }
    });
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

fn attributes(item: &Item) -> &[Attribute] {
    match item {
        Item::Const(item) => &item.attrs,
        Item::Enum(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Struct(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => &[],
    }
}

/// Many of nnrp-ffi's functions have a twin for its tests, which this leaves out.
fn is_built(attrs: &[Attribute]) -> bool {
    attrs
        .iter()
        .filter(|a| a.path().is_ident("cfg"))
        .all(|a| a.parse_args().is_ok_and(|meta| holds(&meta)))
}

fn holds(condition: &Meta) -> bool {
    let Meta::List(list) = condition else {
        let setting = text(condition);
        return setting == "unix" || setting.starts_with("feature=\"transport-");
    };
    let parts =
        list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated).unwrap_or_default();
    match &*text(&list.path) {
        "all" => parts.iter().all(holds),
        "not" => !parts.iter().all(holds),
        _ => parts.iter().any(holds),
    }
}
