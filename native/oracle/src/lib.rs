//! nnrp-core's layouts by name, so that Go can compare what it decodes field for field.

/// A decoded struct whose fields can be listed.
pub trait Fields {
    /// Each field's name and value. A signed value is sign-extended to 64 bits.
    fn fields(&self) -> Vec<(&'static str, u64)>;
}

/// One of nnrp-core's fixed-size structs.
pub struct Layout {
    pub name: &'static str,
    pub fields: &'static [&'static str],
    pub parse: fn(&[u8]) -> Result<Vec<(&'static str, u64)>, nnrp_core::NnrpError>,
}

macro_rules! layouts {
    ($($name:ident { $($field:ident $(. $inner:tt)?)* })*) => {
        $(impl Fields for nnrp_core::$name {
            fn fields(&self) -> Vec<(&'static str, u64)> {
                vec![$((stringify!($field), self.$field$(.$inner)? as u64)),*]
            }
        })*

        pub const LAYOUTS: &[Layout] = &[$(Layout {
            name: stringify!($name),
            fields: &[$(stringify!($field)),*],
            parse: |bytes| nnrp_core::$name::parse(bytes).map(|value| value.fields()),
        }),*];
    };
}

mod layouts;

pub use layouts::LAYOUTS;
