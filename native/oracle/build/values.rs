//! The values of a crate's constants.

use std::collections::BTreeMap;

use syn::*;

use crate::source::{text, Found, Value};

/// Each constant's expression, under NAME or Type::NAME, and whether it is public.
pub struct Constants(BTreeMap<String, (Expr, bool)>);

impl Constants {
    pub fn gather(items: &[Found]) -> Constants {
        let mut all = BTreeMap::new();
        let mut add = |name, value: &Expr, vis: &Visibility| {
            all.insert(name, (value.clone(), matches!(vis, Visibility::Public(_))));
        };
        for found in items {
            match &found.item {
                Item::Const(c) => add(c.ident.to_string(), &c.expr, &c.vis),
                Item::Impl(block) => block.items.iter().for_each(|item| {
                    if let ImplItem::Const(c) = item {
                        add(format!("{}::{}", text(&block.self_ty), c.ident), &c.expr, &c.vis)
                    }
                }),
                _ => {}
            }
        }
        Constants(all)
    }

    pub fn numbers(&self) -> BTreeMap<String, u64> {
        self.public()
            .filter_map(|(name, value)| Some((name.clone(), self.number(value)?)))
            .collect()
    }

    pub fn texts(&self) -> BTreeMap<String, Vec<String>> {
        self.public().filter_map(|(name, value)| Some((name.clone(), self.words(value)?))).collect()
    }

    /// The numbers that a type has as its own constants.
    pub fn of_type(&self, owner: &str) -> Vec<Value> {
        let own = |(name, value): (&String, _)| {
            let name = name.strip_prefix(owner)?.strip_prefix("::")?.into();
            Some(Value { name, number: self.number(value)? })
        };
        self.public().filter_map(own).collect()
    }

    fn public(&self) -> impl Iterator<Item = (&String, &Expr)> {
        self.0.iter().filter(|(_, (_, public))| *public).map(|(name, (value, _))| (name, value))
    }

    fn named(&self, path: &ExprPath) -> Option<&Expr> {
        self.0.get(text(path).trim_start_matches("crate::")).map(|(value, _)| value)
    }

    pub fn number(&self, value: &Expr) -> Option<u64> {
        match value {
            Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => number.base10_parse().ok(),
            Expr::Path(path) => self.number(self.named(path)?),
            Expr::Paren(ExprParen { expr, .. }) | Expr::Cast(ExprCast { expr, .. }) => {
                self.number(expr)
            }
            Expr::Call(call) if text(&call.func) == "Self" => self.number(call.args.first()?),
            Expr::Binary(binary) => {
                let (a, b) = (self.number(&binary.left)?, self.number(&binary.right)?);
                match binary.op {
                    BinOp::Add(_) => a.checked_add(b),
                    BinOp::Sub(_) => a.checked_sub(b),
                    BinOp::Mul(_) => a.checked_mul(b),
                    BinOp::Shl(_) => a.checked_shl(b.try_into().ok()?),
                    BinOp::BitOr(_) => Some(a | b),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn words(&self, value: &Expr) -> Option<Vec<String>> {
        match value {
            Expr::Lit(ExprLit { lit: Lit::Str(word), .. }) => Some(vec![word.value()]),
            Expr::Path(path) => self.words(self.named(path)?),
            Expr::Reference(to) => self.words(&to.expr),
            Expr::Array(list) => Some(
                list.elems
                    .iter()
                    .map(|item| self.words(item))
                    .collect::<Option<Vec<_>>>()?
                    .concat(),
            ),
            _ => None,
        }
    }
}
